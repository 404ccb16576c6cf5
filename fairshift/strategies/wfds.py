"""Worst-Fair Domain Smoothing (anonymous ICLR submission, OpenReview uUU05MP7Pv7).

docs/methods.md says which parts are published and which are reconstructed.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import BaseModel, Field, field_validator, model_validator

from fairshift.errors import InputError
from fairshift.packing import Arrays
from fairshift.settings import Settings
from fairshift.strategies.fedavg import FedAvg

if TYPE_CHECKING:
    from torch import Tensor

    from fairshift.client.batch import Batch
    from fairshift.models.classifier import Classifier
    from fairshift.strategies.federation import Federation, Feedback

SITE_WEIGHT = 0.5
"""The default `fairness_weight` of `wfds` under `gap_scope=site`."""
WIDENING_WEIGHT = 0.5
"""Of what PGD can add to the federation's gap."""
FIRST_PRICED = 3
"""The first round whose sites pay a price. Round 2 brings the first trained model's tallies."""


class WfdsPenalty(FedAvg):
    """Adds WFDS's three terms to a method's own loss: the fairness loss φ, PGD and smoothing.

    With x' the batch moved by PGD to where the gap is widest, the loss is, by `gap_scope`:

        site:        own(x') + fairness_weight · φ(x') + smoothing · MMD²(g(x'), reference)
        federation:  own(x) + fairness_weight · φ(x) + widening(x, x') / 2
                            + smoothing · MMD²(g(x), reference)

    Any method takes it as its first base: `class Both(WfdsPenalty, Reweighing)`. Each term is off
    until it is set.
    """

    gap_scope: Literal["federation", "site"] = "site"
    """Whose gap the fairness loss measures: the federation's, or each site's, as published."""
    fairness_weight: float = Field(0.0, ge=0)
    """The weight of the fairness loss φ."""
    pgd_steps: int = Field(0, ge=0, le=100)
    """The steps of projected gradient ascent (PGD) that perturb inputs to widen the gap."""
    pgd_step_size: float = Field(0.005, gt=0)
    """A PGD step, in standardised units. With `gap_scope=federation`, half of `pgd_radius`."""
    pgd_radius: float = Field(0.01, gt=0)
    """How far PGD may move an input, in standardised units."""
    perturb: Literal["numeric", "all"] = "numeric"
    """Whether PGD perturbs only the numbers, or the categories too."""
    smoothing: float = Field(0.0, ge=0)
    """λ, the weight of the squared maximum mean discrepancy (MMD) to the reference."""
    reference: str = "latent"
    """The reference distribution: "latent", "input", or a file of public rows."""
    smoothing_layer: Literal["representation", "logit"] = "representation"
    """The layer whose output is compared with the reference."""
    kernel_width: float = Field(1.0, gt=0)
    """The bandwidth of MMD's Gaussian kernel."""

    _own_loss_needs_only_logits: ClassVar[bool] = True
    _scope_is_users: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        """Found here, because compiled code cannot compare two methods."""
        super().__init_subclass__(**options)
        cls._own_loss_needs_only_logits = super().loss is FedAvg.loss

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """A user's method may be older than `gap_scope`, and have a field of that name."""
        super().__pydantic_init_subclass__(**options)
        for base in cls.__mro__:
            if base.__module__.startswith("fairshift.") or not issubclass(base, BaseModel):
                continue
            if "gap_scope" in inspect.get_annotations(base):
                cls._scope_is_users = True
                if base is not cls:
                    cls.model_fields["gap_scope"] = base.model_fields["gap_scope"]
                    cls.model_rebuild(force=True)
                return

    @model_validator(mode="before")
    @classmethod
    def _with_defaults_of_scope(cls, given: dict[str, object]) -> dict[str, object]:
        scope = given.get("gap_scope", cls.model_fields["gap_scope"].default)
        if scope == "federation" and not cls._scope_is_users:
            with suppress(ValueError):  # The field's own check names the fault.
                if 0 < (radius := float(str(given.get("pgd_radius")))) < math.inf:
                    return {"pgd_step_size": radius / 2} | given
        return given

    @property
    def _closes_federations_gap(self) -> bool:
        return self.gap_scope == "federation" and not self._scope_is_users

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
        """The keys of terms that are off by default and have not been switched on."""
        terms = {
            ("pgd_steps",): ["pgd_step_size", "pgd_radius", "perturb"],
            ("smoothing",): ["reference", "smoothing_layer", "kernel_width"],
            ("fairness_weight", "pgd_steps"): [] if self._scope_is_users else ["gap_scope"],
        }
        return super().idle(settings) | {
            key: f"{switches[0]} is 0 for {settings.method}. Set it too"
            for switches, keys in terms.items()
            if not any(
                getattr(self, one) or type(self).model_fields[one].default for one in switches
            )
            for key in keys
        }

    def needs_of_settings(self) -> Set[str]:
        own = {"training_tallies"} if self._closes_federations_gap else set()
        return own | super().needs_of_settings()

    def instruct(self, state: Arrays, federation: Federation, round_number: int) -> Arrays:
        from fairshift.strategies.federation_gap import MEAN, gap_instructions
        from fairshift.strategies.reference import draw_reference

        told = super().instruct(state, federation, round_number)
        if self._closes_federations_gap:
            if round_number >= FIRST_PRICED and MEAN not in state:
                raise InputError(
                    f"gap_scope=federation keeps '{MEAN}' in the state, and a step of "
                    f"{federation.settings.method} drops it. Have `update` call super(), and each "
                    "step return all of the state."
                )
            told = told | gap_instructions(state, federation, round_number)
        if not self.smoothing:
            return told
        width = federation.representation_width if self.smoothing_layer == "representation" else 1
        return told | draw_reference(self.reference, federation, round_number, width)

    def update(self, state: Arrays, federation: Federation, feedback: Feedback) -> Arrays:
        from fairshift.strategies.federation_gap import follow_gap

        after = super().update(state, federation, feedback)
        if not self._closes_federations_gap:
            return after
        return after | follow_gap(state, federation, feedback.train)

    def loss(self, model: Classifier, batch: Batch) -> Tensor:
        from fairshift.client.objectives import PricedGap, SoftGap

        inputs, settings = batch.inputs, batch.settings
        if self.pgd_steps and self.perturb == "all":
            inputs = inputs.dense(model.architecture.slots)
        encode, values = model.encoder_at(inputs.codes), inputs.values
        perturbs = self.pgd_steps > 0 and values.numel() > 0

        def logits_at(values: Tensor) -> Tensor:
            return model.logits(encode(values))

        gap: Callable[[Tensor], Tensor]
        if self._closes_federations_gap:
            gap = PricedGap(batch, batch.instructions["gap_prices"])
        else:
            gap = SoftGap(batch.cells, batch.groups, settings.criterion, values, _importance(batch))
            if perturbs:
                with model.frozen_statistics():
                    values = self._worst(lambda moved: gap(logits_at(moved)), values, settings)
        representation = encode(values)
        logits = model.logits(representation)
        if self._own_loss_needs_only_logits:
            loss = self.objective(logits, batch)  # Spares a second pass through the model.
        else:
            loss = super().loss(model, replace(batch, inputs=inputs._replace(values=values)))
        loss = batch.per_site(loss)  # A sum with the terms below would hide its shape.
        if self.fairness_weight:
            loss = loss + self.fairness_weight * gap(logits)
        if perturbs and self._closes_federations_gap:
            with model.frozen_statistics():
                # Dropout or a batch's own statistics would pass for an effect of the move.
                unmoved = logits if model.stackable else logits_at(values)
                loss = loss + WIDENING_WEIGHT * self._widening(logits_at, values, unmoved, batch)
        if self.smoothing:
            on_logit = self.smoothing_layer == "logit"
            points = logits.unsqueeze(-1) if on_logit else representation
            loss = loss + self.smoothing * self._distance_to_reference(points, model, batch)
        return loss

    def _worst(
        self, unfairness: Callable[[Tensor], Tensor], values: Tensor, settings: Settings
    ) -> Tensor:
        from fairshift.client.objectives import worst_fair
        from fairshift.encoding.backbone import input_unit

        unit = input_unit(settings, values.shape[-1])
        return worst_fair(
            unfairness,
            values,
            steps=self.pgd_steps,
            step_size=self.pgd_step_size * unit,
            radius=self.pgd_radius * unit,
            pixels=settings.pixels,
        )

    def _widening(
        self, logits_at: Callable[[Tensor], Tensor], values: Tensor, logits: Tensor, batch: Batch
    ) -> Tensor:
        """The site's term of what PGD adds to the federation's gap. Each row moves by itself."""
        from fairshift.client.objectives import soft_decisions

        settings = batch.settings
        upwards = 1 - 2 * (batch.by_cell(batch.instructions["gap_prices"]) < 0).to(logits)
        moved = self._worst(lambda at: (upwards * logits_at(at)).sum(-1), values, settings)
        after = soft_decisions(logits_at(moved), settings.threshold)
        change = after - soft_decisions(logits, settings.threshold)
        return batch.mean(batch.by_cell(batch.instructions["gap_leverage"]) * change.abs())

    def _distance_to_reference(self, points: Tensor, model: Classifier, batch: Batch) -> Tensor:
        from fairshift.client.batch import entry
        from fairshift.client.objectives import squared_mmd
        from fairshift.models.layers import Inputs

        reference = entry(batch.instructions["reference"], 1, batch.step)
        if self.reference != "latent":
            codes = batch.instructions.get("reference_codes")
            if codes is not None:
                codes = entry(codes, 1, batch.step).expand(len(points), -1, -1)
            with model.frozen_statistics():
                reference = model.represent(Inputs(reference, codes))
            if self.smoothing_layer == "logit":
                reference = model.logits(reference).unsqueeze(-1)
        return squared_mmd(points, reference, self.kernel_width, _importance(batch))


class Wfds(WfdsPenalty):
    """Worst-Fair Domain Smoothing: FedAvg with the three terms of `WfdsPenalty`."""

    gap_scope: Literal["federation", "site"] = "federation"
    fairness_weight: float = Field(1.0, ge=0)
    pgd_steps: int = Field(3, ge=0, le=100)
    smoothing: float = Field(0.1, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _with_weight_of_scope(cls, given: dict[str, object]) -> dict[str, object]:
        is_published = given.get("gap_scope") == "site"
        return {"fairness_weight": SITE_WEIGHT} | given if is_published else given


def _importance(batch: Batch) -> Tensor | None:
    """None where every row's is 1, which spares the default method the products."""
    return None if batch.settings.batches == "uniform" else batch.importance
