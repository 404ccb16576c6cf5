"""On made-up features, many and each of them weak, a run keeps up with logistic regression."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import fairshift
from fairshift.backbones.features import Embedder
from fairshift.encoding.backbone import feature_columns, input_unit
from fairshift.plan import as_stored, resolve
from fairshift.sites.loading import load_sites
from fairshift.sites.splits import Part
from tests.support.pictures import tiny_backbone

ROLES = {"image": "path", "label": "ill", "sensitive": "sex", "image_size": 16}
KNOWN, NEW, WIDTH = 1200, 4000, 512


@pytest.mark.slow
def test_the_default_method_is_within_0_015_of_a_tuned_logistic_regression(monkeypatch, no_report):
    random, count = np.random.default_rng(0), KNOWN + NEW
    # As in a real network's features, a few directions vary far more than the others.
    factors = random.normal(size=(count, WIDTH)) * np.arange(5, 5 + WIDTH) ** -0.5
    features = factors @ np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0]
    signal = features @ random.normal(size=WIDTH)
    ill = random.random(count) < expit(1.5 * signal / signal.std() - 1.5)
    rows = pd.DataFrame({"ill": ill, "sex": random.choice(["F", "M"], count)})
    rows["path"] = [f"/{at}.png" for at in range(count)]
    rows[:KNOWN].to_csv("rows.csv", index=False)

    def made_up(self, chosen):
        return features[[int(path[1:-4]) for path in self.images.paths[chosen]]].astype("float32")

    monkeypatch.setattr(Embedder, "features", made_up)
    settings = ROLES | {"backbone": tiny_backbone(), "clients": 1, "engine": "stacked"}
    (site,) = load_sites(resolve(settings | {"data": "rows.csv"}).settings)
    train, valid = (site.rows[site.parts(0) == part] for part in (Part.TRAIN, Part.VALIDATION))
    models = [LogisticRegression(C=c).fit(features[train], ill[train]) for c in (0.03, 0.3, 3)]
    best = max(
        models, key=lambda m: roc_auc_score(ill[valid], m.decision_function(features[valid]))
    )
    baseline = roc_auc_score(ill[KNOWN:], best.decision_function(features[KNOWN:]))

    def auroc(**more):
        run = fairshift.train("rows.csv", **settings, **more)
        return roc_auc_score(ill[KNOWN:], run.predict(rows[KNOWN:])["score"])

    assert auroc() > max(baseline - 0.015, auroc(backbone_version=1) + 0.01)


def test_a_stored_configuration_keeps_its_prior_and_its_radius():
    given = ROLES | {"data": "rows.csv", "backbone": "resnet18"}
    today, stored = (resolve(one).settings for one in (given, as_stored(given, 2)))
    assert (feature_columns(today), input_unit(today, 1024)) == (16, 0.125)
    assert (feature_columns(stored), input_unit(stored, 1024)) == (48, 1)
    assert input_unit(resolve({}).settings, 1024) == 1
