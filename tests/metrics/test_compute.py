import json
from itertools import combinations

import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import wasserstein_distance
from sklearn import metrics as sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from fairshift.datasets import adult
from fairshift.metrics.histograms import by_rank, calibration
from fairshift.metrics.tally import Tally
from tests.report.pages import tally
from tests.support.results import metrics_of, results_of


def scored(seed, groups, rows=3000, offset=0):
    random = np.random.default_rng(seed)
    group = random.integers(groups, size=rows)
    scores = expit(offset + 0.4 * group + random.normal(0, 1.5, rows))
    return scores, (random.random(rows) < scores).astype(int), group


def tally_of(scores, labels, group, groups=None):
    return Tally.of(scores, scores >= 0.5, 2 * group + labels, (groups or group.max() + 1,))


def of_rows(scores, labels, group):
    return metrics_of(tally_of(scores, labels, group), "abcde"[: group.max() + 1])


@pytest.mark.parametrize("groups", [2, 5])
def test_metrics_from_counts_equal_fairlearns_and_scikit_learns(groups):
    scores, labels, group = scored(groups, groups)
    pair, by = (labels, (scores >= 0.5).astype(int)), {"sensitive_features": group}
    rates = {
        "selection_rate": fairlearn.selection_rate,
        "true_positive_rate": fairlearn.true_positive_rate,
        "false_positive_rate": fairlearn.false_positive_rate,
        "precision": sklearn.precision_score,
        "accuracy": sklearn.accuracy_score,
        "base_rate": lambda truth, _: truth.mean(),
    }
    expected = {
        "accuracy": sklearn.accuracy_score(*pair),
        "balanced_accuracy": sklearn.balanced_accuracy_score(*pair),
        "f1": sklearn.f1_score(*pair),
        "cross_entropy": sklearn.log_loss(labels, scores),
        "demographic_parity_gap": fairlearn.demographic_parity_difference(*pair, **by),
        "equal_opportunity_gap": fairlearn.equal_opportunity_difference(*pair, **by),
        "equalized_odds_gap": 2 * fairlearn.equalized_odds_difference(*pair, **by, agg="mean"),
        "equalized_odds_max": fairlearn.equalized_odds_difference(*pair, **by),
    }
    ours = of_rows(scores, labels, group)
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-12)
    theirs = fairlearn.MetricFrame(metrics=rates, y_true=labels, y_pred=pair[1], **by).by_group
    by_group = [[one[name] for name in rates] for one in ours["groups"].values()]
    np.testing.assert_allclose(by_group, theirs, atol=1e-12)


def scored_adult():
    rows = adult.read()[:16_000]
    inputs = OneHotEncoder().fit_transform(rows.drop(columns="income"))
    labels = (rows["income"] == ">50K").to_numpy(int)
    model = LogisticRegression(solver="liblinear").fit(inputs[:8000], labels[:8000])
    scores = model.predict_proba(inputs[8000:])[:, 1]
    return scores, labels[8000:], rows["race"].factorize()[0][8000:]


@pytest.mark.parametrize(
    "sample",
    [scored_adult, lambda: scored(0, 3), lambda: scored(0, 2, 100_000, offset=-7)],
    ids=["adult", "common", "rare"],
)
def test_metrics_from_scores_are_within_0_002_of_scikit_learns_and_scipys(sample):
    scores, labels, group = sample()
    cells = [[scores[(group == a) & (labels == y)] for a in set(group)] for y in (0, 1)]
    moved = [max(wasserstein_distance(*pair) for pair in combinations(row, 2)) for row in cells]
    means = [np.ptp([cell.mean() for cell in row]) for row in cells]
    expected = {
        "auroc": sklearn.roc_auc_score(labels, scores),
        "auprc": sklearn.average_precision_score(labels, scores),
        "earth_movers_distance": sum(moved),
        "earth_movers_distance_opportunity": moved[1],
    }
    ours = of_rows(scores, labels, group)
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=0.002)
    assert ours["mean_distance"] == pytest.approx(sum(means))
    assert ours["mean_distance_opportunity"] == pytest.approx(means[1])


def test_ranks_resolve_a_rare_outcome_on_any_scale():
    scores, labels, group = scored(1, 2, 100_000, offset=-7)
    ours = of_rows(by_rank(1000 * scores), labels, group)
    assert ours["auroc"] == pytest.approx(sklearn.roc_auc_score(labels, scores), abs=0.002)
    assert ours["auprc"] == pytest.approx(
        sklearn.average_precision_score(labels, scores), abs=0.002
    )


