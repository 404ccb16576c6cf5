"""The rows of one local step, for a stack of clients."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from fairshift.models.layers import Inputs
from fairshift.settings import Settings


@dataclass(frozen=True)
class Batch:
    """Tensors start with (client, row). A loss reduces over rows, and keeps the clients."""

    inputs: Inputs
    cells: Tensor
    """2 · group + label."""
    labels: Tensor
    importance: Tensor
    """Undoes any uneven drawing of cells; 1 for uniform batches."""
    counts: Tensor
    """Each client's training rows, as (client, group, label)."""
    instructions: dict[str, Tensor]
    """From the method's `instruct`, each with a first dimension that broadcasts over clients."""
    step: int
    settings: Settings

    @property
    def groups(self) -> int:
        return self.counts.shape[-2]

    def by_cell(self, table: Tensor) -> Tensor:
        """Each row's entry in a (client, group, label) table."""
        return table.flatten(-2).expand(*self.cells.shape[:-1], -1).gather(-1, self.cells)

    def mean(self, per_row: Tensor) -> Tensor:
        """An unbiased estimate of the mean over each client's training rows."""
        return (self.importance * per_row).mean(-1)

    def cross_entropy(self, logits: Tensor, cell_weights: Tensor | None = None) -> Tensor:
        """With the run's `class_weight`, times any (client, group, label) weights."""
        weights = self.instructions["class_weights"]
        weights = self.by_cell(weights if cell_weights is None else weights * cell_weights)
        return functional.binary_cross_entropy_with_logits(
            logits, self.labels, self.importance * weights, reduction="none"
        ).mean(-1)
