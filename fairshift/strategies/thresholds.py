"""FedAvg, then a threshold for each group (after Hardt, Price and Srebro, 2016)."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import Field

from fairshift.postprocessing.goal import Goal
from fairshift.settings import AnyBudgetText, Settings
from fairshift.strategies.rule import DecisionRule

if TYPE_CHECKING:
    from fairshift.strategies.federation import Federation


class Thresholds(DecisionRule):
    """A rule that reads each person's group, whether or not the scorer does.

    A scorer that is blind to the group is not calibrated within it, so the labels say what each
    group's scores are worth.
    """

    keeps_calibration = False

    budget: AnyBudgetText = Field(description="--budget KIND=GAP, as in --budget dp=0.02")
    aim: float = Field(1.0, ge=0, le=1)

    def estimates_group(self, settings: Settings) -> bool:
        return False

    def goal(self, federation: Federation, adverse: bool) -> Goal:
        goal, threshold = super().goal(federation, adverse), federation.settings.threshold
        return replace(goal, threshold=threshold, calibrate=True, cost=goal.threshold)
