"""G2DM: generalisation by distribution matching (Albuquerque et al., 2019)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fairshift.central.dann import Dann

if TYPE_CHECKING:
    from torch import Tensor, nn

    from fairshift.central.batch import PooledBatch
    from fairshift.central.sources import Sources


class G2dm(Dann):
    """G2DM: a one-against-the-rest discriminator for each site, behind a random projection."""

    most_domains = 200

    def start(self, sources: Sources) -> nn.Module:
        from torch import nn
        from torch.nn import functional

        from fairshift.central.objectives import discriminator

        adversaries, width = nn.ModuleList(), self.adversary_width
        for _ in sources.names:
            projection = nn.Linear(sources.width, width, bias=False).requires_grad_(False)
            projection.weight.copy_(functional.normalize(projection.weight.normal_()))
            adversaries.append(nn.Sequential(projection, discriminator(width, width, 1)))
        return adversaries

    def adversary_loss(self, representation: Tensor, batch: PooledBatch, kept: Any) -> Tensor:
        import torch
        from torch.nn import functional

        guesses = torch.cat([adversary(representation) for adversary in kept], -1)
        own = functional.one_hot(batch.domains, len(kept)).to(guesses)
        return functional.binary_cross_entropy_with_logits(guesses, own)
