"""Two sets of stored metrics side by side, each with the certainty that its intervals give it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fairshift.criteria import GAP_KEYS, PRECISION_GAP
from fairshift.metrics.intervals import Z
from fairshift.metrics.moves import Move, Share
from fairshift.metrics.values import Estimates, GroupMetrics, Metrics
from fairshift.report.gaps import COMPARED_RATES, is_thin, rows_behind
from fairshift.tables.columns import Column
from fairshift.tables.groups import UNNAMED_GROUP, positions

GROUP_RATES = "selection_rate", "true_positive_rate", "false_positive_rate"


@dataclass(frozen=True)
class Sample:
    metrics: Metrics
    people: float = 1
    """How many independent rows a row is worth, if all of a person's rows agree."""
    trust: float = 1
    """The share of the independent rows that its intervals assume which there really were."""
    is_noisy: bool = False

    def share(self, of: Estimates, name: str) -> Share | None:
        is_mean = isinstance(of, Metrics) and name == "mean_score"
        value = self.metrics.mean_over_groups(name) if is_mean else of[name]
        interval = of.intervals.get(name)
        if value is None or not of.rows or (self.is_noisy and not interval):
            return None
        rows = rows_behind(of, name) if isinstance(of, GroupMetrics) else of.rows
        return self.of(value, rows, interval)

    def of(self, value: float, rows: float, interval: tuple[float, float] | None) -> Share:
        worth = self.trust if interval else self.people
        return Share.of(value, Share.of(value, rows, interval).rows * worth)


def people_per_row(metrics: Metrics) -> float:
    """A person is in one group, so the interval of a group's share counts people."""
    group = max(metrics.groups.values(), key=lambda group: group.rows)
    share = Share.of(group.share or 1, metrics.rows, group.intervals.get("share"))
    return share.rows / max(metrics.rows, 1)


def matched(now: Mapping[str, Estimates], before: Mapping[str, Estimates]) -> dict[str, str]:
    """Each name that was known before, with its spelling then."""
    known = list(before)
    found = positions(Column.of_names("", np.arange(len(now)), list(now)), known)
    return {name: known[at] for name, at in zip(now, found, strict=True) if at >= 0}


@dataclass(frozen=True)
class Samples:
    before: Sample
    now: Sample

    @property
    def groups(self) -> dict[str, tuple[GroupMetrics, GroupMetrics]]:
        """Those that have rows both times."""
        before, now = self.before.metrics.groups, self.now.metrics.groups
        pairs = {name: (before[old], now[name]) for name, old in matched(now, before).items()}
        return {name: pair for name, pair in pairs.items() if pair[0].rows and pair[1].rows}

    def shares(
        self, name: str, pair: tuple[Estimates, Estimates] | None = None
    ) -> tuple[Share, Share] | None:
        """Of a group or a site, or else of all the rows."""
        before, now = pair or (self.before.metrics, self.now.metrics)
        old, new = self.before.share(before, name), self.now.share(now, name)
        return (old, new) if old and new else None

    def overall(self, *names: str) -> list[Move]:
        return [Move.of_share(one, None, *both) for one in names if (both := self.shares(one))]

    def by_group(self) -> Iterator[Move]:
        for name, pair in self.groups.items():
            for rate in GROUP_RATES:
                if both := self.shares(rate, pair):
                    yield Move.of_share(f"group_{rate}", name, *both)

    def ranking(self) -> list[Move]:
        """How well the model tells the outcomes apart, whatever their mix."""
        sides = self.before, self.now
        areas = [side.metrics.auroc for side in sides]
        if None in areas or not all("auroc" in side.metrics.intervals for side in sides):
            return self.overall("balanced_accuracy")
        before, now = (float(area or 0) for area in areas)
        variance = 0.0
        for side, area in zip(sides, (before, now), strict=True):
            reach = max(abs(end - area) for end in side.metrics.intervals["auroc"])
            variance += (reach / Z) ** 2 / side.trust
        # The distance between the two labels' scores, if both were normal.
        old, new = (
            2**0.5 * NormalDist().inv_cdf(min(max(one, 0.01), 0.99)) for one in (before, now)
        )
        return [Move("auroc", None, before, now, math.sqrt(variance), abs(new - old))]

    def gaps(self) -> Iterator[Move]:
        """Among the same groups both times, and without small ones if two others remain."""
        for gap in (*GAP_KEYS.values(), PRECISION_GAP):
            parts = [
                Move.of_gap(gap, [Move.of_share("", None, *both) for both in groups])
                for rate in COMPARED_RATES[gap]
                if len(groups := self._compared(rate, gap)) > 1
            ]
            if len(parts) == len(COMPARED_RATES[gap]):
                yield Move.of_sum(parts)
        if len(groups := self._compared("selection_rate", "impact_ratio")) > 1:
            if self.now.metrics.adverse:
                groups = [(_turned(before), _turned(now)) for before, now in groups]
            yield from filter(None, [Move.of_ratio("impact_ratio", *zip(*groups, strict=True))])

    def mix(self) -> Iterator[Move]:
        """Each group's share of the rows, which is 0 where it is absent."""
        before, now = self.before.metrics.groups, self.now.metrics.groups
        known = matched(now, before)
        pairs: list[tuple[str, GroupMetrics | None, GroupMetrics | None]]
        pairs = [(name, before[old], now[name]) for name, old in known.items()]
        if UNNAMED_GROUP not in before:
            pairs += [(name, None, now[name]) for name in now if name not in known]
        gone = before.keys() - {*known.values(), UNNAMED_GROUP}
        pairs += [(name, before[name], None) for name in before if name in gone]
        for name, old, new in pairs if self.groups else ():
            if (old and old.rows) or (new and new.rows):
                both = _share_of_rows(self.before, old), _share_of_rows(self.now, new)
                yield Move.of_share("group_share", name, *both)

    def _compared(self, rate: str, gap: str) -> list[tuple[Share, Share]]:
        found = [(pair, both) for pair in self.groups.values() if (both := self.shares(rate, pair))]
        large = [
            both
            for pair, both in found
            if not any(is_thin(group, one) for group in pair for one in COMPARED_RATES[gap])
        ]
        return large if len(large) > 1 else [both for _, both in found]


def _turned(share: Share) -> Share:
    return share._replace(value=1 - share.value)


def _share_of_rows(sample: Sample, group: GroupMetrics | None) -> Share:
    group, rows = group or GroupMetrics(rows=0), sample.metrics.rows
    return sample.of(group.share or group.rows / rows, rows, group.intervals.get("share"))
