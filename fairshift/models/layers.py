"""Layers whose parameters may carry a leading dimension, with one copy for each client."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional


class Inputs(NamedTuple):
    """Standardised numbers or pixels, and each categorical column's slot in one shared table."""

    values: Tensor
    codes: Tensor | None = None

    def dense(self, slots: int) -> Self:
        """The same rows with their categories written out as 0 and 1, after the numbers."""
        if self.codes is None:
            return self
        flags = self.values.new_zeros(*self.codes.shape[:-1], slots).scatter_(-1, self.codes, 1)
        return type(self)(torch.cat([self.values, flags], -1))


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, *, fan_in: int | None = None) -> None:
        super().__init__()
        bound = (3 / (fan_in or inputs)) ** 0.5
        self.weight = nn.Parameter(torch.empty(inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(1, outputs))

    def forward(self, values: Tensor) -> Tensor:
        return _affine(values, self.weight, self.bias)


class TableLayer(Linear):
    """A linear layer over numbers and one-hot categories, which looks the categories up."""

    def __init__(self, numbers: int, slots: int, outputs: int) -> None:
        super().__init__(numbers, outputs, fan_in=numbers + 1)
        # From zero, a category that training never saw adds no noise. With few numbers, the
        # random biases keep the units apart.
        self.table = nn.Parameter(torch.zeros(slots, outputs))
        nn.init.uniform_(self.bias, -0.1, 0.1)

    def at(self, codes: Tensor | None) -> Callable[[Tensor], Tensor]:
        """The layer as a function of the numbers, with the categories' part computed once."""
        weight: Tensor = self.weight
        offset: Tensor = self.bias
        if codes is None:
            weight = torch.cat([self.weight, self.table], -2)
        elif codes.shape[-1]:
            offset = _SumOfRows.apply(self.table, codes) + self.bias
        return lambda values: _affine(values, weight, offset)


def _affine(values: Tensor, weight: Tensor, offset: Tensor) -> Tensor:
    if weight.dim() == 2:
        return values @ weight + offset
    if weight.shape[-1] == 1:  # Batched products with one column are slow.
        return (values * weight.mT).sum(-1, keepdim=True) + offset
    return torch.baddbmm(offset, values.expand(len(weight), -1, -1), weight)


class _SumOfRows(torch.autograd.Function):
    """`embedding_bag` for a stack of tables. Its own backward sorts, and is six times slower."""

    @staticmethod
    def forward(context: Any, table: Tensor, codes: Tensor) -> Tensor:
        if table.dim() == 3:
            starts = torch.arange(len(table), device=codes.device) * table.shape[1]
            codes = codes + starts[:, None, None]
        context.codes, context.shape = codes.flatten(0, -2), table.shape
        sums = functional.embedding_bag(context.codes, table.detach().flatten(0, -2), mode="sum")
        return sums.unflatten(0, codes.shape[:-1])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        table, gradient = gradient.new_zeros(context.shape), gradient.flatten(0, -2).contiguous()
        for column in context.codes.T.contiguous():
            table.flatten(0, -2).index_add_(0, column, gradient)
        return table, None
