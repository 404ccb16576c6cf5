"""Whole runs on a backbone's features."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fairshift
from fairshift.backbones.features import Embedder
from fairshift.backbones.weights import Weights
from fairshift.datasets import digits
from fairshift.encoding.backbone import ROW_LENGTH
from fairshift.errors import InputError
from fairshift.methods import REGISTERED, find_method
from fairshift.pipeline import train as workflow
from fairshift.plan import resolve
from fairshift.sites.loading import load_sites
from fairshift.sites.splits import Part
from tests.support.grid import LocalGrid, model_bytes
from tests.support.pictures import ROLES, scans, tiny_backbone

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("no_report")]
SHORT = {"method": "fedavg", "rounds": 3, "local_steps": 5, "batch_size": 16}


@pytest.fixture
def settings():
    return ROLES | {"backbone": str(Path(tiny_backbone()).absolute()), "image_size": 16}


@pytest.fixture
def hospitals():
    rows = pd.read_csv(scans())
    files = [Path(f"scans/{name}.csv").absolute() for name in ("bergen", "oslo")]
    for file, own in zip(files, (rows[:60], rows[60:]), strict=True):
        own.to_csv(file, index=False)
    return files


def plan(settings, **more):
    return resolve(settings | {"data": str(scans()), "engine": "stacked"} | more)


def test_centres_and_scale_come_from_each_folds_training_rows_at_their_angle(settings):
    checked = plan(settings, method="fedavg", rotate=[0, 90], folds=2)
    sites = load_sites(checked.settings)
    shared_encoding = workflow.check(workflow.in_this_process(checked), checked).shared_encoding
    embedder = Embedder(sites[0].source.images, Weights.find("weights"))
    assert set(embedder.images.angles) == {0, 90}
    for fold, encoding in enumerate(shared_encoding.encodings):
        rows = np.concatenate([site.rows[site.parts(fold) == Part.TRAIN] for site in sites])
        raw = embedder.features(rows).astype(float)
        expected = (raw - raw.mean(0)) * ROW_LENGTH / np.sqrt(raw.var(0).sum())
        found = encoding.backbone.encode(embedder.images, rows, None)
        assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("method", REGISTERED)
def test_every_method_learns_from_features(method, settings):
    kind = find_method(method)
    own = {"rounds": 5, "epochs": 5, "translator_steps": 5, "budget": "eo=0.3"}
    known = {*kind.model_fields, *["rounds"] * (kind.family == "federated")}
    own = {key: value for key, value in own.items() if key in known}
    sites = {"site": "age:45,70", "hold_out": "70-up", "batch_size": 16}
    assert (
        workflow.results_of(plan(settings, method=method, **sites, **own))["test"]["auroc"] > 0.95
    )


@pytest.mark.parametrize("reference", ["input", "scans/manifest.csv"])
def test_wfds_smooths_towards_made_up_or_public_features(reference, settings):
    # With folds every image is tested. One split of 20 images moves the AUROC by 0.05.
    wfds = settings | SHORT | {"method": "wfds", "gap_scope": "site", "rounds": 10, "folds": 5}
    wfds |= {"data": str(scans()), "engine": "stacked", "clients": 2}
    smoothed, plain = (
        workflow.results_of(resolve(wfds | own))["test"]
        for own in ({"reference": reference}, {"smoothing": 0})
    )
    assert smoothed["auroc"] > 0.95
    assert smoothed["cross_entropy"] != plain["cross_entropy"]


def test_a_run_records_the_weights_and_predicts_with_no_others(settings, cli):
    flags = [f"--set={key}={value}" for key, value in (settings | SHORT).items()]
    trained = cli("train", scans(), *flags, "--clients=2", "--engine=stacked", "--out=run")
    sha256 = hashlib.sha256(Path("weights/model.safetensors").read_bytes()).hexdigest()
    stored = json.loads(Path("run/model.json").read_text())
    assert stored["encoding"]["backbone"]["sha256"] == sha256
    assert "as 32 features" in trained.out and sha256[:12] in trained.out

    fresh = scans(Path("elsewhere"), patients=10, seed=1)
    scored = fairshift.load("run").predict(fresh)
    assert roc_auc_score(scored["effusion"].astype(int), scored["score"]) > 0.85

    shutil.move("weights", "moved")
    tiny_backbone(seed=1)
    refused = cli("predict", "run", fresh, "--out=scored.csv")
    assert refused.status == 2 and sha256 in refused.err
    assert cli("predict", "run", fresh, "--backbone=moved", "--out=scored.csv").status == 0
    assert pd.read_csv("scored.csv")["score"].tolist() == pytest.approx(scored["score"].tolist())


def test_a_site_opens_only_a_backbone_that_its_owner_allows(settings, hospitals, monkeypatch):
    monkeypatch.delattr(Weights, "find")
    for backbone in (settings["backbone"], "resnet50"):
        grid = LocalGrid.deployed(hospitals, allow_image="path", allow_backbone="resnet18")
        with pytest.raises(InputError, match=r"not allowed here.* allow_backbone"):
            grid.serve(settings | SHORT | {"backbone": backbone}, "run")


def test_sites_with_their_own_copies_download_nothing_and_train_the_simulated_model(
    settings, hospitals, monkeypatch
):
    monkeypatch.delattr("fairshift.backbones.weights._downloaded")
    policy = {"allow_image": "path", "allow_backbone": "resnet18", "backbone_folder": "weights"}
    asked = settings | SHORT | {"backbone": "resnet18"}
    LocalGrid.deployed(hospitals, **policy).serve(asked, Path("deployed").absolute())
    simulated = settings | SHORT | {"data": list(map(str, hospitals))}
    LocalGrid.simulating(2).serve(simulated, Path("simulated").absolute())
    assert model_bytes(Path("deployed")) == model_bytes(Path("simulated"))
    assert "timm/resnet18.a1_in1k" in Path("deployed/model.json").read_text()


def test_sites_whose_weights_differ_are_refused(settings, hospitals):
    grid = LocalGrid.deployed(hospitals, allow_image="path", allow_backbone="weights")
    grid.nodes[grid.members["oslo"]]["backbone_folder"] = tiny_backbone(Path("other"), seed=1)
    with pytest.raises(InputError, match=r"different weights: \w{12} at bergen; \w{12} at oslo"):
        grid.serve(settings | SHORT, "run")


def test_a_site_of_too_few_people_sends_no_sums_of_features(settings, hospitals):
    grid = LocalGrid.deployed(hospitals, allow_image="path", allow_backbone="weights")
    grid.nodes[grid.members["oslo"]]["smallest_count"] = 31
    grid.serve(settings | SHORT, Path("run").absolute())
    answers = [json.loads(reply.content["fairshift"]["json"]) for reply in grid.received]
    sent = {site: own for answer in answers for site, own in answer["statistics"].items()}
    assert sent["oslo"]["backbone"]["fits"] == [{"rows": 0, "totals": [], "squares": 0}]
    assert len(sent["bergen"]["backbone"]["fits"][0]["totals"]) == 32


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": None}, "--backbone reads images"),
        ({"model": "cnn"}, "a backbone model=mlp or logistic"),
        ({"method": "erm", "profile": "paper"}, "no --backbone"),
    ],
)
def test_settings_for_pixels_or_tables_are_refused(change, message, settings):
    with pytest.raises(InputError, match=message):
        plan(settings | change)


@pytest.mark.drill
def test_the_real_resnet18_reads_digits_through_flower():
    """Flower's processes have another home folder, and must find the weights and the features."""
    try:
        Weights.find("resnet18")
    except InputError as error:
        pytest.skip(str(error))
    rows = digits.read()
    rows[:600].to_csv("digits.csv", index=False)
    roles = {"image": "path", "label": "five_or_more", "sensitive": "ink", "image_size": 32}
    # The ink goes with the label, so a method that closes the gap gives up AUROC.
    settings = {"backbone": "resnet18", "method": "fedavg", "clients": 2, "rounds": 8}
    run = fairshift.train("digits.csv", out="run", **roles, **settings)
    assert run.metrics["test"]["auroc"] > 0.97
