"""What training returns."""

import numpy as np

from fairshift.packing import Arrays, Record
from fairshift.plan import Plan
from fairshift.postprocessing.fitted import FittedRules
from fairshift.runs.setup import Setup


class Trained(Record):
    """The model that one fit returns."""

    weights: Arrays
    chosen: int
    """Its round or epoch."""
    thresholds: np.ndarray | None = None
    """One for each training group, if the method sets its own."""
    ruling: FittedRules | None = None


def decision_thresholds(plan: Plan, setup: Setup, own: np.ndarray | None = None) -> np.ndarray:
    """For every group. One that training never saw keeps the run's threshold."""
    thresholds = np.full(len(setup.shared_encoding.all_groups), plan.settings.threshold)
    if own is not None:
        thresholds[: len(own)] = own
    return thresholds
