"""What every scorer can do, and the table of the kinds of scorer."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    import numpy as np

    from fairshift.encoding.rows import Features
    from fairshift.models.architecture import Architecture
    from fairshift.packing import Arrays


class Scorer(Protocol):
    """Gives rows their scores. All that it has learnt is in named arrays, which are saved."""

    def assign(self, weights: Arrays) -> None: ...

    def scores(self, features: Features, rows: np.ndarray) -> np.ndarray: ...

    def memberships(self, features: Features, rows: np.ndarray) -> np.ndarray | None:
        """Each group's probability, as (row, group), if it estimates them."""


class ScorerKind(NamedTuple):
    """Both are named as `module:name`, and imported only when they are used."""

    build: str
    """A function from an `Architecture`, a seed and a device to a `Scorer`."""
    trainer: str
    """The server's side of its rounds: a `server.rounds.Trainer`."""


_NETWORK = ScorerKind(
    "fairshift.models.classifier:build", "fairshift.server.network:NetworkTrainer"
)
MODELS = {"logistic": _NETWORK, "mlp": _NETWORK, "cnn": _NETWORK, "resnet18": _NETWORK}
"""By the setting `model`."""

KINDS = MODELS | {
    "additive": _NETWORK._replace(trainer="fairshift.server.additive:AdditiveTrainer")
}
"""A run with epsilon has a model of its own."""


def build_scorer(shape: Architecture, seed: int = 0, device: str = "cpu") -> Scorer:
    return pkgutil.resolve_name(KINDS[shape.kind].build)(shape, seed, device)
