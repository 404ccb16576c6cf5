"""Sites' means by cell, and how far they are shrunk."""

import numpy as np
import pytest

from fairshift.encoding.cell_means import CellMeans


def test_weighted_moments_by_hand():
    values, weights = np.array([[1.0, 9], [5, 7], [2, 2]]), np.array([[3, 0], [1, 1], [1, 0]])
    found = CellMeans.of(values, weights, np.array([0, 0, 3]), (2, 2))
    assert found.rows.tolist() == [[[16 / 10, 1], [0, 0]], [[0, 0], [1, 0]]]
    assert found.means.tolist() == [[[2, 7], [0, 0]], [[0, 0], [2, 0]]]
    assert found.variances[0, 0].tolist() == [3, 0]
    assert np.isfinite(found.shrunk()).all()


def test_a_balanced_table_keeps_one_less_the_inverse_of_each_f_ratio():
    # Levels 0 and 10, offsets of ±2 and interactions of ±1, with 5 rows each and a variance of 5.
    # The mean squares are 80 and 20.
    means = np.array([[3.0, 11], [-3, 9]])[..., None]
    found = CellMeans(np.full_like(means, 5), means, np.full_like(means, 4)).shrunk()
    offset, interaction = 2 * (1 - 5 / 80), 1 - 5 / 20
    expected = [offset + interaction, 10 + offset - interaction]
    assert found[0, :, 0].tolist() == pytest.approx(expected)


def test_an_empty_cell_follows_its_site():
    rows = np.array([[1e6, 1e6], [1e6, 0]])[..., None]
    means = np.array([[0.0, 10], [3, 0]])[..., None]
    assert CellMeans(rows, means, rows.clip(max=1)).shrunk()[1, 1] == pytest.approx(13, abs=0.01)


@pytest.mark.parametrize(("between", "share"), [(0, 0.35), (0.2, 0.7), (3, 1.05)])
def test_shrinking_gains_where_sites_are_alike_and_costs_little_where_they_are_not(between, share):
    random, shape = np.random.default_rng(0), (6, 4)
    truth = random.normal(size=(1, 4, 200)) + between * random.normal(size=(*shape, 200))
    places = np.repeat(np.arange(24), random.integers(2, 40, 24))
    values = truth.reshape(24, -1)[places] + random.normal(size=(len(places), 200))
    found = CellMeans.of(values, np.ones_like(values), places, shape)
    assert np.mean((found.shrunk() - truth) ** 2) < share * np.mean((found.means - truth) ** 2)
