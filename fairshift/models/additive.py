"""The model of a run with `epsilon`: a curve of each number, plus an effect of each category."""

import torch
from torch import Tensor, nn

from fairshift.models.architecture import Architecture
from fairshift.models.layers import Inputs


class Additive(nn.Module):
    """Its weights are set by the server, and never trained here."""

    def __init__(self, shape: Architecture, outputs: int, knots: int) -> None:
        super().__init__()
        self.numbers, self.slots = shape.numbers, shape.slots
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.linear = nn.Parameter(torch.zeros(shape.numbers + shape.slots, outputs))
        self.knots = nn.Parameter(torch.zeros(shape.numbers, knots))
        self.rises = nn.Parameter(torch.zeros(shape.numbers, max(knots - 1, 0)))

    def forward(self, inputs: Inputs) -> Tensor:
        values = inputs.dense(self.slots).values
        logits = values @ self.linear + self.bias
        if not self.rises.numel():  # Older releases of onnxruntime misshape a sum of nothing.
            return logits
        beyond = values[..., : self.numbers, None] - self.knots[:, :-1]
        climbed = (beyond / self.knots.diff().clamp(min=1e-9)).clamp(0, 1)
        curves = (climbed * self.rises).sum((-1, -2))
        return logits + curves[..., None]


class AdditiveEncoder(Additive):
    def forward(self, values: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(Inputs(values))
