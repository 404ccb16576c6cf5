"""The accountant and the noise, each against something independent."""

import math

import numpy as np
import pytest
from dp_accounting import get_epsilon_gaussian
from dp_accounting.pld import privacy_loss_distribution
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fairshift.aggregation.accountant import Accountant, cost_of, epsilon_of
from fairshift.aggregation.noise import with_noise
from fairshift.sites.splits import Part


@given(st.floats(0.12, 300), st.floats(-14, -2))
def test_epsilon_is_that_of_dp_accounting(sigma, exponent):
    delta = 10**exponent
    assert epsilon_of(sigma**-2, delta) == pytest.approx(
        get_epsilon_gaussian(sigma, delta), abs=1e-6
    )


@given(st.floats(0.01, 100), st.floats(-15, -2))
def test_a_run_never_gets_more_than_its_epsilon(epsilon, exponent):
    assert epsilon_of(cost_of(epsilon, 10**exponent), 10**exponent) == pytest.approx(epsilon)


def test_the_worked_value():
    assert math.sqrt(cost_of(1, 1e-6)) == pytest.approx(0.23670, abs=1e-5)


def test_unequal_releases_compose_as_their_loss_distributions_do():
    sigmas, accountant = [9.0, 20.0, 6.5], Accountant(allowed=1)
    first, *others = map(privacy_loss_distribution.from_gaussian_mechanism, sigmas)
    for sigma in sigmas:
        accountant.spend("any", sigma**-2, [Part.TRAIN])
    composed = first.compose(others[0]).compose(others[1]).get_epsilon_for_delta(1e-6)
    assert epsilon_of(accountant.cost, 1e-6) == pytest.approx(composed, abs=1e-3)


def test_rounded_noise_costs_no_more_than_is_booked():
    """The sampler's exact masses, for a sum and its neighbour, at any offset from the grid."""
    sigma, step, epsilon = 4.0, 4 / 256, epsilon_of(1 / 16, 1e-6)
    edges = (np.arange(-3000, 3000) + 0.5) * step
    for offset in 0, 0.003, 0.011:
        here, there = (-np.diff(stats.norm.sf(edges, mean + offset, sigma)) for mean in (1, 0))
        assert (here - math.exp(epsilon) * there).clip(0).sum() <= 1e-6 * (1 + 1e-6)


def test_each_part_has_its_own_allowance():
    accountant = Accountant(allowed=1)
    accountant.spend("training", 0.8, [Part.TRAIN])
    accountant.spend("figures", 1, [Part.TEST])
    accountant.spend("rule", 0.2, [Part.TRAIN, Part.VALIDATION])
    assert accountant.cost == pytest.approx(1)
    with pytest.raises(ValueError, match="pass the run's epsilon"):
        accountant.spend("rule", 1e-6, [Part.TRAIN, Part.VALIDATION])


@pytest.mark.parametrize(("value", "spread"), [(0, 1), (0.123, 9.44), (3e9, 0.07)])
def test_noise_is_normal_with_the_stated_spread(value, spread):
    """It cannot be seeded, so the margins are those of one failure in a billion runs."""
    noise = (with_noise(np.full(200_000, float(value)), spread) - value) / spread
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.015)
    assert stats.kstest(noise, "norm").statistic < 0.01
    assert abs(np.corrcoef(noise[1:], noise[:-1])[0, 1]) < 0.015


def test_noisy_sums_lie_on_a_grid_that_no_sum_has_a_say_in():
    steps = with_noise(np.random.default_rng(0).normal(size=1000), 5.0) * 64
    assert (steps == steps.round()).all()
    assert len(np.unique(steps % 2)) == 2
