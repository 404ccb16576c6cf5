"""The training rows, each carried by a GAN to another domain, on disk until a batch needs them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fairshift import seeds
from fairshift.central.translators.gan import Gan
from fairshift.central.translators.task import Task, Translator
from fairshift.encoding.inputs import CLIP
from fairshift.models.layers import Inputs
from fairshift.storage import replacing

VALUES_AT_ONCE = 1 << 19


class Translated(Translator):
    """A row was translated once, so it has the same target at every step."""

    def __init__(self, task: Task, path: Path, *, keep_categories: bool) -> None:
        super().__init__(task)
        self.keep_categories = keep_categories
        self.rows = np.asarray(np.load(path, mmap_mode="r"))

    def forward(self, positions: np.ndarray, step: float | None = None) -> Inputs:
        rows = self.rows[positions]
        if self.task.layout.image_size:
            codes = None
        elif self.keep_categories:
            _, codes = self.task.sources.features.take(self.task.sources.rows[positions])
        else:
            codes = rows["codes"].copy()
        return self.inputs(rows["values"].copy(), codes)


def chunks(task: Task) -> Iterator[np.ndarray]:
    """Every training row's position, in pieces that fit in memory."""
    count, size = len(task.cells), max(1, VALUES_AT_ONCE // int(np.prod(task.layout.shape)))
    return (np.arange(start, min(start + size, count)) for start in range(0, count, size))


@torch.no_grad()
def write_translated(gan: Gan, path: Path) -> None:
    """A row that has no other domain to go to is stored as it is."""
    task, layout = gan.task, gan.task.layout
    values = ("f2", layout.shape) if layout.image_size else ("f4", (layout.numbers,))
    record = np.dtype([("values", *values), ("codes", "i4", (len(layout.categories),))])
    random = seeds.stream(task.sources.settings.seed, "categories", task.name)
    bound = 1 if layout.image_size else CLIP
    with replacing(path) as draft:
        stored = np.lib.format.open_memmap(draft, "w+", record, task.cells.shape)
        for own in chunks(task):
            rows, origins, targets = task.rows(own), task.sources.domains[own], task.targets[own]
            moved = gan.translate(rows, origins, targets, task.cells[own])
            moved[origins == targets] = rows[origins == targets]
            if not layout.image_size:
                moved, *shares = moved.split([layout.numbers, *layout.categories], -1)
                stored["codes"][own] = _draw_slots(shares, len(own), random)
            stored["values"][own] = moved.clamp(-bound, bound).cpu().numpy()
        stored.flush()
        del stored


def _draw_slots(columns: list[Tensor], rows: int, random: np.random.Generator) -> np.ndarray:
    """One category from each column's shares, so that a translation is a row like any other."""
    slots, start = np.empty((rows, len(columns)), np.int32), 0
    for at, shares in enumerate(columns):
        ends = shares.cumsum(-1)[:, :-1].cpu().numpy()
        slots[:, at] = start + (random.random((rows, 1)) >= ends).sum(-1)
        start += shares.shape[-1]
    return slots
