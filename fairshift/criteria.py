"""What fair means: the rates that each criterion compares, and a limit on their gap."""

from typing import Literal, NamedTuple

import numpy as np

Criterion = Literal["dp", "eopp", "eo", "fpr"]
Compared = Literal[Criterion, "ppv"]
"""An audit may also compare precisions. They are not linear in the decisions, so no rule can."""
PRECISION_GAP = "precision_gap"
GAP_KEYS: dict[Criterion, str] = {
    "dp": "demographic_parity_gap",
    "eopp": "equal_opportunity_gap",
    "eo": "equalized_odds_gap",
    "fpr": "false_positive_rate_gap",
}
RATE_LABELS: dict[Criterion, np.ndarray] = {
    "dp": np.array([[1.0, 1.0]]),
    "eopp": np.array([[0.0, 1.0]]),
    "eo": np.eye(2),
    "fpr": np.array([[1.0, 0.0]]),
}
"""For each rate that a criterion compares, which labels' rows count towards it."""


def labels_apart(criterion: Criterion) -> list[int]:
    """The labels whose rows have a rate of their own, the positive first."""
    rates = RATE_LABELS[criterion]
    return [label for label in (1, 0) if (rates == np.eye(2)[label]).all(1).any()]


def by_rate(per_cell: np.ndarray, criterion: Criterion) -> np.ndarray:
    """From (..., group, label) to (..., rate, group)."""
    return RATE_LABELS[criterion] @ per_cell.swapaxes(-1, -2)


def can_steer(people: np.ndarray, criterion: Criterion, least: int) -> np.ndarray:
    """The groups with so many people behind each rate that they have, from (group, label)."""
    behind = by_rate(people, criterion)
    return ((behind >= least) | (behind == 0)).all(0) & (people.sum(1) >= max(least, 1))


def ratio(part: np.ndarray | float, whole: np.ndarray | float) -> np.ndarray:
    """NaN where the whole is 0, or so near it that the quotient would overflow."""
    return np.divide(part, np.where(np.asarray(whole, float) > 1e-290, whole, np.nan))


def value_range(values: np.ndarray) -> np.ndarray:
    """Largest minus smallest along the last dimension; NaN if fewer than two are defined."""
    width = np.fmax.reduce(values, axis=-1) - np.fmin.reduce(values, axis=-1)
    return np.where(np.isfinite(values).sum(-1) > 1, width, np.nan)


def impact_ratio(favoured: np.ndarray) -> np.ndarray:
    """The lowest of the groups' rates of the favourable decision, over the highest."""
    return 1 - ratio(value_range(favoured), np.fmax.reduce(favoured, axis=-1))


class Window(NamedTuple):
    """Any budget as one linear limit: Σ_k (top · highest_k − bottom · lowest_k) <= room.

    The highest and lowest are those of rate k over the groups.
    """

    top: float
    bottom: float
    room: float

    def excess(self, rates: np.ndarray) -> np.ndarray:
        """From (..., rate, group); at most 0 within the limit. An undefined rate is left out."""
        highest, lowest = np.fmax.reduce(rates, axis=-1), np.fmin.reduce(rates, axis=-1)
        return np.nansum(self.top * highest - self.bottom * lowest, axis=-1) - self.room


