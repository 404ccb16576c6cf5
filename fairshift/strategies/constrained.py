"""A budget on the federation's gap, by Lagrange multipliers at the server.

After Agarwal et al. (2018) and Cotter et al. (2019).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field
from scipy import special

from fairshift.criteria import Budget
from fairshift.errors import InputError
from fairshift.metrics.tally import Tally
from fairshift.packing import Arrays
from fairshift.settings import BudgetText, Settings
from fairshift.strategies.gains import adapted_gains, damping_in
from fairshift.strategies.wfds import FIRST_PRICED, WfdsPenalty

if TYPE_CHECKING:
    from torch import Tensor

    from fairshift.client.batch import Batch
    from fairshift.strategies.federation import Federation, Feedback

UNTRAINED = 0.25
"""This share of the rounds is never returned: a model that knows little meets any budget."""
NEAR_MISS, NEARNESS = 0.5, 0.01
"""A model just over the budget counts with this share of its gain, and with less further out."""


class Constrained(WfdsPenalty):
    """Trains under a fairness budget, with Lagrange multipliers that the server updates.

    There is one constraint for each ordered pair of groups and choice of signs:
    Σ ±Δrate <= budget. For a ratio R, each is R · rate_a − rate_b <= 0.

    A difference of global rates is a sum over rows, so each site adds a price for each of its
    scores, and the average over sites is exactly the global penalty. WFDS's terms are off
    unless they are set.
    """

    needs = {"training_tallies"}
    rounds_under_adam = 100

    budget: BudgetText = Field(description="--budget KIND=GAP, as in --budget eo=0.05")
    """The largest gap, as in "dp=0.05", "eopp=0.05", "fpr=0.05" or "eo=0.1"; or "ratio=0.8"."""
    select: float | None = Field(None, gt=0, lt=1)
    """The share of people to select. One threshold for everyone moves to fill it."""
    multiplier_step: float = Field(1.0, gt=0)
    """The initial step size of the Lagrange multipliers."""
    damping: float = Field(2.0, ge=0)
    """Damps oscillation: a multiplier looks this many steps ahead along its last change."""
    aim: float = Field(0.8, ge=0, le=1)
    """The share of the budget to aim for, so that many rounds fall within it."""

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        return super().defaults(given) | {"selection": "auto"}

    def limit(self) -> Budget:
        return Budget.parse(self.budget)

    def share_to_select(self) -> float | None:
        return self.select

    def check(
        self, settings: Settings, *, sites: Sequence[str], groups: Sequence[str], numbers: int
    ) -> list[str]:
        if self.select and settings.threshold != Settings.model_fields["threshold"].default:
            raise InputError("--select finds the threshold that fills it. Leave out --threshold.")
        return super().check(settings, sites=sites, groups=groups, numbers=numbers)

    def aimed(self, budget: Budget) -> Budget:
        return budget._replace(gap=self.aim * budget.gap)

    def step(
        self, budget: Budget, rates: np.ndarray, counted: np.ndarray, cells: np.ndarray
    ) -> np.ndarray:
        """Each multiplier's change, from the rates as (rate, group) of the `counted` groups."""
        aimed = self.aimed(budget)
        differences = aimed.constraints(rates)
        if len(rates) > 1:
            # With many groups, the two rates' widest gaps may lie between different pairs.
            differences += np.nan_to_num(budget.gap_of(rates) - differences.max())
        violations = differences - aimed.window.room
        # A multiplier moves a small group's rate further than a large one's, in this proportion.
        leverage = (1 / budget.shares(cells)).mean(0)
        steps = self.multiplier_step / (leverage[:, None] + leverage) / max(counted.sum() - 1, 1)
        return steps * violations * np.outer(counted, counted) * (1 - np.eye(len(leverage)))

    def start(self, federation: Federation) -> Arrays:
        shape = len(self.limit().signs), len(federation.groups), len(federation.groups)
        return {"multipliers": np.zeros(shape), "change": np.zeros(shape), "gains": np.ones(shape)}

    def instruct(self, state: Arrays, federation: Federation, round_number: int) -> Arrays:
        damping = damping_in(round_number, self.damping, federation.settings)
        multipliers = (state["multipliers"] + damping * state["change"]).clip(0)
        budget, cells = self.aimed(self.limit().turned(federation.adverse)), federation.cells
        told = {"prices": budget.prices(multipliers, cells)}
        if self.select:
            told["shift"] = np.full(cells.shape, special.logit(state.get("threshold", 0.5)))
        return super().instruct(state, federation, round_number) | told

    def objective(self, logits: Tensor, batch: Batch) -> Tensor:
        from fairshift.client.objectives import PricedGap

        moved = logits - batch.by_cell(batch.instructions["shift"]) if self.select else logits
        return batch.cross_entropy(logits) + PricedGap(batch, batch.instructions["prices"])(moved)

    def update(self, state: Arrays, federation: Federation, feedback: Feedback) -> Arrays:
        budget, seen = self.limit().turned(federation.adverse), _steering(federation, feedback)
        rates, counted = seen.rates(budget.criterion), seen.counts.sum(1) > 0
        change = self.step(budget, rates, counted, federation.cells)
        active = (state["multipliers"] > 0) | (change > 0)
        optimizer = federation.settings.server_optimizer
        gains = adapted_gains(state["gains"], change, state["change"], optimizer, active)
        change = gains * change
        multipliers = (state["multipliers"] + change).clip(0)
        state = super().update(state, federation, feedback)
        if feedback.threshold:
            state = state | {"threshold": np.array(feedback.threshold)}
        return state | {"multipliers": multipliers, "change": change, "gains": gains}

    def merit(self, federation: Federation, feedback: Feedback) -> float | None:
        """The worth of its decisions. Over the budget, little of its gain on a constant counts."""
        settings, budget = federation.settings, self.limit().turned(federation.adverse)
        if feedback.round < max(UNTRAINED * settings.rounds, FIRST_PRICED):
            return None
        seen = feedback.train + feedback.validation
        costs = federation.error_costs
        at_stake = costs * seen.rows.sum(0)
        worth = float((costs * seen.correct).sum() / at_stake.sum())
        gap = budget.gap_of(_steering(federation, feedback).rates(budget.criterion))
        if not gap > budget.gap:
            return worth
        gain = max(worth - at_stake.max() / at_stake.sum(), 0)
        kept = NEAR_MISS * (budget.gap + NEARNESS) / (gap + NEARNESS)
        return worth - (1 - kept) * gain if gain else worth - gap


def _steering(federation: Federation, feedback: Feedback) -> Tally:
    """The rows that a round is judged on, less the groups under `min_group`."""
    seen = feedback.train + feedback.validation
    counted = seen.counts.sum(1) >= federation.settings.min_group
    return seen.only(counted)
