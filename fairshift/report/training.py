"""Training curves, from history.jsonl."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from fairshift.errors import InputError, listing
from fairshift.metrics.compute import Values
from fairshift.report.charts import Chart, Guide, Point, Series
from fairshift.report.wording import METRICS
from fairshift.results.results import Results

MOST_MARKED = 15


class Step(BaseModel):
    """A line of history.jsonl."""

    unit: str
    """Such as round or epoch. It is the line's first key, and `number` is its value."""
    number: int
    of: int = 0
    loss: float | None
    validation: Values | None = None
    last_validation: Values | None = None
    left_out: dict[str, str] = {}
    map: str = ""
    """What a translator learns."""

    @classmethod
    def of_line(cls, line: Mapping[str, object]) -> Self:
        unit, number = next(iter(line.items()))
        return cls.model_validate({**line, "unit": unit, "number": number})

    @property
    def validated(self) -> dict[int, Values]:
        """Its validation metrics, by the round or epoch that made their model.

        A round's line judges the model that went out with it, and the first of those is untrained.
        """
        found = {self.number - (self.unit == "round"): self.validation}
        if self.last_validation:
            found[self.number] = self.last_validation
        return {number: values for number, values in found.items() if number and values}


History = dict[str, list[Step]]
"""By their unit."""


def read_history(path: Path) -> History:
    history: History = defaultdict(list)
    for at, text in enumerate(path.read_bytes().splitlines() if path.exists() else [], 1):
        try:
            step = Step.of_line(json.loads(text))
            history[step.unit].append(step)
        except (ValueError, AttributeError, StopIteration):
            raise InputError(
                f"Line {at} of {path} is damaged. Restore the file, or delete it for a report "
                "without training curves."
            ) from None
    return history


def charts(history: History, results: Results, gap: str) -> list[Chart]:
    found = []
    for unit, lines in history.items():
        step = unit.replace("_", " ").capitalize()
        losses = _losses(lines)
        title = "Training loss" if len(history) == 1 else f"Loss by {step.lower()}"
        found.append(Chart(title, step, "Loss", losses, x_counts=True))
        chosen = results.chosen
        guides = [Guide("kept", x=chosen[0])] if len(set(chosen)) == 1 else []
        # A rule meets its budget after the rounds, so the curve is not expected to.
        in_rounds = None if results.rule else results.budget
        budget = [Guide("budget", y=in_rounds.limit)] if in_rounds else []
        accuracies = _validation(lines, "accuracy", 0)
        accuracies += _validation(lines, "balanced_accuracy", 1)
        found += [
            Chart("Validation accuracy", step, "Accuracy", accuracies, guides, x_counts=True),
            Chart(
                "Validation gap",
                step,
                "Gap",
                _validation(lines, gap, 2),
                guides + budget,
                y_includes=[0],
                x_counts=True,
            ),
        ]
    return [chart for chart in found if chart.points]


def kept(results: Results, settings: Mapping[str, object]) -> str:
    """Which round's or epoch's model a run saved."""
    unit = "epoch" if results.pooled_rows else "round"
    *folds, saved = results.chosen
    text = f"The saved model is that of {unit} {saved}"
    if isinstance(total := settings.get(f"{unit}s"), int):
        text += f" of {2 * total if settings.get('sequential') else total}"
    if folds:
        text += f", and the folds kept {unit}s {listing(map(str, folds))}"
    return f"{text}."


def absences(history: History) -> list[tuple[str, int]]:
    """Each site that was left out of rounds, and of how many."""
    sites = (site for line in history.get("round", []) for site in line.left_out)
    return Counter(sites).most_common()


def _losses(lines: list[Step]) -> list[Series]:
    """A translator's lines name the map that it learns."""
    by_map: dict[str, list[Point]] = defaultdict(list)
    for line in lines:
        if line.loss is not None:
            by_map[line.map].append(Point(line.number, line.loss))
    return [one for style, name in enumerate(by_map) for one in _series(name, by_map[name], style)]


def _validation(lines: list[Step], metric: str, style: int) -> list[Series]:
    points = (
        Point(step, value)
        for line in lines
        for step, values in line.validated.items()
        if (value := values.get(metric)) is not None
    )
    return _series(METRICS[metric].name, points, style)


def _series(name: str, points: Iterable[Point], style: int) -> list[Series]:
    """A new line wherever the count starts again, as it does for each fold's translator."""
    fits: list[list[Point]] = []
    for point in points:
        if not fits or point.x <= fits[-1][-1].x:
            fits.append([])
        fits[-1].append(point)
    return [Series(name, fit, style, marked=len(fit) <= MOST_MARKED) for fit in fits]
