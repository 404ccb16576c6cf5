"""FairFed (Ezzeldin et al., AAAI 2023)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from fairshift.criteria import ratio
from fairshift.methods import require_two_groups
from fairshift.metrics.tally import Tally
from fairshift.packing import Arrays
from fairshift.settings import Settings
from fairshift.strategies.fedavg import FedAvg
from fairshift.strategies.reweighing import independence_weights

if TYPE_CHECKING:
    from torch import Tensor

    from fairshift.client.batch import Batch
    from fairshift.strategies.federation import Federation, Feedback


class FairFed(FedAvg):
    """FairFed: sites reweigh locally, and one whose gap is far from the global gap counts less.

    u ← u - beta · (D - mean D), where D = |global gap - site's gap|, or the same of accuracy
    where the site's gap is undefined. The gap is in the criterion's rate; for eo, that is TPR.
    """

    needs = {"training_tallies", "site_tallies"}

    beta: float = Field(1.0, ge=0)
    """The step size with which a site's aggregation weight follows its gap."""

    def check(
        self, settings: Settings, *, sites: Sequence[str], groups: Sequence[str], numbers: int
    ) -> list[str]:
        require_two_groups("fairfed", groups)
        return []

    def objective(self, logits: Tensor, batch: Batch) -> Tensor:
        return batch.cross_entropy(logits, independence_weights(batch.counts))

    def start(self, federation: Federation) -> Arrays:
        return {"shares": federation.counts.sum(axis=(1, 2)) / federation.counts.sum()}

    def update(self, state: Arrays, federation: Federation, feedback: Feedback) -> Arrays:
        def gap(tally: Tally) -> np.ndarray:
            return np.diff(tally.rates(federation.settings.criterion))[..., -1, 0]

        sites, overall = feedback.by_site, feedback.train
        accuracies = ratio(sites.correct.sum(axis=(1, 2)), sites.rows.sum(axis=(1, 2)))
        distances = abs(gap(sites) - gap(overall))
        distances = np.where(np.isnan(distances), abs(accuracies - overall.accuracy()), distances)
        shares = state["shares"].copy()
        shares[feedback.replied] -= self.beta * (distances - distances.mean())
        return state | {"shares": shares.clip(0) / shares.clip(0).sum()}

    def shares(self, state: Arrays, federation: Federation) -> np.ndarray:
        return state["shares"]
