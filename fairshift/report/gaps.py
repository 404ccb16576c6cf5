"""What lies behind a gap: which rates, between which groups, and on how many rows."""

from collections.abc import Collection
from typing import NamedTuple

from fairshift.metrics.compute import SMALL_CELL
from fairshift.metrics.values import GroupMetrics, Metrics

_SELECTED, _FOUND, _ALARMS = "selection_rate", "true_positive_rate", "false_positive_rate"
COMPARED_RATES = {
    "demographic_parity_gap": [_SELECTED],
    "impact_ratio": [_SELECTED],
    "equal_opportunity_gap": [_FOUND],
    "false_positive_rate_gap": [_ALARMS],
    "equalized_odds_gap": [_FOUND, _ALARMS],
    "precision_gap": ["precision"],
}
_RESTING_ON = COMPARED_RATES | {
    "equalized_odds_max": [_FOUND, _ALARMS],
    "accuracy_gap": [_FOUND, _ALARMS],
    "mean_distance": [_FOUND, _ALARMS],
    "mean_distance_opportunity": [_FOUND],
    "earth_movers_distance": [_FOUND, _ALARMS],
    "earth_movers_distance_opportunity": [_FOUND],
}


class Ends(NamedTuple):
    """The groups with the lowest and the highest of a rate, and their rates."""

    rate: str
    low: str
    high: str
    lowest: float
    highest: float

    @property
    def width(self) -> float:
        return self.highest - self.lowest


def as_shown(metrics: Metrics) -> Metrics:
    """With each gap among the groups that lead, so that it means the same in every table."""
    values = {gap: among.value for gap, among in metrics.leading.items()}
    intervals = metrics.intervals | {gap: among.interval for gap, among in metrics.leading.items()}
    return metrics.model_copy(update={**values, "intervals": intervals}) if values else metrics


def compared(metrics: Metrics, gap: str) -> dict[str, GroupMetrics]:
    """The groups of a gap, as it is shown."""
    without = among.without if (among := metrics.leading.get(gap)) else []
    return {name: group for name, group in metrics.groups.items() if name not in without}


def ends_of(metrics: Metrics, gap: str, without: Collection[str] = ()) -> list[Ends]:
    """For each rate that the gap compares; none, if one is defined in fewer than two groups."""
    found = []
    for rate in COMPARED_RATES[gap]:
        values = {
            name: value
            for name, group in compared(metrics, gap).items()
            if (value := group[rate]) is not None and name not in without
        }
        if len(values) < 2:
            return []
        low, *_, high = sorted(values, key=values.__getitem__)
        found.append(Ends(rate, low, high, values[low], values[high]))
    return found


def widest(metrics: Metrics, gap: str, without: Collection[str] = ()) -> Ends | None:
    return max(ends_of(metrics, gap, without), key=lambda one: one.width, default=None)


def rows_behind(group: GroupMetrics, rate: str) -> int:
    positive, selected = group.base_rate or 0, group.selection_rate or 0
    shares = {_FOUND: positive, _ALARMS: 1 - positive, "precision": selected}
    return round(group.rows * shares.get(rate, 1))


def is_thin(group: GroupMetrics, rate: str) -> bool:
    """Whatever the run's criterion. An undefined rate is not thin, since it is not shown."""
    return group[rate] is not None and rows_behind(group, rate) < SMALL_CELL


def thin_groups(metrics: Metrics, key: str) -> list[str]:
    """Those that give a fairness metric too few rows. A metric of performance has none."""
    if metrics[key] is None:
        return []
    rates, groups = _RESTING_ON.get(key, ()), compared(metrics, key).items()
    return [name for name, group in groups if any(is_thin(group, rate) for rate in rates)]


def rests_on_few_rows(metrics: Metrics | GroupMetrics, key: str) -> bool:
    return (
        bool(thin_groups(metrics, key)) if isinstance(metrics, Metrics) else is_thin(metrics, key)
    )
