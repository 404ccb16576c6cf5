"""Sums per (group, label). The tally of a federation equals that of its pooled rows."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, Self

import numpy as np
from pydantic import field_validator

from fairshift.criteria import Compared, Criterion, by_rate, ratio, value_range
from fairshift.metrics import people as by_person
from fairshift.packing import Record

SUMS = 7
BINS = 1024
EDGES = 1 / (1 + np.exp(-2 * np.sinh(np.arange(1 - BINS // 2, BINS // 2) * 6 / (BINS - 2))))
"""Logits from -20 to 20, closest near 0. Bin k holds the scores from EDGES[k-1] up to EDGES[k]."""
CENTRES = (np.r_[0, EDGES] + np.r_[EDGES, 1]) / 2
_ARRAYS = "sums", "histogram", "people"
_LEAST_PROBABILITY = np.finfo(float).eps


class Tally(Record):
    """Sums by (group, label), after any leading dimensions such as sites. Tallies add with `+`.

    They are `rows`, `selected` (positive decisions), `correct`, `scores`, `losses` (log loss) and
    `squared_errors`. A row enters each with its weight, and `counts` with 1.
    """

    sums: np.ndarray
    histogram: np.ndarray | None = None
    people: np.ndarray | None = None
    """Sums over people, where they may have several rows. Its intervals then count people."""

    @field_validator("sums")
    @classmethod
    def _widened(cls, sums: np.ndarray) -> np.ndarray:
        """Format 1 has the first four sums. Its rows weigh 1, and their errors are unknown."""
        if sums.shape[-1:] != (4,):
            return sums
        rows = sums[..., :1]
        return np.concatenate([sums, np.full(rows.shape, np.nan), rows, rows], -1)

    @classmethod
    def of(
        cls,
        scores: np.ndarray,
        decisions: np.ndarray,
        cells: np.ndarray,
        shape: tuple[int, ...],
        *,
        histogram: bool = True,
        weights: np.ndarray | None = None,
        subjects: np.ndarray | None = None,
    ) -> Self:
        """Tallies rows. `cells` is each row's flat index into (*shape, 2), whose last is y."""
        tally, size = cls.empty(shape, histogram=histogram), 2 * math.prod(shape)
        likelihoods = np.where(cells & 1, scores, 1 - scores)
        losses, errors = -np.log(likelihoods.clip(_LEAST_PROBABILITY)), (1 - likelihoods) ** 2
        sums = tally.sums.reshape(size, SUMS)
        sums[:, [0, 5, 6]] = np.bincount(cells, None, size)[:, None]
        addends = {1: decisions, 2: scores, 3: losses, 4: errors}
        if weights is not None:
            addends = {at: weights * addend for at, addend in addends.items()}
            addends |= {0: weights, 6: weights**2}
        for at, addend in addends.items():
            sums[:, at] = np.bincount(cells, addend, size)
        if tally.histogram is not None:
            each = np.int32(1) if weights is None else weights
            tally.histogram = tally.histogram.astype(each.dtype, copy=False)
            places = cells * BINS + EDGES.searchsorted(scores, "right")
            np.add.at(tally.histogram.reshape(-1), places, each)
        if subjects is not None:
            found = by_person.person_sums(subjects, scores, decisions, cells, size // 2, weights)
            tally.people = found.reshape(*shape, 2, -1)
        return tally

    @classmethod
    def of_decisions(cls, rows: np.ndarray, selected: np.ndarray) -> Self:
        """A tally from counts of rows and of positive decisions, with no scores."""
        tally = cls.empty(rows.shape[:-1], histogram=False)
        tally.sums[..., [0, 5, 6]], tally.selected[...] = rows[..., None], selected
        return tally

    @classmethod
    def empty(cls, shape: tuple[int, ...], *, histogram: bool) -> Self:
        counts = np.zeros((*shape, 2, BINS), np.int32) if histogram else None
        return cls(sums=np.zeros((*shape, 2, SUMS)), histogram=counts)

    def __getitem__(self, index: Any) -> Self:
        """Indexes the leading dimensions."""
        return self._each(lambda array: array[index])

    def __add__(self, other: Self) -> Self:
        """It keeps the arrays that both have."""
        mine, theirs = self.arrays, other.arrays
        return type(self)(**{name: mine[name] + theirs[name] for name in mine if name in theirs})

    @classmethod
    def sum(cls, tallies: Iterable[Self]) -> Self:
        total: Self = reduce(operator.add, tallies)
        return total

    def total(self) -> Self:
        """The sum over the first dimension."""
        return self._each(lambda array: array.sum(0))

    def only(self, kept: np.ndarray) -> Self:
        """The tally of the groups that are marked in `kept`, without a histogram."""
        arrays = {name: array * kept[:, None, None] for name, array in self.arrays.items()}
        return self.model_copy(update=arrays | {"histogram": None})

    def merged(self, members: Sequence[list[int]]) -> Self:
        """The tally after merging each list of groups into one."""
        return self._each(lambda array: np.stack([array[own].sum(0) for own in members]))

    def _each(self, change: Callable[[np.ndarray], np.ndarray]) -> Self:
        return type(self)(**{name: change(array) for name, array in self.arrays.items()})

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Its arrays, by name."""
        return {name: array for name, array in self if name in _ARRAYS and array is not None}

    def first_groups(self, count: int) -> Self:
        return self[..., :count, :, :]

    @property
    def is_suppressed(self) -> bool:
        """Whether it is too noisy to report. An exact tally never is."""
        return False

    @property
    def rows(self) -> np.ndarray:
        return self.sums[..., 0]

    @property
    def selected(self) -> np.ndarray:
        return self.sums[..., 1]

    @property
    def scores(self) -> np.ndarray:
        return self.sums[..., 2]

    @property
    def losses(self) -> np.ndarray:
        return self.sums[..., 3]

    @property
    def squared_errors(self) -> np.ndarray:
        return self.sums[..., 4]

    @property
    def counts(self) -> np.ndarray:
        return self.sums[..., 5]

    def headcounts(self, criterion: Criterion) -> np.ndarray:
        """As `counts`, but of people: nobody is counted twice in a rate that is compared."""
        if self.people is None:
            return self.counts
        return self.people[..., by_person.IN_GROUP if criterion == "dp" else by_person.WITH_LABEL]

    def worth(
        self, over: int | tuple[int, ...] | None = (), mean: by_person.Mean = "selected"
    ) -> np.ndarray:
        """The effective sample size for each unit of weight, in cells pooled `over` some axes.

        For independent rows it is Kish's Σw / Σw². It is less as far as a person's rows agree in
        that of which the `mean` is taken.
        """
        of_rows = np.nan_to_num(ratio(self.rows.sum(over), self.sums[..., 6].sum(over)), nan=1)
        if self.people is None:
            return of_rows
        axes = [0, 1] if over is None else np.ravel(over).tolist()
        people, *arrays = self.people, self.outcomes, self.rows, self.scores
        if 0 in axes:
            people, *arrays = (array.sum(0) for array in (people, *arrays))
        outcomes, rows, scores = arrays
        if mean == "scores":
            return np.fmin(of_rows, by_person.worth_of_scores(people, rows, scores))
        return np.fmin(of_rows, by_person.worth_of_share(people, outcomes, mean, pooled=1 in axes))

    @property
    def outcomes(self) -> np.ndarray:
        """The negative and positive decisions, as (..., group, label, decision)."""
        return np.stack([self.rows - self.selected, self.selected], -1)

    @property
    def correct(self) -> np.ndarray:
        return np.where([False, True], self.selected, self.rows - self.selected)

    def rates(self, criterion: Compared) -> np.ndarray:
        """The rates that a criterion compares, as (..., rate, group). NaN where undefined."""
        if criterion == "ppv":
            return ratio(self.selected[..., 1], self.selected.sum(-1))[..., None, :]
        return ratio(by_rate(self.selected, criterion), by_rate(self.rows, criterion))

    def gap(self, criterion: Criterion) -> float:
        """The criterion's largest gap between groups. NaN where undefined."""
        return float(value_range(self.rates(criterion)).sum())

    def accuracy(self, *, balanced: bool = False) -> float:
        """The accuracy, or the balanced accuracy."""
        if balanced:
            return float(ratio(self.correct.sum(0), self.rows.sum(0)).mean())
        return float(ratio(self.correct.sum(), self.rows.sum()))
