"""All that a site sends is a term of a sum. An answer is the total of some sites' terms."""

from collections.abc import Iterable
from typing import Literal, Protocol, Self

import numpy as np

from fairshift.encoding.shared import SharedEncoding
from fairshift.encoding.statistics import SiteStatistics
from fairshift.metrics.tally import Tally
from fairshift.packing import Arrays, Record
from fairshift.protocol.questions import Question

DIVERGED = "its reply holds NaN or infinity"
LARGEST_TERM = 1e30
"""A larger one counts as infinite, since it could overflow the model's precision."""
Obstacle = Literal["compiler", "method"]


class Answer(Record):
    sites: list[str] = []
    """Those whose terms it holds."""
    total: Arrays = {}
    by_site: Arrays = {}
    """The terms that the question keeps apart. Their first dimension follows `sites`."""
    left_out: dict[str, str] = {}
    """Why each other site that was asked is not in it."""
    uncompiled: Obstacle | None = None
    """What kept a site from compiling, if it was asked to."""

    @classmethod
    def of(cls, question: Question, terms: Arrays) -> Self:
        """From each site's terms, as (site, ...). One site's NaN must not spoil the total."""
        sites = np.array(list(question.sites), object)
        sound = np.all([is_finite(term.reshape(len(sites), -1)) for term in terms.values()], 0)
        answer = cls(sites=list(sites[sound]), left_out=dict.fromkeys(sites[~sound], DIVERGED))
        for name, term in terms.items():
            kept = term if sound.all() else term[sound]
            if question.keeps_apart(name):
                answer.by_site[name] = kept
            else:
                answer.total[name] = np.asarray(kept.sum(0, np.float64))
        return answer

    @classmethod
    def sum(cls, answers: Iterable[Self]) -> Self:
        """In float64 and in the order given, holding one answer at a time."""
        whole, apart = cls(), dict[str, list[np.ndarray]]()
        for answer in answers:
            whole.sites += answer.sites
            whole.left_out |= answer.left_out
            whole.uncompiled = whole.uncompiled or answer.uncompiled
            for name, term in answer.total.items():
                whole.total.setdefault(name, np.zeros(term.shape))[...] += term
            for name, terms in answer.by_site.items():
                apart.setdefault(name, []).append(terms)
        by_name = np.argsort(np.array(whole.sites, object))
        whole.sites.sort()
        whole.by_site = {name: np.concatenate(terms)[by_name] for name, terms in apart.items()}
        return whole

    @property
    def tally(self) -> Tally:
        """As (part, group, label), after the sites if they were kept apart."""
        terms = self.total | self.by_site
        return Tally(sums=terms["tally"], histogram=terms.get("tally/histogram"))

    def sums(self, position: int) -> Arrays:
        """The answer to one of the question's `sums`."""
        return self._under(f"sums/{position}/")

    @property
    def probed(self) -> Arrays:
        return self._under("probe/")

    def _under(self, prefix: str) -> Arrays:
        terms = self.total | self.by_site
        return {name[len(prefix) :]: terms[name] for name in terms if name.startswith(prefix)}


def is_finite(values: np.ndarray) -> np.ndarray:
    """Along the last dimension."""
    return np.asarray(abs(values).max(-1, initial=0) < LARGEST_TERM)


class Engine(Protocol):
    """A way to reach the sites."""

    one_source: bool
    """Whether the sites' rows were read together, as in a simulation."""
    failures: dict[str, str]
    """Why each site that did not reply last time stayed silent."""

    def roll_call(self) -> list[str]:
        """The sites' names, sorted, for a run that may not ask for a survey."""

    def column_statistics(self, fits: int) -> dict[str, SiteStatistics]: ...

    def count(self, shared_encoding: SharedEncoding) -> dict[str, np.ndarray]:
        """Each site's rows by (fold, part, group, label)."""

    def ask(self, shared_encoding: SharedEncoding, questions: list[Question]) -> list[Answer]:
        """For each question, the total of the sites that gave a sound answer."""
