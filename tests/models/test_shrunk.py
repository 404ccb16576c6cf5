"""The default table model: its curves, its prior, and what it learns from little or much."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import fairshift
from fairshift.models.shrunk import COARSE, FINE, Curves

ROLES = {"label": "y", "positive": "True", "sensitive": "sex", "engine": "stacked"}
METHODS = [{"method": "fedavg"}, {"method": "erm", "fairness_weight": 0}]
pytestmark = pytest.mark.usefixtures("no_report")


def test_curves_interpolate_between_knots_and_have_that_slope():
    knots = [[-1, 0, 0.5, 2], [-2, 1, 3, 3], [0, 0, 0, 0]]
    heights = np.array([[1, -1, 2, 0], [3, 0, 1, 9], [5, 5, 5, 5]])
    curves = Curves(3, 4).double()
    curves.knots[:] = torch.tensor(knots)
    curves.fine.data = torch.tensor(np.arcsinh((heights - COARSE * np.sinh(1)) / FINE))
    curves.coarse.data += 1
    values = torch.tensor(np.random.default_rng(0).uniform(-4, 4, (30, 3)), requires_grad=True)
    first, second, _ = values.detach().numpy().T
    expected = np.interp(first, knots[0], heights[0]) + np.interp(second, [-2, 1, 3], [3, 0, 1])
    assert curves.prepared()(values).detach().ravel().numpy() == pytest.approx(expected)
    assert torch.autograd.gradcheck(lambda x: curves.prepared()(x), values)


def table(rows, columns, logit, seed=0):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(rows, columns)).round(3)
    outcome = random.logistic(size=rows) < logit(inputs)
    return pd.DataFrame(inputs).add_prefix("x").assign(y=outcome, sex=random.choice(2, rows))


def scores(rows, fresh, folder, **settings):
    return fairshift.train(rows, out=folder / "run", **ROLES | settings).predict(fresh)["score"]


@pytest.mark.parametrize("method", [METHODS[0], METHODS[1] | {"epochs": 100}])
def test_training_finds_the_most_probable_weights_under_the_prior(method, tmp_path):
    """Two kinds of row, so the optimum has a form that SciPy can check."""
    rows = pd.DataFrame({"x": [-1, 1] * 40, "sex": [0, 0, 1, 1] * 20}).assign(y=lambda t: t.x > 0)
    own = method | {"model": "logistic", "bins": 0, "clients": 1, "selection": "last"}
    found = scores(rows, rows[1:2], tmp_path, **own).item()

    def objective(weight):
        return (56 * np.logaddexp(0, -weight * (1 + abs(weight) / 2)) + weight**2 / 2).item()

    (weight,) = minimize(objective, [1.0]).x
    assert np.log(found / (1 - found)) == pytest.approx(weight * (1 + weight / 2), abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("rows", "columns", "intercept"), [(400, 10, 0), (8000, 10, -5.5)])
def test_small_and_rare_data_do_as_well_as_logistic(method, rows, columns, intercept, tmp_path):
    both = table(rows + 10_000, columns, lambda x: intercept + 1.5 * x.sum(1) / columns**0.5)
    known, fresh = both[:rows], both[rows:]
    rival = LogisticRegression().fit(known.filter(regex="^x"), known["y"])
    theirs = roc_auc_score(fresh["y"], rival.decision_function(fresh.filter(regex="^x")))
    ours = scores(known, fresh, tmp_path, **method)
    assert roc_auc_score(fresh["y"], ours) > theirs - 0.02
    assert ours.mean() == pytest.approx(known["y"].mean(), rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_enough_rows_grow_curves_and_interactions(method, tmp_path):
    def logit(x):
        return 2 * x[:, 0] * x[:, 1] + 1.5 * np.sin(4 * x[:, 2])

    known, fresh = table(5000, 5, logit), table(5000, 5, logit, seed=1)
    best = roc_auc_score(fresh["y"], logit(fresh.to_numpy(float)))
    assert roc_auc_score(fresh["y"], scores(known, fresh, tmp_path, **method)) > best - 0.035


@pytest.mark.slow
def test_a_stand_in_gives_the_result_of_a_blank(tmp_path_factory):
    known, fresh = (table(3000, 3, lambda x: 1.5 * x[:, 0], seed) for seed in (0, 1))
    found = []
    for value in np.nan, -999:
        spoiled = known.assign(x0=known["x0"].mask(known.index % 20 == 0, value))
        folder = tmp_path_factory.mktemp("run")
        found.append(scores(spoiled, fresh, folder, method="fedavg", selection="last"))
    # Another seed moves the scores by 0.04.
    assert abs(found[0] - found[1]).mean() < 0.015
