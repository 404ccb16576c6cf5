"""Weighted metrics, and those of calibration, against Fairlearn and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from sklearn import metrics as sklearn

import fairshift
from fairshift.metrics.tally import Tally
from tests.support.results import metrics_of

pytestmark = pytest.mark.sweep


def sample(seed, rows=2000):
    random = np.random.default_rng(seed)
    group = random.integers(3, size=rows)
    score = random.beta(2 + group, 3).round(2)
    label = (random.random(rows) < score).astype(int)
    weight = random.lognormal(score + group / 2, 0.8)
    return pd.DataFrame({"y": label, "g": group, "p": score, "w": weight})


def measured(frame, weights):
    cells, scores = (2 * frame.g + frame.y).to_numpy(), frame.p.to_numpy()
    return metrics_of(Tally.of(scores, scores >= 0.5, cells, (3,), weights=weights), list("012"))


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_weighted_audit_agrees_with_fairlearn_and_scikit_learn(scale):
    frame = sample(0)
    y, p, w, decided = frame.y, frame.p, frame.w, frame.p >= 0.5
    found = fairshift.audit(
        frame.assign(w=w * scale), label="y", sensitive="g", score="p", weight="w"
    ).metrics["test"]
    by_group = {"sensitive_features": frame.g, "sample_weight": w}
    expected = {
        "rows": len(frame),
        "demographic_parity_gap": fairlearn.demographic_parity_difference(y, decided, **by_group),
        "impact_ratio": fairlearn.demographic_parity_ratio(y, decided, **by_group),
        "equalized_odds_max": fairlearn.equalized_odds_difference(y, decided, **by_group),
        "accuracy": sklearn.accuracy_score(y, decided, sample_weight=w),
        "f1": sklearn.f1_score(y, decided, sample_weight=w),
        "brier": sklearn.brier_score_loss(y, p, sample_weight=w),
        "observed_over_expected": (w @ y) / (w @ p),
        "auroc": sklearn.roc_auc_score(y, p, sample_weight=w),
        "auprc": sklearn.average_precision_score(y, p, sample_weight=w),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_each_group_has_its_brier_score_and_observed_over_expected():
    frame = sample(1)
    for name, own in frame.groupby("g"):
        found = measured(frame, None)["groups"][str(name)]
        assert found["brier"] == pytest.approx(sklearn.brier_score_loss(own.y, own.p))
        assert found["observed_over_expected"] == pytest.approx(own.y.sum() / own.p.sum())
        low, high = found["intervals"]["observed_over_expected"]
        assert low < found["observed_over_expected"] < high


def test_rows_that_weigh_nothing_do_not_narrow_an_interval():
    frame = sample(2)
    weights = np.where(np.arange(len(frame)) < 500, 4, 1e-12)
    weighted, kept = measured(frame, weights)["intervals"], measured(frame[:500], None)["intervals"]
    assert weighted.keys() == kept.keys()
    for name, ends in kept.items():
        assert weighted[name] == pytest.approx(ends, abs=1e-6), name


def test_weighted_intervals_cover_the_truth():
    population = sample(3, 200_000)
    truth, names = measured(population, population.w.to_numpy()), ["accuracy", "auroc"]
    names += ["demographic_parity_gap", "equal_opportunity_gap", "observed_over_expected"]
    covered = []
    for start in range(0, 100_000, 1000):
        frame = population[start : start + 1000]
        found = measured(frame, frame.w.to_numpy())["intervals"]
        covered.append([found[name][0] <= truth[name] <= found[name][1] for name in names])
    assert np.mean(covered, 0).min() >= 0.9
