"""Centres, scales, knots and categories, as the sites agree on them."""

import numpy as np
import pytest

from fairshift.encoding.histogram import Histogram
from fairshift.encoding.numbers import robust_number
from fairshift.encoding.statistics import are_sound_statistics, site_statistics
from tests.support.reading import sites_of, understand
from tests.support.tables import applicants

ROWS = applicants(2000)[["skill", "sex", "city", "hired"]]


def number_from(values, bins=64):
    return robust_number("x", Histogram.of(values, 512), bins, len(values), 0)


def test_knots_are_quantiles():
    values = np.random.default_rng(0).lognormal(size=20_000)
    shares = [(values < knot).mean() for knot in number_from(values, bins=8).knots]
    assert shares == pytest.approx(np.linspace(0, 1, 9), abs=0.015)


def test_a_mostly_zero_column_has_its_knots_among_the_amounts():
    amounts = np.random.default_rng(0).uniform(1000, 9000, 1000)
    knots = number_from(np.r_[np.zeros(19_000), amounts], bins=10).knots
    assert knots == pytest.approx([0, *np.linspace(1000, 9000, 10)], abs=400)


def test_few_rows_and_few_values_get_few_knots():
    assert len(number_from(np.arange(100.0)).knots) == 100 // 20 + 1
    assert number_from(np.arange(30.0)).knots == number_from(np.arange(900.0) % 2).knots == []


def test_the_columns_of_a_wide_table_share_the_rows():
    wide = ROWS.assign(**{f"x{at}": np.roll(ROWS["skill"], at) for at in range(1, 80)})
    assert len(understand(ROWS).encoding.numeric[0].knots) > 50
    assert not any(number.knots for number in understand(wide).encoding.numeric)


@pytest.mark.parametrize(("value", "rows"), [(99999, 4), (-999, 100), (1e14, 4)])
def test_a_wild_value_is_named_and_moves_nothing(value, rows):
    spoiled = ROWS.assign(skill=ROWS["skill"].mask(ROWS.index < rows, value))
    found = understand(spoiled, site="city")
    (number,) = found.encoding.numeric
    assert (number.mean, number.spread) == pytest.approx((0, 1), abs=0.06)
    assert max(map(abs, number.knots)) < 4
    assert any(f"'skill' has {value:.10g} in " in warning for warning in found.warnings)


def test_a_stand_in_gets_the_centre_and_a_flag_of_its_own():
    values = np.r_[np.random.default_rng(0).normal(size=500), [-999] * 20, [-998] * 20]
    number = number_from(values)
    assert number.flags(np.array([0.3, np.nan, -999, -998])).tolist() == [0, 1, 2, 3]
    assert number.flag_shares == pytest.approx(np.array([500, 0, 20, 20]) / 540)
    features = understand(ROWS.assign(skill=np.resize(values, 2000))).rows.features
    assert not features.values[features.codes[:, 0] > 0].any()


def test_a_category_counts_its_rows_over_all_the_sites():
    rows = ROWS.assign(shop=ROWS.index // 8, town=[f"town {at // 25}" for at in ROWS.index])

    def counts(**settings):
        encoding = understand(rows, clients=5, categorical="shop", **settings).encoding
        return {one.name: len(one.categories) for one in encoding.categorical}

    assert counts()["town"] == 80
    assert 245 <= counts()["shop"] <= 250
    assert counts(min_category_count=10) == {"city": 3}


@pytest.mark.parametrize(
    "damage",
    [
        lambda buckets: buckets * [1, np.nan, 1],
        lambda buckets: buckets * [-1, 1, 1],
        lambda buckets: buckets[1:],
        lambda buckets: buckets[:, :2],
        lambda buckets: buckets.ravel(),
        lambda buckets: buckets.astype(np.float32),
    ],
)
def test_a_damaged_histogram_is_refused(damage):
    own = site_statistics(sites_of(ROWS[:200])[0], 1)
    assert are_sound_statistics(own, 1)
    (histogram,) = [sums.histogram for sums in own.fits[0] if sums.histogram]
    histogram.buckets = damage(histogram.buckets)
    assert not are_sound_statistics(own, 1)
