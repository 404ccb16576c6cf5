"""Local training: the one step, and the one loop, for a single site or a stack of thousands."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from fairshift.client.batch import Batch
from fairshift.client.draws import Stack, draw_batches
from fairshift.client.gradients import Tensors, gradient
from fairshift.encoding.rows import Features
from fairshift.models.classifier import Classifier
from fairshift.packing import Arrays
from fairshift.settings import Settings


class Learner(nn.Module):
    """A model under a method's loss. As one module, both can be called with other weights."""

    def __init__(self, model: Classifier, loss: Callable[[Classifier, Batch], Tensor]) -> None:
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(self.model, batch)

    def step(self, weights: Tensors, batch: Batch, rate: float) -> tuple[Tensors, Tensor]:
        """A step of SGD as a pure function: the next weights, and each site's loss.

        Those that `batch.start` names are learned. The others are each site's constants.
        """

        def losses(learned: Tensors) -> Tensor:
            named = {f"model.{name}": value for name, value in (weights | learned).items()}
            return torch.func.functional_call(
                self, named, batch, tie_weights=not self.model.stackable
            )

        learned = {name: weights[name] for name in batch.start}
        slopes, values = gradient(losses, learned)
        if decay := batch.settings.weight_decay:
            learned = {name: value * (1 - rate * decay) for name, value in learned.items()}
        stepped = {name: value.sub(slopes[name], alpha=rate) for name, value in learned.items()}
        return weights | stepped, values

    def train_locally(
        self,
        start: Tensors,
        features: Features,
        stack: Stack,
        instructions: Arrays,
        settings: Settings,
        round_number: int,
    ) -> tuple[Tensors, np.ndarray]:
        """The weights after a round's steps, and each site's mean loss."""
        model, weights, losses = self.model.train(), start, []
        learned = {name: start[name] for name, _ in model.named_parameters() if name in start}
        rows, cells, importance = draw_batches(stack, settings, round_number)
        drawn = zip(rows, *map(model.tensor, (cells, cells % 2 * 1.0, importance)), strict=True)
        told = {name: model.tensor(value) for name, value in instructions.items()}
        counts = model.tensor(stack.counts.astype(float))
        rate = settings.local_rate(round_number)
        for step, (chosen, own_cells, labels, importances) in enumerate(drawn):
            inputs = model.inputs(features, chosen)
            batch = Batch(
                inputs, own_cells, labels, importances, counts, told, step, settings, learned
            )
            weights, loss = self.step(weights, batch, rate)
            losses.append(loss)
        return weights, torch.stack(losses).double().mean(0).cpu().numpy()
