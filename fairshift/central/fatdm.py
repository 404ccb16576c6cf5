"""Fairness and Accuracy Transfer by Density Matching (Pham, Zhang and Zhang, ICLR 2023)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from fairshift.central.erm import Erm
from fairshift.central.translators.recipe import Recipe
from fairshift.errors import InputError
from fairshift.settings import Settings

if TYPE_CHECKING:
    from torch import Tensor, nn

    from fairshift.central.batch import PooledBatch
    from fairshift.central.sources import Sources


class Fatdm(Recipe, Erm):
    """Adds invariance_weight · (MSE(g(x), g(m^y(x))) + MSE(g(x), g(m^{y,a}(x)))).

    The maps m carry a row to another source domain, and keep its label, or its label and group.
    """

    aligns_domains = True
    most_domains = 200
    gan: ClassVar[str] = "fairshift.central.translators.stargan:StarGan"
    profiles = {
        "small": {
            "translator_learning_rate": 2e-3,
            "translator_width": 128,
            "translator_blocks": 0,
            "critic_steps": 1,
        },
        "paper": {
            "translator_layers": "convolutional",
            "translator_steps": 300_000,
            "translator_batch_size": 16,
            "translator_learning_rate": 1e-4,
            "translator_width": 64,
            "translator_blocks": 6,
            "critic_depth": 6,
            "critic_steps": 5,
            "tell_cell": False,
        },
    }

    invariance_weight: float = Field(0.1, ge=0)

    def start(self, sources: Sources) -> nn.Module:
        from fairshift.central.translators.cache import translations

        recipe = Recipe(**self.model_dump(include=set(Recipe.model_fields)))
        return translations(self.gan, recipe, sources)

    def loss(self, batch: PooledBatch, kept: Any) -> Tensor:
        from torch.nn import functional

        loss = batch.losses.mean()
        for translated in kept:
            moved = batch.represent(translated(batch.positions))
            loss = loss + self.invariance_weight * functional.mse_loss(moved, batch.representation)
        return loss

    def check(
        self, settings: Settings, *, sites: Sequence[str], groups: Sequence[str], numbers: int
    ) -> list[str]:
        if self.translator_layers == "convolutional" and not settings.pixels:
            raise InputError(
                "translator_layers=convolutional is for images without a backbone. Use dense."
            )
        return super().check(settings, sites=sites, groups=groups, numbers=numbers)


class FatdmCycleGan(Fatdm):
    """The same, with a CycleGAN for each pair of source domains in place of one StarGAN."""

    most_domains = 10
    gan = "fairshift.central.translators.cyclegan:CycleGan"
    profiles = {
        "tables": {"critic_steps": 1, "translator_steps": 500, "translator_learning_rate": 3e-3},
        "small": {"translator_steps": 500, "translator_batch_size": 32},
        "paper": {
            "translator_steps": 50_000,
            "translator_batch_size": 4,
            "translator_learning_rate": 2e-4,
            "translator_blocks": 9,
            "critic_depth": 4,
            "critic_steps": 1,
        },
    }
