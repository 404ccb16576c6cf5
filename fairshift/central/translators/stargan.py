"""StarGAN (Choi et al., 2018): one generator G(x, from, to), and one Wasserstein critic."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fairshift.central.translators.gan import CYCLE_WEIGHT, Gan

PENALTY_WEIGHT = 10


class StarGan(Gan):
    def build(self) -> None:
        layout = self.task.layout
        self.generators = layout.generator(2 * self.domain_count + self.told_cells, self.recipe)
        self.critics = layout.critic(self.told_cells, self.domain_count, self.recipe)

    def translate(
        self, rows: Tensor, origins: np.ndarray, targets: np.ndarray, cells: np.ndarray
    ) -> Tensor:
        domains = [self.flags(own, self.domain_count) for own in (origins, targets)]
        return self.generators(rows, torch.cat([*domains, self.flags(cells, self.told_cells)], -1))

    def step(self, cell: int, random: np.random.Generator, *, generator_too: bool) -> Tensor:
        task, size = self.task, self.recipe.translator_batch_size
        # Domains are drawn evenly. By size, the domain loss would push rows bound for a small
        # domain far past it, to where the critic is sure.
        present = [rows for rows in task.members[cell] if len(rows)]
        turns = random.integers(len(present), size=size)
        if task.sources.weights is None:
            places = random.integers([len(present[at]) for at in turns])
            positions = np.array([present[at][one] for at, one in zip(turns, places, strict=True)])
        else:
            drawn = zip(*np.unique(turns, return_counts=True), strict=True)
            positions = np.concatenate([task.draw(random, present[at], n) for at, n in drawn])
        real, cells = task.rows(positions), task.cells[positions]
        origins = task.sources.domains[positions]
        # Shuffled origins give the fakes the same mix of domains as the real rows.
        targets = random.permutation(origins)
        told, tensor = self.flags(cells, self.told_cells), task.sources.model.tensor
        with torch.set_grad_enabled(generator_too):
            fake = self.translate(real, origins, targets, cells)

        scores, guesses = self.critics(torch.cat([real, fake.detach()]), told.repeat(2, 1))
        mix = tensor(random.random((size, *[1] * (real.dim() - 1)))).float()
        critic_loss = self.descend(
            self.critics,
            scores[size:].mean()
            - scores[:size].mean()
            + PENALTY_WEIGHT * self.gradient_penalty(real.lerp(fake.detach(), mix), told)
            + functional.cross_entropy(guesses[:size], tensor(origins)),
        )
        if generator_too:
            scores, guesses = self.critics(fake, told)
            returned = self.translate(fake, targets, origins, cells)
            self.descend(
                self.generators,
                functional.cross_entropy(guesses, tensor(targets))
                - scores.mean()
                + self.restraint * CYCLE_WEIGHT * functional.l1_loss(returned, real),
            )
        return critic_loss

    def gradient_penalty(self, rows: Tensor, told: Tensor) -> Tensor:
        """The mean of (|∇ critic| − 1)²."""
        scores, _ = self.critics(rows.requires_grad_(), told)
        (slopes,) = torch.autograd.grad(scores.sum(), rows, create_graph=True)
        return (slopes.flatten(1).norm(dim=1) - 1).square().mean()
