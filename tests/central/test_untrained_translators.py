"""FATDM's translators that need no training, and the settings that choose among translators."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fairshift
from fairshift.central.fatdm import Fatdm
from fairshift.central.translators.task import Task
from fairshift.datasets.images import ImageSet
from fairshift.plan import as_stored, resolve
from fairshift.studies.definition import Study
from fairshift.studies.jobs import expand
from tests.central.shifts import ROLES, fading_shortcut, measure, opposite_cells, sources_of
from tests.support import pictures

pytestmark = pytest.mark.usefixtures("no_report")
TURNED = pictures.ROLES | {"rotate": [0, 90, 180], "hold_out": "180", "image_size": 16}
AS_PUBLISHED = "gan", "representation", 0.1


def before_and_after(translator):
    every = np.arange(len(translator.task.cells))
    return translator.task.sources.inputs(every).values.numpy(), translator(every).values.numpy()


def test_moments_give_each_cell_the_mean_and_deviation_of_its_target():
    rows = opposite_cells()
    rows.loc[rows["domain"] == "west", ["x", "w"]] *= 3
    _, translator = Fatdm().start(sources_of(rows))
    before, after = before_and_after(translator)
    for east, west in translator.task.members:
        for own, other in (east, west), (west, east):
            # The cells start about 1.8 apart, and a mean's standard error is 0.02.
            np.testing.assert_allclose(after[own].mean(0), before[other].mean(0), atol=0.04)
            np.testing.assert_allclose(after[own].std(0), before[other].std(0), rtol=0.2)


def test_moments_leave_blanks_and_categories_and_learn_nothing_from_blanks():
    rows = opposite_cells()
    west = rows["domain"] == "west"
    rows = rows.assign(x=rows["x"].mask(west & (rows.index % 2 == 0)), w=rows["w"].mask(west))
    sources = sources_of(rows.assign(kind=np.where(rows.index % 3, "p", "q")))
    translator, _ = Fatdm().start(sources)
    before, after = before_and_after(translator)
    x, w = map(sources.encoding.names.index, "xw")
    blank, every = before[:, x] == 0, np.arange(len(before))
    assert blank.mean() == pytest.approx(0.25, abs=0.05) and not after[blank, x].any()
    assert np.array_equal(after[:, w], before[:, w])
    assert translator(every).codes.equal(sources.inputs(every).codes)
    for east, west in translator.task.members:
        recorded = before[west[~blank[west]], x]
        assert after[east, x].mean() == pytest.approx(recorded.mean(), abs=0.01)


def test_a_number_that_is_constant_at_one_site_goes_to_the_mean_of_the_other():
    rows = opposite_cells()
    rows.loc[rows["domain"] == "east", "x"] = 0.5
    sources = sources_of(rows)
    translator, _ = Fatdm().start(sources)
    x = sources.encoding.names.index("x")
    before, after = before_and_after(translator)
    for east, west in translator.task.members:
        np.testing.assert_allclose(after[east, x], before[west, x].mean(), atol=0.02)
        assert after[west, x].mean() == pytest.approx(before[east[0], x], abs=0.01)
        assert after[west, x].std() < before[west, x].std() / 10


def test_moments_weigh_rows():
    sources = sources_of(opposite_cells())
    before = sources.features.values[sources.rows]
    weights = np.where((sources.domains == 1) & (abs(before[:, 0]) < 1), 0.01, 1)
    _, translator = Fatdm().start(replace(sources, weights=weights))
    _, after = before_and_after(translator)
    for east, west in translator.task.members:
        weighted = np.average(before[west, 0], weights=weights[west])
        assert abs(weighted - before[west, 0].mean()) > 0.1
        assert after[east, 0].mean() == pytest.approx(weighted, abs=0.04)


def test_each_step_draws_evenly_among_the_other_domains_that_have_the_cell():
    rows = fading_shortcut(600)
    rows.loc[(rows["domain"] != "strong") & (rows["y"] == 1), "a"] = 0
    rows.loc[(rows["domain"] == "weak") & (rows["y"] == 0), "a"] = 0
    sources = sources_of(rows)
    task, every = Task.both(sources)[1], np.arange(len(sources.rows))
    first, again, second = (task.targets_at(every, step) for step in (0.1, 0.1, 0.2))
    assert np.array_equal(first, again)
    assert (first != second)[sources.cells < 2].mean() == pytest.approx(0.5, abs=0.1)
    assert sources.names.index("weak") not in first[sources.cells == 2]
    assert np.array_equal(first == sources.domains, sources.cells == 3)


def test_rotation_turns_an_image_to_the_other_source_and_never_to_the_held_out_angle():
    sources = sources_of(pictures.scans(patients=40), **TURNED)
    translator, _ = Fatdm(translator="rotation").start(sources)
    every = np.arange(len(sources.rows))
    before, after = sources.inputs(every).values.numpy(), translator(every, 0.5).values.numpy()
    upright = sources.domains == sources.names.index("0")
    assert np.array_equal(after[upright], np.rot90(before[upright], 1, (2, 3)))
    assert np.array_equal(after[~upright], np.rot90(before[~upright], -1, (2, 3)))


def test_rotation_gives_the_features_of_the_turned_image():
    manifest, backbone = pictures.scans(patients=40), str(Path(pictures.tiny_backbone()).absolute())
    sources = sources_of(manifest, **TURNED, backbone=backbone)
    translator, _ = Fatdm(translator="rotation").start(sources)
    row = np.flatnonzero(sources.domains == sources.names.index("0"))[:1]
    with Image.open(sources.images.paths[sources.rows[row[0]]]) as image:
        image.convert("RGB").resize((16, 16), Image.Resampling.BILINEAR).rotate(90).save(
            "turned.png"
        )
    turned = ImageSet(np.array(["turned.png"]), np.zeros(1), 16)
    expected = sources.encoding.backbone.encode(turned, np.arange(1), backbone)
    np.testing.assert_allclose(translator(row, 0.5).values, expected, atol=1e-5)
    assert not np.allclose(sources.inputs(row).values, expected, atol=0.01)


def test_a_run_says_that_the_rotation_is_told_the_shift():
    manifest, settings = pictures.scans(patients=40), TURNED | {"method": "fatdm", "epochs": 1}
    run = fairshift.train(manifest, out="run", translator="rotation", **settings)
    assert any("is told the shift" in warning for warning in run.metrics["warnings"])
    with Image.open("run/translations.png") as picture:
        assert picture.size == (8 * 16, 3 * 16)
    with pytest.raises(fairshift.InputError, match="not pixels"):
        measure(manifest, translator="moments", **settings)


def test_moments_say_that_they_move_no_category():
    rows = fading_shortcut(300)
    rows = rows.assign(cause=pd.cut(rows["cause"], 3, labels=list("pqr"))).drop(columns="shortcut")
    erm, fatdm = (measure(rows, method=method, epochs=1) for method in ("erm", "fatdm"))
    assert any("this table has none" in warning for warning in fatdm["warnings"])
    assert fatdm["test"]["cross_entropy"] == pytest.approx(erm["test"]["cross_entropy"])


@pytest.mark.parametrize("setting", [{"translator_steps": 5}, {"tell_cell": False}])
def test_a_setting_of_the_gan_is_refused_beside_another_translator(setting):
    with pytest.raises(fairshift.InputError, match="translator=moments trains no network"):
        fairshift.train(
            opposite_cells(100), method="fatdm", translator="moments", **ROLES | setting
        )


def choices(plan):
    return plan.method.translator, plan.method.invariance_layer, plan.method.invariance_weight


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ("moments", "logit", 1)),
        ({"translator_steps": 5}, ("gan", "logit", 1)),
        ({"method": "fatdm-cyclegan"}, ("gan", "logit", 1)),
        ({"invariance_layer": "representation"}, ("moments", "representation", 0.1)),
        (TURNED, AS_PUBLISHED),
        (TURNED | {"backbone": "resnet18"}, AS_PUBLISHED),
        (TURNED | {"translator": "rotation"}, ("rotation", "logit", 0.1)),
        (TURNED | {"translator": "rotation", "profile": "paper"}, ("rotation", *AS_PUBLISHED[1:])),
    ],
)
def test_the_defaults_follow_the_data(given, expected):
    plan = resolve({"method": "fatdm"} | given)
    assert choices(plan) == expected
    assert resolve(plan.flat()) == plan


@pytest.mark.parametrize("stored_format", [1, 2])
def test_what_earlier_releases_stored_keeps_the_published_form(stored_format):
    config = {"method": "fatdm", "invariance_weight": 5}
    assert choices(resolve(as_stored(config, stored_format))) == ("gan", "representation", 5)
    grid = {"method": ["erm", "fatdm", "fatdm-cyclegan"]}
    study = Study.of({"format": stored_format, "data": "adult", "grid": grid}, {}, quick=False)
    (_, *jobs), _ = expand(study)
    assert [choices(job.plan) for job in jobs] == [AS_PUBLISHED] * 2