class Budget(NamedTuple):
    """A fairness budget: a criterion, and the largest gap to accept.

    It is linear in the groups' rates: Σ_k ±(r_ka − r_kb) <= gap, for each choice of signs and
    each ordered pair of groups. Constraints and their multipliers are (choice, a, b).
    """

    criterion: Criterion
    gap: float

    @staticmethod
    def parse(text: str) -> "Budget":
        """Reads text such as `eo=0.05` or `ratio=0.8`."""
        kind, _, number = text.replace(" ", "").lower().partition("=")
        limit = float(number) if number.replace(".", "", 1).isdecimal() else np.nan
        if kind == "ratio" and 0 < limit <= 1:
            return Ratio("dp", 1 - limit)
        if kind == "ppv" and limit <= 1:
            return _Precision("dp", limit)
        for criterion in GAP_KEYS:
            if kind == criterion and limit <= 1:
                return Budget(criterion, limit)
        raise ValueError(
            "write it as dp, eopp, fpr or eo, then = and a gap from 0 to 1, as in eo=0.05; "
            "or as ratio=0.8. An audit also takes ppv"
        )

    def __str__(self) -> str:
        return f"{self.kind}={self.limit:f}".rstrip("0").rstrip(".")

    @property
    def kind(self) -> str:
        return self.criterion

    @property
    def limit(self) -> float:
        """The number that the user wrote."""
        return self.gap

    @property
    def figure(self) -> str:
        """The key, in metrics.json, of the metric that it limits."""
        return GAP_KEYS[self.criterion]

    @property
    def compared(self) -> Compared:
        return self.criterion

    @property
    def needs_labels(self) -> bool:
        return self.kind not in ("dp", "ratio")

    @property
    def window(self) -> Window:
        return Window(1, 1, self.gap)

    @property
    def is_adverse(self) -> bool:
        return isinstance(self, _AdverseRatio)

    def turned(self, adverse: bool) -> "Budget":
        """The budget for a positive label that is adverse, or is not. Only a ratio changes."""
        return self

    def gap_of(self, rates: np.ndarray) -> float:
        """The gap, from rates as (rate, group). NaN where undefined."""
        return float(value_range(rates).sum())

    @property
    def signs(self) -> np.ndarray:
        """The constraints' signs, as (choice, rate). Swapping two groups gives the rest."""
        return np.array([[1, 1], [1, -1]] if self.criterion == "eo" else [[1]])

    def allows(self, gap: float | None) -> bool:
        """Whether a gap is within the budget. An undefined gap is not."""
        return gap is not None and gap <= self.gap + 1e-12

    def constraints(self, rates: np.ndarray) -> np.ndarray:
        """The constraints' left sides, from (rate, group). An undefined rate makes no gap."""
        top, bottom, _ = self.window
        differences = top * rates[..., None] - bottom * rates[:, None]
        return np.tensordot(self.signs, np.nan_to_num(differences), 1)

    def shares(self, cells: np.ndarray) -> np.ndarray:
        """The share of all rows behind each (rate, group), from rows by (group, label)."""
        return by_rate(cells, self.criterion).clip(1) / float(cells.sum())

    def prices(self, multipliers: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Costs by (group, label), so that mean(price · score) = Σ multiplier · constraint."""
        top, bottom, _ = self.window
        per_rate = self.signs.T @ (top * multipliers.sum(2) - bottom * multipliers.sum(1))
        return (per_rate / self.shares(cells)).T @ RATE_LABELS[self.criterion]


class _OfAnotherKind(Budget):
    # As tuples, these would equal the dp budget of the same gap, and each other.
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.kind, self.is_adverse, self.gap))


class _Precision(_OfAnotherKind):
    """A limit on the gap in precision. As with dp, all of a group's rows count towards its size."""

    @property
    def kind(self) -> str:
        return "ppv"

    @property
    def compared(self) -> Compared:
        return "ppv"

    @property
    def figure(self) -> str:
        return PRECISION_GAP


class Ratio(_OfAnotherKind):
    """The lowest selection rate is at least `limit` of the highest. Its gap is 1 − their ratio."""

    @property
    def kind(self) -> str:
        return "ratio"

    @property
    def limit(self) -> float:
        return round(1 - self.gap, 12)

    @property
    def figure(self) -> str:
        return "impact_ratio"

    @property
    def window(self) -> Window:
        return Window(self.limit, 1, 0)

    def turned(self, adverse: bool) -> Budget:
        return (_AdverseRatio if adverse else Ratio)(*self)

    def gap_of(self, rates: np.ndarray) -> float:
        return 1 - float(impact_ratio(rates[0]))


class _AdverseRatio(Ratio):
    """The same for the rates of not being selected."""

    @property
    def window(self) -> Window:
        return Window(1, self.limit, self.gap)

    def gap_of(self, rates: np.ndarray) -> float:
        return super().gap_of(1 - rates)
