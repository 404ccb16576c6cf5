"""Whether a model selects a share of new rows that is far from the share it was measured at."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fairshift.encoding.inputs import Encoding
from fairshift.tables.table import Table

_FEWEST_ROWS = 30
_ODDS_RATIO = 2.5
_STANDARD_ERRORS = 4
_SMALLEST_MOVE = 0.2
"""In training's standard deviations."""


def drift_warning(
    figures: Mapping[str, Any], decisions: np.ndarray, encoding: Encoding, table: Table
) -> str | None:
    """`figures` are a run's, on rows like those that it trained on."""
    groups = [group for group in figures["groups"].values() if group["rows"]]
    rows = np.array([sum(group["rows"] for group in groups), len(decisions)])
    selected = np.array([sum(g["rows"] * g["selection_rate"] for g in groups), decisions.sum()])
    if rows.min() < _FEWEST_ROWS:
        return None
    before, now = selected / rows
    pooled = selected.sum() / rows.sum()
    chance = math.sqrt(max(pooled * (1 - pooled), 0) * (1 / rows).sum())
    odds = (selected + 0.5) / (rows - selected + 0.5)
    if abs(now - before) <= _STANDARD_ERRORS * chance or odds.max() < _ODDS_RATIO * odds.min():
        return None
    moves = sorted(_moves(encoding, table), reverse=True)[:3]
    moved = "; ".join(text for size, text in moves if size >= _SMALLEST_MOVE)
    return (
        f"The model selects {now:.1%} of these rows, and selected {before:.1%} in training, so "
        "its accuracy and gaps may differ too." + f" Moved most: {moved}." * bool(moved)
    )


def _moves(encoding: Encoding, table: Table) -> Iterator[tuple[float, str]]:
    """For each input, how far its mean or some category's share has moved."""
    for number in encoding.numeric:
        column = table[number.name]
        values = column.numbers[column.codes]
        if len(values := values[np.isfinite(values)]):
            mean = values.mean()
            text = f"'{number.name}', whose mean went from {number.mean:.4g} to {mean:.4g}"
            yield abs(mean - number.mean) / number.spread, text
    for category in encoding.categorical:
        column, before = table.input(category.name, categorical=True), np.array(category.shares)
        slots = column.positions_in(category.categories)[column.codes] % len(before)
        now = np.bincount(slots, minlength=len(before)) / table.rows
        at = abs(now - before).argmax()
        name = [*map(repr, category.categories), "the rare values"][at]
        text = f"'{category.name}', where {name} went from {before[at]:.0%} to {now[at]:.0%}"
        middle = (now[at] + before[at]) / 2
        yield abs(now[at] - before[at]) / (math.sqrt(middle * (1 - middle)) or 1), text
