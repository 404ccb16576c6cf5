"""Sites in a private run. They answer releases, with noise, and nothing else."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NoReturn, Self

import numpy as np

from fairshift.aggregation.accountant import cost_of
from fairshift.aggregation.ledger import Ledger, Run
from fairshift.aggregation.noise import with_noise
from fairshift.encoding.inputs import Encoding
from fairshift.encoding.shared import SharedEncoding
from fairshift.errors import Refusal
from fairshift.models.effects import Design, Effects
from fairshift.packing import pack
from fairshift.plan import Plan
from fairshift.protocol.answers import Answer
from fairshift.protocol.questions import NOISY, Question
from fairshift.protocol.releases import People, Ready, Release
from fairshift.sites.outline import Outline
from fairshift.sites.row_by_row import PrivateSite, load_private_sites
from fairshift.sites.splits import Part

ONLY_NOISY = "In a run with epsilon, it answers only with noise."
LEAST_COST = 1e-12


@dataclass
class PrivateHost:
    """`members` counts the sites whose terms are masked together with each of these."""

    plan: Plan
    sites: Sequence[PrivateSite]
    members: int = 1
    ledger: Ledger | None = None
    basis: str = ""
    _worker: "_Worker | None" = None

    @classmethod
    def simulating(cls, plan: Plan) -> Self:
        sites = load_private_sites(plan.settings)
        return cls(plan, sites, len(sites) if plan.settings.secure else 1)

    def roll_call(self) -> list[str]:
        return [site.name for site in self.sites]

    def column_statistics(self, *_: object, **__: object) -> NoReturn:
        raise Refusal(ONLY_NOISY)

    count = column_statistics

    def worker(self, shared_encoding: SharedEncoding) -> "_Worker":
        if not self._worker or self._worker.encoding is not shared_encoding.encodings[0]:
            self._worker = _Worker(self, shared_encoding.encodings[0])
        return self._worker


@dataclass(frozen=True)
class _Worker:
    host: PrivateHost
    encoding: Encoding
    _people: dict[tuple[str, frozenset[Part]], People] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Another encoding could fail, or not, by what the rows hold."""
        outline, encoding = Outline.of(self.host.plan.settings), self.encoding
        numbers = [(one.name, one.stand_ins) for one in encoding.numeric]
        categories = [(one.name, one.categories, len(one.shares)) for one in encoding.categorical]
        if (
            encoding.backbone
            or numbers != [(name, []) for name in outline.numbers]
            or categories != [(name, own, len(own) + 1) for name, own in outline.categories.items()]
        ):
            raise Refusal("The encoding is not of the schema's columns.")

    def answer(self, questions: list[Question]) -> list[Answer]:
        if (assumed := self.host.plan.settings.honest_sites) > self.host.members:
            raise Refusal(
                f"honest_sites is {assumed}, and the total is of {self.host.members} sites."
            )
        return list(map(self._answer, questions))

    def people(self, site: PrivateSite, parts: Sequence[Part]) -> People:
        wanted = site.name, frozenset(parts)
        if wanted not in self._people:
            rows = site.rows[np.isin(site.parts[site.rows], parts)]
            features = self.encoding.encode(site.inputs.__getitem__, rows)
            _, person, visits = np.unique(
                site.people[rows], return_inverse=True, return_counts=True
            )
            design = Design.of(Effects(self.encoding), features)
            self._people[wanted] = People(design, site.cells[rows], 1 / visits[person])
        return self._people[wanted]

    def _answer(self, question: Question) -> Answer:
        release = question.release
        if not release or not (isinstance(release.wanted, Ready) or release.cost >= LEAST_COST):
            raise Refusal(ONLY_NOISY)
        sites = {site.name: site for site in self.host.sites}
        terms = [self._booked(sites[name], release, question.parts) for name in question.sites]
        return Answer.of(question, {NOISY: np.array(terms)})

    def _booked(self, site: PrivateSite, release: Release, parts: list[Part]) -> np.ndarray:
        host, wanted, settings = self.host, release.wanted, self.host.plan.settings
        assert settings.epsilon
        allowed = cost_of(settings.epsilon, settings.delta)
        run = Run(release.run, host.basis, allowed, settings.honest_sites)
        if isinstance(wanted, Ready):
            if host.ledger:
                host.ledger.check(run)
            return np.zeros(wanted.shape)

        def noisy() -> np.ndarray:
            spread = 1 / math.sqrt(release.cost * settings.honest_sites)
            return with_noise(wanted.sums(self.people(site, parts)), spread)

        if not host.ledger:
            return noisy()
        text, arrays = pack([release, parts, self.encoding])
        asked = hashlib.sha256(b"".join([text.encode(), *map(np.ndarray.tobytes, arrays.values())]))
        return host.ledger.answer(run, asked.hexdigest(), release.cost, parts, noisy)
