"""Histograms that add up, and the values that they set apart."""

import numpy as np
import pytest

from fairshift.encoding.histogram import Histogram

COLUMNS = {
    "normal": lambda random, rows: random.normal(size=rows),
    "incomes": lambda random, rows: random.lognormal(10, 1, rows),
    "years": lambda random, rows: random.integers(1990, 2025, rows) * 1.0,
    "timestamps": lambda random, rows: 1.7e9 + random.uniform(0, 3600, rows),
    "mostly zero": lambda random, rows: random.gamma(2, 3000, rows) * (random.random(rows) < 0.05),
    "flags": lambda random, rows: (random.random(rows) < 0.02) * -1.0,
}


def column(kind, rows=3000):
    return COLUMNS[kind](np.random.default_rng(0), rows)


def far_values(numbers):
    histogram = Histogram.of(np.array(numbers, float), 512)
    return histogram.means[histogram.far()].tolist()


@pytest.mark.parametrize("most", [64, 512])
@pytest.mark.parametrize("kind", COLUMNS)
def test_the_sum_over_sites_is_the_histogram_of_the_pooled_rows(kind, most):
    numbers = column(kind)
    sites = np.split(np.sort(numbers[:900]), [1, 300]) + np.split(numbers[900:], [7, 2000])
    total = Histogram.total([Histogram.of(own, most) for own in sites], most)
    pooled = Histogram.of(numbers, most)
    assert total.is_sound()
    assert len(total.buckets) <= most
    assert total.rows.tolist() == pooled.rows.tolist()
    assert total.means == pytest.approx(pooled.means, rel=1e-12)
    assert total.moments() == pytest.approx((numbers.mean(), numbers.var() * len(numbers)))


def test_a_spread_that_is_small_beside_the_size_is_resolved():
    assert Histogram.of(column("years"), 64).means.tolist() == list(range(1990, 2025))
    assert Histogram.of(column("timestamps"), 512).rows.max() < 30


@pytest.mark.parametrize("kind", COLUMNS)
def test_an_ordinary_column_has_no_far_value(kind):
    assert far_values(column(kind)) == []


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("wild", [[1e13], [-1e13] * 150, [-1e13] * 1200, [-1e13, 1e13, 2e13]])
def test_typos_and_stand_ins_are_far(kind, wild):
    assert far_values([*column(kind), *wild]) == sorted(set(wild))


def test_a_second_hump_is_part_of_the_column():
    assert far_values([*column("normal"), *(column("normal", 600) * 100 + 5000)]) == []


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("rows_a_person", [1, 7])
def test_every_bucket_that_a_site_shares_has_enough_people(kind, rows_a_person):
    numbers = np.sort([*column(kind, 500), 1e13])
    people = np.arange(len(numbers)) // rows_a_person
    shared = Histogram.of(numbers, 512).shared_by(10, people)
    buckets = np.split(people[:-1], shared.rows.cumsum()[:-1].astype(int))
    assert min(len(set(bucket)) for bucket in buckets) >= 10
    assert shared.rows.sum() == 500
    assert shared.moments() == pytest.approx((numbers[:-1].mean(), numbers[:-1].var() * 500))


def test_a_shared_stand_in_keeps_its_value_and_too_few_people_share_nothing():
    numbers = np.sort([*column("normal", 95), *[999] * 10])
    shared = Histogram.of(numbers, 512).shared_by(10, np.arange(105))
    assert shared.buckets[-1].tolist() == [10, 999, 0]
    assert not len(Histogram.of(numbers, 512).shared_by(10, np.arange(105) % 9).buckets)


@pytest.mark.parametrize("ones", [1, 7])
def test_one_sites_few_ones_do_not_make_anothers_far(ones):
    few = Histogram.of(np.r_[np.zeros(120), np.ones(ones)], 512).shared_by(10, None)
    many = Histogram.of(np.r_[np.zeros(300), np.ones(60)], 512)
    assert not Histogram.total([few, many], 512).far().any()
