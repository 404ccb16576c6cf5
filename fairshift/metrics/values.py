"""The metrics of some rows, as metrics.json holds them. docs/metrics.md defines each."""

import numpy as np
from pydantic import BaseModel

from fairshift.notices import Message

Interval = tuple[float, float]


class Estimates(BaseModel):
    """Metrics of some rows, with their 95% intervals. An undefined metric is None."""

    rows: int
    base_rate: float | None = None
    selection_rate: float | None = None
    accuracy: float | None = None
    precision: float | None = None
    brier: float | None = None
    observed_over_expected: float | None = None
    impact_ratio: float | None = None
    intervals: dict[str, Interval] = {}

    def __getitem__(self, metric: str) -> float | None:
        value: float | None = getattr(self, metric)
        return value


class GroupMetrics(Estimates):
    """One group's. Its impact ratio is over that of the `impact_reference`."""

    share: float | None = None
    mean_score: float | None = None
    true_positive_rate: float | None = None
    false_positive_rate: float | None = None


class Among(BaseModel):
    """A gap, or the impact ratio, among some of the groups."""

    value: float
    interval: Interval
    without: list[str]


class Metrics(Estimates):
    """Those of all the groups together, and of each."""

    balanced_accuracy: float | None = None
    recall: float | None = None
    f1: float | None = None
    cross_entropy: float | None = None
    auroc: float | None = None
    auprc: float | None = None
    demographic_parity_gap: float | None = None
    equal_opportunity_gap: float | None = None
    false_positive_rate_gap: float | None = None
    equalized_odds_gap: float | None = None
    equalized_odds_max: float | None = None
    precision_gap: float | None = None
    accuracy_gap: float | None = None
    mean_distance: float | None = None
    mean_distance_opportunity: float | None = None
    earth_movers_distance: float | None = None
    earth_movers_distance_opportunity: float | None = None
    groups: dict[str, GroupMetrics]
    undefined: dict[str, Message]
    """Why a metric is None."""
    adverse: bool = False
    """Whether the favourable decision is the negative one."""
    impact_reference: str | None = None
    near_constant: bool
    small_groups: list[str]
    large_groups: dict[str, Among] = {}
    """Each gap that some groups are too small for, without them."""
    counted_groups: dict[str, Among] | None = None
    """Under a budget, each gap without the groups that the budget leaves out."""
    notes: list[Message]

    def has(self, metric: str) -> bool:
        """Whether it was measured, though perhaps as undefined. Format 1 lacks some."""
        return self[metric] is not None or metric in self.undefined

    @property
    def leading(self) -> dict[str, Among]:
        """The gaps to lead with, where they leave groups out."""
        return self.large_groups if self.counted_groups is None else self.counted_groups

    def mean_over_groups(self, metric: str) -> float | None:
        present = [group for group in self.groups.values() if group.rows]
        values = [value for group in present if (value := group[metric]) is not None]
        if not values or len(values) < len(present):
            return None
        return float(np.average(values, weights=[one.share or one.rows for one in present]))
