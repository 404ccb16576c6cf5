"""Each image passes through the backbone once. Its features then come from the cache."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from fairshift import limits
from fairshift.backbones.weights import Weights, file_hash
from fairshift.datasets.images import ImageSet
from fairshift.datasets.pixels import decode
from fairshift.datasets.presets import cache_folder
from fairshift.errors import InputError

if TYPE_CHECKING:
    from fairshift.backbones.resnet import ResNet

log = logging.getLogger("fairshift")
VERSION = 1
"""Raise it when the same file and weights would give other features."""
_WAIT_SECONDS = 600


class Embedder:
    """The features of one set of images."""

    def __init__(self, images: ImageSet, weights: Weights) -> None:
        self.images, self.weights = images, weights

    def features(self, rows: np.ndarray) -> np.ndarray:
        """Shaped (rows, features). Raises one error for all the images that cannot be read."""
        images, width = self.images, _network(self.weights).width
        limits.enforce(
            len(images) * width, limits.CELLS, "image features", "Use fewer images, or resnet18."
        )
        names = self.names(rows)
        found = np.empty((len(rows), width), np.float32)
        with self._cache() as cache:

            def fill(position: int) -> None:
                wanted = "SELECT content FROM features WHERE image = ?", [names[position]]
                if not (stored := cache.execute(*wanted).fetchone()):
                    # Of two processes that compute an image at once, both use the first's bytes.
                    entry = names[position], self._compute(rows[position]).tobytes()
                    cache.execute("INSERT OR IGNORE INTO features VALUES (?, ?)", entry)
                    stored = cache.execute(*wanted).fetchone()
                found[position] = np.frombuffer(stored[0], np.float32)

            images.select(rows).read_each(range(len(rows)), fill)
        return found

    def names(self, rows: np.ndarray) -> list[str]:
        """What decides each row's features, beside the weights and the size."""
        paths, angles = self.images.paths, self.images.angles
        return self.images.read_each(rows, lambda row: f"{file_hash(paths[row])} {angles[row]:g}")

    def _compute(self, row: int) -> np.ndarray:
        images = self.images
        pixels = decode(images.paths[row], float(images.angles[row]), images.size, "RGB")
        return _network(self.weights)(pixels)

    @contextmanager
    def _cache(self) -> Iterator[sqlite3.Connection]:
        folder = cache_folder() / "features"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = folder / f"{self.weights.sha256}-{self.images.size}-{VERSION}.sqlite"
        try:
            with closing(sqlite3.connect(path, _WAIT_SECONDS, isolation_level=None)) as cache:
                # It can be computed again, so no write waits for the disk.
                cache.execute("PRAGMA synchronous = OFF")
                cache.execute("CREATE TABLE IF NOT EXISTS features (image PRIMARY KEY, content)")
                yield cache
        except sqlite3.Error as error:
            raise InputError(
                f"The cache of image features cannot be used ({error}). Delete it, or set "
                "FAIRSHIFT_DATA to another folder.",
                found=f"It is {path}.",
            ) from None


@lru_cache(1)
def _network(weights: Weights) -> "ResNet":
    from fairshift.backbones.resnet import ResNet  # Listing the sites should not load torch.

    return ResNet(weights.path)
