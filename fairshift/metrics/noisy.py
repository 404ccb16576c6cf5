"""Figures from counts that carry Gaussian noise. Their intervals allow for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.interpolate import PchipInterpolator

from fairshift.criteria import GAP_KEYS, impact_ratio, ratio, spread
from fairshift.errors import listing
from fairshift.metrics import rates
from fairshift.metrics.figures import Figures, Ranking, figures
from fairshift.metrics.histograms import placements
from fairshift.metrics.intervals import DRAWS
from fairshift.metrics.tally import Tally
from fairshift.metrics.verdict import Judge, Judged

CLEAR = 3.0
"""A group stands clear of the noise if its rows are this many of their count's spreads."""
DROWNED = "too few rows stand clear of the noise"
NOT_RELEASED = "a run with epsilon does not release it"
OF_SCORES = """cross_entropy brier observed_over_expected mean_score mean_distance auroc auprc
    mean_distance_opportunity earth_movers_distance earth_movers_distance_opportunity"""
_PIECES = 8


def without_negatives(counts: np.ndarray, total: float) -> np.ndarray:
    """The nearest counts that are not negative, and add up to `total`."""
    descending = np.sort(counts, axis=None)[::-1]
    levels = (descending.cumsum() - total) / np.arange(1, counts.size + 1)
    return (counts - levels.max()).clip(0)


def rebinned(counts: np.ndarray, edges: np.ndarray, finer: np.ndarray) -> np.ndarray:
    """A histogram on other edges, by a smooth curve through its running total."""
    below = PchipInterpolator(edges, np.r_[0, counts.cumsum()])
    return np.diff(below(finer.clip(edges[0], edges[-1]))).clip(0)


class NoisyTally(Tally):
    """Its sums are the nearest possible ones. A group that the noise drowns has none."""

    released: np.ndarray
    """By (group, label), the refused and the selected. With one label, both are merged in it."""
    noise: float
    """The spread of each."""

    @classmethod
    def of_release(cls, released: np.ndarray, noise: float) -> Self:
        totals = released.sum((1, 2))
        clear = totals >= CLEAR * noise * np.sqrt(released[0].size)
        clear[totals.argmax()] = True
        counts = np.zeros((len(released), 2, 2))
        for group in np.flatnonzero(clear):
            nearest = without_negatives(released[group], max(totals[group], released[0].size))
            counts[group, : len(nearest)] = nearest.round()
        sums = Tally.of_decisions(counts.sum(-1), counts[..., 1]).sums
        return cls(sums=sums, released=released, noise=noise)

    @property
    def is_clear(self) -> bool:
        """Whether all its rows together stand clear of the noise."""
        return bool(self.released.sum() >= CLEAR * self.noise * np.sqrt(self.released.size))

    def intervals(self, kept: np.ndarray, *, adverse: bool) -> dict[str, np.ndarray]:
        """Over the groups that are `kept`. A gap's is centred, for the reason in `overall`."""
        rows, selected, drawn = self.rows[kept], self.selected[kept], self._draws()[:, kept]
        by_group, selection = drawn.sum(2), ratio(selected, rows)
        own, drawn_own = ratio(selected.sum(1), rows.sum(1)), by_group[..., 1] / by_group.sum(-1)
        errors = drawn[..., 1] / drawn.sum(-1) - selection
        reaches = rates.gaps(rows, errors) | rates.accuracy_gap(rows, errors + 0.5)
        reaches[GAP_KEYS["dp"]] = spread(drawn_own - own)
        estimates, found = rates.count_figures(rows, selection), {}
        for name, reach in reaches.items():
            ends = estimates[name] + np.quantile(reach, 0.95) * np.array([-1, 1])
            ceiling = {"accuracy_gap": len(rows), GAP_KEYS["eo"]: 2}.get(name, 1)
            found[name] = ends.clip(0, ceiling)
        pooled = drawn.sum(1)
        for name, values in rates.performance(pooled.sum(-1), pooled[..., 1]).items():
            found[name] = _around(estimates[name], values)
        share = pooled[..., 1].sum(-1) / pooled.sum((1, 2))
        found["selection_rate"] = _around(selected.sum() / rows.sum(), share)
        favoured, drawn_favoured = (1 - own, 1 - drawn_own) if adverse else (own, drawn_own)
        padded = favoured.clip(0.5 / rows.sum(1))
        reach = np.quantile(spread(np.log(drawn_favoured / padded)), 0.95)
        estimate, (low, high) = (
            impact_ratio(favoured),
            impact_ratio(padded) * np.exp([-reach, reach]),
        )
        found["impact_ratio"] = np.array([np.minimum(low, estimate), np.clip(high, estimate, 1)])
        return found

    def group_intervals(self, reference: int | None, *, adverse: bool) -> dict[str, np.ndarray]:
        """Each as (group, end)."""
        drawn = self._draws()
        in_line = drawn.reshape(-1, 2, 2)
        fractions = rates.group_fractions(Tally.of_decisions(in_line.sum(-1), in_line[..., 1]))
        values = {name: ratio(*own).reshape(DRAWS, -1) for name, own in fractions.items()}
        values["share"] /= values["share"].sum(1, keepdims=True)
        found = {
            name: _around(ratio(*own), values[name]).T
            for name, own in rates.group_fractions(self).items()
        }
        if reference is not None:
            own, chosen = ratio(self.selected.sum(1), self.rows.sum(1)), values["selection_rate"]
            own, chosen = (1 - own, 1 - chosen) if adverse else (own, chosen)
            ends = _around(own / own[reference], chosen / chosen[:, [reference]]).T
            ends[reference], found["impact_ratio"] = np.nan, ends
        return found

    def _draws(self) -> np.ndarray:
        """Counts that could lie behind the released ones, as (draw, group, label, decision)."""
        drawn = np.full((DRAWS, len(self.released), 2, 2), 1e-9)
        drawn[:, :, : self.released.shape[1]] = _plausible(self.released, self.noise, prior=0.5)
        return drawn


