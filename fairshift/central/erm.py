"""Empirical risk minimisation, whose steps every other centralized method overrides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field, PositiveInt

from fairshift import limits
from fairshift.errors import InputError, listing
from fairshift.methods import Method
from fairshift.settings import Settings

if TYPE_CHECKING:
    from torch import Tensor, nn

    from fairshift.central.batch import PooledBatch
    from fairshift.central.sources import Sources

Profiles = dict[str, dict[str, Any]]
"""Defaults for `tables`, and for images under the profiles `small` and `paper`."""


class Erm(Method):
    """Empirical risk minimisation on pooled rows, and the base class of centralized methods.

    The training loop adds fairness_weight times the fairness loss to every method's `loss`. A
    method holds settings only; what it learns beside the classifier is in the module from `start`.
    """

    family = "central"
    aligns_domains: ClassVar[bool] = False
    """Whether the method compares source domains, and so needs two."""
    most_domains: ClassVar[int] = limits.SITES
    """The most source sites that the method takes."""
    profiles: ClassVar[Profiles] = {
        "tables": {"learning_rate": 3e-3},
        "small": {"learning_rate": 3e-3, "image_size": 32, "hidden": [64, 32]},
        "paper": {
            "learning_rate": 1e-3,
            "image_size": 256,
            "model": "resnet18",
            "hidden": [512, 256, 128],
        },
    }

    profile: Literal["small", "paper"] = "small"
    """The networks and schedules for images: quick ones, or those of the FATDM paper."""
    fairness_weight: float = Field(1.0, ge=0)
    """ω, the weight of the fairness loss."""
    epochs: PositiveInt = 10
    """Passes over the training rows."""
    sequential: bool = False
    """Whether to train without the fairness loss first, and then the head alone with it."""
    training_rows: int | None = Field(None, ge=limits.MIN_SITE_ROWS)
    """If given, training uses a random sample of this many rows."""

    def start(self, sources: Sources) -> nn.Module | None:
        """Builds any auxiliary module, which is trained and checkpointed with the classifier."""
        return None

    def loss(self, batch: PooledBatch, kept: Any) -> Tensor:
        """A batch's loss, without the fairness term. `kept` is what `start` returned."""
        return batch.losses.mean()

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        profile = "paper" if given.get("profile") == "paper" else "small"
        pixels = given.get("image") and not cls.has_backbone(given)
        if profile == "paper" and not pixels:
            raise InputError(
                "profile=paper builds networks for images. Give --image and no --backbone, "
                "or omit it."
            )
        values = {"criterion": "eo"}
        for ancestor in reversed(cls.__mro__):
            profiles = vars(ancestor).get("profiles", {})
            values |= profiles.get(profile if pixels else "tables", {})
        return values

    def check(
        self, settings: Settings, *, sites: Sequence[str], groups: Sequence[str], numbers: int
    ) -> list[str]:
        name = settings.method
        if self.aligns_domains and len(sites) < 2:
            raise InputError(
                f"{name} compares source sites, and only {listing(sites)} is left to train on. "
                "Form more sites, hold out fewer, or use --method erm."
            )
        limits.enforce(len(sites), self.most_domains, f"source sites for {name}", "Merge some.")
        if self.sequential and settings.model == "logistic":
            raise InputError(
                "sequential=true trains the head alone, and a logistic model has none. "
                "Use model=mlp."
            )
        warnings = []
        if self.aligns_domains and settings.clients and settings.partition == "iid":
            warnings.append(
                f"The sites were dealt at random, so {name} has no shift to learn from. "
                "Form them with --site, --rotate or several files."
            )
        return warnings
