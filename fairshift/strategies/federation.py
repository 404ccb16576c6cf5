"""What the server knows, as a method sees it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fairshift.encoding.inputs import Encoding
from fairshift.metrics.tally import Tally
from fairshift.settings import Settings


@dataclass(frozen=True)
class Federation:
    """What the server knows of the sites that train, as a method's server steps get it."""

    settings: Settings
    sites: list[str]
    groups: list[str]
    counts: np.ndarray
    """Training rows by (site, group, label), each at its `weight`, whose mean is 1."""
    encoding: Encoding
    representation_width: int
    cache: dict[str, Any] = field(default_factory=dict)
    """A place for values that a method can recompute, and so need not checkpoint."""
    warnings: set[str] = field(default_factory=set)
    """Warnings that a method adds here appear in the run's results."""
    adverse: bool = False
    """Whether the positive label is the unfavourable one."""

    @property
    def cells(self) -> np.ndarray:
        """Training rows by (group, label)."""
        return self.counts.sum(0)

    @property
    def class_weights(self) -> np.ndarray:
        """What a row of each (group, label) weighs in the loss, and in accuracy."""
        return class_weights(self.settings, self.cells)

    @property
    def error_costs(self) -> np.ndarray:
        """The costs of a false positive and a false negative, by `threshold` and class weight."""
        return error_costs(self.settings, self.cells)

    def accuracy(self, tally: Tally) -> float:
        """A tally's accuracy, plain or balanced as `class_weight` says."""
        return tally.accuracy(balanced=self.settings.class_weight == "balanced")


@dataclass(frozen=True)
class Feedback:
    """The sites' tallies of the global model in a round. An unsampled site's last one counts."""

    validation: Tally
    replied: np.ndarray
    """The positions, in `Federation.sites`, of the sites heard this time."""
    read: Callable[[str], Tally]
    """Gives what the method `needs`."""
    round: int = 0
    """How many rounds have trained the model."""
    threshold: float | None = None
    """If the method has a `share_to_select`, the threshold that selects that share."""

    @property
    def train(self) -> Tally:
        """The tally of the training rows. `needs` must hold `training_tallies`."""
        return self.read("training_tallies")

    @property
    def by_site(self) -> Tally:
        """That tally for each site that replied. `needs` must hold `site_tallies`."""
        return self.read("site_tallies")


def class_weights(settings: Settings, cells: np.ndarray) -> np.ndarray:
    labels = cells.sum(0).clip(1)
    balanced = settings.class_weight == "balanced"
    return np.ones(cells.shape) * (labels.mean() / labels if balanced else 1)


def error_costs(settings: Settings, cells: np.ndarray) -> np.ndarray:
    return class_weights(settings, cells)[0] * [settings.threshold, 1 - settings.threshold]
