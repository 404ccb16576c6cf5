"""All that one fit may learn from: the training rows of the sites that are not held out."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fairshift.datasets.images import ImageSet
from fairshift.encoding.inputs import Encoding
from fairshift.encoding.rows import Features
from fairshift.models.classifier import Classifier, representation_width
from fairshift.models.layers import Inputs
from fairshift.runs.journal import Line
from fairshift.settings import Settings


@dataclass(frozen=True)
class Sources:
    """The training rows of the source sites, as a centralized method's `start` gets them."""

    settings: Settings
    model: Classifier
    encoding: Encoding
    names: list[str]
    """Of the source domains."""
    groups: int
    features: Features
    rows: np.ndarray
    """The training rows among `features`. `domains` and `cells` have an entry for each."""
    domains: np.ndarray
    cells: np.ndarray
    """2 · group + label."""
    report: Callable[[Line], None]
    """Adds a line to the run's history."""
    folder: Path | None
    """The run's folder, if this fit's model is the one that is saved there."""
    weights: np.ndarray | None = None
    images: ImageSet | None = None
    """Those behind `features`."""

    def shuffled(self, random: np.random.Generator) -> np.ndarray:
        """One epoch. A row comes as often as it weighs, so every term of a loss is weighted."""
        count = len(self.rows)
        if self.weights is None:
            return random.permutation(count)
        # Evenly spaced points on the line of weights: far less noise than independent draws.
        ends = self.weights.cumsum()
        points = (np.arange(count) + random.random()) * ends[-1] / count
        return random.permutation(ends[:-1].searchsorted(points, "right"))

    @property
    def width(self) -> int:
        """Of the representation z."""
        return representation_width(self.model)

    def inputs(self, positions: np.ndarray) -> Inputs:
        return self.model.inputs(self.features, self.rows[positions])
