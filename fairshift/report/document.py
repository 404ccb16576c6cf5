"""metrics.json: results, with a sentence in place of each notice."""

from pathlib import Path
from typing import Any

from fairshift.notices import Message
from fairshift.plan import read_yaml
from fairshift.report.headline import headline
from fairshift.report.opening import Opening
from fairshift.results.results import Results
from fairshift.results.stored import load_results
from fairshift.results.verdict import IN_WORDS
from fairshift.runs.folder import CONFIG, METRICS
from fairshift.storage import read_json


def as_json(results: Results) -> dict[str, object]:
    """`notices` keeps the warnings' codes and arguments beside their sentences."""
    opening = Opening(results)
    worded = results.model_dump(
        mode="json", exclude_unset=True, context=lambda notice: say(opening, notice)
    )
    for verdict, own in zip(results.budgets, worded.get("budgets", ()), strict=True):
        own["summary"] = str(headline(Opening(results.model_copy(update={"budget": verdict}))))
    return worded | {"notices": results.model_dump(mode="json", include={"warnings"})["warnings"]}


def say(opening: Opening, message: Message) -> str:
    """Any warning, the verdict included."""
    if message != IN_WORDS:
        return opening.say(message)
    verdict = opening.results.budget
    stored = verdict and verdict.summary
    return stored if isinstance(stored, str) else str(headline(opening))


def read_results(folder: Path) -> Results:
    content = read_json(folder / METRICS)
    sensitive: Any = () if "sensitive" in content else read_yaml(folder / CONFIG)["sensitive"]
    return load_results(content, folder / METRICS, sensitive)
