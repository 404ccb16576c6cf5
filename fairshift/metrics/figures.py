"""From a tally to the figures of metrics.json. docs/metrics.md defines each."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fairshift.criteria import Criterion, by_rate, impact_ratio, ratio
from fairshift.errors import listing
from fairshift.metrics import histograms, intervals
from fairshift.metrics.rates import count_figures, group_fractions, score_figures, score_gaps
from fairshift.metrics.tally import Tally

SMALL_CELL = 30
NEAR_CONSTANT_SHARE = 0.1
"""A model is near constant if its rarer decision is below this share of that label's rate."""
RARE_OUTCOME = 0.25

Figures = dict[str, Any]

_NEEDED_LABELS = {
    "equal_opportunity_gap": (1,),
    "equalized_odds_gap": (0, 1),
    "equalized_odds_max": (0, 1),
    "mean_distance": (0, 1),
    "mean_distance_opportunity": (1,),
    "earth_movers_distance": (0, 1),
    "earth_movers_distance_opportunity": (1,),
}
_LABELS = "negative", "positive"
_COUNTED_ROWS = {"dp": "rows", "eopp": "positive rows", "eo": "rows of a label"}


def figures(
    tally: Tally,
    groups: Sequence[str],
    criterion: Criterion = "eo",
    *,
    with_intervals: bool = True,
    adverse: bool = False,
    min_group: int = 1,
) -> Figures:
    """An undefined figure is None, and `undefined` says why.

    A group is small if a rate that the `criterion` compares rests on few of its rows, or if it
    has fewer than `min_group`. With `adverse`, the favourable decision is the negative one.
    """
    rows, selected = tally.rows.sum(1) * tally.worth(1), tally.selected.sum(1) * tally.worth(1)
    favoured = rows - selected if adverse else selected
    rates = ratio(favoured, rows)
    values = headline(tally) | _plain({"impact_ratio": impact_ratio(rates)})
    values |= _plain({"base_rate": ratio(tally.rows[:, 1].sum(), tally.rows.sum())})
    values |= _plain({"selection_rate": ratio(tally.selected.sum(), tally.rows.sum())})
    if tally.histogram is not None:
        values |= _plain(histograms.figures(tally.histogram))
    per_group = {name: ratio(*fraction) for name, fraction in group_fractions(tally).items()}
    per_group |= score_figures(tally, 1)
    group_intervals = intervals.for_groups(tally) if with_intervals else {}
    reference = _reference(rates, tally.counts.sum(1), min_group)
    per_group["impact_ratio"] = np.full(len(rows), np.nan)
    if reference is not None:
        per_group["impact_ratio"] = rates / rates[reference]
        if with_intervals:
            ends = intervals.for_group_ratios(favoured, rows, reference)
            ends[reference] = np.nan
            group_intervals["impact_ratio"] = ends
    values["groups"] = {
        name: {"rows": round(tally.counts[at].sum())}
        | _plain({figure: rates[at] for figure, rates in per_group.items()})
        | {"intervals": _plain_pairs({key: ends[at] for key, ends in group_intervals.items()})}
        for at, name in enumerate(groups)
    }
    values["intervals"] = {}
    if with_intervals:
        of_ratio = {"impact_ratio": intervals.for_impact_ratio(favoured, rows)}
        values["intervals"] = _plain_pairs(intervals.overall(tally) | of_ratio)
    values["undefined"] = {
        figure: _why_undefined(figure, tally) for figure, value in values.items() if value is None
    }
    values["adverse"] = adverse
    values |= {} if reference is None else {"impact_reference": groups[reference]}
    values["near_constant"] = is_near_constant(tally)
    values["small_groups"] = small_groups(tally, groups, criterion, min_group)
    values["notes"] = _notes(tally, groups, criterion, min_group, values)
    return values


class Ranking(NamedTuple):
    """AUROC and average precision with no bins, for rows that are all in one place."""

    areas: Figures
    interval: list[float]

    @classmethod
    def of(cls, ranks: np.ndarray, labels: np.ndarray, weights: np.ndarray | None) -> Self:
        """`ranks` number the distinct scores, from the lowest."""
        weights = np.ones(len(ranks)) if weights is None else weights / weights.mean()
        masses = np.bincount(2 * ranks + labels, weights, 2 * ranks.max() + 2).reshape(-1, 2).T
        worth = ratio(masses.sum(1), np.bincount(labels, weights**2, 2))
        interval = intervals.for_auroc(masses * worth[:, None])
        return cls(_plain(histograms.areas(masses)), interval.tolist())

    def over(self, binned: Figures) -> Figures:
        """What takes the place of the same rows' figures from a histogram."""
        if "auroc" not in binned["intervals"]:
            return self.areas
        return self.areas | {"intervals": binned["intervals"] | {"auroc": self.interval}}