def noisy_figures(
    tally: NoisyTally,
    groups: Sequence[str],
    *,
    ranking: Ranking | None = None,
    with_intervals: bool = True,
    **terms: Any,
) -> Figures:
    """As `figures`."""
    values = figures(tally, groups, with_intervals=False, **terms)
    clear = np.asarray(tally.rows.any(1))
    for own in (values, *values["groups"].values()):
        own |= dict.fromkeys(own.keys() & OF_SCORES.split())
    values |= dict.fromkeys(set(OF_SCORES.split()) - {"mean_score"})
    if with_intervals:
        values["intervals"] = _known(tally.intervals(clear, adverse=terms["adverse"]), values)
        named = values.get("impact_reference")
        reference = None if named is None else list(groups).index(named)
        by_group = tally.group_intervals(reference, adverse=terms["adverse"])
        for at, own in enumerate(values["groups"].values()):
            own["intervals"] = _known({name: ends[at] for name, ends in by_group.items()}, own)
    if ranking:
        values["auroc"], values["intervals"]["auroc"] = ranking.areas["auroc"], ranking.interval
    values["undefined"] = dict.fromkeys(values["undefined"], DROWNED)
    values["undefined"] |= {name: NOT_RELEASED for name in OF_SCORES.split() if name in values}
    values["undefined"] = {k: why for k, why in values["undefined"].items() if values[k] is None}
    values["notes"] = [note for note in values["notes"] if not note.startswith("No ")]
    if drowned := [name for name, is_clear in zip(groups, clear, strict=True) if not is_clear]:
        values["notes"].append(
            f"The noise drowns the rows of {listing(drowned)}, so no figure includes them."
        )
    return values


@dataclass(frozen=True)
class NoisyJudge(Judge):
    def judge(self, tally: Tally, counted: np.ndarray, *, with_interval: bool = True) -> Judged:
        assert isinstance(tally, NoisyTally)
        judged, kept = (
            super().judge(tally, counted, with_interval=False),
            counted & tally.rows.any(1),
        )
        judged["undefined"] = None
        if judged["gap"] is None:
            judged["undefined"] = "fewer than two groups stand clear of the noise"
        elif with_interval:
            ends = tally.intervals(kept, adverse=self.budget.is_adverse)[self.budget.figure]
            judged["interval"] = (1 - ends[::-1] if "ratio" in judged else ends).tolist()
        return judged

    def noise_in(self, tally: NoisyTally, counted: np.ndarray) -> float:
        """How far the noise alone moves the gap, in 4 of 5 releases."""
        noise = np.random.default_rng(0).standard_normal((DRAWS, *tally.released.shape))
        drawn = np.zeros((DRAWS, len(counted), 2, 2))
        drawn[:, :, : noise.shape[2]] = tally.noise * noise
        moved = Tally.of_decisions(tally.rows + drawn.sum(-1), tally.selected + drawn[..., 1])
        own = np.where(counted, tally.rates(self.budget.criterion), np.nan)
        errors = self.budget.window._replace(room=0).excess(
            moved.rates(self.budget.criterion) - own
        )
        favoured = 1 - own if self.budget.is_adverse else own
        unit = np.fmax.reduce(favoured, axis=None) if self.budget.kind == "ratio" else 1
        return float(np.quantile(errors, 0.8) / np.fmax(unit, 1e-3))


def _plausible(released: np.ndarray, noise: float, prior: float) -> np.ndarray:
    """The noise taken back, and then the chance of sampling, as (draw, ...)."""
    random = np.random.default_rng(0)
    counts = (released + noise * random.standard_normal((DRAWS, *released.shape))).clip(0)
    return random.gamma(counts + prior) + 1e-9


def noisy_ranking(histogram: np.ndarray, noise: float) -> Ranking:
    """From scores by (label, bin). Within a bin, the interval reaches from chance to the trend."""
    edges = np.arange(histogram.shape[1] + 1.0)
    finer = np.linspace(0, edges[-1], _PIECES * len(edges))
    counts = np.array([without_negatives(own, max(own.sum(), 1)) for own in histogram])
    negatives, positives = (rebinned(own, edges, finer) for own in counts)
    area = positives @ placements(negatives) / positives.sum()
    within = area - counts[1] @ placements(counts[0]) / counts[1].sum()
    # Cutting each draw off at 0 would fill the empty bins, and pull the area towards a half.
    random = np.random.default_rng(0)
    sampled = np.sqrt(counts + 1 / len(edges) + noise**2)
    drawn = histogram + sampled * random.standard_normal((DRAWS, *histogram.shape))
    shares = drawn / drawn.sum(-1, keepdims=True).clip(1e-9)
    areas = (shares[:, 1] * (shares[:, 0].cumsum(-1) - shares[:, 0] / 2)).sum(-1)
    ends = _around(area, np.r_[areas, areas + 2 * within]).clip(0, 1)
    return Ranking({"auroc": float(area)}, ends.tolist())


def _around(estimate: np.ndarray, draws: np.ndarray) -> np.ndarray:
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    return np.array([np.minimum(low, estimate), np.maximum(high, estimate)])


def _known(intervals: dict[str, np.ndarray], values: Figures) -> Figures:
    return {
        name: ends.tolist()
        for name, ends in intervals.items()
        if values.get(name) is not None and np.isfinite(ends).all()
    }
