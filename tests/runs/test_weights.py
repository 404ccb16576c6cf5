"""A sample with weights must give the model and the figures of the population behind it."""

import numpy as np
import pandas as pd
import pytest

import fairshift
from fairshift.client.draws import TrainingRows, draw_batches
from fairshift.encoding.weights import TICKS, lengths, line
from fairshift.settings import Settings

ROLES = {"label": "y", "sensitive": "g", "site": "site"}


def population(seed, rows):
    random = np.random.default_rng(seed)
    group = random.integers(2, size=rows)
    x = random.normal(group, 1)
    label = random.random(rows) < 1 / (1 + np.exp(1.5 - 2 * x))
    return pd.DataFrame({"x": x, "g": group, "y": label * 1, "site": random.integers(3, size=rows)})


def biased_sample(rows):
    """It keeps a fifth of the negatives, and fewer still of one group's high values."""
    frame = population(0, rows)
    kept = np.where(frame.y, 1, 0.2) * np.where((frame.g == 1) & (frame.x > 1), 0.25, 1)
    return frame.assign(w=1000 / kept)[np.random.default_rng(1).random(rows) < kept]


@pytest.mark.parametrize("batches", ["uniform", "even_cells"])
def test_batches_stand_for_the_weighted_mean(batches):
    weights, counts = (
        np.array([9, 0.5, 0.5, 2, 0.01, 1, 3]),
        np.array([[[1, 0], [0, 0]], [[2, 1], [0, 3]]]),
    )
    ticks = line(weights)
    stack = TrainingRows(["b"], np.array([1]), lengths(ticks, counts)[1:] / TICKS, ticks)
    settings = Settings(batches=batches, batch_size=600, local_steps=100)
    rows, cells, importance = draw_batches(stack, settings, 1)
    assert (np.repeat([0, 0, 1, 3], [1, 2, 1, 3])[rows] == cells).all()
    drawn = np.bincount(rows.ravel(), importance.ravel(), 7) / rows.size
    assert drawn == pytest.approx(np.r_[0, weights[1:] / weights[1:].sum()], abs=0.01)


@pytest.mark.parametrize(
    "method", [{"method": "fedavg", "rounds": 30}, {"method": "erm", "fairness_weight": 0}]
)
def test_weights_give_the_populations_scores(method, tmp_path):
    fresh, sample = population(2, 5000), biased_sample(8000)
    weighted = fairshift.train(
        sample, weight="w", engine="stacked", out=tmp_path / "w", **ROLES, **method
    )
    plain = fairshift.train(
        sample.drop(columns="w"), engine="stacked", out=tmp_path / "p", **ROLES, **method
    )
    assert weighted.predict(fresh)["score"].mean() == pytest.approx(fresh.y.mean(), abs=0.04)
    assert plain.predict(fresh)["score"].mean() > fresh.y.mean() + 0.15
    test = weighted.metrics["test"]
    assert test["rows"] == plain.metrics["test"]["rows"]
    assert test["observed_over_expected"] == pytest.approx(1, abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["rule", "constrained"])
def test_a_budget_holds_in_the_population(method, tmp_path):
    fresh = population(2, 40_000)
    run = fairshift.train(
        biased_sample(40_000),
        weight="w",
        method=method,
        budget="dp=0.05",
        use_sensitive=True,
        engine="stacked",
        out=tmp_path,
        **ROLES,
    )
    rates = (run.predict(fresh)["prediction"] == 1).groupby(fresh.g).mean()
    assert rates.max() - rates.min() < 0.08
    assert run.metrics["budget"]["met"]
