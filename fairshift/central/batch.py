"""The rows of one step, as the classifier sees them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional

from fairshift.models.layers import Inputs


@dataclass(frozen=True)
class PooledBatch:
    """One training step's rows, for `Erm.loss`. Every tensor has one entry for each row."""

    positions: np.ndarray
    """Each row's index among the training rows."""
    labels: Tensor
    domains: Tensor
    """The index of each row's source site."""
    weights: Tensor
    """Each row's weight in the loss, from `class_weight`."""
    representation: Tensor
    logits: Tensor
    represent: Callable[[Inputs], Tensor]
    """The encoder g, for further rows."""
    head: Callable[[Tensor], Tensor]
    """The head h, which turns their representation into logits."""
    progress: float
    """The share of the training steps that came before this one."""

    @property
    def losses(self) -> Tensor:
        """Each row's weighted cross-entropy."""
        return functional.binary_cross_entropy_with_logits(
            self.logits, self.labels, self.weights, reduction="none"
        )

    def domain_means(self, per_row: Tensor) -> tuple[Tensor, Tensor]:
        """The domains that have rows in this batch, and each one's mean."""
        present, sizes = self.domains.unique(return_counts=True)
        return present, (present[:, None] == self.domains).to(per_row) @ per_row / sizes
