"""A site's record of every noisy answer that it has given, and of what each cost."""

import io
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fairshift.aggregation.accountant import ROUNDING, cost_of, epsilon_of
from fairshift.errors import InputError, Refusal, listing
from fairshift.sites.splits import Part

LEDGER = "ledger/answers.sqlite"
_TABLES = (
    """CREATE TABLE IF NOT EXISTS answers (
    run TEXT, basis TEXT, question TEXT, train REAL, validation REAL, test REAL, answer BLOB,
    given TEXT DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (run, question))""",
    "CREATE TABLE IF NOT EXISTS runs (run TEXT PRIMARY KEY, reserved REAL, honest_sites INTEGER)",
)
OUT_OF_STEP = "Its ledger does not hold the answers that the run says it has given."
_GIVEN = "SELECT count(*) FROM answers WHERE run = ?"
_STORED = """SELECT train, validation, test, answer FROM answers WHERE run = ?
    ORDER BY rowid LIMIT 1 OFFSET ?"""
_BOOKINGS = """SELECT run, min(given), max(sum(train), sum(validation), sum(test)),
    coalesce(reserved, 0), honest_sites
    FROM answers LEFT JOIN runs USING (run) GROUP BY run ORDER BY min(answers.rowid)"""


@dataclass(frozen=True)
class PrivateRun:
    name: str
    basis: str
    """A digest of the members, and of the settings and file that put each person in one part."""
    allowed: float
    """The cost that its own epsilon and delta announce."""
    honest_sites: int = 1
    """How many sites' noise those costs count on."""


@dataclass(frozen=True)
class Booking:
    """One run in a ledger. Costs are under the run's own assumption."""

    run: str
    began: str
    spent: float
    reserved: float
    """All that the run may come to, from its first answer until the owner releases it."""
    honest_sites: int | None
    """Release 0.2 did not record it."""

    @property
    def is_open(self) -> bool:
        return self.reserved > self.spent * (1 + 2 * ROUNDING)


@dataclass(frozen=True)
class Ledger:
    path: Path
    max_epsilon: float | None
    delta: float
    honest_sites: int = 1
    """How many sites the owner trusts to add their noise."""

    def answer(
        self,
        run: PrivateRun,
        position: int,
        cost: float,
        parts: Collection[Part],
        release: Callable[[], np.ndarray],
    ) -> np.ndarray:
        """The run's answer at this `position`: the stored one, or a new one once it is on disk.

        The query does not find a stored answer, since a resumed server may repeat it in other last
        bits. Whatever is asked, an old answer tells nothing new.
        """
        by_part = [cost * (part in parts) for part in Part]
        with self._transaction() as book:
            # Before any replay: other settings may ask for the same answer without its masks.
            _require_same_basis(book, run)
            (given,) = book.execute(_GIVEN, [run.name]).fetchone()
            if position < given:
                *booked, said = book.execute(_STORED, (run.name, position)).fetchone()
                if not np.allclose(booked, by_part, rtol=ROUNDING, atol=0):
                    raise Refusal(OUT_OF_STEP)
                return np.load(io.BytesIO(said))
            if position > given:
                raise Refusal(OUT_OF_STEP)
            asked = run.name, str(position)
            self._require_room(book, run)
            reserve = "INSERT OR REPLACE INTO runs VALUES (?, ?, ?)"
            book.execute(reserve, (run.name, run.allowed, run.honest_sites))
            book.execute(
                "INSERT INTO answers (run, question, basis, train, validation, test) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                (*asked, run.basis, *by_part),
            )
            if not _bookings(book)[run.name].spent <= run.allowed * (1 + 2 * ROUNDING):
                raise Refusal("The run asks for more than its own epsilon allows.")
            values, stored = release(), io.BytesIO()
            np.save(stored, values)
            keep = "UPDATE answers SET answer = ? WHERE run = ? AND question = ?"
            book.execute(keep, (stored.getvalue(), *asked))
        return values

    def check(self, run: PrivateRun) -> None:
        """Refuses a run that could not go on here, and books nothing."""
        with self._transaction() as book:
            _require_same_basis(book, run)
            self._require_room(book, run)

    def bookings(self) -> list[Booking]:
        with self._transaction() as book:
            return list(_bookings(book).values())

    def release(self, run: str) -> None:
        """Frees what an abandoned run has reserved. What it has spent stays booked."""
        with self._transaction() as book:
            held = [name for name, booking in _bookings(book).items() if booking.is_open]
            if run not in held:
                others = f"These do: {listing(held)}." if held else "No run does."
                raise InputError(f"The run '{run}' holds no reservation here. {others}")
            book.execute("UPDATE runs SET reserved = 0 WHERE run = ?", (run,))

    def own_cost(self, cost: float, honest_sites: int | None) -> float:
        """Under the owner's assumption. A run that counted on more sites got less noise here."""
        return cost * max((honest_sites or 1) / self.honest_sites, 1)

    def epsilon_spent(self) -> float:
        costs = (self.own_cost(one.spent, one.honest_sites) for one in self.bookings())
        return epsilon_of(sum(costs), self.delta)

    def _require_room(self, book: sqlite3.Connection, run: PrivateRun) -> None:
        """For the whole run, so that one that could not end is refused before it spends."""
        if self.max_epsilon is None:
            return
        others = [booking for name, booking in _bookings(book).items() if name != run.name]
        taken = sum(self.own_cost(max(one.spent, one.reserved), one.honest_sites) for one in others)
        wanted = self.own_cost(run.allowed, run.honest_sites)
        limit = cost_of(self.max_epsilon, self.delta)
        if taken + wanted <= limit * (1 + ROUNDING):
            return
        message = (
            f"The run would take it to epsilon {epsilon_of(taken + wanted, self.delta):.4g} at its "
            f"delta of {self.delta:g}, past its max_epsilon of {self.max_epsilon:g}. "
            f"It has room for a run of {_rounded_down(limit - taken, self.delta):g}."
        )
        if any(one.is_open for one in others):
            message += (
                " An unfinished run holds a reservation, which the site's owner can release with "
                "`fairshift deploy ledger`."
            )
        raise Refusal(message)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """One at a time, whatever the process, and undone if it does not end."""
        try:
            self.path.parent.mkdir(0o700, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=600)) as book, book:
                book.execute("PRAGMA synchronous = EXTRA")
                book.execute("PRAGMA fullfsync = ON")  # On macOS, fsync leaves the drive's cache.
                book.execute("BEGIN IMMEDIATE")
                for table in _TABLES:
                    book.execute(table)
                yield book
        except (sqlite3.Error, OSError) as error:
            raise Refusal(
                "Its privacy ledger cannot be read or written.", found=f"({self.path}: {error})"
            ) from None


def _bookings(book: sqlite3.Connection) -> dict[str, Booking]:
    return {row[0]: Booking(*row) for row in book.execute(_BOOKINGS)}


def _require_same_basis(book: sqlite3.Connection, run: PrivateRun) -> None:
    other = "SELECT 1 FROM answers WHERE run = ? AND basis != ?"
    if book.execute(other, (run.name, run.basis)).fetchone():
        raise Refusal(
            "Its data, the members or the settings have changed since the run began, or release "
            "0.2 began the run and read its rows otherwise."
        )


def _rounded_down(cost: float, delta: float) -> float:
    return int(1000 * epsilon_of(max(cost, 0), delta)) / 1000
