"""Images named by a manifest, read only when a batch needs them."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from fairshift import seeds
from fairshift.datasets.pixels import UNREADABLE, decode
from fairshift.errors import InputError, listing
from fairshift.tables.columns import key

CACHE_BYTES = 1 << 30
THUMBNAIL_SIZE = 64
THUMBNAILS = 20_000
"""How many small images a process remembers from one run of a study to the next."""
Read = TypeVar("Read")


@dataclass(frozen=True)
class ImageSet:
    paths: np.ndarray
    angles: np.ndarray
    size: int
    _cache: dict[tuple[str, float], np.ndarray] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.paths)

    def select(self, rows: np.ndarray) -> Self:
        return type(self)(self.paths[rows], self.angles[rows], self.size, self._cache)

    def take(self, rows: np.ndarray) -> tuple[np.ndarray, None]:
        """Grey pixels in [-1, 1], shaped (*rows.shape, 1, size, size), and no category codes."""
        pixels = np.stack([self._pixels(row) for row in rows.ravel()])
        shape = (*rows.shape, 1, self.size, self.size)
        return (pixels.astype(np.float32) / 127.5 - 1).reshape(shape), None

    def verify(self, rows: np.ndarray) -> None:
        """Decodes every image once, so that a bad one is named before training starts."""
        self.read_each(rows, lambda row: self._pixels(row).shape)

    def read_each(self, rows: Iterable[int], read: Callable[[int], Read]) -> list[Read]:
        """What `read` makes of each row's file, or one error for all the files that fail."""
        found, broken = [], []
        for row in rows:
            try:
                found.append(read(row))
            except UNREADABLE as error:
                broken.append(f"{self.paths[row]} ({getattr(error, 'strerror', None) or error})")
        if broken:
            raise InputError(
                f"{len(broken):,} of the images cannot be read. Mend them, or remove their rows. "
                "Paths count from the manifest's folder.",
                found=f"Found: {listing(broken, 5)}.",
            )
        return found

    def _pixels(self, row: int) -> np.ndarray:
        wanted = self.paths[row], float(self.angles[row])
        if wanted in self._cache:
            return self._cache[wanted]
        path, angle = wanted
        if self.size <= THUMBNAIL_SIZE:
            file = os.stat(path)
            pixels = _thumbnail(path, angle, self.size, (file.st_mtime_ns, file.st_size))
        else:
            pixels = decode(path, angle, self.size)
        if len(self._cache) * self.size**2 < CACHE_BYTES:
            self._cache[wanted] = pixels
        return pixels


def anchor_paths(frame: pd.DataFrame, column: str, folder: Path) -> pd.DataFrame:
    name = next(name for name in frame.columns if key(name) == key(column))
    paths = [str(folder / path.strip().replace("\\", "/")) for path in frame[name]]
    return frame.assign(**{name: pd.Series(paths, frame.index, frame[name].dtype)})


def deal_angles(people: np.ndarray, angles: int, seed: int) -> np.ndarray:
    """For each row, which angle its person gets."""
    turns = seeds.stream(seed, "rotation").permutation(people.max() + 1) % angles
    return np.take(turns, people)


@lru_cache(THUMBNAILS)
def _thumbnail(path: str, angle: float, size: int, version: tuple[int, int]) -> np.ndarray:
    return decode(path, angle, size)
