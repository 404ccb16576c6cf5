"""CycleGAN (Zhu et al., 2017): two generators and two critics for each pair of domains."""

from itertools import combinations, permutations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fairshift.central.translators.gan import CYCLE_WEIGHT, Gan

IDENTITY_WEIGHT = 5
REPLAYED_ROWS = 50


class Replay(nn.Module):
    """Earlier fakes, with their conditions. Half of what a critic is shown comes from here."""

    rows: Tensor
    told: Tensor
    filled: Tensor

    def __init__(self, size: int, shape: tuple[int, ...], conditions: int) -> None:
        super().__init__()
        self.register_buffer("rows", torch.zeros(size, *shape))
        self.register_buffer("told", torch.zeros(size, conditions))
        self.register_buffer("filled", torch.zeros(size, dtype=torch.bool))

    def forward(
        self, rows: Tensor, told: Tensor, random: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        offered = np.flatnonzero(random.random(len(rows)) < 0.5)
        slots = random.choice(len(self.rows), len(offered), replace=False)
        swapped = self.filled.cpu().numpy()[slots]
        shown = rows.clone(), told.clone()
        for new, stored, out in zip((rows, told), (self.rows, self.told), shown, strict=True):
            out[offered[swapped]] = stored[slots[swapped]]
            stored[slots] = new[offered]
        self.filled[slots] = True
        return shown


class CycleGan(Gan):
    generators: nn.ModuleDict
    critics: nn.ModuleDict

    def build(self) -> None:
        layout, recipe, told = self.task.layout, self.recipe, self.told_cells
        ways = [_way(*pair) for pair in permutations(range(self.domain_count), 2)]
        size = max(REPLAYED_ROWS, recipe.translator_batch_size)
        self.generators = nn.ModuleDict({way: layout.generator(told, recipe) for way in ways})
        self.critics = nn.ModuleDict({way: layout.critic(told, 0, recipe) for way in ways})
        self.replays = nn.ModuleDict({way: Replay(size, layout.shape, told) for way in ways})

    def translate(
        self, rows: Tensor, origins: np.ndarray, targets: np.ndarray, cells: np.ndarray
    ) -> Tensor:
        moved, told = rows.clone(), self.flags(cells, self.told_cells)
        for origin, target in permutations(range(self.domain_count), 2):
            if len(own := np.flatnonzero((origins == origin) & (targets == target))):
                moved[own] = self.generators[_way(origin, target)](rows[own], told[own])
        return moved

    def step(self, cell: int, random: np.random.Generator, *, generator_too: bool) -> Tensor:
        """Every pair of domains that both have the cell takes a step."""
        size = self.recipe.translator_batch_size
        told = self.flags(np.full(size, cell), self.told_cells)
        real = {
            domain: self.task.rows(self.task.draw(random, positions, size))
            for domain, positions in enumerate(self.task.members[cell])
            if len(positions)
        }
        losses = [told.new_zeros(())]
        for pair in combinations(real, 2):
            generator_loss = critic_loss = losses[0]
            for origin, target in (pair, pair[::-1]):
                way = _way(origin, target)
                there, back = self.generators[way], self.generators[_way(target, origin)]
                both = there(torch.cat([real[origin], real[target]]), told.repeat(2, 1))
                fake, unmoved = both.chunk(2)
                if generator_too:
                    doubt = (self.critics[way](fake, told)[0] - 1).square().mean()
                    drift = CYCLE_WEIGHT * functional.l1_loss(back(fake, told), real[origin])
                    drift = drift + IDENTITY_WEIGHT * functional.l1_loss(unmoved, real[target])
                    generator_loss = generator_loss + doubt + self.restraint * drift
                shown, shown_told = self.replays[way](fake.detach(), told, random)
                scores, _ = self.critics[way](
                    torch.cat([real[target], shown]), torch.cat([told, shown_told])
                )
                misses = (scores[:size] - 1).square() + scores[size:].square()
                critic_loss = critic_loss + misses.mean() / 2
            if generator_too:
                self.descend(self.generators, generator_loss)
            losses.append(self.descend(self.critics, critic_loss))
        return torch.stack(losses).sum()


def _way(origin: int, target: int) -> str:
    return f"{origin}>{target}"
