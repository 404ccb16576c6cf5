"""The rows of one local step, for a stack of sites."""

from dataclasses import dataclass, field, replace

from torch import Tensor
from torch.nn import functional

from fairshift.models.layers import Inputs
from fairshift.settings import Settings


class MixesSites(Exception):
    """A loss did not give one value for each site of a stack."""


@dataclass(frozen=True)
class Batch:
    """One local step's rows, for `FedAvg.loss`. Tensors start with the dimensions (site, row)."""

    inputs: Inputs
    cells: Tensor
    """Each row's 2 · group + label."""
    labels: Tensor
    importance: Tensor
    """Each row's importance weight, which undoes `batches=even_cells`; otherwise 1."""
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
        """A loss as one value for each site. Any other shape is averaged, for one site only."""
        sites = self.cells.shape[:-1]
        if loss.shape == sites:
            return loss
        if self.cells.shape[0] > 1:
            raise MixesSites
        return loss.mean().reshape(sites)

    def cross_entropy(self, logits: Tensor, cell_weights: Tensor | None = None) -> Tensor:
        """Each site's mean cross-entropy, under `class_weight` and any `cell_weights`."""
        weights = self.instructions["class_weights"]
        weights = self.by_cell(weights if cell_weights is None else weights * cell_weights)
        return functional.binary_cross_entropy_with_logits(
            logits, self.labels, self.importance * weights, reduction="none"
        ).mean(-1)


def one_of(batches: Batch, at: int) -> Batch:
    """From the batches of several steps, whose rows are held as (step, site, row)."""
    values, codes = batches.inputs
    return replace(
        batches,
        inputs=Inputs(entry(values, 0, at), None if codes is None else entry(codes, 0, at)),
        cells=entry(batches.cells, 0, at),
        labels=entry(batches.labels, 0, at),
        importance=entry(batches.importance, 0, at),
        step=batches.step + at,
    )


def entry(tensor: Tensor, dimension: int, at: int | Tensor) -> Tensor:
    """A compiled loop counts its steps in a tensor, and cannot take a number out of that."""
    if isinstance(at, Tensor):
        return tensor.index_select(dimension, at[None]).squeeze(dimension)
    return tensor.select(dimension, at)
