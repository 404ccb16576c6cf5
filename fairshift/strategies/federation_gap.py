"""The server's side of `gap_scope=federation`: from summed tallies to a price for each cell."""

import numpy as np

from fairshift.criteria import RATE_LABELS, Budget
from fairshift.metrics.tally import Tally
from fairshift.packing import Arrays
from fairshift.strategies.federation import Federation
from fairshift.strategies.gains import adapted_gains, damping_in

MEAN, CHANGE, GAINS = "gap_mean", "gap_change", "gap_gains"
"""The state: the running mean of each rate's difference between two groups, as (rate, group,
group), with its last step and that step's gain."""
UNIT_PRICE_AT = 0.05
"""The gap at which a pair of groups pulls with `fairness_weight`. The pull is in proportion."""
MOST_PULL = 2
"""Between two even groups, a pull of 1 only just overturns a sure label."""
MOST_LEVERAGE = 20
"""No row pays more than one of a group with a twentieth of the rows, lest a few swamp a batch."""
UNHURRIED, MOST_HURRY = 15, 3
"""A run of fewer rounds takes longer steps, within reason: it has no time to undo an overshoot."""
DAMPING = 2
"""How many more of the mean's last steps are priced, as in `constrained`."""


def follow_gap(state: Arrays, federation: Federation, seen: Tally) -> Arrays:
    """The next state, given the tally of the training rows.

    A model that can tell the groups apart answers a high price with the opposite gap. So the
    mean begins slowly, and speeds up while it is stuck.
    """
    settings, mean = federation.settings, state.get(MEAN, 0.0)
    rates = seen.only(_counted(federation)).rates(settings.criterion)
    differences = np.nan_to_num(rates[..., None] - rates[:, None])
    share = UNIT_PRICE_AT / _pair_leverage(federation).clip(max=MOST_LEVERAGE)
    change = share * np.clip(UNHURRIED / settings.rounds, 1, MOST_HURRY) * (differences - mean)
    gains, last = state.get(GAINS, np.ones(change.shape)), state.get(CHANGE, 0 * change)
    gains = adapted_gains(gains, change, last, settings.server_optimizer)
    return {MEAN: mean + gains * change, CHANGE: gains * change, GAINS: gains}


def gap_instructions(state: Arrays, federation: Federation, round_number: int) -> Arrays:
    """Two tables by (group, label).

    The federation's mean of `gap_prices` · score has the gradient of a smoothed gap. That of
    `gap_leverage` · |change of score| bounds how much the changes can widen the gap of two groups.
    """
    budget, counted = Budget(federation.settings.criterion, 0), _counted(federation)
    damping = damping_in(round_number, DAMPING, federation.settings)
    differences = state.get(MEAN, 0.0) + damping * state.get(CHANGE, 0.0)
    others = max(counted.sum() - 1, 1)
    strength = (MOST_LEVERAGE / _pair_leverage(federation)).clip(max=1) / others
    pulls = strength * np.clip(differences / UNIT_PRICE_AT, -MOST_PULL, MOST_PULL)
    # Each pair comes up in both orders, and each rate in every choice of signs.
    multipliers = np.tensordot(budget.signs, pulls, 1) / (2 * len(budget.signs))
    leverage = (counted / budget.shares(federation.cells)).clip(max=MOST_LEVERAGE)
    return {
        "gap_prices": budget.prices(multipliers, federation.cells),
        "gap_leverage": leverage.T @ RATE_LABELS[budget.criterion] * 2 / (others + 1),
    }


def _pair_leverage(federation: Federation) -> np.ndarray:
    """By (rate, group, group): 1 / the smaller of the two groups' shares of the rows."""
    leverage = 1 / Budget(federation.settings.criterion, 0).shares(federation.cells)
    return np.maximum(leverage[..., None], leverage[:, None])


def _counted(federation: Federation) -> np.ndarray:
    return federation.cells.sum(1) >= federation.settings.min_group
