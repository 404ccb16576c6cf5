"""Where a site keeps a method's state between rounds.

It keeps two: that from which its last round began, and the one that came of it. The server names
the last round that counted, so a lost reply or a resumed run takes the site back a round.
"""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.numpy

from fairshift.aggregation.messages import SiteStates
from fairshift.errors import Refusal
from fairshift.packing import Arrays
from fairshift.queries.training import under
from fairshift.storage import write_bytes

STATE_FOLDER = "state"


@dataclass
class States:
    """In memory, for a simulation. `changed` go back to the server, for its checkpoint."""

    held: SiteStates = field(default_factory=dict)
    changed: SiteStates = field(default_factory=dict)

    def load(self, run: str, fold: int, site: str, round_number: int) -> Arrays:
        stored = self._read(run, f"{fold}/{site}")
        if str(round_number) not in stored:
            raise Refusal(f"It has lost the method's state of round {round_number}.")
        return under(f"{round_number}/", stored)

    def save(self, run: str, fold: int, site: str, by_round: dict[int, Arrays]) -> None:
        stored = {str(number): np.zeros(0) for number in by_round}  # A state may be empty.
        for number, state in by_round.items():
            stored |= {f"{number}/{name}": np.array(state[name], order="C") for name in state}
        self._write(run, f"{fold}/{site}", stored)

    def _read(self, run: str, key: str) -> Arrays:
        return self.held.get(key, {})

    def _write(self, run: str, key: str, stored: Arrays) -> None:
        self.changed[key] = stored


class FolderStates(States):
    """In a deployed site's own folder, from which they never leave."""

    def __init__(self, site_folder: Path) -> None:
        super().__init__()
        self._folder = site_folder / STATE_FOLDER

    def discard(self, run: str) -> None:
        for path in self._folder.glob(f"{digest(run)}-fit-*"):
            path.unlink()

    def _read(self, run: str, key: str) -> Arrays:
        path = self._path(run, key)
        return safetensors.numpy.load_file(path) if path.exists() else {}

    def _write(self, run: str, key: str, stored: Arrays) -> None:
        write_bytes(self._path(run, key), safetensors.numpy.save(stored), secret=True)

    def _path(self, run: str, key: str) -> Path:
        return self._folder / f"{digest(run)}-fit-{key.partition('/')[0]}.safetensors"


def digest(name: str) -> str:
    """For a file's name. The server names a run, and must not choose a path by that."""
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
