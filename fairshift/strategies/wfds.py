"""Worst-Fair Domain Smoothing (anonymous ICLR submission, OpenReview uUU05MP7Pv7).

docs/methods.md says which parts are published and which are reconstructed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field, field_validator

from fairshift.packing import Arrays
from fairshift.settings import Settings
from fairshift.strategies.fedavg import FedAvg

if TYPE_CHECKING:
    from torch import Tensor

    from fairshift.client.batch import Batch
    from fairshift.models.classifier import Classifier
    from fairshift.strategies.federation import Federation


class WfdsPenalty(FedAvg):
    """loss = a method's own loss(x') + fairness_weight · φ(x') + smoothing · MMD²(g(x'), reference)

    φ is the criterion's gap in scores, and x' the batch moved by PGD to where φ is largest.
    Any method takes it as its first base: `class Both(WfdsPenalty, Reweighing)`. Each term is off
    until it is set.
    """

    fairness_weight: float = Field(0.0, ge=0)
    """Of the fairness loss φ."""
    pgd_steps: int = Field(0, ge=0, le=100)
    """The steps of projected gradient descent that find the worst-fair rows."""
    pgd_step_size: float = Field(0.005, gt=0)
    """The length of each, in standardised units."""
    pgd_radius: float = Field(0.01, gt=0)
    """How far an input may move, in standardised units."""
    perturb: Literal["numeric", "all"] = "numeric"
    """Whether only the numbers move, or the categories too."""
    smoothing: float = Field(0.0, ge=0)
    """λ, the weight of the squared MMD to the reference."""
    reference: str = "latent"
    """The reference distribution: "latent", "input", or a file of public rows."""
    smoothing_layer: Literal["representation", "logit"] = "representation"
    """What is compared with the reference."""
    kernel_width: float = Field(1.0, gt=0)
    """Of MMD's Gaussian kernel."""

    _own_loss_needs_only_logits: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        """Found here, because compiled code cannot compare two methods."""
        super().__init_subclass__(**options)
        cls._own_loss_needs_only_logits = super().loss is FedAvg.loss

    @field_validator("reference")
    @classmethod
    def _anchor(cls, reference: str) -> str:
        named = reference in ("latent", "input")
        return reference if named else str(Path(reference).expanduser().absolute())

    def check(
        self, settings: Settings, *, sites: Sequence[str], groups: Sequence[str], numbers: int
    ) -> list[str]:
        warnings = super().check(settings, sites=sites, groups=groups, numbers=numbers)
        if self.pgd_steps and self.perturb == "numeric" and not (numbers or settings.image):
            warnings += ["No input is numeric, so PGD has nothing to perturb. Set perturb=all."]
        return warnings

    def keeps_likelihood(self) -> bool:
        return not (self.fairness_weight or self.pgd_steps or self.smoothing)

    def idle(self, settings: Settings) -> dict[str, str]:
        """A term that the user has switched off may keep its settings, as in a sweep."""
        terms = {
            "pgd_steps": ["pgd_step_size", "pgd_radius", "perturb"],
            "smoothing": ["reference", "smoothing_layer", "kernel_width"],
        }
        return super().idle(settings) | {
            key: f"{switch} is 0 for {settings.method}. Set it too"
            for switch, keys in terms.items()
            if not (getattr(self, switch) or type(self).model_fields[switch].default)
            for key in keys
        }

    def instruct(self, state: Arrays, federation: Federation, round_number: int) -> Arrays:
        from fairshift.strategies.reference import draw_reference

        told = super().instruct(state, federation, round_number)
        if not self.smoothing:
            return told
        width = federation.representation_width if self.smoothing_layer == "representation" else 1
        return told | draw_reference(self.reference, federation, round_number, width)

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        from fairshift.client.objectives import SoftGap, worst_fair
        from fairshift.encoding.backbone import input_unit

        inputs, settings = batch.inputs, batch.settings
        if self.pgd_steps and self.perturb == "all":
            inputs = inputs.dense(model.architecture.slots)
        encode, values = model.encoder_at(inputs.codes), inputs.values
        gap = SoftGap(batch.cells, batch.groups, settings.criterion, values, _importance(batch))
        if self.pgd_steps and values.numel():
            unit = input_unit(settings, values.shape[-1])
            with model.frozen_statistics():
                values = worst_fair(
                    lambda moved: gap(model.logits(encode(moved))),
                    values,
                    steps=self.pgd_steps,
                    step_size=self.pgd_step_size * unit,
                    radius=self.pgd_radius * unit,
                    pixels=settings.pixels,
                )
        representation = encode(values)
        logits = model.logits(representation)
        if self._own_loss_needs_only_logits:
            loss = self.objective(logits, batch)  # Spares a second pass through the model.
        else:
            loss = super().loss(model, replace(batch, inputs=inputs._replace(values=values)))
        loss = batch.per_site(loss)  # A sum with the terms below would hide its shape.
        if self.fairness_weight:
            loss = loss + self.fairness_weight * gap(logits)
        if self.smoothing:
            on_logit = self.smoothing_layer == "logit"
            points = logits.unsqueeze(-1) if on_logit else representation
            loss = loss + self.smoothing * self._distance_to_reference(points, model, batch)
        return loss

    def _distance_to_reference(self, points: Tensor, model: Classifier, batch: Batch) -> Tensor:
        from fairshift.client.objectives import squared_mmd
        from fairshift.models.layers import Inputs

        reference = batch.instructions["reference"][:, batch.step]
        if self.reference != "latent":
            codes = batch.instructions.get("reference_codes")
            if codes is not None:
                codes = codes[:, batch.step].expand(len(points), -1, -1)
            with model.frozen_statistics():
                reference = model.represent(Inputs(reference, codes))
            if self.smoothing_layer == "logit":
                reference = model.logits(reference).unsqueeze(-1)
        return squared_mmd(points, reference, self.kernel_width, _importance(batch))


class Wfds(WfdsPenalty):
    """FedAvg with all three terms."""

    fairness_weight: float = Field(0.5, ge=0)
    pgd_steps: int = Field(3, ge=0, le=100)
    smoothing: float = Field(0.1, ge=0)


def _importance(batch: Batch) -> Tensor | None:
    """None where every row's is 1, which spares the default method the products."""
    return None if batch.settings.batches == "uniform" else batch.importance
