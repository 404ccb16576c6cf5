"""What fair means: the rates that each criterion compares, and a limit on their gap."""

from typing import Literal, NamedTuple, Self

import numpy as np

Criterion = Literal["dp", "eopp", "eo"]
GAP_KEYS: dict[Criterion, str] = {
    "dp": "demographic_parity_gap",
    "eopp": "equal_opportunity_gap",
    "eo": "equalized_odds_gap",
}
RATE_LABELS: dict[Criterion, np.ndarray] = {
    "dp": np.array([[1.0, 1.0]]),
    "eopp": np.array([[0.0, 1.0]]),
    "eo": np.eye(2),
}
"""For each rate that a criterion compares, which labels' rows count towards it."""


def by_rate(per_cell: np.ndarray, criterion: Criterion) -> np.ndarray:
    """From (..., group, label) to (..., rate, group)."""
    return RATE_LABELS[criterion] @ per_cell.swapaxes(-1, -2)


class Budget(NamedTuple):
    """A criterion, and the largest gap to accept.

    It is linear in the groups' rates: Σ_k ±(r_ka − r_kb) <= gap, for each choice of signs and
    each ordered pair of groups. Constraints and their multipliers are (choice, a, b).
    """

    criterion: Criterion
    gap: float

    @classmethod
    def parse(cls, text: str) -> Self:
        """From text such as `eo=0.05`."""
        kind, _, gap = text.replace(" ", "").lower().partition("=")
        for criterion in GAP_KEYS:
            if kind == criterion and gap.replace(".", "", 1).isdigit() and float(gap) <= 1:
                return cls(criterion, float(gap))
        raise ValueError("write it as dp, eopp or eo, then = and a gap from 0 to 1, as in eo=0.05")

    @property
    def signs(self) -> np.ndarray:
        """(choice, rate). Swapping a pair's groups gives the opposite choices."""
        return np.array([[1, 1], [1, -1]] if self.criterion == "eo" else [[1]])

    def allows(self, gap: float | None) -> bool:
        """An undefined gap does not meet a budget."""
        return gap is not None and gap <= self.gap + 1e-12

    def constraints(self, rates: np.ndarray) -> np.ndarray:
        """Their left sides, from rates as (rate, group). An undefined rate differs from none."""
        return np.tensordot(self.signs, np.nan_to_num(rates[..., None] - rates[:, None]), 1)

    def shares(self, cells: np.ndarray) -> np.ndarray:
        """The share of all rows behind each (rate, group), from rows by (group, label)."""
        return by_rate(cells, self.criterion).clip(1) / float(cells.sum())

    def prices(self, multipliers: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """By (group, label). The mean of price · score is Σ multiplier · constraint."""
        per_rate = self.signs.T @ (multipliers.sum(2) - multipliers.sum(1))
        return (per_rate / self.shares(cells)).T @ RATE_LABELS[self.criterion]
