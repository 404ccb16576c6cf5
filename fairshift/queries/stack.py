"""The rows that a query computes on: those of some sites, side by side."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Protocol

import numpy as np

from fairshift.encoding.rows import EncodedRows
from fairshift.encoding.shared import SharedEncoding
from fairshift.encoding.statistics import SiteStatistics
from fairshift.models.rule import Scored
from fairshift.packing import Arrays
from fairshift.queries.query import Request
from fairshift.scorers import Scorer
from fairshift.sites.loading import Site


class Holdings(Protocol):
    """What one process has of its sites. Each is made only when a query first needs it."""

    @property
    def sites(self) -> Mapping[str, Site]: ...

    @property
    def shared_encoding(self) -> SharedEncoding: ...

    @property
    def rows(self) -> EncodedRows: ...

    @property
    def scorer(self) -> Scorer: ...

    def column_statistics(self, fits: int) -> Mapping[str, SiteStatistics]: ...


@dataclass(frozen=True)
class Stack:
    """The rows that a request is about, in order of site and part."""

    request: Request
    holdings: Holdings
    own_scorer: Scorer | None = None
    """A thread's copy of the holdings' scorer."""
    local_update: Arrays | None = None
    """The sites of several folds train in one batched operation, so that is done beforehand."""

    @property
    def sites(self) -> list[str]:
        return self.request.sites

    @cached_property
    def _selection(self) -> tuple[np.ndarray, np.ndarray]:
        return self.holdings.rows.select(self.request.fold, self.sites, self.request.parts)

    @property
    def rows(self) -> np.ndarray:
        """Their positions among the holdings' rows."""
        return self._selection[0]

    @property
    def places(self) -> np.ndarray:
        """For each row, the number of its (site, part)."""
        return self._selection[1]

    @property
    def owners(self) -> np.ndarray:
        return self.places // len(self.request.parts)

    def by_site(self) -> Iterator[slice]:
        starts = self.owners.searchsorted(np.arange(len(self.sites) + 1))
        return (slice(*ends) for ends in pairwise(starts))

    @cached_property
    def scorer(self) -> Scorer:
        scorer = self.own_scorer or self.holdings.scorer
        scorer.assign(self.request.weights)
        return scorer

    @cached_property
    def scores(self) -> np.ndarray:
        return self.scorer.scores(self.holdings.rows.features, self.rows)

    @cached_property
    def memberships(self) -> np.ndarray | None:
        return self.scorer.memberships(self.holdings.rows.features, self.rows)

    @cached_property
    def cells(self) -> np.ndarray:
        cells, rule = self.holdings.rows.cells[self.rows], self.request.pseudo_labels
        return cells - cells % 2 + rule.decide(self.scores, draws=self.draws) if rule else cells

    @cached_property
    def weights(self) -> np.ndarray | None:
        return self.holdings.rows.weights_of(self.rows)

    @cached_property
    def subjects(self) -> np.ndarray:
        """Equal numbers for the rows of one person. Without subjects, each row is one."""
        subjects = self.holdings.rows.subjects
        return self.rows if subjects is None else subjects[self.rows]

    @cached_property
    def draws(self) -> np.ndarray | None:
        draws = self.holdings.rows.draws
        return None if draws is None else draws[self.rows]

    @cached_property
    def scored(self) -> Scored:
        people = None if self.holdings.rows.subjects is None else self.subjects
        rows = self.scores, self.cells, self.request.groups, self.memberships
        return Scored(*rows, self.weights, people, self.draws)


def stacked(answers: list[Arrays]) -> Arrays:
    """Each site's arrays, along a new first dimension."""
    return {name: np.array([own[name] for own in answers]) for name in answers[0]}
