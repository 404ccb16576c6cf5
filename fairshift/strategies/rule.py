"""FedAvg's scorer, and then a decision rule that meets the budget."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field, model_validator

from fairshift import limits
from fairshift.criteria import Budget
from fairshift.errors import InputError
from fairshift.packing import Arrays
from fairshift.postprocessing.goal import Goal
from fairshift.settings import AnyBudgetText, Settings
from fairshift.strategies.fedavg import FedAvg

if TYPE_CHECKING:
    from torch import Tensor

    from fairshift.client.batch import Batch
    from fairshift.models.classifier import Classifier
    from fairshift.strategies.federation import Federation

SET_ASIDE = 0.3
ESTIMATES_GROUP = (
    "This rule uses an estimate of each person's {group}, which some laws treat as using it. "
    "--method constrained does not."
)
NEEDS_GROUP = "This model needs {group} at prediction time."


class DecisionRule(FedAvg):
    """Where the attribute is withheld, a second network learns to estimate it in the same rounds.

    The scores stay calibrated: `threshold` and `class_weight` only move the decisions.
    """

    keeps_calibration = True

    budget: AnyBudgetText | None = None
    select: float | None = Field(None, gt=0, lt=1)
    """The share of people to select."""
    each_site: bool = False
    confidence: float | None = Field(None, ge=0.5, le=0.999)
    aim: float = Field(0.8, ge=0, le=1)
    """The share of the budget to use, so that new rows often fall within it."""

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        aside = {"shared.set_aside": SET_ASIDE} if given.get("confidence") else {}
        return super().defaults(given) | aside

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if not (self.budget or self.select):
            raise ValueError("a rule needs --budget KIND=GAP, as in dp=0.05, or --select SHARE")
        if self.confidence and not self.budget:
            raise ValueError("--confidence tightens a budget; give --budget too")
        if self.confidence and self.aim != type(self).model_fields["aim"].default:
            raise ValueError("--confidence replaces the aim; give one")
        return self

    def keeps_likelihood(self) -> bool:
        return True

    def limit(self) -> Budget | None:
        return Budget.parse(self.budget) if self.budget else None

    def estimates_group(self, settings: Settings) -> bool:
        return bool(self.budget) and not settings.use_sensitive

    def check(
        self, settings: Settings, *, sites: Sequence[str], groups: Sequence[str], numbers: int
    ) -> list[str]:
        if self.select and settings.threshold != Settings.model_fields["threshold"].default:
            raise InputError("--select finds the threshold that fills it. Leave out --threshold.")
        if self.select and settings.epsilon and self.estimates_group(settings):
            raise InputError(
                "Under --epsilon, a rule that estimates the group cannot meet both --select and "
                "--budget. Add --use-sensitive, or give one of them."
            )
        if self.each_site:
            limits.enforce_sites(len(sites), len(groups), listed=True)
        notice = ESTIMATES_GROUP if self.estimates_group(settings) else NEEDS_GROUP
        return [notice.format(group=" and ".join(settings.sensitive))] if self.budget else []

    def idle(self, settings: Settings) -> dict[str, str]:
        idle = super().idle(settings)
        if self.select and self.keeps_calibration:
            idle["class_weight"] = "it moves a rule's threshold, which --select finds by itself"
        return idle if self.budget else idle | {"aim": "it is a share of a budget. Give --budget"}

    def instruct(self, state: Arrays, federation: Federation, round_number: int) -> Arrays:
        return {"class_weights": np.ones(federation.cells.shape)} if self.keeps_calibration else {}

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        loss = super().loss(model, batch)
        if model.group_head is None:
            return loss
        chances = model.group_head(batch.inputs).log_softmax(-1)
        return loss - batch.mean(chances.gather(-1, batch.cells[..., None] // 2).squeeze(-1))

    def goal(self, federation: Federation, adverse: bool) -> Goal:
        """Its threshold weighs a false alarm against a miss, times the classes' weights."""
        settings, budget = federation.settings, self.limit()
        costs = federation.error_costs
        return Goal(
            budget=budget and budget.turned(adverse),
            threshold=float(costs[0] / costs.sum()),
            select=self.select,
            confidence=self.confidence,
            aim=self.aim,
            min_group=settings.min_group,
        )