def test_the_accuracy_gap_by_hand():
    # Cell accuracies 0.9, 0.5, 0.8 and 0.8, whose mean is 0.75.
    uneven, constant = tally((10, 1, 10, 5), (20, 4, 5, 4)), tally((10, 0, 10, 0), (20, 0, 5, 0))
    assert metrics_of(uneven, "ab")["accuracy_gap"] == pytest.approx(0.15 + 0.25 + 0.05 + 0.05)
    assert metrics_of(constant, "ab")["accuracy_gap"] == 2


def test_a_global_gap_comes_from_the_summed_tally_and_not_from_the_sites_gaps():
    high, low = (5, 4, 5, 4), (5, 1, 5, 1)
    summary = results_of({"x": tally(high, low), "y": tally(low, high)}, ["a", "b"])
    gaps = [one["demographic_parity_gap"] for one in (summary["test"], *summary["sites"].values())]
    assert gaps == pytest.approx([0, 0.6, 0.6])


@given(st.integers(0, 1000), st.integers(0, 200))
def test_tallies_add_up_to_that_of_the_pooled_rows(seed, cut):
    rows = scored(seed, 3, 200)
    head, tail = (tally_of(*(one[at] for one in rows), 3) for at in (slice(cut), slice(cut, None)))
    np.testing.assert_allclose((head + tail).sums, tally_of(*rows, 3).sums)
    np.testing.assert_array_equal((head + tail).histogram, tally_of(*rows, 3).histogram)


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 1), st.integers(0, 2)), max_size=12))
@example([(2e-311, 1, 0)])
def test_any_few_rows_give_finite_metrics_inside_their_intervals_or_a_reason(rows):
    scores, labels, group = np.array(rows, float).reshape(-1, 3).T
    ours = metrics_of(tally_of(scores, labels.astype(int), group.astype(int), 3), "abc")
    json.dumps(ours, allow_nan=False)
    assert ours["undefined"].keys() == {name for name, value in ours.items() if value is None}
    for one in (ours, *ours["groups"].values()):
        for name, (low, high) in one["intervals"].items():
            assert low - 1e-12 <= one[name] <= high + 1e-12


def test_a_rate_without_rows_is_undefined_and_never_0():
    ours = of_rows(np.array([0.9, 0.1, 0.9, 0.1]), np.array([1, 0, 0, 0]), np.array([0, 0, 1, 1]))
    assert ours["groups"]["b"]["true_positive_rate"] is None
    for gap in ("equal_opportunity_gap", "equalized_odds_gap", "equalized_odds_max"):
        assert ours[gap] is None
        assert ours["undefined"][gap] == "fewer than two groups have positive rows"
    assert ours["demographic_parity_gap"] == 0


def test_a_gap_is_over_the_groups_that_have_the_rate_and_names_the_others():
    ours = metrics_of(tally((40, 0, 40, 30), (40, 0, 40, 20), (40, 0, 0, 0)), "abc")
    assert ours["equal_opportunity_gap"] == 0.25
    assert ours["notes"][-1].startswith("No positive rows in c")


@pytest.mark.parametrize(
    ("criterion", "small", "counted"),
    [("dp", "d", "rows"), ("eopp", "bd", "positive rows"), ("eo", "bcd", "rows of a label")],
)
def test_a_group_is_small_by_the_rows_that_the_criterion_uses(criterion, small, counted):
    cells = tally((30, 9, 30, 20), (90, 9, 29, 20), (29, 9, 90, 20), (15, 9, 14, 9))
    ours = results_of({"x": cells}, list("abcd"), criterion)
    assert ours["test"]["small_groups"] == ours["sites"]["x"]["small_groups"] == list(small)
    assert f"fewer than 30 {counted}: {', '.join(small)}." in ours["test"]["notes"][0]


@pytest.mark.parametrize(
    ("group", "flagged"),
    [((500, 1, 500, 5), True), ((500, 495, 500, 500), True), ((995, 1, 5, 4), False)],
)
def test_a_near_constant_model_is_flagged_and_a_model_of_a_rare_outcome_is_not(group, flagged):
    assert metrics_of(tally(group, group), "ab")["near_constant"] is flagged


def test_calibration_bands_are_those_of_the_sorted_rows():
    scores, labels, group = scored(0, 1, 20_000)
    bands = calibration(tally_of(scores, labels, group).histogram, ["a"])["a"]
    members = np.split(scores.argsort(), np.cumsum([band.rows for band in bands])[:-1])
    assert len(bands) == 10
    for band, rows in zip(bands, members, strict=True):
        assert len(rows) == pytest.approx(2000, rel=0.05)
        assert band.mean_score == pytest.approx(scores[rows].mean(), abs=0.001)
        assert band.positive_rate == pytest.approx(labels[rows].mean())
