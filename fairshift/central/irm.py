"""Invariant risk minimisation (Arjovsky et al., 2019)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import Field

from fairshift.central.erm import Erm

if TYPE_CHECKING:
    from torch import Tensor

    from fairshift.central.batch import PooledBatch


class Irm(Erm):
    """Invariant risk minimisation: adds the sites' mean (∂ loss(w · logits) / ∂w)² at w = 1."""

    aligns_domains = True

    penalty_weight: float = Field(10.0, ge=0)
    """The weight of the invariance penalty, after the warm-up."""
    warm_up: float = Field(0.3, ge=0, le=1)
    """The share of the steps during which the penalty's weight is at most 1."""

    def loss(self, batch: PooledBatch, kept: Any) -> Tensor:
        errors = batch.weights * (batch.logits.sigmoid() - batch.labels)
        _, slopes = batch.domain_means(errors * batch.logits)
        warm = batch.progress >= self.warm_up
        weight = self.penalty_weight if warm else min(self.penalty_weight, 1)
        return batch.losses.mean() + weight * slopes.square().mean()
