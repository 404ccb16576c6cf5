"""What a decision rule is asked to do, after any method or for any scores."""

from typing import Self

from pydantic import Field, model_validator

from fairshift.settings import BudgetText, Options

NEEDS_A_GOAL = "a rule needs --budget KIND=GAP, as in dp=0.05, or --select SHARE"
SET_ASIDE = 0.3
"""With a confidence, the default share of the training rows that are kept for the rule."""


class RuleOptions(Options):
    budget: BudgetText | None = None
    """The fairness budget: a largest dp, eopp, fpr or eo gap ("dp=0.05"), or "ratio=0.8"."""
    select: float | None = Field(None, gt=0, lt=1)
    """The share of people to select. It replaces the threshold."""
    each_site: bool = False
    """Whether every site gets a decision rule of its own."""
    confidence: float | None = Field(None, ge=0.5, le=0.999)
    """The probability with which the budget is to hold for new people. It replaces `aim`."""
    aim: float = Field(0.8, ge=0, le=1)
    """The share of the budget to aim for, which leaves a margin for new rows."""

    @property
    def has_goal(self) -> bool:
        return bool(self.budget or self.select)

    @model_validator(mode="after")
    def _check_confidence(self) -> Self:
        if self.confidence and not self.budget:
            raise ValueError("--confidence tightens a budget; give --budget too")
        if self.confidence and self.aim != type(self).model_fields["aim"].default:
            raise ValueError("--confidence replaces the aim; give one")
        return self
