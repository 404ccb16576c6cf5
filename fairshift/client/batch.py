"""The rows of one local step, for a stack of sites."""

from dataclasses import dataclass, field

from torch import Tensor
from torch.nn import functional

from fairshift.models.layers import Inputs
from fairshift.settings import Settings


class MixesSites(Exception):
    """A loss did not give one value for each site of a stack."""


@dataclass(frozen=True)
class Batch:
    """Tensors start with (site, row). A loss reduces over rows, and keeps the sites."""

    inputs: Inputs
    cells: Tensor
    """2 · group + label."""
    labels: Tensor
    importance: Tensor
    """Undoes any uneven drawing of cells; 1 for uniform batches."""
    counts: Tensor
    """Each site's training rows, as (site, group, label)."""
    instructions: dict[str, Tensor]
    """From the method's `instruct`, each with a first dimension that broadcasts over sites."""
    step: int
    settings: Settings
    start: dict[str, Tensor]
    """The weights with which the round began, as `model.named_parameters()` names them."""
    state: dict[str, Tensor] = field(default_factory=dict)
    """What the method keeps at each site, each with a first dimension of sites."""

    @property
    def groups(self) -> int:
        return self.counts.shape[-2]

    def by_cell(self, table: Tensor) -> Tensor:
        """Each row's entry in a (site, group, label) table."""
        return table.flatten(-2).expand(*self.cells.shape[:-1], -1).gather(-1, self.cells)

    def mean(self, per_row: Tensor) -> Tensor:
        """An unbiased estimate of the mean over each site's training rows."""
        return (self.importance * per_row).mean(-1)

    def per_site(self, loss: Tensor) -> Tensor:
        """Of a loss in another shape, only one site's can be told: it is the mean."""
        sites = self.cells.shape[:-1]
        if loss.shape == sites:
            return loss
        if self.cells.shape[0] > 1:
            raise MixesSites
        return loss.mean().reshape(sites)

    def cross_entropy(self, logits: Tensor, cell_weights: Tensor | None = None) -> Tensor:
        """With the run's `class_weight`, times any (site, group, label) weights."""
        weights = self.instructions["class_weights"]
        weights = self.by_cell(weights if cell_weights is None else weights * cell_weights)
        return functional.binary_cross_entropy_with_logits(
            logits, self.labels, self.importance * weights, reduction="none"
        ).mean(-1)
