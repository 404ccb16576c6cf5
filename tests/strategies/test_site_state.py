"""The manual's SCAFFOLD and q-FedAvg: a state at each site, and sums of a method's own."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.special import expit

import fairshift
from fairshift.client.draws import TrainingRows, draw_batches
from fairshift.errors import InputError, RunError
from fairshift.pipeline import train as workflow
from fairshift.plan import resolve
from fairshift.server.network import NetworkTrainer
from fairshift.sites.splits import Part
from tests.support.grid import LocalGrid, history, model_bytes, round_of
from tests.support.tables import ROLES

MANUAL = (Path(__file__).parents[2] / "docs/extending.md").read_text("utf-8")
SCAFFOLD, Q_FEDAVG = METHODS = "scaffold:Scaffold", "qfedavg:QFedAvg"
SETTINGS = ROLES | {"rounds": 3, "local_steps": 2, "batch_size": 16, "precision": "float64"}
SETTINGS |= {"model": "logistic", "drop": "degree", "selection": "last"}

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("no_report")]


@pytest.fixture(autouse=True)
def _the_manuals_modules(monkeypatch, tmp_path):
    for name, code in re.findall(r"```python\n# (scaffold|qfedavg)\.py\n(.*?)```", MANUAL, re.S):
        (tmp_path / f"{name}.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)


def flat(weights):
    return np.r_[weights["encoder.0.weight"].ravel(), weights["encoder.0.bias"].ravel()]


def trained(out):
    return flat(load_file(Path(out, "model.safetensors")))


def by_hand(plan):
    """Both papers' updates for a logistic model. Only the rows and the draws are borrowed."""
    aggregator, settings = workflow.in_this_process(plan), plan.settings
    setup = workflow.check(aggregator, plan)
    rows = workflow.pooled_rows(aggregator, setup)
    x, y = np.c_[rows.features.values, np.ones(len(rows.cells))], rows.cells % 2
    w = flat(NetworkTrainer(aggregator, plan, setup).fits[0].progress.weights)
    counts, starts = rows.counts[0, :, Part.TRAIN], rows.starts[0, :, Part.TRAIN]
    sizes, is_scaffold = counts.sum((1, 2)), settings.method == SCAFFOLD
    own, shared = np.zeros((len(sizes), len(w))), np.zeros(len(w))
    for number in range(1, settings.rounds + 1):
        rate = settings.local_rate(number)
        drawn = draw_batches(TrainingRows(setup.sites, starts, counts), settings, number)[0]
        local = np.tile(w, (len(sizes), 1))
        for step in drawn:
            for site, batch in enumerate(step):
                gradient = x[batch].T @ (expit(x[batch] @ local[site]) - y[batch]) / len(batch)
                local[site] -= rate * (gradient + shared - own[site])
        if is_scaffold:
            own = own - shared + (w - local) / (len(drawn) * rate)
            shared, w = sizes @ own / sizes.sum(), sizes @ local / sizes.sum()
            continue
        losses = np.logaddexp(0, x @ w) - y * (x @ w)
        loss = np.array([losses[a : a + n].mean() for a, n in zip(starts, sizes, strict=True)])
        delta = (w - local) / rate
        h = 2 * loss * (delta**2).sum(1) + loss**2 / rate
        w = w - (sizes * loss**2) @ delta / (sizes @ h)
    return w


def settings_of(method):
    return SETTINGS | {"method": method} | ({"q": 2} if method == Q_FEDAVG else {})


def deployed(files, tamper=None):
    allowed = {"allow_method": list(METHODS)}
    return LocalGrid(
        [{"site": f.stem, "data": str(f), "folder": f.stem} | allowed for f in files], tamper=tamper
    )


@pytest.mark.parametrize("method", METHODS)
def test_every_engine_gives_the_rounds_worked_by_hand(files, method):
    settings = settings_of(method) | {"data": list(map(str, files))}
    expected = pytest.approx(by_hand(resolve(settings)), abs=1e-10)
    for secure in False, True:
        fairshift.train(**settings, engine="stacked", secure=secure, out=f"stacked-{secure}")
        LocalGrid.simulating(2).serve(settings | {"secure": secure}, f"simulated-{secure}")
        assert trained(f"stacked-{secure}") == expected
        assert trained(f"simulated-{secure}") == expected
    deployed(files).serve(settings_of(method), "deployed")
    assert trained("deployed") == expected


def test_the_correction_changes_the_model(files):
    settings = SETTINGS | {"engine": "stacked", "server_optimizer": "average"}
    plain, corrected = (fairshift.train(files, **settings, method=m) for m in ("fedavg", SCAFFOLD))
    assert abs(trained(plain.folder) - trained(corrected.folder)).max() > 1e-4


@pytest.mark.parametrize("changes", [{"folds": 2}, {"fraction": 0.5}, {"budget": "dp=0.1"}])
def test_engines_agree_beside_other_features(files, changes):
    settings = settings_of(SCAFFOLD) | changes | {"data": list(map(str, files))}
    fairshift.train(**settings, engine="stacked", out="stacked")
    LocalGrid.simulating(3).serve(settings, "simulated")
    assert trained("simulated") == pytest.approx(trained("stacked"), abs=1e-10)


def losing(round_number, site=None):
    def tamper(config, message, reply):
        is_lost = round_of(message) == round_number and site in (None, config.get("site"))
        return None if is_lost else reply

    return tamper


@pytest.mark.parametrize("simulated", [False, True])
def test_a_resumed_run_goes_back_to_the_checkpoints_state(files, simulated):
    """The sites have finished round 3, and the server has not heard of it."""
    settings = settings_of(SCAFFOLD) | ({"data": list(map(str, files))} if simulated else {})

    def grid(tamper=None):
        return LocalGrid.simulating(2, tamper=tamper) if simulated else deployed(files, tamper)

    grid().serve(settings, "unbroken")
    with pytest.raises(RunError, match="After round 2"):
        grid(losing(3)).serve(settings, "broken")
    grid().serve(settings, "broken", resume=True)
    assert model_bytes(Path("broken")) == model_bytes(Path("unbroken"))


def test_a_site_whose_reply_is_lost_does_not_count_that_round(files):
    def away(config, message, reply):
        offline.offline = {"oslo"} if round_of(message) == 1 else set()
        return reply

    offline = deployed(files, away)
    offline.serve(settings_of(SCAFFOLD), "offline")
    deployed(files, losing(2, "oslo")).serve(settings_of(SCAFFOLD), "lost")
    assert model_bytes(Path("lost")) == model_bytes(Path("offline"))


def test_a_deployed_state_stays_in_the_sites_folder(files):
    def forget(config, message, reply):
        if config["site"] == "oslo" and round_of(message) == 2:
            shutil.rmtree("oslo/state")
            assert len(list(Path("bergen/state").iterdir())) == 1
        return reply

    grid = deployed(files, forget)
    grid.serve(settings_of(SCAFFOLD), "run")
    assert not list(Path("bergen/state").iterdir())  # The run has been delivered.
    assert all('"site_states": {}' in reply.content["fairshift"]["json"] for reply in grid.received)
    assert "lost the method's state of round 2" in history(Path("run"))[-1]["left_out"]["oslo"]


class Undeclared(fairshift.FedAvg):
    def finish_site(self, update):
        return update.state, {"rows": update.rows}


def test_a_sum_that_is_not_declared_is_refused(files):
    with pytest.raises(InputError, match="not as its sum_shapes says"):
        fairshift.train(files, **SETTINGS, engine="stacked", method=f"{__name__}:Undeclared")
