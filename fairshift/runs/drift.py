"""How new rows differ from those that a model has met."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fairshift.encoding.histogram import Histogram, most_buckets
from fairshift.encoding.inputs import CategoryInput, Encoding, NumberInput
from fairshift.encoding.profiles import (
    InputProfile,
    Portion,
    known_numbers,
    moments_of,
    profiles_of_encoding,
    slot_shares,
)
from fairshift.metrics.moves import Move, Share, plainest
from fairshift.metrics.values import Metrics
from fairshift.notices import Notice
from fairshift.tables.table import Table

_FEWEST_ROWS = 30
_ODDS_RATIO = 2.5
_STANDARD_ERRORS = 4
_NEW_VALUES = 0.02
_SMALLEST_MOVE = 0.2
"""In training's standard deviations."""
_HEAVY_TAILS = 9
"""The least kurtosis that is assumed of a number whose distribution was not stored."""


def drift_warning(
    metrics: Metrics, decisions: np.ndarray, encoding: Encoding, table: Table
) -> Notice | None:
    """For `predict`. `metrics` are a run's, on rows like those that it trained on."""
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
    profiles = profiles_of_encoding(encoding, rows[0])
    moves = input_moves(encoding, profiles, table, np.arange(table.rows))
    largest = {move.of: move for move in sorted(moves, key=lambda move: move.size)}
    inputs = [
        [move.figure, move.of, move.at, float(move.before), float(move.now)]
        for move in sorted(largest.values(), key=lambda move: -move.size)[:3]
        if move.size >= _SMALLEST_MOVE
    ]
    return Notice.of("other_decisions", before=float(before), now=float(now), inputs=inputs)


def input_moves(
    encoding: Encoding,
    profiles: Sequence[InputProfile],
    table: Table,
    rows: np.ndarray,
    people: tuple[float, float] = (1, 1),
) -> list[Move]:
    """Of each input that has a profile, over these rows of the table.

    `people` says how many independent rows a row is worth, before and now.
    """
    stored = {one.name: one.model_copy(update={"rows": one.rows * people[0]}) for one in profiles}
    moves, worth = list[Move](), len(rows) * people[1]
    for number in encoding.numeric:
        if (before := stored.get(number.name)) and before.blank:
            values = known_numbers(number, table, rows)
            blank = 1 - len(values) / len(rows)
            if blank or before.blank.share > 2 * before.blank.noise:
                moves.append(_move("input_blank", before, before.blank, Share.of(blank, worth)))
            if len(values):
                known = before.model_copy(update={"rows": before.rows * (1 - before.blank.share)})
                buckets = most_buckets(len(encoding.names))
                moves += _of_number(number, known, values, worth * (1 - blank), buckets)
    for category in encoding.categorical:
        if (before := stored.get(category.name)) and not before.blank:
            moves += _of_category(category, before, slot_shares(category, table, rows), worth)
    return moves


def _move(figure: str, profile: InputProfile, before: Portion, now: Share) -> Move:
    old = Share.of(before.share, profile.rows)._replace(noise=before.noise)
    return Move.of_share(figure, profile.name, old, now)


def _of_number(
    number: NumberInput, before: InputProfile, values: np.ndarray, worth: float, buckets: int
) -> Iterator[Move]:
    """Its mean, and the cut at which its distribution has moved most."""
    views = [
        _move("input_below", before, cut, Share.of(cut.share_of(values), worth))._replace(
            at=(cut.low + cut.high) / 2
        )
        for cut in before.cuts
    ]
    if before.mean is not None and before.spread is not None:
        mean, spread = moments_of(number, values, Histogram.of(values, buckets))
        scale, rows = before.spread or number.spread, max(before.rows, 1)
        error = math.sqrt(before.spread**2 / rows + max(spread, before.spread) ** 2 / worth)
        size = abs(mean - before.mean) / scale
        yield Move("input_mean", number.name, before.mean, mean, error, size)
        if all(cut.noise for cut in before.cuts):  # They are rough, or there are none.
            deviations = values - values.mean()
            kurtosis = np.mean(deviations**4) / (np.mean(deviations**2) ** 2 or 1)
            variance = (max(kurtosis, _HEAVY_TAILS) - 1) / 4 * (1 / rows + 1 / worth)
            size = abs(spread - before.spread) / scale
            error = scale * math.sqrt(variance)
            yield Move("input_spread", number.name, before.spread, spread, error, size)
    if views:
        yield plainest(views)


def _of_category(
    category: CategoryInput, before: InputProfile, shares: np.ndarray, worth: float
) -> list[Move]:
    """The share that has moved most."""
    now = dict(zip(category.categories, shares, strict=False))
    views = [
        _move("input_share", before, portion, Share.of(now[name], worth))._replace(at=name)
        for name, portion in before.categories.items()
        if name in now
    ]
    # New rows have more rare values than those that decided which are rare.
    if before.rare is not None and shares[-1] >= 2 * before.rare + _NEW_VALUES:
        rare = Portion(share=before.rare)
        views.append(_move("input_share", before, rare, Share.of(shares[-1], worth)))
    return [plainest(views)] if views else []
