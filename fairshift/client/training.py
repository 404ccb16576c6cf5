"""Local training: the one step, and the one loop, for a single site or a stack of thousands."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from fairshift.client.batch import Batch, one_of
from fairshift.client.compiling import Compiler, Steps
from fairshift.client.draws import TrainingRows, draw_batches
from fairshift.client.gradients import Tensors, gradient
from fairshift.encoding.rows import Features
from fairshift.models.classifier import Classifier
from fairshift.packing import Arrays
from fairshift.settings import Settings

FETCHED_VALUES = 1 << 23


class Learner(nn.Module):
    """A model under a method's loss. As one module, both can be called with other weights."""

    def __init__(self, model: Classifier, loss: Callable[[Classifier, Batch], Tensor]) -> None:
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, batch: Batch) -> Tensor:
        loss = batch.per_site(self.loss(self.model, batch))
        if self.model.group_head is None:
            return loss
        return loss + batch.mean(self.model.group_losses(batch.inputs, batch.cells // 2))

    def step(self, weights: Tensors, batch: Batch, rate: float | Tensor) -> tuple[Tensors, Tensor]:
        """A step of SGD as a pure function: the next weights, and each site's loss.

        Those that `batch.start` names are learned. The others are each site's constants.
        """

        def losses(learned: Tensors) -> Tensor:
            named = {f"model.{name}": value for name, value in {**weights, **learned}.items()}
            return torch.func.functional_call(
                self, named, batch, tie_weights=not self.model.stackable
            )

        learned = {name: weights[name] for name in batch.start}
        gradients, values = gradient(losses, learned)
        if decay := batch.settings.weight_decay:
            learned = {name: value * (1 - rate * decay) for name, value in learned.items()}
        stepped = {name: _descend(value, gradients[name], rate) for name, value in learned.items()}
        return {**weights, **stepped}, values  # torch 2.6 cannot compile `|` on dicts.

    def steps(self, weights: Tensors, batches: Batch, rate: float) -> tuple[Tensors, Tensor]:
        """A step on each of the batches in turn: the last weights, and each site's total loss."""
        losses = []
        for at in range(len(batches.cells)):
            weights, loss = self.step(weights, one_of(batches, at), rate)
            losses.append(loss)
        return weights, torch.stack(losses).double().sum(0)

    def train_locally(
        self,
        start: Tensors,
        features: Features,
        stack: TrainingRows,
        instructions: Arrays,
        settings: Settings,
        round_number: int,
        compiler: Compiler | None = None,
        state: Arrays | None = None,
    ) -> tuple[Tensors, np.ndarray]:
        """The weights after a round's steps, and each site's mean loss."""
        model = self.model.train()
        learned = {name: start[name] for name, _ in model.named_parameters() if name in start}
        rows, cells, importance = draw_batches(stack, settings, round_number)
        drawn, labels, weighed = map(model.tensor, (cells, cells % 2 * 1.0, importance))
        told = {name: model.tensor(value) for name, value in instructions.items()}
        kept = {name: model.tensor(value) for name, value in (state or {}).items()}
        counts = model.tensor(stack.counts.astype(float))
        rate = settings.local_rate(round_number)

        def loop(take_steps: Steps, together: bool) -> tuple[Tensors, np.ndarray]:
            weights, total = start, np.zeros(len(stack.sites))
            at_once = _steps_to_fetch(model, rows[0].size) if together else 1
            for first in range(0, len(rows), at_once):
                some = slice(first, first + at_once)
                own = model.inputs(features, rows[some]), drawn[some], labels[some], weighed[some]
                batches = Batch(*own, counts, told, first, settings, learned, kept)
                weights, losses = take_steps(weights, batches, rate)
                total += losses.cpu().numpy()
            return weights, total / len(rows)

        return compiler.run(self, loop) if compiler else loop(self.steps, True)


def _steps_to_fetch(model: Classifier, rows_a_step: int) -> int:
    """A narrow table's rows are fetched for several steps at once."""
    width = math.prod(model.architecture.input_shape)
    return max(1, FETCHED_VALUES // (rows_a_step * width)) if model.stackable else 1


def _descend(weight: Tensor, direction: Tensor, rate: float | Tensor) -> Tensor:
    return (
        weight - rate * direction if isinstance(rate, Tensor) else weight.sub(direction, alpha=rate)
    )
