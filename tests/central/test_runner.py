"""The one training loop, and what holds for every method that runs in it."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.nn import functional

import fairshift
from fairshift import seeds
from fairshift.central.erm import Erm
from fairshift.central.fit import PooledFit
from fairshift.errors import InputError, RunError
from fairshift.methods import CENTRAL
from fairshift.plan import for_method
from tests.central.shifts import ROLES, fading_shortcut, measure, model_bytes, sources_of
from tests.support import pictures
from tests.support.tables import PLAIN_MODEL

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("no_report")]
BRIEF = {"epochs": 2, "translator_steps": 4, "hold_out": "unseen"}
EQUAL_CLASSES = np.ones((2, 2))


@pytest.fixture
def rows():
    frame = fading_shortcut(300)
    return frame.assign(kind=np.where(frame["cause"] > 0, "high", "low"))


def test_the_loop_agrees_with_plain_pytorch(rows):
    settings = PLAIN_MODEL | {"hold_out": "unseen", "precision": "float64", "batch_size": 64}
    sources, model = sources_of(rows, **settings), sources_of(rows, **settings).model
    fit = PooledFit(Erm(fairness_weight=2), sources, EQUAL_CLASSES)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for epoch in (1, 2):
        fit.train(epoch)
        order = seeds.stream(0, "epoch", epoch).permutation(len(sources.rows))
        for own in np.array_split(order, 3):
            scores, cells = model(sources.inputs(own)).sigmoid(), torch.tensor(sources.cells[own])
            loss = functional.binary_cross_entropy(scores, (cells % 2).double())
            for label in (0, 1):
                gap = scores[cells == label].mean() - scores[cells == 2 + label].mean()
                loss = loss + 2 * gap**2
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    torch.testing.assert_close(fit.model.state_dict(), model.state_dict(), rtol=0, atol=1e-10)


def briefly(name):
    """A method, or `moments` for FATDM with that translator."""
    if name == "moments":
        return {"method": "fatdm", "translator": name, "epochs": 2, "hold_out": "unseen"}
    return for_method(BRIEF, name)


@pytest.mark.parametrize("method", [*CENTRAL, "moments"])
def test_nothing_of_the_held_out_site_reaches_the_model(method, rows, monkeypatch):
    settings, unseen = briefly(method), rows["domain"] == "unseen"
    before = model_bytes(rows, "before", **settings)
    rows.loc[unseen, "y"] = 1 - rows["y"]
    rows.loc[unseen, ["cause", "shortcut"]] *= -1000
    rows.loc[unseen, ["kind", "a"]] = ["strange", 7]
    monkeypatch.setenv("FAIRSHIFT_DATA", "another-cache")
    assert model_bytes(rows, "after", **settings) == before


def test_no_held_out_image_reaches_the_model(monkeypatch):
    manifest = pictures.scans()
    settings = pictures.ROLES | BRIEF | {"site": "age:45,70", "hold_out": "70-up", "image_size": 16}
    before = model_bytes(manifest, "before", method="fatdm", **settings)
    rows = pd.read_csv(manifest)
    for path in rows["path"][rows["age"] >= 70]:
        Image.new("L", (9, 9), 255).save(manifest.parent / path)
    rows.assign(effusion=rows["effusion"] ^ (rows["age"] >= 70)).to_csv(manifest, index=False)
    monkeypatch.setenv("FAIRSHIFT_DATA", "another-cache")
    assert model_bytes(manifest, "after", method="fatdm", **settings) == before


@pytest.mark.parametrize(
    ("method", "stop"), [("groupdro", 2), ("fatdm", 3), ("moments", 2), ("dann", 4)]
)
def test_a_resumed_run_gives_the_same_bytes(method, stop, rows, monkeypatch):
    """Epoch 3 is the first of the head alone."""
    settings, train = briefly(method) | {"sequential": True}, PooledFit.train
    whole, trained = model_bytes(rows, "whole", **settings), []

    def stopping(fit, epoch):
        trained.append(epoch)
        if len(trained) == stop:
            raise KeyboardInterrupt
        return train(fit, epoch)

    monkeypatch.setattr(PooledFit, "train", stopping)
    rows.to_csv("rows.csv", index=False)
    with pytest.raises(KeyboardInterrupt):
        model_bytes("rows.csv", "broken", **ROLES, **settings)
    assert model_bytes("rows.csv", "broken", resume=True, **ROLES, **settings) == whole
    assert trained == sorted([1, 2, 3, 4, stop])


def test_the_sequential_form_leaves_fairness_to_the_head(rows):
    def weights(fairness_weight):
        sources = sources_of(rows, selection="last")
        method = Erm(sequential=True, epochs=1, fairness_weight=fairness_weight)
        fit = PooledFit(method, sources, EQUAL_CLASSES)
        for epoch in (1, 2):
            fit.train(epoch)
            fit.validate(epoch, sources.rows, sources.cells, None)
        return fit.best.weights

    plain, fair = weights(0), weights(1000)
    changed = {name.split(".")[0] for name in plain if not np.array_equal(plain[name], fair[name])}
    assert changed == {"head"}


def test_validation_rows_choose_the_epoch(rows):
    rows["y"] = np.random.default_rng(0).integers(2, size=len(rows))
    settings = {"method": "erm", "fairness_weight": 0, "learning_rate": 0.05, "epochs": 8}
    run = fairshift.train(rows, out="run", **ROLES, **settings, selection="validation")
    lines = map(json.loads, Path("run/history.jsonl").read_text().splitlines())
    losses = [line["validation"]["cross_entropy"] for line in lines]
    assert run.metrics["chosen"] == [np.argmin(losses) + 1] != [8]
    assert run.metrics["validation"]["cross_entropy"] == pytest.approx(min(losses))


def test_the_fairness_weight_closes_the_distance_between_groups(table):
    roles = {"label": "hired", "sensitive": "sex", "site": "city", "folds": 2, "criterion": "eo"}
    plain, fair = (
        measure(table, method="erm", fairness_weight=weight, batch_size=64, **roles)["test"]
        for weight in (0, 10)
    )
    assert fair["mean_distance"] < plain["mean_distance"] / 2
    assert fair["auroc"] > 0.75


def test_training_rows_fixes_their_count_whatever_the_sources(rows):
    for hold_out, domains in (([], 3), ("unseen", 2)):
        sources = sources_of(rows, hold_out=hold_out, training_rows=50)
        assert (len(sources.rows), len(set(sources.domains))) == (50, domains)


def test_every_method_gives_finite_figures_of_its_own_though_a_domain_has_one_cell(rows):
    rows.loc[rows["domain"] == "weak", ["y", "a"]] = 0
    names = [*CENTRAL, "moments"]
    losses = {measure(rows, **briefly(name))["test"]["cross_entropy"] for name in names}
    assert len(losses) == len(names) and np.isfinite(list(losses)).all()


def test_one_source_domain_serves_erm_alone(rows):
    assert measure(rows, method="erm", hold_out=["weak", "unseen"], epochs=1)["test"]["rows"] > 150
    for method in CENTRAL.keys() - {"erm"}:
        with pytest.raises(InputError, match="only strong is left to train on"):
            measure(rows, method=method, hold_out=["weak", "unseen"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"profile": "paper"}, "builds networks for images"),
        ({"translator_layers": "convolutional"}, "is for images"),
        ({"translator": "rotation"}, "for sites that --rotate forms"),
        ({"method": "fatdm-cyclegan", "translator": "moments"}, "translator is CycleGAN"),
        ({"sequential": True, "model": "logistic"}, "a logistic model has none"),
        ({"method": "fatdm-cyclegan", "site": None, "clients": 11}, "11 source sites"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message, rows):
    with pytest.raises(InputError, match=message):
        measure(rows, **{"method": "fatdm"} | settings)


def test_divergence_is_an_error_with_a_remedy(rows):
    with pytest.raises(RunError, match="lower learning_rate"):
        measure(rows, method="erm", learning_rate=1e30)


@pytest.mark.slow
def test_it_runs_without_flower_or_ray(rows):
    rows.to_csv("rows.csv", index=False)
    script = (
        "import sys; sys.modules.update(flwr=None, ray=None); import fairshift; "
        f"fairshift.train('rows.csv', method='fatdm', out='run', **{ROLES | BRIEF})"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert {"report.html", "translations.json"} <= {path.name for path in Path("run").iterdir()}
