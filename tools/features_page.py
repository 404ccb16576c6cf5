"""docs/features.md: which features combine, as the product itself answers."""

import logging
import re
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from fairshift.methods import LOCAL, REGISTERED
from tools.combinations import DEPLOY, EXPORT, OPTIONS, Bench, Combination
from tools.docstrings import prose, table

COLUMNS = [*(key for key in OPTIONS if key != "lottery"), DEPLOY, EXPORT]
WORKS, ABSENT = "✓", "–"
INTRODUCTION = f"""\
# Which features combine

{WORKS} means that a row and a column work together. A number leads to [the message](#why-not) with
which fairshift refuses them, with exit status 2. {ABSENT} means that the command has no such
option.

- The columns are flags, except the commands [`{DEPLOY}`](deployment.md) and `{EXPORT}`. A
  simulation takes the same combinations with either `--engine`.
- A flag's row uses the method that the flags select.
- Where a flag, a method or a command needs a `--budget`, one is given. So is a `--schema` for
  `--epsilon`."""
LIMITS = """\
Each cell comes from putting that combination to fairshift's own checks, on a table with five sites
and two groups. A third feature, a site's owner or [your data's size](limits.md) can rule out
more."""


def _flag(key: str) -> str:
    return f"`--{key.replace('_', '-')}`"


def _with(*features: str) -> Combination:
    return Combination().plus(*features)


SECTIONS: dict[str, dict[str, Combination]] = {
    "Methods": {f"`{name}`": Combination(method=name) for name in (*REGISTERED, LOCAL)},
    "Flags of `train`": {
        **{_flag(key): _with(key) for key in COLUMNS if key in OPTIONS},
        "`--budget` with `--select`": _with("budget", "select"),
        "`--secure` with `--epsilon`": _with("secure", "epsilon"),
    },
    "Other commands": {
        "`audit` of one file": Combination("audit", one_file=True),
        "`audit` across sites": Combination("audit"),
        "`repair` of one file": Combination("repair", one_file=True),
        "`repair` across sites": Combination("repair"),
        "`repair --lottery`": Combination("repair", one_file=True).plus("lottery"),
        "`adapt`": Combination("adapt", one_file=True),
        "`adapt --lottery`": Combination("adapt", one_file=True).plus("lottery"),
    },
}


def page() -> str:
    refusals = _refusals()
    reasons: list[str] = []
    rows = []
    for section, named in SECTIONS.items():
        alike: dict[tuple[str, ...], list[str]] = {}
        for label, row in named.items():
            cells = tuple(_cell(row, column, refusals, reasons) for column in COLUMNS)
            alike.setdefault(cells, []).append(label)
        rows.append([f"**{section}**", *[""] * len(COLUMNS)])
        rows += [[", ".join(labels), *cells] for cells, labels in alike.items()]
    heading = ["", *(key.replace("_", "-") for key in COLUMNS)]
    listed = [f'{at}. <a id="reason-{at}"></a>{prose(text)}' for at, text in enumerate(reasons, 1)]
    blocks = [INTRODUCTION, table(heading, rows, ":-:"), LIMITS]
    blocks += ["## Why not", "METHOD stands for the row's method.", "\n".join(listed)]
    return "\n\n".join(blocks)


def _cell(
    row: Combination, column: str, refusals: Mapping[Combination, str | None], reasons: list[str]
) -> str:
    """Numbers a reason when it first comes up."""
    if column in row.features:
        return ""
    if not row.plus(column).exists:
        return ABSENT
    if (reason := refusals[row.plus(column)]) is None:
        return WORKS
    if reason not in reasons:
        reasons.append(reason)
    number = reasons.index(reason) + 1
    return f"[{number}](#reason-{number})"


def _refusals() -> dict[Combination, str | None]:
    rows = [row for named in SECTIONS.values() for row in named.values()]
    asked = dict.fromkeys(
        row.plus(key) for row in rows for key in COLUMNS if key not in row.features
    )
    logging.disable(logging.WARNING)  # So small a table draws many.
    try:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(Path(folder))
            found = {one: bench.refusal(one) for one in asked if one.exists}
    finally:
        logging.disable(logging.NOTSET)
    # A message that several methods give, each with its own name, is one reason.
    general = {one: _without_method(text, one.method) for one, text in found.items() if text}
    methods = Counter(text for text, _ in {(text, one.method) for one, text in general.items()})
    return found | {one: text for one, text in general.items() if methods[text] > 1}


def _without_method(message: str, method: str | None) -> str:
    return (
        re.sub(rf"(?<![\w-]){method}(?![\w-])", "METHOD", message, count=1) if method else message
    )
