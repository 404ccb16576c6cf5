"""The rows that a translator matches, and what every kind of translator does with them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor, nn

from fairshift import seeds
from fairshift.central.sources import Sources
from fairshift.central.translators.networks import Layout
from fairshift.models.layers import Inputs


@dataclass(frozen=True)
class Task:
    """To match the domains within each cell: a label for m^y, a (group, label) for m^{y,a}."""

    name: str
    sources: Sources
    cells: np.ndarray
    cell_count: int

    @classmethod
    def both(cls, sources: Sources) -> list["Task"]:
        return [
            cls("label", sources, sources.cells % 2, 2),
            cls("label-and-group", sources, sources.cells, 2 * sources.groups),
        ]

    @cached_property
    def layout(self) -> Layout:
        shape = self.sources.model.architecture
        categories = tuple(map(len, self.sources.encoding.slot_shares))
        return Layout(shape.image_size, shape.numbers, categories)

    @cached_property
    def members(self) -> list[list[np.ndarray]]:
        """The positions of the rows in each cell of each domain."""
        domains = range(len(self.sources.names))
        own = (np.flatnonzero(self.cells == cell) for cell in range(self.cell_count))
        return [[rows[self.sources.domains[rows] == domain] for domain in domains] for rows in own]

    @cached_property
    def targets(self) -> np.ndarray:
        """For each row, a random other domain that has its cell; its own if there is none."""
        random = seeds.stream(self.sources.settings.seed, "targets", self.name)
        targets = self.sources.domains.copy()
        for by_domain in self.members:
            present = [domain for domain, rows in enumerate(by_domain) if len(rows)]
            for domain in present:
                if others := [other for other in present if other != domain]:
                    targets[by_domain[domain]] = random.choice(others, len(by_domain[domain]))
        return targets

    @cached_property
    def has_cell(self) -> np.ndarray:
        """By (cell, domain)."""
        return np.array([[len(rows) > 0 for rows in by_domain] for by_domain in self.members])

    def targets_at(self, positions: np.ndarray, step: float | None) -> np.ndarray:
        """As `targets`, for these rows. Each step of training draws them anew."""
        if step is None:
            return self.targets[positions]
        random = seeds.stream(self.sources.settings.seed, "targets", self.name, step)
        eligible = self.has_cell[self.cells[positions]]
        ranks = np.where(eligible, 1 + random.random(eligible.shape), 0)
        ranks[np.arange(len(positions)), self.sources.domains[positions]] = 0.5
        return ranks.argmax(-1)

    def draw(self, random: np.random.Generator, positions: np.ndarray, size: int) -> np.ndarray:
        """Of these rows, with replacement. A row comes as often as it weighs."""
        if self.sources.weights is None:
            return random.choice(positions, size)
        weights = self.sources.weights[positions].astype(float)
        return random.choice(positions, size, p=weights / weights.sum())

    def rows(self, positions: np.ndarray) -> Tensor:
        return self.sources.inputs(positions).dense(sum(self.layout.categories)).values.float()


class Translator(nn.Module, ABC):
    """A frozen map that carries training rows to other source domains."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task

    @abstractmethod
    def forward(self, positions: np.ndarray, step: float | None = None) -> Inputs:
        """These rows at their targets. With no step of training, those are `task.targets`."""

    def inputs(self, values: np.ndarray, codes: np.ndarray | None) -> Inputs:
        tensor = self.task.sources.model.tensor
        return Inputs(tensor(values), None if codes is None else tensor(codes))
