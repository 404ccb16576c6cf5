"""Stage 1 of FATDM: what the GANs learn, and how they are kept."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from fairshift.central.fatdm import Fatdm, FatdmCycleGan
from fairshift.central.translators import gan
from fairshift.central.translators.cyclegan import Replay
from fairshift.central.translators.recipe import Recipe
from fairshift.central.translators.stargan import StarGan
from fairshift.errors import InputError, RunError
from fairshift.methods import import_object
from fairshift.plan import resolve
from fairshift.storage import read_json
from tests.central.shifts import ROLES, fading_shortcut, measure, opposite_cells, sources_of
from tests.support import pictures

BOTH = pytest.mark.parametrize("kind", [Fatdm, FatdmCycleGan])


def misses(translated, columns):
    """For each cell of each domain, how far its rows' mean lands from its target's."""
    task, positions = translated.task, np.arange(len(translated.rows))
    before, after = task.rows(positions).numpy(), translated(positions).values.numpy()
    return [
        abs(after[own].mean(0) - before[other].mean(0))[columns].max()
        for pair in task.members
        for own, other in (pair, pair[::-1])
    ]


@pytest.mark.drill
@pytest.mark.parametrize("name", ["fatdm", "fatdm-cyclegan"])
def test_cells_that_move_in_opposite_directions_each_reach_their_target(name):
    method = resolve({"method": name, "translator": "gan"} | ROLES).method
    by_label, by_both = method.start(sources_of(opposite_cells()))
    x = by_label.task.sources.encoding.names.index("x")
    # Each cell starts 1.94 standard deviations from its target.
    assert max(misses(by_label, [x])) < 0.3
    assert max(misses(by_both, [0, 1])) < 0.3


@pytest.mark.slow
def test_networks_that_are_not_told_the_cell_match_the_mixture_only():
    by_label, _ = Fatdm(translator="gan", tell_cell=False, translator_steps=400).start(
        sources_of(opposite_cells())
    )
    assert min(misses(by_label, [by_label.task.sources.encoding.names.index("x")])) > 1


@pytest.mark.slow
@pytest.mark.parametrize("gan", [{}, {"translator_steps": 500}])
def test_fatdm_beats_erm_where_a_shortcut_turns_round(gan):
    rows = fading_shortcut()
    erm, evaded, usual, firm = (
        measure(rows, hold_out="unseen", **settings)["test"]["accuracy"]
        for settings in (
            {"method": "erm"},
            {"method": "fatdm", "invariance_layer": "representation", "invariance_weight": 10}
            | gan,
            {"method": "fatdm"} | gan,
            {"method": "fatdm", "invariance_weight": 10} | gan,
        )
    )
    # The cause alone gives 0.84.
    assert max(erm, evaded) + 0.3 < usual < 0.8 < firm


@pytest.mark.drill
def test_the_small_profile_learns_to_turn_an_image():
    settings = pictures.ROLES | {"rotate": [0, 30], "image_size": 16}
    sources = sources_of(pictures.scans(), **settings)
    method = resolve(settings | {"method": "fatdm"}).method
    translated, positions = method.start(sources)[0], np.arange(len(sources.rows))
    turned = replace(sources.features, angles=30 - sources.features.angles).take(sources.rows)[0]
    before, after = (
        np.mean((own.values.numpy() - turned) ** 2)
        for own in (sources.inputs(positions), translated(positions))
    )
    assert after < 0.6 * before


def test_the_gradient_penalty_of_a_linear_critic():
    translator = StarGan(gan.Task.both(sources_of(opposite_cells(100)))[0], Recipe())
    del translator.critics
    translator.critics = lambda rows, told: (rows @ torch.tensor([3.0, 4.0]), None)
    assert translator.gradient_penalty(torch.ones(5, 2), None).item() == (5 - 1) ** 2


def test_the_replay_buffer_shows_earlier_fakes_with_their_own_conditions():
    replay, random, earlier = Replay(50, (1,), 1), np.random.default_rng(0), []
    for step in range(100):
        rows, told = replay(
            torch.full((10, 1), step * 1.0), torch.full((10, 1), -step * 1.0), random
        )
        assert torch.equal(rows, -told)
        earlier.append((rows < step).float().mean())
    assert earlier[0] == 0
    assert np.mean(earlier[50:]) == pytest.approx(0.5, abs=0.06)


@BOTH
def test_a_row_goes_only_to_a_domain_that_has_its_cell(kind):
    rows = fading_shortcut(400)
    rows.loc[(rows["domain"] != "strong") & (rows["y"] == 1), "a"] = 0
    rows.loc[rows["domain"] == "weak", "y"] = 0
    sources = sources_of(rows)
    _, translated = kind(translator="gan", translator_steps=8).start(sources)
    targets, alone = translated.task.targets, sources.cells == 3
    assert set(zip(targets, sources.cells, strict=True)) <= set(
        zip(sources.domains, sources.cells, strict=True)
    )
    assert np.array_equal(targets == sources.domains, alone)
    positions = np.arange(len(alone))
    unmoved = (translated(positions).values == sources.inputs(positions).values).all(1)
    assert np.array_equal(unmoved, alone)


def test_a_translated_category_is_one_of_its_own_column_and_stays_for_the_logit(table):
    sources = sources_of(table, label="hired", sensitive="sex", clients=2)
    method = Fatdm(translator="gan", translator_steps=2, invariance_layer="representation")
    translated, _ = method.start(sources)
    positions = np.arange(len(sources.rows))
    before, after = sources.inputs(positions).codes, translated(positions).codes
    sizes = torch.tensor(translated.task.layout.categories)
    assert ((after >= sizes.cumsum(0) - sizes) & (after < sizes.cumsum(0))).all()
    assert 0.95 < (before == after).float().mean() < 1
    on_the_logit, _ = Fatdm(translator="gan", translator_steps=2).start(sources)
    assert on_the_logit(positions).codes.equal(before)
    assert on_the_logit(positions).values.equal(translated(positions).values)


def test_a_sweep_shares_its_translators_and_other_rows_do_not(cache, monkeypatch):
    rows, brief = fading_shortcut(200), {"method": "fatdm", "translator_steps": 2, "epochs": 1}
    measure(rows, **brief)
    with monkeypatch.context() as patch:
        patch.delattr(gan.Gan, "learn")
        measure(rows, **brief, fairness_weight=5, invariance_weight=1, sequential=True)
    assert len(list(cache.iterdir())) == 1
    measure(rows, **brief, seed=1)
    measure(rows, **brief, tell_cell=False)
    measure(rows.assign(cause=rows["cause"] ** 3), **brief)
    assert len(list(cache.iterdir())) == 4


@BOTH
def test_an_interrupted_stage_goes_on_to_the_same_translations(kind, monkeypatch):
    monkeypatch.setattr(gan, "STEPS_BETWEEN_CHECKPOINTS", 4)
    sources, method, steps = (
        sources_of(opposite_cells(200)),
        kind(translator="gan", translator_steps=12),
        [],
    )
    whole = [own.rows.tobytes() for own in method.start(sources)]

    def stop_once(line):
        steps.append(line["translator_step"])
        if len(steps) == 2:
            raise KeyboardInterrupt

    monkeypatch.setenv("FAIRSHIFT_DATA", "another-cache")
    with pytest.raises(KeyboardInterrupt):
        method.start(replace(sources, report=stop_once))
    assert [own.rows.tobytes() for own in method.start(replace(sources, report=stop_once))] == whole
    assert steps == [4, 8, 12] * 2


@pytest.mark.parametrize("ending", [".npy", ".safetensors"])
def test_a_damaged_cache_is_named(ending, cache):
    sources, method = sources_of(opposite_cells(100)), Fatdm(translator="gan", translator_steps=2)
    method.start(sources)
    (stored,) = cache.glob("*/label.npy")
    content = stored.with_suffix(ending).read_bytes()
    stored.unlink()
    stored.with_suffix(ending).write_bytes(content[:200])
    with pytest.raises(InputError, match=f"label{ending} is damaged .* Delete its folder"):
        method.start(sources)


def test_a_diverging_translator_is_an_error_with_a_remedy():
    with pytest.raises(RunError, match="lower translator_learning_rate"):
        Fatdm(translator="gan", translator_steps=8, translator_learning_rate=1e30).start(
            sources_of(opposite_cells(100))
        )


def test_the_run_folder_gets_the_means_of_a_table():
    sources = sources_of(opposite_cells(400))
    by_label, _ = Fatdm(translator="gan", translator_steps=2).start(
        replace(sources, folder=Path("run"))
    )
    positions = np.arange(len(sources.rows))
    before, after = sources.inputs(positions).values[:, 0], by_label(positions).values[:, 0]
    home, sent = ((sources.domains == domain) & (sources.cells % 2 == 1) for domain in (0, 1))
    expected = [before[home].mean(), before[sent].mean(), after[sent].mean()]
    points = read_json(Path("run/translations.json"))["means"][0]
    assert pytest.approx(list(map(float, expected)), abs=1e-4) in points


@pytest.mark.slow
def test_the_run_folder_gets_a_picture_of_images():
    sources = sources_of(pictures.scans(), **pictures.ROLES, rotate=[0, 90], image_size=16)
    Fatdm(translator="gan", translator_steps=2).start(replace(sources, folder=Path("run")))
    with Image.open("run/translations.png") as picture:
        assert picture.size == (8 * 16, 3 * 16)
        first = np.asarray(picture)[:16, :16] / 127.5 - 1
    np.testing.assert_allclose(first, sources.inputs(np.array([0])).values[0, 0], atol=0.01)
    real, *sent = read_json(Path("run/translations.json"))["sites"]
    assert real[0] == sources.names[sources.domains[0]] != sent[0][0]


@BOTH
def test_a_translator_draws_rows_by_their_weights(kind, monkeypatch):
    sources, seen, rows = sources_of(opposite_cells()), [], gan.Task.rows
    weights = np.where(np.arange(len(sources.rows)) % 2, 9.0, 1.0)
    task = gan.Task.both(replace(sources, weights=weights))[0]
    monkeypatch.setattr(gan.Task, "rows", lambda task, at: seen.extend(at) or rows(task, at))
    recipe = Recipe(translator_steps=10, translator_width=4, translator_batch_size=64)
    list(import_object(kind.gan)(task, recipe).learn(0))
    assert np.mean(np.array(seen) % 2) == pytest.approx(0.9, abs=0.04)
