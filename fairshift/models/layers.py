"""Layers whose parameters may carry a leading dimension, with one copy for each site."""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

ONE_HOT_SLOTS = 32
"""Up to this many slots a column, multiplying by one-hot rows is quicker than looking up."""


class Inputs(NamedTuple):
    """A model's inputs: standardised numbers or pixels, and each category's embedding index."""

    values: Tensor
    codes: Tensor | None = None

    def dense(self, slots: int) -> Self:
        """The same rows with their categories one-hot encoded, after the numbers."""
        if self.codes is None:
            return self
        return type(self)(torch.cat([self.values, _flags(self.codes, slots, self.values)], -1))


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, *, fan_in: int | None = None) -> None:
        super().__init__()
        bound = (3 / (fan_in or inputs)) ** 0.5
        self.weight = nn.Parameter(torch.empty(inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(1, outputs))

    def forward(self, values: Tensor) -> Tensor:
        return affine(values, self.weight, self.bias)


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
            offset = sum_of_rows(self.table, codes) + self.bias
        return lambda values: affine(values, weight, offset)


def affine(values: Tensor, weight: Tensor, offset: Tensor) -> Tensor:
    if weight.dim() == 2:
        return values @ weight + offset
    if weight.shape[-1] == 1:  # Batched products with one column are slow.
        return (values * weight.mT).sum(-1, keepdim=True) + offset
    return torch.baddbmm(offset, values.expand(len(weight), -1, -1), weight)


def sum_of_rows(table: Tensor, codes: Tensor) -> Tensor:
    """The quickest of four ways. `embedding_bag` sorts on its way back, and is then slow."""
    slots, columns = table.shape[-2], codes.shape[-1]
    if table.dim() == 2 and codes.dim() == 2 and not torch.is_grad_enabled():
        return functional.embedding_bag(codes, table, mode="sum")
    if table.dim() == 3 and torch.compiler.is_compiling():
        return table[torch.arange(len(table), device=codes.device)[:, None, None], codes].sum(-2)
    if slots <= ONE_HOT_SLOTS * columns:
        return _flags(codes, slots, table) @ table
    if table.dim() == 3:
        codes = codes + slots * torch.arange(len(table), device=codes.device)[:, None, None]
    return table.flatten(0, -2).index_select(0, codes.flatten()).unflatten(0, codes.shape).sum(-2)


def _flags(codes: Tensor, slots: int, like: Tensor) -> Tensor:
    return like.new_zeros(*codes.shape[:-1], slots).scatter(-1, codes, 1)
