"""The one way in which a private run hears from its sites. Every answer is paid for here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairshift.aggregation.accountant import Accountant
from fairshift.encoding.shared import SharedEncoding
from fairshift.errors import InputError, RunError
from fairshift.packing import Record
from fairshift.protocol.answers import Engine
from fairshift.protocol.questions import NOISY, Question
from fairshift.protocol.releases import Ready, Release, Wanted
from fairshift.protocol.screening import describe_absences
from fairshift.runs.journal import Journal
from fairshift.runs.setup import Setup
from fairshift.server.private.scorer import Descent
from fairshift.settings import Settings
from fairshift.sites.splits import Part

Kind = Literal["counts", "inputs", "training", "rule", "figures"]


class Noisy(Record):
    values: np.ndarray
    spread: float
    """Of the noise in each value."""


class Progress(Record):
    """All that a checkpoint needs. A resumed run goes the same way again, on the same answers."""

    accountant: Accountant
    kept: dict[str, list[Noisy]] = {}
    """By their step, the answers outside the rounds."""
    round: int = 0
    descents: list[Descent] = []


@dataclass(frozen=True)
class Ask:
    wanted: Wanted
    parts: Sequence[Part]
    share: float
    """Of the cost that the run's epsilon allows."""
    by_site: bool = False


@dataclass
class Asker:
    engine: Engine
    settings: Settings
    setup: Setup
    shared_encoding: SharedEncoding
    progress: Progress
    journal: Journal

    def left(self, part: Part, *, but: Kind) -> float:
        """The share that releases of other kinds have not spent on this part."""
        accountant = self.progress.accountant
        spent = sum(costs[part] for kind, costs in accountant.spent.items() if kind != but)
        return 1 - spent / accountant.allowed

    def spread(self, share: float, parts: Sequence[Part] = (Part.TRAIN,)) -> float:
        """Of the noise in a total."""
        return self._own_spread(share) * math.sqrt(self.setup.members or len(self.sites(parts)))

    def sites(self, parts: Sequence[Part]) -> list[str]:
        """One that has no such rows would add nothing but noise."""
        held_out = self.setup.held_out
        if held_out and Part.TEST in parts:
            return held_out
        return [site for site in self.setup.sites if site not in held_out]

    def check_ready(self) -> None:
        """So that no site spends on a run that another would refuse."""
        question = self._question("ready", Ask(Ready(), [], 0), self.setup.sites)
        (answer,) = self.engine.ask(self.shared_encoding, [question])
        if answer.left_out:
            absent = describe_absences(answer.left_out)
            raise InputError(f"A run with epsilon needs every site. Not ready: {absent}.")

    def once(self, kind: Kind, step: str, *asks: Ask) -> list[Noisy]:
        """In one exchange, unless the checkpoint has their answers."""
        if (name := f"{kind}/{step}") not in self.progress.kept:
            self.progress.kept[name] = self.ask(kind, step, *asks)
            self.journal.save(self.progress)
        return self.progress.kept[name]

    def ask(self, kind: Kind, step: str, *asks: Ask) -> list[Noisy]:
        accountant, found = self.progress.accountant, []
        for ask in asks:
            accountant.spend(kind, ask.share * accountant.allowed, ask.parts)
        questions = [self._question(f"{kind}/{step}", ask, self.sites(ask.parts)) for ask in asks]
        for ask, answer in zip(asks, self.engine.ask(self.shared_encoding, questions), strict=True):
            if answer.left_out:
                raise RunError(
                    f"A run with epsilon needs every site, and stops after round "
                    f"{self.progress.round} without {describe_absences(answer.left_out)}. Once all "
                    "are ready, go on with --resume."
                )
            spread = (
                self._own_spread(ask.share) if ask.by_site else self.spread(ask.share, ask.parts)
            )
            found.append(Noisy(values=(answer.total | answer.by_site)[NOISY], spread=spread))
        return found

    def _own_spread(self, share: float) -> float:
        return (share * self.progress.accountant.allowed * self.settings.honest_sites) ** -0.5

    def _question(self, step: str, ask: Ask, sites: list[str]) -> Question:
        cost = ask.share * self.progress.accountant.allowed
        return Question(
            fold=0,
            sites=dict.fromkeys(sites, 0),
            weights={},
            thresholds=np.empty(0),
            parts=list(ask.parts),
            by_site=[NOISY] * ask.by_site,
            release=Release(run=self.setup.run, step=step, cost=cost, wanted=ask.wanted),
        )
