"""Fairness and Accuracy Transfer by Density Matching (Pham, Zhang and Zhang, ICLR 2023)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field, field_validator

from fairshift.central.erm import Erm
from fairshift.central.translators.recipe import Recipe
from fairshift.errors import InputError
from fairshift.settings import Settings

if TYPE_CHECKING:
    from torch import Tensor, nn

    from fairshift.central.batch import PooledBatch
    from fairshift.central.sources import Sources

PAPER_WEIGHT = 0.1
"""The paper's γ. A table's logit gets the 1 of the authors' code, which stalls an image model."""


class Fatdm(Recipe, Erm):
    """FATDM: penalises the output's change when a row is translated to another source site.

    It adds invariance_weight · (MSE(f(x), f(m^y(x))) + MSE(f(x), f(m^{y,a}(x)))).
    The maps m carry a row to another source domain, and keep its label, or its label and group.
    f gives the logit, or the representation as in the paper. A model can evade a penalty on its
    representation, by shrinking that and letting its head scale it back.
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

    invariance_layer: Literal["logit", "representation"] = "logit"
    """What must stay the same when a row is translated to another domain."""
    invariance_weight: float = Field(1.0, ge=0)
    """γ, the weight of the invariance penalty."""
    translator: Literal["gan", "moments", "rotation"] = "moments"
    """How rows are translated: by a GAN, by matching moments, or by the known rotation."""

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        values = super().defaults(given)
        # Whoever gives a setting of the GAN wants the GAN.
        if given.get("image") or given.keys() & Recipe.model_fields.keys():
            values["translator"] = "gan"
        # Of images, only the known rotation's translations are exact enough to tie the logit to.
        inexact = given.get("image") and given.get("translator") != "rotation"
        if inexact or given.get("profile") == "paper":
            values["invariance_layer"] = "representation"
        if given.get("image") or given.get("invariance_layer") == "representation":
            values["invariance_weight"] = PAPER_WEIGHT
        return values

    def start(self, sources: Sources) -> nn.Module:
        from torch import nn

        from fairshift.central.translators import cache, moments, picture, rotation
        from fairshift.central.translators.task import Task

        tasks = Task.both(sources)
        if self.translator == "gan":
            recipe = Recipe(**self.model_dump(include=set(Recipe.model_fields)))
            # A GAN swaps many categories at random. Tied to the logit, that erases their effects.
            keep = self.invariance_layer == "logit" and sources.encoding.numbers > 0
            maps = cache.translations(self.gan, recipe, tasks, keep_categories=keep)
        elif self.translator == "moments":
            maps = [moments.Moments(task) for task in tasks]
        else:
            maps = [rotation.Rotation(task) for task in tasks]
        if sources.folder:
            picture.write_evidence(maps, sources.folder)
        return nn.ModuleList(maps)

    def loss(self, batch: PooledBatch, kept: Any) -> Tensor:
        from torch.nn.functional import mse_loss

        loss = batch.losses.mean()
        for translator in kept:
            moved = batch.represent(translator(batch.positions, batch.progress))
            if self.invariance_layer == "logit":
                distance = mse_loss(batch.head(moved), batch.logits)
            else:
                distance = mse_loss(moved, batch.representation)
            loss = loss + self.invariance_weight * distance
        return loss

    def idle(self, settings: Settings) -> dict[str, str]:
        idle = super().idle(settings)
        if self.translator != "gan":
            reason = f"translator={self.translator} trains no network. Use translator=gan"
            idle |= dict.fromkeys(Recipe.model_fields, reason)
        return idle

    def check(
        self, settings: Settings, *, sites: Sequence[str], groups: Sequence[str], numbers: int
    ) -> list[str]:
        if self.translator_layers == "convolutional" and not settings.pixels:
            raise InputError(
                "translator_layers=convolutional is for images without a backbone. Use dense."
            )
        if self.translator == "moments" and settings.pixels:
            raise InputError(
                "translator=moments moves a table's numbers or a backbone's features, not pixels. "
                "Use translator=gan."
            )
        if self.translator == "rotation" and not settings.rotate:
            raise InputError(
                "translator=rotation is for sites that --rotate forms. Leave it out, or give that."
            )
        warnings = super().check(settings, sites=sites, groups=groups, numbers=numbers)
        if self.translator == "moments" and not numbers:
            warnings.append(
                "translator=moments moves numbers, and this table has none, so the model is that "
                "of --method erm. translator=gan moves categories too."
            )
        if self.translator == "rotation":
            warnings.append(
                "translator=rotation is told the shift: it turns each image to the other source "
                "sites' angles. The results do not show that a shift can be learnt from the data."
            )
        return warnings


class FatdmCycleGan(Fatdm):
    """FATDM with a CycleGAN for each pair of source sites, in place of one StarGAN."""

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

    translator: Literal["gan", "moments", "rotation"] = "gan"

    @field_validator("translator")
    @classmethod
    def _require_gan(cls, translator: str) -> str:
        if translator != "gan":
            raise ValueError("this method's translator is CycleGAN; use --method fatdm")
        return translator
