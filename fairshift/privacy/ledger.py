"""A site's record of every noisy answer that it has given, and of what each cost."""

import io
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fairshift.errors import Refusal
from fairshift.privacy.accountant import ROUNDING, cost_of, epsilon_of
from fairshift.sites.splits import Part

LEDGER = "ledger/answers.sqlite"
_TABLE = """CREATE TABLE IF NOT EXISTS answers (
    run TEXT, basis TEXT, question TEXT, train REAL, validation REAL, test REAL, answer BLOB,
    given TEXT DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (run, question))"""
_COSTS = "SELECT run, max(sum(train), sum(validation), sum(test)) FROM answers GROUP BY run"


@dataclass(frozen=True)
class Run:
    name: str
    basis: str
    """A digest of the members, and of the settings and file that put each person in one part."""
    allowed: float
    """The cost that its own epsilon and delta announce."""


@dataclass(frozen=True)
class Ledger:
    path: Path
    max_epsilon: float | None
    delta: float

    def answer(
        self,
        run: Run,
        question: str,
        cost: float,
        parts: Collection[Part],
        release: Callable[[], np.ndarray],
    ) -> np.ndarray:
        """What was said to this `question` before, or else a new answer, once it is on disk."""
        with self._transaction() as book:
            # Before any replay: other settings may ask for the same answer without its masks.
            _require_same_basis(book, run)
            asked = run.name, question
            find = "SELECT answer FROM answers WHERE run = ? AND question = ?"
            if said := book.execute(find, asked).fetchone():
                return np.load(io.BytesIO(said[0]))
            self._require_room(book, run)
            by_part = [cost * (part in parts) for part in Part]
            book.execute(
                "INSERT INTO answers (run, question, basis, train, validation, test) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                (*asked, run.basis, *by_part),
            )
            if not _costs(book)[run.name] <= run.allowed * (1 + 2 * ROUNDING):
                raise Refusal("The run asks for more than its own epsilon allows.")
            values, stored = release(), io.BytesIO()
            np.save(stored, values)
            keep = "UPDATE answers SET answer = ? WHERE run = ? AND question = ?"
            book.execute(keep, (stored.getvalue(), *asked))
        return values

    def check(self, run: Run) -> None:
        """Refuses a run that could not go on here, and books nothing."""
        with self._transaction() as book:
            _require_same_basis(book, run)
            self._require_room(book, run)

    def epsilon_spent(self) -> float:
        with self._transaction() as book:
            return epsilon_of(sum(_costs(book).values()), self.delta)

    def _require_room(self, book: sqlite3.Connection, run: Run) -> None:
        """For the whole run, so that one that could not end is refused before it spends."""
        if self.max_epsilon is None:
            return
        spent = sum(cost for name, cost in _costs(book).items() if name != run.name)
        limit = cost_of(self.max_epsilon, self.delta)
        if spent + run.allowed > limit * (1 + ROUNDING):
            after = epsilon_of(spent + run.allowed, self.delta)
            raise Refusal(
                f"The run would take it to epsilon {after:.4g} at its delta of {self.delta:g}, "
                f"past its max_epsilon of {self.max_epsilon:g}. "
                f"It has room for a run of {_rounded_down(limit - spent, self.delta):g}."
            )

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """One at a time, whatever the process, and undone if it does not end."""
        try:
            self.path.parent.mkdir(0o700, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=600)) as book, book:
                book.execute("PRAGMA synchronous = EXTRA")
                book.execute("BEGIN IMMEDIATE")
                book.execute(_TABLE)
                yield book
        except (sqlite3.Error, OSError) as error:
            raise Refusal(
                "Its privacy ledger cannot be read or written.", found=f"({self.path}: {error})"
            ) from None


def _costs(book: sqlite3.Connection) -> dict[str, float]:
    return dict(book.execute(_COSTS).fetchall())


def _require_same_basis(book: sqlite3.Connection, run: Run) -> None:
    other = "SELECT 1 FROM answers WHERE run = ? AND basis != ?"
    if book.execute(other, (run.name, run.basis)).fetchone():
        raise Refusal("Its data, the members or the settings have changed since the run began.")


def _rounded_down(cost: float, delta: float) -> float:
    return int(1000 * epsilon_of(max(cost, 0), delta)) / 1000
