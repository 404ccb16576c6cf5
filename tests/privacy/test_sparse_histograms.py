"""Histograms through words that add up, against their plain total."""

import numpy as np
import pytest

from fairshift.encoding.histogram import MOST_BUCKETS, Histogram
from fairshift.errors import RunError
from fairshift.queries.sparse_histograms import LookupTable, sketch

COLUMNS = {
    "constant": lambda random, site: np.full(50, 0.1),
    "whole": lambda random, site: random.integers(-40, 40, 300),
    "sparse": lambda random, site: (random.random(900) < 0.1) * random.integers(1, 10**5, 900),
    "dense": lambda random, site: random.normal(size=2000),
    "few at each site": lambda random, site: random.lognormal(size=45),
    "apart": lambda random, site: 1.7e9 + site * 1000 + random.random(600),
    "one site is coarser": lambda random, site: random.normal(size=20 if site else 5000),
    "every scale": lambda random, site: 10 ** random.uniform(-15, 30, 200),
}


def summed(column, sites):
    random = np.random.default_rng(sites)
    own = [Histogram.of(column(random, site).astype(float), MOST_BUCKETS) for site in range(sites)]
    table = LookupTable.for_sketch(sum(map(sketch, [*own, None])))
    return own, table, sum(map(table.filled, [*own, None]))


@pytest.mark.parametrize("sites", [3, 20])
@pytest.mark.parametrize("name", COLUMNS)
def test_the_total_gives_the_joint_histogram(name, sites):
    own, table, total = summed(COLUMNS[name], sites)
    found, expected = table.read(total), Histogram.total(own, MOST_BUCKETS)
    assert (found.level, found.rows.tolist()) == (expected.level, expected.rows.tolist())
    assert found.means == pytest.approx(expected.means, rel=1e-14, abs=0)
    # A small spread around 1.7e9 is the difference of large numbers, and keeps few digits.
    tolerance = 1e-3 if name == "apart" else 1e-12
    assert found.buckets[:, 2] == pytest.approx(expected.buckets[:, 2], rel=tolerance, abs=0)


def test_a_spoilt_total_is_never_read():
    _, table, total = summed(COLUMNS["whole"], 3)
    total[0, 5] += np.uint64(1)
    with pytest.raises(RunError, match="cannot be read"):
        table.read(total)
