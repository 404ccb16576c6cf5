"""Manifests, the decoding of pixels, and sites of images."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image

import fairshift
from fairshift.datasets import digits, images
from fairshift.errors import InputError
from fairshift.pipeline import train as workflow
from fairshift.plan import resolve
from fairshift.sites.loading import load_sites
from tests.support.pictures import ROLES, scans

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


def pixels(path, angle=0, size=16):
    """From 0 to 255."""
    values, _ = images.ImageSet(np.array([path]), np.array([angle]), size).take(np.array([0]))
    return ((values[0, 0] + 1) * 127.5).round()


def plan(data, **settings):
    return resolve(ROLES | {"data": str(data), "image_size": 16, "engine": "stacked"} | settings)


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("grey.png", RAMP),
        ("colour.png", np.dstack([RAMP] * 3)),
        ("sixteen-bits.png", RAMP.astype(np.uint16) * 257),
        ("twelve-bits.png", RAMP.astype(np.uint16) * 16),
        ("signed.tif", RAMP.astype(np.int32) * 8 - 1000),
        ("fractions.tif", RAMP.astype(np.float32) / 512),
    ],
)
def test_every_depth_of_pixel_reads_alike(name, stored):
    Image.fromarray(stored).save(name)
    assert np.array_equal(pixels(name), RAMP)


def test_a_cameras_orientation_is_applied():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    Image.fromarray(np.rot90(RAMP, 2)).save("upside-down.png", exif=exif)
    assert np.array_equal(pixels("upside-down.png"), RAMP)


def test_rotation_is_anticlockwise_and_any_shape_becomes_square():
    Image.fromarray(RAMP).save("ramp.png")
    assert np.array_equal(pixels("ramp.png", 90), np.rot90(RAMP))
    Image.new("L", (300, 200), 77).save("wide.jpg")
    assert np.array_equal(pixels("wide.jpg", size=80), np.full((80, 80), 77))


def test_a_changed_file_is_read_again():
    for shade in (10, 200):
        Image.new("L", (shade, shade), shade).save("scan.png")
        assert pixels("scan.png").mean() == shade


def test_images_are_read_on_demand_and_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(images, "CACHE_BYTES", 3 * 80**2)
    paths = np.array([f"{number}.png" for number in range(10)])
    collection = images.ImageSet(paths, np.zeros(10), 80)
    for number, path in enumerate(paths[:8]):
        Image.new("L", (4, 4), number).save(path)
    values, _ = collection.take(np.arange(8))
    assert ((values + 1) * 127.5).mean((1, 2, 3)) == pytest.approx(range(8), abs=1e-3)
    assert len(collection._cache) == 3


def test_missing_and_broken_images_are_named_before_training(cli):
    manifest = scans(patients=20)
    Path("scans/images/3.png").unlink()
    Path("scans/images/5.png").write_text("no image")
    Path("scans/images/7.png").write_bytes(Path("scans/images/7.png").read_bytes()[:100])
    Image.fromarray(np.full((4, 4), np.nan, np.float32)).save("scans/images/9.png", "TIFF")
    flags = [f"--{role}={column}" for role, column in ROLES.items()]
    result = cli("train", manifest, *flags, "--method=erm", "--clients=1", "--out=run")
    assert result.status == 2 and not Path("run").exists()
    assert "4 of the images cannot be read" in result.err
    assert all(f"{number}.png" in result.err for number in (3, 5, 7, 9))


@pytest.mark.parametrize(
    "sites", [{"rotate": [0, 15, 30]}, {"site": "age:45,70"}, {"clients": 3, "folds": 2}]
)
def test_a_patient_stays_on_one_side_of_every_split(sites):
    loaded = load_sites(plan(scans(), **sites).settings)
    places = pd.concat(
        pd.DataFrame({"patient": site.rows // 2, "site": site.name, "part": site.parts(0)})
        for site in loaded
    )
    kinds = places.groupby("patient").nunique()
    assert len(places) == 120 and places["part"].nunique() == 3
    assert kinds["part"].max() == 1
    if "rotate" in sites:
        assert kinds["site"].max() == 1
        for site in loaded:
            assert site.source.images.angles[site.rows].tolist() == [int(site.name)] * 40


@pytest.mark.parametrize("method", ["fedavg", "wfds", "erm"])
def test_both_families_learn_from_images(method):
    length = {"epochs": 2} if method == "erm" else {"rounds": 2, "learning_rate": 0.05}
    settings = {"site": "age:45,70", "hold_out": "70-up", "batch_size": 8, "local_steps": 4}
    metrics = workflow.results_of(plan(scans(), method=method, **settings, **length))
    assert metrics["test"]["auroc"] > 0.95


@pytest.mark.slow
def test_a_saved_model_scores_a_manifest_from_another_folder():
    settings = {"method": "erm", "image_size": 16, "batch_size": 16, "epochs": 4}
    fairshift.train(scans(), out="run", **ROLES, **settings)
    fresh = scans(Path("elsewhere"), patients=10, seed=1)
    rows = pd.read_csv(fresh)
    rows[["path"]].replace("/", r"\\", regex=True).to_csv(fresh, index=False)
    predicted = fairshift.load("run").predict(fresh)["prediction"]
    assert predicted.astype(int).tolist() == rows["effusion"].tolist()


def test_rotation_needs_images(table):
    with pytest.raises(InputError, match="give --image too"):
        resolve({"data": str(table), "rotate": "0,30"})


@pytest.mark.slow
def test_digits_have_the_documented_shortcut_and_can_be_learnt(monkeypatch):
    monkeypatch.setenv("FAIRSHIFT_DATA", "cache")
    rows = digits.read()
    faint = rows["ink"] == "faint"
    assert faint.groupby(rows["five_or_more"]).mean().tolist() == pytest.approx(
        [0.7, 0.3], abs=0.04
    )
    assert (
        pixels(rows["path"][faint].iloc[0]).max()
        <= 140
        < pixels(rows["path"][~faint].iloc[0]).max()
    )
    metrics = workflow.results_of(resolve({"data": "digits", "method": "erm", "hold_out": "15"}))
    assert metrics["test"]["accuracy"] > 0.8
