"""The default network for tables: an additive model, plus an MLP for what that cannot hold.

Every parameter has a standard normal prior, which the training loops add as a decay of 1 / rows.
The constants here turn parameters into effects, and so say how large an effect is expected to be.
Few rows leave a ridge regression, and more rows pay for curves and then for interactions.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from fairshift.encoding.inputs import Encoding
from fairshift.models.architecture import Architecture
from fairshift.models.layers import affine, sum_of_rows

COARSE, FINE = 0.1, 0.08
"""Logits. Through sinh, a curve that the rows insist on can still be far steeper."""
COARSE_BINS = 8
START = 0.7
"""The spread of the MLP's first parameters."""
GAIN = 6
"""Of the MLP's output, over √columns: the more columns, the more noise it could fit."""
ROWS_TO_INTERACT = 100
"""A category with this many rows enters the MLP at half its strength."""

Function = Callable[[Tensor], Tensor]


class Curves(nn.Module):
    """The sum of a piecewise-linear function of each number, level beyond its outer knots."""

    knots: Tensor

    def __init__(self, numbers: int, knots: int) -> None:
        super().__init__()
        self.register_buffer("knots", torch.zeros(numbers, knots))
        self.fine = nn.Parameter(torch.zeros(numbers, knots))
        self.coarse = nn.Parameter(torch.zeros(numbers, COARSE_BINS + 1))

    def prepared(self) -> Function:
        """As a function of (..., row, number), with all that the rows share computed once."""
        knots = self.knots
        widths = knots.diff()
        bins = (widths > 0).sum(-1, keepdim=True)
        last_bin, widths = (bins - 1).clamp(min=0), widths.clamp(min=1e-6)
        places = torch.arange(knots.shape[-1]).to(knots) * COARSE_BINS / bins.clamp(min=1)
        below = places.long().clamp(max=COARSE_BINS - 1)
        coarse = _between(COARSE * _sinh(self.coarse), below, (places - below).clamp(max=1))
        heights = coarse.add(_sinh(self.fine), alpha=FINE) * (bins > 0)
        # The sites of a stack may share their knots.
        knots = knots.expand_as(heights).contiguous()
        widths = widths.expand(*knots.shape[:-1], -1)

        def curves(values: Tensor) -> Tensor:
            values = values.mT.expand(*knots.shape[:-1], -1).contiguous()
            below = (torch.searchsorted(knots, values.detach()) - 1).clamp(min=0).minimum(last_bin)
            share = (values - knots.gather(-1, below)) / widths.gather(-1, below)
            return _between(heights, below, share.clamp(0, 1)).sum(-2).unsqueeze(-1)

        return curves


class Encoder(nn.Module):
    """Gives the MLP's last hidden layer, and then the additive model's `outputs` logits."""

    base: Tensor
    strengths: Tensor

    def __init__(self, shape: Architecture, hidden: list[int], outputs: int, knots: int) -> None:
        super().__init__()
        self.numbers, self.scale = shape.numbers, shape.columns**-0.5
        inputs = shape.numbers + shape.slots
        self.register_buffer("base", torch.zeros(1, outputs))
        self.bias = nn.Parameter(torch.zeros(1, outputs))
        self.effects = nn.Parameter(torch.zeros(inputs, outputs))
        self.curves = Curves(shape.numbers, knots) if knots else None
        self.register_buffer("strengths", torch.ones(inputs, 1))
        self.layers = nn.ModuleList(Layer(*pair) for pair in pairwise([inputs, *hidden]))

    @torch.no_grad()
    def prepare(self, encoding: Encoding, rows: float, base: np.ndarray) -> None:
        self.base.copy_(torch.tensor(base))
        counts = rows * np.array([share for column in encoding.slot_shares for share in column])
        strengths = np.zeros(len(self.strengths) - self.numbers)
        strengths[: len(counts)] = counts / (counts + ROWS_TO_INTERACT)
        self.strengths[self.numbers :, 0] = torch.tensor(strengths)
        if self.curves:
            self.curves.knots.copy_(torch.tensor(encoding.knots(self.curves.knots.shape[-1])))

    def at(self, codes: Tensor | None) -> Function:
        """As a function of the numbers, with the categories' part computed once."""
        # With a heavier tail than a ridge's, one strong column is not shrunk with the weak ones.
        weight = self.effects * (1 + self.effects.abs() / 2)
        offset, layers = self.base + self.bias, cast("list[Layer]", list(self.layers))
        if layers:
            weight = torch.cat([layers[0].weight * self.strengths, weight], -1)
            offset = torch.cat([layers[0].bias * self.scale, offset], -1)
        if codes is not None:
            weight, table = weight.split([self.numbers, weight.shape[-2] - self.numbers], -2)
            if codes.shape[-1]:
                offset = offset.add(sum_of_rows(table, codes), alpha=self.scale)
        weight, outputs = weight * self.scale, self.bias.shape[-1]
        curves = self.curves.prepared() if self.curves else None

        def encode(values: Tensor) -> Tensor:
            first = affine(values, weight, offset)
            hidden, additive = first.split([first.shape[-1] - outputs, outputs], -1)
            if curves:
                additive = additive + curves(values[..., : self.numbers])
            for layer in layers[1:]:
                hidden = layer(hidden.relu())
            return torch.cat([hidden, additive], -1)

        return encode

    def forward(self, values: Tensor) -> Tensor:
        return self.at(None)(values)


class Head(nn.Module):
    def __init__(self, shape: Architecture, hidden: list[int], outputs: int) -> None:
        super().__init__()
        self.widths = [hidden[-1] if hidden else 0, outputs]
        self.layer = Layer(hidden[-1], outputs, GAIN / shape.columns**0.5) if hidden else None

    def forward(self, representation: Tensor) -> Tensor:
        hidden, additive = representation.split(self.widths, -1)
        logits: Tensor = additive + self.layer(hidden.relu()) if self.layer else additive
        return logits


class Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int, gain: float = 1) -> None:
        super().__init__()
        self.scale = gain * max(inputs, 1) ** -0.5
        self.weight = nn.Parameter(START * torch.randn(inputs, outputs))
        self.bias = nn.Parameter(START * torch.randn(1, outputs))

    def forward(self, values: Tensor) -> Tensor:
        return affine(values, self.weight, self.bias) * self.scale


def _between(heights: Tensor, below: Tensor, share: Tensor) -> Tensor:
    ends = [at.expand(*heights.shape[:-1], -1) for at in (below, below + 1)]
    return heights.gather(-1, ends[0]).lerp(heights.gather(-1, ends[1]), share)


def _sinh(values: Tensor) -> Tensor:
    """Several times as quick as torch's, whose care near 0 a logit does not need."""
    grown = values.exp()
    return (grown - grown.reciprocal()) / 2