def headline(tally: Tally) -> Figures:
    """The figures that need no histogram, without groups or intervals."""
    values = count_figures(tally.rows, ratio(tally.selected, tally.rows))
    values["cross_entropy"] = ratio(tally.losses.sum(), tally.rows.sum())
    values |= score_figures(tally, None) | score_gaps(ratio(tally.scores, tally.rows))
    return {"rows": round(tally.counts.sum())} | _plain(values)


def overall(figures: Figures, name: str) -> float | None:
    """A rate over all groups. Where it is stored only by group, as in format 1, their mean."""
    if name in figures:
        return figures[name]
    groups = [group for group in figures["groups"].values() if group["rows"]]
    values = [group.get(name) for group in groups]
    if not values or None in values:
        return None
    return float(np.average(values, weights=[one.get("share") or one["rows"] for one in groups]))


def is_near_constant(tally: Tally) -> bool:
    """Judged against the labels, so that a model of a rare outcome may rarely say yes."""
    negatives, positives = tally.rows.sum(0)
    selected = tally.selected.sum()
    refused = negatives + positives - selected
    return bool(
        selected < NEAR_CONSTANT_SHARE * positives or refused < NEAR_CONSTANT_SHARE * negatives
    )


def _reference(rates: np.ndarray, rows: np.ndarray, min_group: int) -> int | None:
    """The most favoured group. A small one would often be so by chance, so it comes last."""
    favoured = np.nan_to_num(rates)
    if np.count_nonzero(rows) < 2 or not favoured.any():
        return None
    among_large = favoured * (rows >= max(min_group, SMALL_CELL))
    return int((among_large if among_large.any() else favoured).argmax())


def small_groups(
    tally: Tally, groups: Sequence[str], criterion: Criterion, min_group: int
) -> list[str]:
    rows, thinnest = tally.counts.sum(1), by_rate(tally.counts, criterion).min(0)
    small = ((thinnest < SMALL_CELL) | (rows < min_group)) & (rows > 0)
    return [name for name, is_small in zip(groups, small, strict=True) if is_small]


def _notes(
    tally: Tally, groups: Sequence[str], criterion: Criterion, min_group: int, values: Figures
) -> list[str]:
    notes = []
    if values["near_constant"]:
        share = tally.selected.sum() / tally.rows.sum()
        base_rate = tally.rows[:, 1].sum() / tally.rows.sum()
        # A threshold of a half is to blame only if the model never leaves the common outcome.
        rare = max(share, base_rate) < RARE_OUTCOME or min(share, base_rate) > 1 - RARE_OUTCOME
        advice = f" With {base_rate:.1%} positive labels, try a threshold near that share."
        notes.append(
            f"The model decides almost the same for everyone ({share:.1%} positive), so its small "
            f"gaps mean little.{advice if rare else ''}"
        )
    if values["small_groups"]:
        least = f"{SMALL_CELL} {_COUNTED_ROWS[criterion]}"
        if min_group > SMALL_CELL:
            least = f"{min_group} rows" + f" or {least}" * (criterion != "dp")
        notes.append(
            f"Too small to judge, with fewer than {least}: {listing(values['small_groups'])}."
        )
    for label, rate in enumerate(("false", "true")):
        if empty := [name for at, name in enumerate(groups) if not tally.rows[at, label]]:
            notes.append(
                f"No {_LABELS[label]} rows in {listing(empty)}: the {rate} positive rate is "
                "undefined there, and its gap leaves them out."
            )
    return notes


def _why_undefined(figure: str, tally: Tally) -> str:
    if not tally.rows.any():
        return "there are no rows"
    for label in _NEEDED_LABELS.get(figure, ()):
        if np.count_nonzero(tally.rows[:, label]) < 2:
            return f"fewer than two groups have {_LABELS[label]} rows"
    if figure == "brier":
        return "the errors were not summed"
    if figure == "observed_over_expected":
        return "every score is 0"
    if figure == "impact_ratio" and np.count_nonzero(tally.rows.sum(1)) > 1:
        return "no one gets the favourable decision"
    if figure.endswith(("_gap", "_ratio")):
        return "fewer than two groups have rows"
    return f"there are no {_LABELS[int(tally.rows.sum(0).argmin())]} rows"


def _plain(values: dict[str, np.ndarray]) -> Figures:
    return {name: None if math.isnan(value) else float(value) for name, value in values.items()}


def _plain_pairs(pairs: dict[str, np.ndarray]) -> Figures:
    return {name: ends.tolist() for name, ends in pairs.items() if np.isfinite(ends).all()}
