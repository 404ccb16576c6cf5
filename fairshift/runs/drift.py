"""How new rows differ from those that a model trained on."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fairshift.encoding.inputs import CLIP, Encoding, NumberInput
from fairshift.metrics.moves import Move, Share, plainest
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
    moves = sorted(input_moves(encoding, table, int(rows[0])), key=lambda move: -move.size)[:3]
    moved = "; ".join(_in_words(move) for move in moves if move.size >= _SMALLEST_MOVE)
    return (
        f"The model selects {now:.1%} of these rows, and selected {before:.1%} in training, so "
        "its accuracy and gaps may differ too." + f" Moved most: {moved}." * bool(moved)
    )


def input_moves(encoding: Encoding, table: Table, rows_before: int) -> list[Move]:
    """Each number's mean and share of blanks, and of each category the share that moved most."""

    def share(figure: str, name: str, before: float, now: float) -> Move:
        return Move.of_share(figure, name, Share.of(before, rows_before), Share.of(now, table.rows))

    moves = []
    for number in encoding.numeric:
        column = table[number.name]
        values = column.numbers[column.codes]
        if len(known := _as_in_training(number, values[np.isfinite(values)])):
            error = math.sqrt(
                number.spread**2 / rows_before + max(known.var(), number.spread**2) / len(known)
            )
            size = abs(known.mean() - number.mean) / number.spread
            moves.append(
                Move(
                    "input_mean", number.name, number.mean, float(known.mean()), error, float(size)
                )
            )
        if (blank := np.isnan(values).mean()) or number.blank_share:
            moves.append(share("input_blank", number.name, number.blank_share or 0, blank))
    for category in encoding.categorical:
        column, before = table.input(category.name, categorical=True), category.shares
        slots = column.positions_in(category.categories)[column.codes] % len(before)
        now = np.bincount(slots, minlength=len(before)) / table.rows
        shares = zip([*category.categories, None], before, now, strict=True)
        views = [share("input_share", category.name, *both)._replace(at=at) for at, *both in shares]
        moves.append(plainest(views))
    return moves


def _as_in_training(number: NumberInput, values: np.ndarray) -> np.ndarray:
    """So that one typo does not move a mean."""
    return values.clip(number.mean - CLIP * number.spread, number.mean + CLIP * number.spread)


def _in_words(move: Move) -> str:
    if move.figure == "input_mean":
        return f"'{move.of}', whose mean went from {move.before:.4g} to {move.now:.4g}"
    rest = "blanks" if move.figure == "input_blank" else "the rare values"
    which = rest if move.at is None else repr(move.at)
    return f"'{move.of}', where {which} went from {move.before:.0%} to {move.now:.0%}"
