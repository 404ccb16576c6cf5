"""What the server and the sites say to each other, whichever engine carries it."""

from typing import Protocol, Self

import numpy as np

from fairshift.encoding.agreement import Agreement
from fairshift.encoding.survey import Survey
from fairshift.metrics.tally import Tally
from fairshift.packing import Arrays, Record
from fairshift.sites.splits import Part


class Order(Record):
    """Tally this model on these parts of your rows; then, if `round` is set, train it."""

    fold: int
    sites: list[str]
    weights: Arrays
    thresholds: np.ndarray
    """One for each group."""
    parts: list[Part]
    histograms: bool = False
    round: int | None = None
    instructions: Arrays = {}


class Replies(Record):
    """The answers to one order. Every array's first dimension follows `sites`."""

    sites: list[str]
    rows: np.ndarray
    """Training rows."""
    tally: Tally
    """Of the model that came with the order, as (site, part, group, label)."""
    losses: np.ndarray
    weights: Arrays = {}

    def take(self, positions: np.ndarray) -> Self:
        return type(self)(
            sites=[self.sites[at] for at in positions],
            rows=self.rows[positions],
            tally=self.tally[positions],
            losses=self.losses[positions],
            weights={name: value[positions] for name, value in self.weights.items()},
        )

    @classmethod
    def join(cls, pieces: list[Self]) -> Self:
        if len(pieces) == 1:
            return pieces[0]
        names = pieces[0].weights
        return cls(
            sites=[site for piece in pieces for site in piece.sites],
            rows=np.concatenate([piece.rows for piece in pieces]),
            tally=Tally.join([piece.tally for piece in pieces]),
            losses=np.concatenate([piece.losses for piece in pieces]),
            weights={name: np.concatenate([p.weights[name] for p in pieces]) for name in names},
        )


class Engine(Protocol):
    """A way to reach the sites."""

    one_source: bool
    """Whether the sites' rows were read together, as in a simulation."""
    failures: dict[str, str]
    """Why each site that did not answer the last question stayed silent."""

    def survey(self, fits: int) -> dict[str, Survey]: ...

    def count(self, agreement: Agreement) -> dict[str, np.ndarray]:
        """Each site's rows by (fit, part, group, label)."""

    def ask(self, agreement: Agreement, orders: list[Order]) -> list[list[Replies]]:
        """For each order, the replies in any number of pieces, in any order, unchecked."""
