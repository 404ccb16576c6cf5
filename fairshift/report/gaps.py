"""What lies behind a gap: which rates, between which groups, and on how many rows."""

from collections.abc import Collection
from typing import NamedTuple

from fairshift.metrics.figures import SMALL_CELL, Figures

_SELECTED, _FOUND, _ALARMS = "selection_rate", "true_positive_rate", "false_positive_rate"
COMPARED_RATES = {
    "demographic_parity_gap": [_SELECTED],
    "impact_ratio": [_SELECTED],
    "equal_opportunity_gap": [_FOUND],
    "equalized_odds_gap": [_FOUND, _ALARMS],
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
    """The groups with the lowest and the highest of a rate."""

    rate: str
    low: str
    high: str
    width: float


def ends_of(figures: Figures, gap: str, without: Collection[str] = ()) -> list[Ends]:
    """For each rate that the gap compares; none, if one is defined in fewer than two groups."""
    found = []
    for rate in COMPARED_RATES[gap]:
        values = {
            name: group[rate]
            for name, group in figures["groups"].items()
            if group[rate] is not None and name not in without
        }
        if len(values) < 2:
            return []
        low, *_, high = sorted(values, key=values.__getitem__)
        found.append(Ends(rate, low, high, values[high] - values[low]))
    return found


def widest(figures: Figures, gap: str, without: Collection[str] = ()) -> Ends | None:
    return max(ends_of(figures, gap, without), key=lambda one: one.width, default=None)


def rows_behind(group: Figures, rate: str) -> int:
    positive, selected = group.get("base_rate") or 0, group[_SELECTED] or 0
    shares = {_FOUND: positive, _ALARMS: 1 - positive, "precision": selected}
    return round(group["rows"] * shares.get(rate, 1))


def is_thin(group: Figures, rate: str) -> bool:
    """Whatever the run's criterion. An undefined rate is not thin, since it is not shown."""
    return group.get(rate) is not None and rows_behind(group, rate) < SMALL_CELL


def thin_groups(figures: Figures, key: str) -> list[str]:
    """Those that give a fairness figure too few rows. A figure of performance has none."""
    if figures.get(key) is None:
        return []
    rates = _RESTING_ON.get(key, ())
    groups = figures["groups"].items()
    return [name for name, group in groups if any(is_thin(group, rate) for rate in rates)]
