"""A backbone's features as a model's numbers: one block, with a centre each and one scale."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from fairshift.backbones.features import Embedder
from fairshift.backbones.weights import Weights
from fairshift.datasets.images import ImageSet
from fairshift.errors import InputError, listing
from fairshift.packing import Record
from fairshift.settings import Settings
from fairshift.sites.loading import Site

ROW_LENGTH = 4.0
"""That of a table's row of 16 standardised numbers, so that the same learning rates serve."""


def feature_columns(settings: Settings) -> float:
    """How many of a table's columns the features count as. The more, the tighter their prior."""
    return ROW_LENGTH**2 * (1 if settings.backbone_version > 1 else 3)


def input_unit(settings: Settings, width: int) -> float:
    """The standard deviation of a typical input, which is 1 for a table's numbers."""
    scaled = settings.backbone and settings.backbone_version > 1
    return ROW_LENGTH / math.sqrt(width) if scaled else 1.0


class FeatureSums(Record):
    """Over a site's training rows, for one fit."""

    rows: int = 0
    totals: list[float] = []
    squares: float = 0.0
    """Of all the features together."""


class BackboneStatistics(Record):
    sha256: str
    fits: list[FeatureSums]

    @classmethod
    def of(cls, site: Site, shared: Sequence[np.ndarray]) -> Self:
        """`shared` marks, for each fit, those of the site's rows that it may sum."""
        source = site.source
        assert source.images and source.settings.backbone
        weights = Weights.find(source.settings.backbone)
        features = Embedder(source.images, weights).features(site.rows)
        return cls(sha256=weights.sha256, fits=[_sums(features[marked]) for marked in shared])

    def is_sound(self, fits: int) -> bool:
        return len(self.fits) == fits and all(
            min(sums.rows, sums.squares) >= 0 and math.isfinite(sum(sums.totals) + sums.squares)
            for sums in self.fits
        )


class BackboneInput(Record):
    """One scale for all, because a feature that hardly varies would otherwise be mostly noise."""

    name: str
    sha256: str
    image_size: int
    centres: list[float]
    scale: float

    @classmethod
    def agreed(
        cls, per_site: Mapping[str, BackboneStatistics | None], settings: Settings
    ) -> list[Self]:
        """One for each fit."""
        sha256 = common_weights(
            {site: own.sha256 if own else None for site, own in per_site.items()}
        )
        by_fit = zip(
            *(statistics.fits for statistics in per_site.values() if statistics), strict=True
        )
        about = {"name": settings.backbone, "sha256": sha256, "image_size": settings.image_size}
        return [cls.model_validate(about | _centres_and_scale(sites)) for sites in by_fit]

    @property
    def width(self) -> int:
        return len(self.centres)

    @property
    def reading(self) -> str:
        size = self.image_size
        return (
            f"images at {size} × {size}, as {self.width:,} features from {self.name} "
            f"(SHA-256 {self.sha256[:12]})"
        )

    def encode(self, images: ImageSet, rows: np.ndarray, backbone: str | None) -> np.ndarray:
        """`backbone` says where the weights are on this machine, if not where they were."""
        weights = Weights.find(backbone or self.name)
        if weights.sha256 != self.sha256:
            raise InputError(
                f"The backbone's weights are not those with which this run began, whose SHA-256 is "
                f"{self.sha256}. Give a folder that holds them as --backbone.",
                found=f"{weights.path} has {weights.sha256[:12]}.",
            )
        values = Embedder(images, weights).features(rows)
        values -= np.array(self.centres, np.float32)
        values /= self.scale
        return values

    def sample(self, random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return random.normal(0, ROW_LENGTH / math.sqrt(self.width), (*shape, self.width))


def common_weights(hashes: Mapping[str, str | None]) -> str:
    """The hash that every site has."""
    by_weights: dict[str, list[str]] = {}
    for site, sha256 in hashes.items():
        by_weights.setdefault(sha256 or "none", []).append(site)
    if len(by_weights) > 1 or "none" in by_weights:
        held = (f"{sha256[:12]} at {listing(sites)}" for sha256, sites in by_weights.items())
        raise InputError(
            f"The sites' backbones have different weights: {'; '.join(held)}. "
            "Give every site the same model.safetensors."
        )
    return next(iter(by_weights))


def _sums(features: np.ndarray) -> FeatureSums:
    if not len(features):
        return FeatureSums()
    return FeatureSums(
        rows=len(features),
        totals=features.sum(0, dtype=float).tolist(),
        squares=float(np.einsum("ij,ij->", features, features, dtype=float)),
    )


def _centres_and_scale(sites: Sequence[FeatureSums]) -> dict[str, object]:
    sites = [sums for sums in sites if sums.rows]
    if len({len(sums.totals) for sums in sites}) != 1:
        raise InputError(
            "No site has as many people to train on as its smallest_count, or the sites' features "
            "differ in number. Check their site.toml, and that they run one version of fairshift."
        )
    rows = sum(sums.rows for sums in sites)
    centres = np.sum([sums.totals for sums in sites], axis=0) / rows
    mean_square = math.fsum(sums.squares for sums in sites) / rows
    variance = mean_square - centres @ centres
    if not variance > 1e-10 * mean_square:
        raise InputError("The backbone gives every image the same features. Check --image.")
    return {"centres": centres.tolist(), "scale": math.sqrt(variance) / ROW_LENGTH}
