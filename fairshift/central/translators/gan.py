"""What StarGAN and CycleGAN share: their optimisers and their training loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from fairshift import seeds
from fairshift.central.torch_state import adam
from fairshift.central.translators.recipe import Recipe
from fairshift.central.translators.task import Task

CYCLE_WEIGHT = 10
DECAYING_SHARE = 1 / 3
RISING_SHARE = 2 / 3
STEPS_BETWEEN_CHECKPOINTS = 250


class Gan(nn.Module, ABC):
    generators: nn.Module
    critics: nn.Module
    restraint = 1.0
    """Scales the L1 terms. At full weight from the start they pin a generator to the identity."""

    def __init__(self, task: Task, recipe: Recipe) -> None:
        super().__init__()
        self.task, self.recipe = task, recipe
        self.domain_count = len(task.sources.names)
        self.told_cells = task.cell_count if recipe.tell_cell else 0
        self.build()
        self.to(next(task.sources.model.parameters()).device)
        self.optimizers = [
            adam(side, recipe.translator_learning_rate, betas=(0.5, 0.999))
            for side in (self.generators, self.critics)
        ]

    @abstractmethod
    def build(self) -> None:
        """Sets `generators` and `critics`."""

    @abstractmethod
    def step(self, cell: int, random: np.random.Generator, *, generator_too: bool) -> Tensor:
        """Trains on rows of one cell, and returns the critics' loss."""

    @abstractmethod
    def translate(
        self, rows: Tensor, origins: np.ndarray, targets: np.ndarray, cells: np.ndarray
    ) -> Tensor: ...

    def learn(self, done: int) -> Iterator[tuple[int, float]]:
        """Trains on from step `done`. Now and then yields the step and the critics' mean loss."""
        recipe, task, losses = self.recipe, self.task, []
        steps, every_row = recipe.translator_steps, np.arange(len(task.cells))
        for step in range(done + 1, steps + 1):
            decay = min(1, (steps - step + 1) / (steps * DECAYING_SHARE))
            for optimizer in self.optimizers:
                optimizer.param_groups[0]["lr"] = recipe.translator_learning_rate * decay
            if recipe.translator_layers == "dense":
                self.restraint = min(1, step / steps / RISING_SHARE) ** 4
            random = seeds.stream(task.sources.settings.seed, "translator", task.name, step)
            cell = int(task.cells[task.draw(random, every_row, 1)[0]])
            losses.append(self.step(cell, random, generator_too=step % recipe.critic_steps == 0))
            if step % max(STEPS_BETWEEN_CHECKPOINTS, steps // 100) == 0 or step == steps:
                yield step, float(torch.stack(losses).mean())
                losses.clear()

    def descend(self, side: nn.Module, loss: Tensor) -> Tensor:
        """Steps the generators or the critics, and spares the other side's gradients."""
        optimizer = self.optimizers[side is self.critics]
        optimizer.zero_grad()
        loss.backward(inputs=optimizer.param_groups[0]["params"])
        optimizer.step()
        return loss.detach()

    def flags(self, numbers: np.ndarray, count: int) -> Tensor:
        """One-hot, with `count` columns, which may be none."""
        return self.task.sources.model.tensor(numbers[:, None] == np.arange(count)).float()
