"""Group distributionally robust optimisation (Sagawa et al., 2020), with domains as groups."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import Field

from fairshift.central.erm import Erm

if TYPE_CHECKING:
    from torch import Tensor, nn

    from fairshift.central.batch import PooledBatch
    from fairshift.central.sources import Sources


class GroupDro(Erm):
    """Group DRO: minimises Σ q_d · loss_d over sites d, with q_d ∝ q_d · exp(η · loss_d)."""

    aligns_domains = True

    weight_step: float = Field(0.01, ge=0)
    """η, how quickly a domain's weight follows its loss."""

    def start(self, sources: Sources) -> nn.Module:
        import torch

        kept = torch.nn.Module()
        kept.register_buffer("log_weights", torch.zeros(len(sources.names)))
        return kept

    def loss(self, batch: PooledBatch, kept: Any) -> Tensor:
        present, losses = batch.domain_means(batch.losses)
        # Centred, so that a domain absent from the batch neither gains nor loses by it.
        kept.log_weights[present] += self.weight_step * (losses - losses.mean()).detach()
        return kept.log_weights[present].softmax(0) @ losses
