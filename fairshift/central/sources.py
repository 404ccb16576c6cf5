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
    """The source sites' names."""
    groups: int
    features: Features
    rows: np.ndarray
    """The training rows among `features`. `domains` and `cells` have an entry for each."""
    domains: np.ndarray
    cells: np.ndarray
    """Each row's 2 · group + label."""
    report: Callable[[Line], None]
    """Adds a line to the run's history."""
    folder: Path | None
    """The run's folder, if this fit's model is the one that is saved there."""
    weights: np.ndarray | None = None
    images: ImageSet | None = None
    """The images behind `features`, if there are any."""

    def shuffled(self, random: np.random.Generator) -> np.ndarray:
        """One epoch's positions, shuffled. A row appears in proportion to its weight."""
        count = len(self.rows)
        if self.weights is None:
            return random.permutation(count)
        # Evenly spaced points on the line of weights: far less noise than independent draws.
        ends = self.weights.cumsum()
        points = (np.arange(count) + random.random()) * ends[-1] / count
        return random.permutation(ends[:-1].searchsorted(points, "right"))

    @property
    def width(self) -> int:
        """The width of the representation z."""
        return representation_width(self.model)

    def inputs(self, positions: np.ndarray) -> Inputs:
        """The model's inputs for these positions among the training rows."""
        return self.model.inputs(self.features, self.rows[positions])
