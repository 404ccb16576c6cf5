"""FedAvg, with the decision rule that any method can have after it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fairshift.packing import Arrays
from fairshift.rule_options import RuleOptions
from fairshift.strategies.fedavg import FedAvg

if TYPE_CHECKING:
    from fairshift.strategies.federation import Federation


class FedAvgWithRule(FedAvg, RuleOptions):
    """FedAvg, then a decision rule by post-processing. The scores stay calibrated."""

    keeps_calibration = True

    def keeps_likelihood(self) -> bool:
        return True

    def instruct(self, state: Arrays, federation: Federation, round_number: int) -> Arrays:
        return {"class_weights": np.ones(federation.cells.shape)}
