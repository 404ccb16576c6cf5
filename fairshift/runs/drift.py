"""How new rows differ from those that a model trained on."""

import math

import numpy as np

from fairshift.encoding.histogram import Histogram, most_buckets
from fairshift.encoding.inputs import Encoding, NumberInput
from fairshift.encoding.numbers import robust_number
from fairshift.metrics.moves import Move, Share, plainest
from fairshift.metrics.values import Metrics
from fairshift.tables.table import Table

_FEWEST_ROWS = 30
_ODDS_RATIO = 2.5
_STANDARD_ERRORS = 4
_NEW_VALUES = 0.02
_SMALLEST_MOVE = 0.2
"""In training's standard deviations."""


def drift_warning(
    metrics: Metrics, decisions: np.ndarray, encoding: Encoding, table: Table
) -> str | None:
    """`metrics` are a run's, on rows like those that it trained on."""
    rows = np.array([metrics.rows, len(decisions)])
    selected = np.array([metrics.rows * (metrics.selection_rate or 0), decisions.sum()])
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
    text = (
        f"The model selects {now:.1%} of these rows, and selected {before:.1%} in training, so "
        "its accuracy and gaps may differ too."
    )
    return f"{text} Moved most: {moved}." if moved else text


def input_moves(encoding: Encoding, table: Table, rows_before: int) -> list[Move]:
    """Each number's mean and share of blanks, and of each category the share that moved most."""

    def share(figure: str, name: str, before: float, now: float) -> Move:
        return Move.of_share(figure, name, Share.of(before, rows_before), Share.of(now, table.rows))

    moves = []
    for number in encoding.numeric:
        column = table[number.name]
        values = column.numbers[column.codes]
        absent = np.isnan(values) | np.isin(values, [value for value, _ in number.stand_ins])
        if len(known := values[~absent & np.isfinite(values)]):
            moves.append(_move_of_mean(number, rows_before, known, len(encoding.names)))
        if (flagged := sum(number.flag_shares[1:])) or absent.any():
            moves.append(share("input_blank", number.name, flagged, absent.mean()))
    for category in encoding.categorical:
        column, before = table.input(category.name, categorical=True), category.shares
        slots = column.positions_in(category.categories)[column.codes] % len(before)
        now = np.bincount(slots, minlength=len(before)) / table.rows
        shares = zip([*category.categories, None], before, now, strict=True)
        views = [share("input_share", category.name, *both)._replace(at=at) for at, *both in shares]
        # New rows have more rare values than those that decided which are rare.
        if now[-1] < 2 * before[-1] + _NEW_VALUES:
            views.pop()
        moves += [plainest(views)] if views else []
    return moves


def _move_of_mean(number: NumberInput, rows_before: int, values: np.ndarray, columns: int) -> Move:
    """Where training's mean gave far values no say, neither does this one."""
    mean, spread = float(values.mean()), float(values.std())
    if number.log_tails:
        histogram = Histogram.of(values, most_buckets(columns))
        robust = robust_number(number.name, histogram, bins=0, rows=len(values), blank_share=0)
        mean, spread = robust.mean, min(robust.spread, spread)
    variances = number.spread**2 / rows_before, max(spread, number.spread) ** 2 / len(values)
    size = abs(mean - number.mean) / number.spread
    return Move("input_mean", number.name, number.mean, mean, math.sqrt(sum(variances)), size)


def _in_words(move: Move) -> str:
    if move.figure == "input_mean":
        return f"'{move.of}', whose mean went from {move.before:.4g} to {move.now:.4g}"
    rest = "blanks" if move.figure == "input_blank" else "the rare values"
    which = rest if move.at is None else repr(move.at)
    return f"'{move.of}', where {which} went from {move.before:.0%} to {move.now:.0%}"
