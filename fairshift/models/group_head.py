"""A second network, which estimates a row's group. It shares no weight with the scorer."""

import torch
from torch import Tensor, nn

from fairshift.models import shrunk
from fairshift.models.architecture import Architecture
from fairshift.models.layers import Inputs, Linear, TableLayer
from fairshift.models.vision import SmallCnn

WIDTH = 16


class TableGroupHead(nn.Module):
    """A logit for each group: a linear part, plus one hidden layer."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.widths = [WIDTH, shape.estimated_groups]
        self.first = TableLayer(shape.numbers, shape.slots, sum(self.widths))
        self.last = Linear(*self.widths)
        with torch.no_grad():
            self.first.weight[:, WIDTH:] = 0
            self.last.weight.mul_(0.1)

    def forward(self, inputs: Inputs) -> Tensor:
        hidden, linear = self.first.at(inputs.codes)(inputs.values).split(self.widths, -1)
        logits: Tensor = linear + self.last(hidden.relu())
        return logits


class ShrunkGroupHead(nn.Module):
    """The same, under the scorer's prior."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.encoder = shrunk.Encoder(shape, [WIDTH], shape.estimated_groups, knots=0)
        self.head = shrunk.Head(shape, [WIDTH], shape.estimated_groups)

    def forward(self, inputs: Inputs) -> Tensor:
        logits: Tensor = self.head(self.encoder.at(inputs.codes)(inputs.values))
        return logits


class ImageGroupHead(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.network = SmallCnn(shape.estimated_groups)

    def forward(self, inputs: Inputs) -> Tensor:
        pixels = inputs.values
        logits: Tensor = self.network(pixels.flatten(0, -4))
        return logits.reshape(*pixels.shape[:-3], -1)


def group_head(shape: Architecture) -> nn.Module:
    if shape.shrunk:
        return ShrunkGroupHead(shape)
    return ImageGroupHead(shape) if shape.image_size else TableGroupHead(shape)
