"""FedAvg, then a threshold for each group (after Hardt, Price and Srebro, 2016)."""

from pydantic import Field

from fairshift.rule_options import RuleOptions
from fairshift.settings import BudgetText, Settings
from fairshift.strategies.fedavg import FedAvg


class Thresholds(FedAvg, RuleOptions):
    """FedAvg, then a threshold for each group. Every prediction needs the person's group."""

    budget: BudgetText = Field(description="--budget KIND=GAP, as in --budget dp=0.02")
    aim: float = Field(1.0, ge=0, le=1)

    def estimates_group(self, settings: Settings) -> bool:
        return False

    def gives_probabilities(self, settings: Settings) -> bool:
        """A scorer that is blind to the group is not calibrated within it."""
        return False
