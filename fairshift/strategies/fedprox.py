"""FedProx (Li et al., 2020)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from fairshift.strategies.fedavg import FedAvg

if TYPE_CHECKING:
    from torch import Tensor

    from fairshift.client.batch import Batch
    from fairshift.models.classifier import Classifier


class FedProx(FedAvg):
    """FedProx: adds mu / 2 · ‖w − w at the round's start‖², which limits client drift."""

    mu: float = Field(0.01, ge=0)
    """The weight of the proximal term."""

    def keeps_likelihood(self) -> bool:
        return True

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        loss, weights = super().loss(model, batch), dict(model.named_parameters())
        for name, start in batch.start.items():
            drift = (weights[name] - start).reshape(len(loss), -1)
            loss = loss + self.mu / 2 * drift.square().sum(-1)
        return loss
