import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon

from fairshift.metrics.shift import MOST_SITES, shift
from fairshift.metrics.tally import BINS, Tally
from tests.report.pages import FAIR, UNFAIR, tally
from tests.support.results import results_of


def test_distances_are_scipys_and_the_bound_is_their_scaled_sum():
    found = results_of({"x": FAIR, "y": UNFAIR}, ["a", "b"])["shift"]
    # Scores are 0.2 or 0.8, so a cell's distribution is its share of positive decisions.
    shares = {"a": [(0.2, 0.1), (0.8, 0.5)], "b": [(0.2, 0.2), (0.8, 0.8)]}
    expected = [[jensenshannon([p, 1 - p], [q, 1 - q]) for p, q in two] for two in shares.values()]
    (pair,) = found["pairs"]
    np.testing.assert_allclose(list(pair["distances"].values()), expected, atol=1e-7)
    assert pair["bound"] == pytest.approx(2**0.5 * np.sum(expected))
    assert found["mean_distance"] == pytest.approx({"x": 0, "y": 0.6 * (0.1 + 0.3)}, abs=0.001)


@given(st.integers(0, 10**6), st.integers(2, 4), st.sampled_from([0.001, 0.03, 1]))
def test_two_sites_mean_distances_differ_by_at_most_the_bound(seed, groups, change):
    """Small changes among scores near 0 and 1 come closest to the bound."""
    random = np.random.default_rng(seed)
    bins = random.choice([0, 1, 300, 512, 700, BINS - 1], random.integers(2, 6), replace=False)
    common = random.dirichlet(np.ones(len(bins)), (groups, 2))
    own = random.dirichlet(np.full(len(bins), 0.2), (3, groups, 2))
    histograms = np.zeros((3, groups, 2, BINS), int)
    histograms[..., bins] = 10**6 * ((1 - change) * common + change * own)
    found = shift(histograms, "xyz", "abcd"[:groups]).model_dump()
    assert len(found["pairs"]) == 3
    for pair in found["pairs"]:
        one, other = (found["mean_distance"][site] for site in pair["sites"])
        assert abs(one - other) <= pair["bound"] + 1e-9


def test_the_bound_is_tight_for_a_small_change_between_the_extremes():
    histograms = np.zeros((2, 2, 2, BINS), int)
    histograms[..., [0, -1]] = 500
    histograms[1, 0, 1, [0, -1]] = 490, 510
    found = shift(histograms, "xy", "ab").model_dump()
    assert found["mean_distance"]["y"] == pytest.approx(0.01)
    assert found["pairs"][0]["bound"] == pytest.approx(0.01, rel=0.001)


def test_the_cell_that_moved_stands_out_from_the_noise_of_small_samples():
    random, cells = np.random.default_rng(0), np.arange(800) % 4
    scores = random.random((2, 800)) ** np.array([np.ones(800), np.where(cells == 3, 4, 1)])
    sites = dict(zip("xy", (Tally.of(one, one > 0.5, cells, (2,)) for one in scores), strict=True))
    distances = results_of(sites, ["a", "b"])["shift"]["pairs"][0]["distances"]
    assert distances["b"][1] > 2 * max(*distances["a"], distances["b"][0])


def test_an_empty_cell_has_no_distance_and_gives_no_bound():
    found = results_of({"x": FAIR, "y": tally((100, 20, 100, 80), (100, 20, 0, 0))}, ["a", "b"])
    (pair,) = found["shift"]["pairs"]
    assert (pair["distances"], pair["bound"]) == ({"a": [0, 0], "b": [0, None]}, None)
    assert found["shift"]["mean_distance"]["y"] is None


def test_a_held_out_site_is_compared_with_the_validation_rows_of_the_others():
    found = results_of({"x": FAIR, "y": UNFAIR}, ["a", "b"], held_out=["x"])
    assert found["shift"]["pairs"][0]["sites"] == ["x", "y"]
    assert found["test"]["rows"] == 400


@pytest.mark.parametrize("sites", [1, MOST_SITES + 1])
def test_one_site_or_very_many_have_no_pairs(sites):
    assert results_of(dict.fromkeys(map(str, range(sites)), FAIR), ["a", "b"])["shift"] is None
