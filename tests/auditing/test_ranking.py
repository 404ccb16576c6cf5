"""AUROC and average precision are scikit-learn's, wherever the scores lie."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

import fairshift

pytestmark = pytest.mark.sweep
SCALES = {
    "at the ends": lambda logits: expit(40 * logits),
    "all tiny": lambda logits: expit(logits - 40),
    "a narrow band": lambda logits: 0.5 + 1e-7 * logits,
    "heavy ties": lambda logits: 1 - 1e-9 * (9 - logits.round()),
    "another scale": lambda logits: 1e6 * logits**3,
}


def scored(scale, offset=0):
    random = np.random.default_rng(0)
    logits = random.normal(0, 1.5, 4000)
    columns = {name: random.choice(["b", "a", "c"], 4000) for name in ("sex", "age", "site")}
    return pd.DataFrame(columns).assign(
        p=SCALES[scale](logits),
        y=1 * (random.random(4000) < expit(logits + offset)),
        w=random.lognormal(5, 1, 4000),
    )


def assert_exact(figures, rows, weight):
    truth, weights = (rows["y"], rows["p"]), rows[weight] if weight else None
    area = roc_auc_score(*truth, sample_weight=weights)
    expected = [area, average_precision_score(*truth, sample_weight=weights)]
    assert [figures["auroc"], figures["auprc"]] == pytest.approx(expected, abs=1e-4)
    low, high = figures["intervals"]["auroc"]
    assert low < area < high < low + 0.5


@pytest.mark.parametrize(("offset", "weight"), [(0, None), (-5, "w")])
@pytest.mark.parametrize("scale", SCALES)
def test_an_audit_overall_by_site_and_by_attribute(scale, offset, weight):
    rows = scored(scale, offset)
    rows.to_csv("rows.csv", index=False)
    roles = {"label": "y", "sensitive": ["sex", "age"], "site": "site", "weight": weight}
    metrics = fairshift.audit("rows.csv", score="p", threshold=0.5, **roles).metrics
    for figures in (metrics["test"], *metrics["attributes"].values()):
        assert_exact(figures, rows, weight)
    for site, own in rows.groupby("site"):
        assert_exact(metrics["sites"][site], own, weight)


def test_a_repair_and_its_adaptation():
    rows = scored("at the ends")
    repaired = fairshift.repair(rows, score="p", label="y", sensitive="sex", budget="dp=0.05")
    assert_exact(repaired.metrics["test"], rows, None)
    assert_exact(fairshift.adapt(repaired, rows[:900]).metrics["test"], rows[:900], None)


def test_a_site_with_one_outcome_has_no_auroc():
    rows = scored("at the ends")
    rows.loc[rows["site"] == "a", "y"] = 0
    site = fairshift.audit(rows, score="p", label="y", sensitive="sex", site="site").metrics
    assert site["sites"]["a"]["auroc"] is None
    assert site["sites"]["a"]["undefined"]["auroc"] == "there are no positive rows"
