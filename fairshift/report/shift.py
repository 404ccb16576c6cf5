"""The shift between sites, arranged so that the largest distances come first."""

from dataclasses import dataclass
from typing import NamedTuple

from fairshift.metrics.compute import SMALL_CELL
from fairshift.metrics.values import Metrics
from fairshift.report.gaps import rows_behind
from fairshift.results.results import Results

MOST_MAPPED_SITES = 12
MOST_PAIRS = 6


class Distance(NamedTuple):
    """Between two sites' scores, for the rows of one group and label."""

    value: float
    sites: tuple[str, str]
    group: str
    label: int
    small: bool
    bound: float | None


@dataclass(frozen=True)
class ShiftReport:
    by_pair: dict[tuple[str, str], Distance]
    """Each pair's largest distance, the farthest pair first."""
    by_cell: dict[tuple[str, int], Distance]
    """The largest distance for each group and label."""
    mean_distance: dict[str, float | None]

    @property
    def farthest(self) -> list[Distance]:
        return list(self.by_pair.values())[:MOST_PAIRS]

    @property
    def mapped_sites(self) -> list[str]:
        sites = list(self.mean_distance)
        return sites if 2 < len(sites) <= MOST_MAPPED_SITES else []

    def shade(self, distance: Distance) -> float:
        """In the order of `farthest`, so that the darkest pair heads that list."""
        return 0 if distance.small and not self.farthest[0].small else distance.value

    def between(self, one: str, other: str) -> Distance | None:
        return self.by_pair.get((one, other)) or self.by_pair.get((other, one))


def describe(results: Results) -> ShiftReport | None:
    if not results.shift:
        return None
    distances = []
    for pair in results.shift.pairs:
        sites = list(map(results.site, pair.sites))
        distances += [
            Distance(value, pair.sites, group, label, _is_small(sites, group, label), pair.bound)
            for group, by_label in pair.distances.items()
            for label, value in enumerate(by_label)
            if value is not None
        ]
    shift = ShiftReport({}, {}, results.shift.mean_distance)
    # Small samples look far apart by chance, so they stand only where there is nothing else.
    for distance in sorted(distances, key=lambda one: (one.small, -one.value)):
        shift.by_pair.setdefault(distance.sites, distance)
        shift.by_cell.setdefault((distance.group, distance.label), distance)
    return shift if distances else None


def _is_small(sites: list[Metrics], group: str, label: int) -> bool:
    rate = "true_positive_rate" if label else "false_positive_rate"
    return any(rows_behind(site.groups[group], rate) < SMALL_CELL for site in sites)
