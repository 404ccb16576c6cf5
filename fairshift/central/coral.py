"""Deep CORAL (Sun and Saenko, 2016)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import Field

from fairshift.central.erm import Erm

if TYPE_CHECKING:
    from torch import Tensor

    from fairshift.central.batch import PooledBatch


class Coral(Erm):
    """Deep CORAL: aligns the representation's mean and covariance between source sites."""

    aligns_domains = True

    alignment_weight: float = Field(1.0, ge=0)
    """The weight of the distance between the domains' means and covariances."""

    def loss(self, batch: PooledBatch, kept: Any) -> Tensor:
        import torch

        from fairshift.central.objectives import pair_difference

        loss = batch.losses.mean()
        present, sizes = batch.domains.unique(return_counts=True)
        # One row has no covariance.
        points = [batch.representation[batch.domains == domain] for domain in present[sizes > 1]]
        if len(points) < 2:
            return loss
        for moments in ([own.mean(0) for own in points], [own.T.cov() for own in points]):
            difference = pair_difference(torch.stack(moments, -1), loss.new_ones(len(points)))
            loss = loss + self.alignment_weight * difference.mean()
        return loss
