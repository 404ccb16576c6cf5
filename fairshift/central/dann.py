"""Domain-adversarial training (Ganin et al., 2016), and its conditional form (Li et al., 2018)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import Field

from fairshift.central.erm import Erm

if TYPE_CHECKING:
    from torch import Tensor, nn

    from fairshift.central.batch import PooledBatch
    from fairshift.central.sources import Sources


class Dann(Erm):
    """DANN: the encoder is trained against a discriminator that predicts a row's site."""

    aligns_domains = True

    adversary_weight: float = Field(0.1, ge=0)
    """The weight of the adversarial loss."""
    adversary_width: int = Field(64, ge=1, le=8192)
    """The width of the discriminator's hidden layer."""

    def start(self, sources: Sources) -> nn.Module:
        from fairshift.central.objectives import discriminator

        return discriminator(sources.width, self.adversary_width, len(sources.names))

    def loss(self, batch: PooledBatch, kept: Any) -> Tensor:
        from fairshift.central.objectives import reverse_gradient

        opposed = reverse_gradient(batch.representation, self.adversary_weight)
        return batch.losses.mean() + self.adversary_loss(opposed, batch, kept)

    def adversary_loss(self, representation: Tensor, batch: PooledBatch, kept: Any) -> Tensor:
        from torch.nn import functional

        return functional.cross_entropy(kept(representation), batch.domains)


class Cdann(Dann):
    """Conditional DANN: the discriminator also gets the label, and labels count equally."""

    def start(self, sources: Sources) -> nn.Module:
        from fairshift.central.objectives import discriminator

        return discriminator(sources.width + 2, self.adversary_width, len(sources.names))

    def adversary_loss(self, representation: Tensor, batch: PooledBatch, kept: Any) -> Tensor:
        import torch
        from torch.nn import functional

        labels = torch.stack([1 - batch.labels, batch.labels], -1)
        guesses = kept(torch.cat([representation, labels], -1))
        losses = functional.cross_entropy(guesses, batch.domains, reduction="none")
        sizes = labels.sum(0)
        return (losses @ labels / sizes.clamp(min=1)).sum() / sizes.count_nonzero()
