"""FedFB (Zeng, Chen and Lee, 2021)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from fairshift.criteria import RATE_LABELS
from fairshift.methods import require_two_groups
from fairshift.packing import Arrays
from fairshift.settings import Settings
from fairshift.strategies.fedavg import FedAvg

if TYPE_CHECKING:
    from torch import Tensor

    from fairshift.client.batch import Batch
    from fairshift.strategies.federation import Federation, Feedback


class FedFB(FedAvg):
    """FedFB: the server reweighs the (group, label) cells in each round, by their losses.

    For dp, `mass` is each group's λ. Otherwise it is, for each label, the second group's share
    of the rows; eopp moves only that of the positives, and fpr that of the negatives.
    """

    needs = {"training_tallies"}

    alpha: float = Field(0.01, ge=0)
    """The step size of the cells' weights."""

    def check(
        self, settings: Settings, *, sites: Sequence[str], groups: Sequence[str], numbers: int
    ) -> list[str]:
        if settings.criterion != "dp":
            require_two_groups(f"fedfb with criterion {settings.criterion}", groups)
        return []

    def objective(self, logits: Tensor, batch: Batch) -> Tensor:
        return batch.cross_entropy(logits, batch.instructions["cell_weights"])

    def start(self, federation: Federation) -> Arrays:
        shares = federation.cells / federation.cells.sum()
        return {"mass": shares.sum(1) if federation.settings.criterion == "dp" else shares[1]}

    def instruct(self, state: Arrays, federation: Federation, round_number: int) -> Arrays:
        cells, rows = federation.cells, state["mass"] * federation.cells.sum()
        if federation.settings.criterion == "dp":
            negatives = rows / cells.sum(1).clip(1)
            return {"cell_weights": np.stack([negatives, 2 - negatives], -1)}
        return {"cell_weights": np.stack([cells.sum(0) - rows, rows]) / cells.clip(1)}

    def update(self, state: Arrays, federation: Federation, feedback: Feedback) -> Arrays:
        criterion, shares = federation.settings.criterion, federation.cells / federation.cells.sum()
        cells, losses = feedback.train.rows, feedback.train.losses
        if criterion == "dp":
            own = (losses[:, 0] - losses[:, 1] - cells[:, 0]) / cells.sum(1).clip(1)
            gradient, ceiling = own - own[0], 2 * shares.sum(1)
            gradient[0] = -gradient.sum()
        else:
            means = losses / cells.clip(1)
            gradient = (means[1] - means[0]) * cells.all(0) * RATE_LABELS[criterion].any(0)
            ceiling = shares.sum(0)
        step = self.alpha * gradient / (np.linalg.norm(gradient) or 1)
        return state | {"mass": (state["mass"] + step).clip(0, ceiling)}
