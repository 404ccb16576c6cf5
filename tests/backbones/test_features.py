"""Where weights come from, and the cache of features."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from PIL import Image

from fairshift import limits
from fairshift.backbones.features import Embedder
from fairshift.backbones.weights import Weights
from fairshift.datasets.images import ImageSet
from fairshift.errors import InputError
from tests.support.pictures import scans, tiny_backbone


@pytest.fixture
def paths():
    scans(patients=3)
    tiny_backbone()
    return [f"scans/images/{number}.png" for number in range(6)]


@pytest.fixture
def computed(monkeypatch):
    """The rows that have gone through the network."""
    rows, compute = [], Embedder._compute
    monkeypatch.setattr(
        Embedder, "_compute", lambda own, row: rows.append(row) or compute(own, row)
    )
    return rows


def features(paths, angle=0, size=32, backbone="weights"):
    images = ImageSet(np.array(paths, object), np.full(len(paths), angle), size)
    return Embedder(images, Weights.find(backbone)).features(np.arange(len(paths)))


def test_an_image_is_computed_once_whatever_its_name_or_place(paths, computed):
    first = features(paths)
    shutil.copy(paths[0], "moved.png")
    shutil.copytree("weights", "copied")
    again = features([paths[3], "moved.png"], backbone="copied")
    assert len(computed) == 6 and np.array_equal(again, first[[3, 0]])


@pytest.mark.parametrize("change", ["content", "colour", "angle", "size", "weights"])
def test_whatever_changes_the_features_misses_the_cache(change, paths):
    Image.new("RGB", (16, 16), (100, 100, 100)).save(paths[0])
    before = features(paths[:1])
    if change == "weights":
        tiny_backbone(seed=1)
    # The second is as bright as the first grey.
    if colour := {"content": (90, 90, 90), "colour": (159, 70, 100)}.get(change):
        Image.new("RGB", (16, 16), colour).save(paths[0])
    options = {"angle": {"angle": 30}, "size": {"size": 48}}.get(change, {})
    after = features(paths[:1], **options)
    shutil.rmtree("cache")
    assert np.array_equal(after, features(paths[:1], **options))
    assert not np.allclose(after, before)


def test_writers_at_once_get_the_same_features(paths):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(features, [paths, paths[::-1]] * 2))
    shutil.rmtree("cache")
    alone = features(paths)
    assert all(map(np.array_equal, found, [alone, alone[::-1]] * 2))


def test_broken_images_are_named_and_the_others_kept(paths, computed):
    Path(paths[1]).write_text("no image")
    Path(paths[4]).write_text("nor this")
    with pytest.raises(InputError, match=r"2 of the images cannot be read.*1\.png.*4\.png"):
        features(paths)
    computed.clear()
    features([paths[0], paths[5]])
    assert not computed


def test_a_damaged_cache_is_named(paths):
    features(paths)
    (cache,) = Path("cache/features").iterdir()
    cache.write_text("rubbish" * 100)
    with pytest.raises(InputError, match=f"Delete it.*{cache.name}"):
        features(paths)


def test_too_many_features_are_refused_before_any_is_computed(paths, computed, monkeypatch):
    monkeypatch.setattr(limits, "CELLS", 6 * 32 - 1)
    with pytest.raises(InputError, match="192 image features are more than the limit"):
        features(paths)
    assert not computed


def test_a_hub_name_is_downloaded_once(monkeypatch):
    asked, file = [], Path(tiny_backbone(), "model.safetensors")
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda *name: asked.append(name) or file
    )
    found = {Weights.find(name).sha256 for name in ("resnet18", "timm/resnet18.a1_in1k", "weights")}
    assert asked == [("timm/resnet18.a1_in1k", "model.safetensors")] and len(found) == 1


def test_without_a_network_the_error_names_the_remedy(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    with pytest.raises(InputError, match=r"a1_in1k/resolve/main/model.safetensors in a folder"):
        Weights.find("resnet18")


@pytest.mark.parametrize("name", ["resnet19", "google/vit-base-patch16-224", "."])
def test_any_other_name_must_be_a_folder_of_weights(name):
    with pytest.raises(InputError, match=r"must be resnet18, .* or a folder .* Cannot open"):
        Weights.find(name)
