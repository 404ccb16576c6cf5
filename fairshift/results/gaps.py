"""Measures tallies against a fairness budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fairshift.criteria import Budget, by_rate, can_steer, labels_apart
from fairshift.metrics import intervals
from fairshift.metrics.compute import Meter, why_undefined
from fairshift.metrics.noisy import DRAWS, NoisyTally
from fairshift.metrics.tally import Tally
from fairshift.metrics.values import Interval, Metrics
from fairshift.notices import Code, Notice
from fairshift.results.verdict import Gap, Lack, LeftOut

CHANCE, NEAR_CHANCE = 0.51, 0.55
"""An AUROC or balanced accuracy under the first is chance; so is one under the second, if its
interval reaches a half."""
CAPACITY_ERRORS, CAPACITY_SHARE = 2, 0.1
"""A capacity is missed by this many standard errors and by this share of itself."""


@dataclass(frozen=True)
class GapMeter:
    """Measures a budget's gap. A mask `counted` marks the groups that the limit compares."""

    budget: Budget
    meter: Meter
    min_group: int = 1
    select: float | None = None
    steering: Sequence[int] | None = None
    """The groups that count, where noise rather than their rows has decided that."""
    of_rule: bool = False
    """For a rule, `min_group` counts the people behind each rate. Otherwise it counts rows."""

    def sizes(self, tally: Tally) -> np.ndarray:
        """What `min_group` counts, by (group, label)."""
        return tally.headcounts(self.budget.criterion) if self.of_rule else tally.counts

    def counted(self, counts: np.ndarray) -> np.ndarray:
        """From `sizes`."""
        if self.steering is not None:
            return np.isin(np.arange(len(counts)), self.steering)
        if self.of_rule:
            return can_steer(counts, self.budget.criterion, self.min_group)
        return counts.sum(-1) >= max(self.min_group, 1)

    def width(self, tally: Tally, counted: np.ndarray) -> float:
        """NaN where undefined."""
        return self.budget.gap_of(np.where(counted, tally.rates(self.budget.compared), np.nan))

    def gap(
        self, tally: Tally, counted: np.ndarray, *, with_interval: bool = True, places: int = 1
    ) -> Gap:
        """`places` counts the sites of which this is one."""
        width = self.width(tally, counted)
        gap = Gap(
            gap=None if np.isnan(width) else width,
            interval=None,
            met=self.budget.allows(width),
            undefined=self._why_undefined(tally, counted) if np.isnan(width) else None,
            rows=round(tally.counts.sum()),
            near_constant=not self.select and self.meter.is_near_constant(tally),
        )
        if self.budget.kind == "ratio":
            gap.ratio = None if gap.gap is None else 1 - gap.gap
        if with_interval and gap.gap is not None:
            gap.interval = self._interval(tally.only(counted))
        if tally.rows.any():
            gap.selection_rate = float(tally.selected.sum() / tally.rows.sum())
            gap.off_capacity = self._is_off_capacity(tally, gap.selection_rate, places)
        return gap

    def held_out(
        self, tally: Tally, counts: np.ndarray, *, with_interval: bool = True, places: int = 1
    ) -> Gap:
        """Among the groups that `counts`, by (group, label), make large enough."""
        gap = self.gap(tally, self.counted(counts), with_interval=with_interval, places=places)
        lost = self._covered(counts) & np.isnan(tally.rates(self.budget.compared))
        gap.unmeasured = self.meter.named(lost.any(0))
        return gap

    def least_fair(
        self,
        tallies: Sequence[Tally],
        steering: Sequence[Sequence[int] | None] = (),
        *,
        with_interval: bool = True,
        places: int = 1,
    ) -> Gap:
        """A budget counts as met only if every fit meets it, on the rows that it was chosen on.

        `steering` has the groups that count in each, if its own rows did not decide that.
        """
        counted = [self.counted(self.sizes(tally)) for tally in tallies]
        for at, own in enumerate(steering[: len(tallies)]):
            if own is not None:
                counted[at] = np.isin(np.arange(len(self.meter.groups)), own)
        worst = int(np.argmax(list(map(self.width, tallies, counted))))
        gap = self.gap(tallies[worst], counted[worst], with_interval=with_interval, places=places)
        gap.near_constant = not self.select and any(map(self.meter.is_near_constant, tallies))
        return gap

    def left_out(self, tally: Tally, counts: np.ndarray) -> list[LeftOut]:
        """The groups that have rows, and a rate that the limit does not cover."""
        counted, rates = self.counted(counts), tally.rates(self.budget.compared)
        # Under noise, a left-out group's rate is mostly noise, and falls within a limit by luck.
        is_noisy = isinstance(tally, NoisyTally)
        present = (counts + tally.counts).any(1) | is_noisy
        lacking = np.flatnonzero(present & ~self._covered(counts).all(0)).tolist()
        widths = {
            at: self.width(tally, counted | (np.arange(len(counted)) == at))
            for at in lacking
            if np.isfinite(rates[:, at]).all()
        }
        covered = self.width(tally, counted)
        allowed = np.fmax(self.budget.gap, covered) + 1e-12
        # Groups on opposite sides can pass the limit together, though neither does alone.
        if all(one <= allowed for one in widths.values()) and self.width(tally, present) > allowed:
            allowed = covered
        return [
            LeftOut(
                group=self.meter.groups[at],
                lacks=self._lack(counts, at, of_people=self.of_rule and tally.people is not None),
                counted=bool(counted[at]),
                gap=widths[at] if np.isfinite(widths.get(at, np.nan)) else None,
                within=bool(not is_noisy and widths.get(at, np.nan) <= allowed),
            )
            for at in lacking
        ]

    def noise_in(self, tally: NoisyTally) -> float:
        """How far the noise alone moves the gap, in 4 of 5 releases."""
        drawn = np.zeros((DRAWS, len(tally.rows), 2, 2))
        drawn[:, :, : tally.released.shape[1]] = tally.drawn_noise(np.random.default_rng(0))
        moved = Tally.of_decisions(tally.rows + drawn.sum(-1), tally.selected + drawn[..., 1])
        budget = self.budget
        own = np.where(self.counted(tally.counts), tally.rates(budget.compared), np.nan)
        errors = budget.window._replace(room=0).excess(moved.rates(budget.compared) - own)
        favoured = 1 - own if budget.is_adverse else own
        unit = np.fmax.reduce(favoured, axis=None) if budget.kind == "ratio" else 1
        return float(np.quantile(errors, 0.8) / np.fmax(unit, 1e-3))

    def _covered(self, counts: np.ndarray) -> np.ndarray:
        """Which (rate, group) the limit covers."""
        has_rows = by_rate(counts, self.budget.criterion) > 0
        return self.counted(counts) & (has_rows | (self.steering is not None))

    def _lack(self, counts: np.ndarray, at: int, *, of_people: bool) -> Lack:
        labels, least = labels_apart(self.budget.criterion), 1 if self.steering else self.min_group
        if not labels or counts[at].sum() < max(least, 1):
            return "people" if of_people else "rows"
        if min(labels, key=counts[at].__getitem__):
            return "positive_people" if of_people else "positive_rows"
        return "negative_people" if of_people else "negative_rows"

    def _interval(self, tally: Tally) -> Interval | None:
        low, high = intervals.overall(tally, adverse=self.budget.is_adverse)[self.budget.figure]
        if not np.isfinite(low + high):
            return None
        low, high = float(low), float(high)
        return (1 - high, 1 - low) if self.budget.kind == "ratio" else (low, high)

    def _why_undefined(self, tally: Tally, counted: np.ndarray) -> Notice:
        too_few = counted.sum() < 2 <= np.count_nonzero(tally.rows.sum(1))
        if too_few and self.steering is None:
            of_rows = tally.people is None and self.budget.criterion == "dp"
            code: Code = "one_steering_group" if self.of_rule and not of_rows else "one_large_group"
            return Notice.of(code, least=self.min_group)
        return why_undefined(self.budget.figure, tally.only(counted))

    def _is_off_capacity(self, tally: Tally, share: float, places: int) -> bool:
        if not (select := self.select):
            return False
        rows = tally.rows.sum()
        variance = select * (1 - select) / (rows * tally.worth(None))
        if isinstance(tally, NoisyTally):
            variance += (tally.total_noise_std / rows) ** 2 * (select**2 + (1 - select) ** 2) / 2
        by_chance = CAPACITY_ERRORS * widening(places) * np.sqrt(variance)
        return bool(abs(share - select) > max(by_chance, CAPACITY_SHARE * select))


def widening(places: int) -> float:
    """The factor by which an interval widens, since one of several would often miss by chance."""
    return NormalDist().inv_cdf(1 - 0.025 / places) / intervals.Z


def widened(gap: Gap, places: int) -> Interval | None:
    """The interval of one of so many gaps."""
    if gap.gap is None or gap.interval is None:
        return None
    low, high = (gap.gap + widening(places) * (end - gap.gap) for end in gap.interval)
    return low, high


def refutes(gap: Gap, budget: Budget, places: int = 1) -> bool:
    """Whether its whole interval lies beyond the limit."""
    return bool((ends := widened(gap, places)) and ends[0] > budget.gap)


def is_no_better_than_chance(metrics: Metrics) -> bool:
    """By the scores' order, or by the decisions. A near-constant model is named as such."""
    names = ["auroc"] if metrics.near_constant else ["auroc", "balanced_accuracy"]
    return any(
        value < (NEAR_CHANCE if metrics.intervals[name][0] <= 0.5 else CHANCE)
        for name in names
        if (value := metrics[name]) is not None and name in metrics.intervals
    )
