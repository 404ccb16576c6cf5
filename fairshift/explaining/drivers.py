"""From the sites' total to the `drivers` of metrics.json."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from fairshift.explaining.swaps import Swap
from fairshift.packing import Arrays

FEWEST_TRIED = 30
"""A group needs this many tried rows for its mean to be compared."""
CHANCE_DEVIATIONS = 3.09
"""Chance passes this in one input of a thousand."""
LEAST_SHARE = 0.002
"""A level of a number is shown only if this share of the rows lies near it."""


class EffectLevel(BaseModel):
    value: str | float
    score: float
    """The mean score if every row had this value."""


class Driver(BaseModel):
    """One input. docs/report.md defines the fields."""

    name: str
    importance: float
    reveals: float | None
    beyond_chance: bool
    score_gap: float | None
    effect: list[EffectLevel]


class Drivers(BaseModel):
    rows: int
    between: list[str] | None
    """The two groups of the score gaps."""
    inputs: list[Driver]
    """In order of importance."""


def drivers(swaps: Sequence[Swap], sums: Arrays, groups: Sequence[str]) -> Drivers | None:
    if not (mass := sums["mass"].sum()):
        return None
    scores = np.split(sums["scores"] / mass, np.cumsum([len(one.levels) for one in swaps]))
    bands = np.split(sums["bands"], np.cumsum([one.band_count for one in swaps]), axis=1)
    between, gaps = _between_groups(sums, groups)
    inputs = []
    for at, swap in enumerate(swaps):
        reveals, beyond_chance = association(bands[at])
        inputs.append(
            Driver(
                name=swap.name,
                importance=sums["moved"][at] / mass,
                reveals=reveals,
                beyond_chance=beyond_chance,
                score_gap=gaps[at],
                effect=_effect(swap, scores[at], bands[at].sum(0)),
            )
        )
    inputs.sort(key=lambda one: -one.importance)
    return Drivers(rows=round(sums["tried"].sum()), between=between, inputs=inputs)


def association(counts: np.ndarray) -> tuple[float | None, bool]:
    """Cramér's V, and whether it is beyond chance.

    Without Bergsma's (2013) correction, many small categories look telling.
    """
    counts = counts[counts.any(1)][:, counts.any(0)]
    rows, sides = counts.sum(), np.array(counts.shape) - 1
    if not sides[0] > 0 or rows <= sides.max() + 1:
        return None, False
    if not (freedom := sides.prod()):
        return 0.0, False
    expected = np.outer(counts.sum(1), counts.sum(0)) / rows
    chi_squared = ((counts - expected) ** 2 / expected).sum()
    excess = (chi_squared / rows - freedom / (rows - 1)) / (sides - sides**2 / (rows - 1)).min()
    # Wilson and Hilferty's quantile of chi squared.
    variance = 2 / (9 * freedom)
    by_chance = freedom * (1 - variance + CHANCE_DEVIATIONS * np.sqrt(variance)) ** 3
    return float(np.sqrt(np.clip(excess, 0, 1))), bool(chi_squared > by_chance)


def _between_groups(
    sums: Arrays, groups: Sequence[str]
) -> tuple[list[str] | None, Sequence[float | None]]:
    """The groups that the inputs raise most and least, and each input's part in the difference."""
    large = np.flatnonzero((sums["tried"] >= FEWEST_TRIED) & (sums["mass"] > 0))
    if len(large) < 2:
        return None, [None] * len(sums["moved"])
    means = sums["pushed"][large] / sums["mass"][large, None]
    low, *_, high = means.sum(1).argsort(kind="stable")
    return [groups[large[high]], groups[large[low]]], (means[high] - means[low]).tolist()


def _effect(swap: Swap, scores: np.ndarray, rows: np.ndarray) -> list[EffectLevel]:
    unseen = np.flatnonzero(rows[: len(swap.numbers)] < LEAST_SHARE * rows.sum())
    return [
        EffectLevel(value=level.shown, score=score)
        for at, (level, score) in enumerate(zip(swap.levels, scores, strict=True))
        if level.shown is not None and at not in unseen
    ]
