"""The architecture page's recipe for a kind of scorer, followed for boosted stumps."""

from typing import Literal

import numpy as np
import pytest
from scipy.special import expit

import fairshift
from fairshift import scorers
from fairshift.models.trained import Trained
from fairshift.queries.query import Query, Request
from fairshift.queries.stack import stacked
from fairshift.sites.splits import Part
from tests.support.grid import LocalGrid, model_bytes
from tests.support.tables import ROLES, applicants

CUTS = np.linspace(-2, 2, 17)


class Stumps:
    """Each stump is a column, a cut, and what it adds to the logit on either side."""

    def __init__(self, shape, seed, device):
        self.stumps = np.zeros((0, 4))

    def assign(self, weights):
        self.stumps = weights["stumps"]

    def scores(self, features, rows):
        columns, cuts, left, right = self.stumps.T
        above = features.values[rows][:, columns.astype(int)] >= cuts
        return expit(np.where(above, right, left).sum(1))

    def memberships(self, features, rows):
        return None


class GradientHistograms(Query):
    kind: Literal["gradient_histograms"] = "gradient_histograms"
    columns: int

    def shapes(self, request):
        return {"above": (2, self.columns, len(CUTS)), "all": (2,)}

    def compute(self, stack):
        above = stack.holdings.rows.features.values[stack.rows][..., None] >= CUTS
        terms = np.array([stack.scores - stack.cells % 2, stack.scores * (1 - stack.scores)])
        return stacked(
            [
                {"above": np.tensordot(terms[:, own], above[own], 1), "all": terms[:, own].sum(1)}
                for own in stack.by_site()
            ]
        )


class Boosting:
    def __init__(self, aggregator, plan, setup):
        self.setup, self.progress = setup, {"stumps": np.zeros((0, 4))}

    def begin(self, stored):
        self.progress = stored or self.progress
        return len(self.progress["stumps"])

    def requests(self):
        query = GradientHistograms(columns=self.setup.shared_encoding.encodings[0].numbers)
        sites = self.setup.training_sites
        return [Request(queries=[query], sites=sites, parts=[Part.TRAIN], weights=self.progress)]

    def absorb(self, estimates):
        above = estimates[0].value["above"]
        gradient, hessian = np.stack([estimates[0].value["all"][:, None, None] - above, above], -1)
        gains = (gradient**2 / (hessian + 1)).sum(-1)
        best = np.unravel_index(gains.round(6).argmax(), gains.shape)
        stump = best[0], CUTS[best[1]], *(-gradient / (hessian + 1))[best].round(6)
        self.progress = {"stumps": np.vstack([self.progress["stumps"], stump])}
        return {"loss": None}

    def models(self):
        return [Trained(weights=self.progress, chosen=len(self.progress["stumps"]))]


@pytest.fixture(autouse=True)
def _a_line_in_the_table(monkeypatch):
    kind = scorers.ScorerKind(f"{__name__}:Stumps", f"{__name__}:Boosting")
    monkeypatch.setitem(scorers.MODELS, "stumps", kind)
    monkeypatch.setitem(scorers.KINDS, "stumps", kind)


def test_masks_the_rule_the_report_and_predict_need_nothing_more(tmp_path):
    rows = applicants(3000)
    rows.to_csv("rows.csv", index=False)
    settings = ROLES | {"data": str(tmp_path / "rows.csv"), "site": "city", "secure": True}
    settings |= {"model": "stumps", "method": "thresholds", "budget": "dp=0.05", "rounds": 12}
    run = fairshift.train(**settings, engine="stacked")
    LocalGrid.simulating(3).serve(settings, tmp_path / "flower")
    assert model_bytes(tmp_path / "flower") == model_bytes(run.folder)
    assert run.metrics["test"]["auroc"] > 0.8
    selected = (run.predict(rows)["prediction"] == "yes").groupby(rows["sex"]).mean()
    assert np.ptp(selected) < 0.07
