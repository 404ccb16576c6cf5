from collections import Counter

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest, norm

from fairshift.metrics import intervals
from fairshift.metrics.tally import Tally
from tests.report.pages import tally
from tests.support.results import metrics_of

SAMPLES = 300


@pytest.mark.parametrize(("successes", "trials"), [(0, 5), (3, 10), (40, 40), (512, 2000)])
def test_a_rate_gets_scipys_wilson_interval(successes, trials):
    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    assert intervals.wilson(np.array(successes), np.array(trials)) == pytest.approx(expected)


def test_a_gap_of_two_large_groups_gets_the_textbook_interval():
    ours = metrics_of(tally((1000, 200, 1000, 800), (1000, 100, 1000, 500)), "ab")["intervals"]
    reach = 1.96 * np.sqrt(0.8 * 0.2 / 1000 + 0.5 * 0.5 / 1000)
    assert ours["equal_opportunity_gap"] == pytest.approx([0.3 - reach, 0.3 + reach], abs=0.002)


def test_a_group_of_five_rows_gets_a_wide_interval_and_a_note():
    ours = metrics_of(tally((500, 100, 500, 400), (3, 1, 2, 2)), ["many", "few"], "dp")
    assert np.ptp(ours["intervals"]["demographic_parity_gap"]) > 0.4
    assert ours["notes"] == ["Too small to judge, with fewer than 30 rows: few."]


def true_metrics(shares, means):
    """Of a population in which each cell's logits are normal, with these means and spread 1."""
    selection = norm.cdf(means)
    right = np.column_stack([1 - selection[:, 0], selection[:, 1]])
    recalls = (shares * right).sum(0) / shares.sum(0)
    negatives, positives = (shares / shares.sum(0)).T
    mean_scores = expit(means[..., None] + norm.ppf(np.arange(0.0005, 1, 0.001))).mean(-1)
    hits = shares[:, 1] @ selection[:, 1]
    return {
        "accuracy": (shares * right).sum(),
        "selection_rate": (shares * selection).sum(),
        "observed_over_expected": shares[:, 1].sum() / (shares * mean_scores).sum(),
        "balanced_accuracy": recalls.mean(),
        "f1": 2 * hits / ((shares * selection).sum() + shares[:, 1].sum()),
        "auroc": negatives @ norm.cdf((means[:, 1] - means[:, :1]) / 2**0.5) @ positives,
        "demographic_parity_gap": np.ptp((shares * selection).sum(1) / shares.sum(1)),
        "equal_opportunity_gap": np.ptp(selection[:, 1]),
        "equalized_odds_gap": np.ptp(selection, axis=0).sum(),
        "equalized_odds_max": np.ptp(selection, axis=0).max(),
        "accuracy_gap": abs(right - right.mean()).sum(),
        "mean_distance": np.ptp(mean_scores, axis=0).sum(),
        "mean_distance_opportunity": np.ptp(mean_scores[:, 1]),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "means"),
    [
        ([[200, 200], [100, 100]], [[-0.7, 0.7]] * 2),
        ([[300, 200], [100, 40]], [[-0.5, 1.0], [-1.0, 0.3]]),
        ([[500, 500], [12, 12]], [[-0.7, 0.7]] * 2),
        ([[200, 100], [100, 50], [60, 30], [40, 20]], [[-0.7, 0.7]] * 4),
    ],
    ids=["no gap", "a gap", "a tiny group", "four groups"],
)
def test_intervals_cover_the_truth(rows, means):
    random, total, means = np.random.default_rng(0), np.sum(rows), np.array(means)
    shares, covered = np.array(rows) / total, Counter()
    truth = true_metrics(shares, means)
    for _ in range(SAMPLES):
        cells = random.choice(shares.size, total, p=shares.ravel())
        logits = random.normal(means.ravel()[cells])
        found = intervals.overall(Tally.of(expit(logits), logits >= 0, cells, (len(rows),)))
        covered.update(
            name for name in truth if found[name][0] <= round(truth[name], 12) <= found[name][1]
        )
    assert covered.keys() == truth.keys()
    # 95%, less three standard errors of this simulation.
    assert min(covered.values()) / SAMPLES >= 0.912, covered
