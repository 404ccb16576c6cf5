"""How often a run stores its checkpoint, and what an interruption leaves."""

import json
from pathlib import Path

import pytest

import fairshift
from fairshift.runs import journal
from fairshift.runs.journal import Journal, Watcher
from fairshift.server.fit import Fit
from tests.privacy.private_runs import PRIVATE
from tests.support.grid import LocalGrid, model_bytes
from tests.support.tables import QUICK, ROLES

SETTINGS = ROLES | QUICK | {"rounds": 6}


@pytest.fixture
def stored_rounds(monkeypatch):
    """The rounds that each checkpoint held, where no round is late enough to need one."""
    stored, pack = [], journal.pack
    monkeypatch.setattr(journal, "SECONDS_BETWEEN_CHECKPOINTS", 3600)
    monkeypatch.setattr(journal, "pack", lambda one: stored.append(one["lines"]) or pack(one))
    return stored


def test_a_quick_simulation_stores_its_first_and_last_rounds(table, stored_rounds):
    fairshift.train(table, **SETTINGS)
    assert stored_rounds == [1, 6]


def test_a_slow_one_stores_each(table, stored_rounds, monkeypatch):
    monkeypatch.setattr(journal, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    fairshift.train(table, **SETTINGS)
    assert stored_rounds == [1, 2, 3, 4, 5, 6]


def test_a_run_through_flower_stores_each(table, stored_rounds):
    LocalGrid.simulating(2).serve(SETTINGS | {"data": str(table)}, "run")
    assert stored_rounds == [1, 2, 3, 4, 5, 6]


def test_a_private_run_stores_each(table, stored_rounds):
    fairshift.train(table, **PRIVATE | {"rounds": 6}, clients=2, engine="stacked")
    assert set(stored_rounds) >= {1, 2, 3, 4, 5, 6}


def test_ctrl_c_in_the_middle_of_a_round_stores_the_last_whole_one(
    table, stored_rounds, monkeypatch
):
    absorb = Fit.absorb

    def interrupt(fit, estimate):
        feedback = absorb(fit, estimate)
        if fit.progress.round == 5:
            raise KeyboardInterrupt
        return feedback

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Fit, "absorb", interrupt)
        fairshift.train(table, **SETTINGS, folds=2, out="run")
    assert [fit["round"] for fit in Journal(Path("run"), Watcher()).state] == [4, 4, 4]
    resumed = fairshift.train(table, **SETTINGS, folds=2, out="run", resume=True)
    whole = fairshift.train(table, **SETTINGS, folds=2)
    assert model_bytes(resumed.folder) == model_bytes(whole.folder)


def test_a_killed_run_replays_the_rounds_after_its_checkpoint(table, stored_rounds, monkeypatch):
    write = Journal._write

    def killed_before_the_second(self, content):
        if stored_rounds:
            raise SystemExit
        write(self, content)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Journal, "_write", killed_before_the_second)
        fairshift.train(table, **SETTINGS, out="run")
    resumed = fairshift.train(table, **SETTINGS, out="run", resume=True)
    assert model_bytes(resumed.folder) == model_bytes(fairshift.train(table, **SETTINGS).folder)
    lines = Path("run/history.jsonl").read_text().splitlines()
    assert [json.loads(line)["round"] for line in lines] == [1, 2, 3, 4, 5, 6]
