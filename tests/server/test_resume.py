"""A run that is broken off and resumed gives the bytes of an unbroken one."""

import json
from contextlib import contextmanager

import pytest

import fairshift
from fairshift.errors import InputError
from fairshift.runs import journal
from tests.support.grid import LocalGrid, history, model_bytes
from tests.support.tables import ROLES

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_report")]
# Multipliers, the best model so far and the last tallies of sites not sampled are all state.
SETTINGS = ROLES | {"budget": "dp=0.1", "fraction": 0.7, "rounds": 5, "local_steps": 2}
ENGINES = {
    "stacked": lambda files, settings, out, **how: fairshift.train(
        files, out=out, engine="stacked", **settings, **how
    ),
    "simulated": lambda files, settings, out, **how: LocalGrid.simulating(2).serve(
        settings | {"data": list(map(str, files))}, out, **how
    ),
    "deployed": lambda files, settings, out, **how: LocalGrid.deployed(files).serve(
        settings, out, **how
    ),
}


@contextmanager
def broken_off(checkpoints):
    """Stops a run after a line of history, and before the checkpoint that belongs to it."""
    write, allowed = journal.write_bytes, iter(range(checkpoints))

    def write_or_stop(path, content):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        write(path, content)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(journal, "write_bytes", write_or_stop)
        patch.setattr(journal, "SECONDS_BETWEEN_CHECKPOINTS", 0)  # One a round, at any speed.
        yield


def outcome(out):
    lines = [line | {"seconds": None} for line in history(out)]
    return model_bytes(out), lines, json.loads((out / "metrics.json").read_text())


@pytest.mark.parametrize("engine", ENGINES)
def test_resuming_gives_the_same_bytes(engine, files, tmp_path):
    train, out = ENGINES[engine], tmp_path / "broken"
    train(files, SETTINGS, tmp_path / "unbroken")
    with broken_off(checkpoints=0):
        train(files, SETTINGS, out)
    with broken_off(checkpoints=3):
        train(files, SETTINGS, out, resume=True)
    (stored,) = journal.Journal(out, journal.Watcher()).state
    assert stored["round"] == 3
    assert stored["state"]["multipliers"].any()

    train(files, {}, out, resume=True)
    assert outcome(out) == outcome(tmp_path / "unbroken")
    assert not (out / "checkpoint.safetensors").exists()


@pytest.mark.parametrize("engine", ENGINES)
def test_changed_rows_are_refused_and_the_checkpoint_is_kept(engine, files, tmp_path):
    train, out = ENGINES[engine], tmp_path / "run"
    with broken_off(checkpoints=1):
        train(files, SETTINGS, out)
    checkpoint = (out / "checkpoint.safetensors").read_bytes()
    files[1].write_text(files[1].read_text().replace("master", "college", 1))
    with pytest.raises(InputError, match="The data of oslo has changed"):
        train(files, {}, out, resume=True)
    assert (out / "checkpoint.safetensors").read_bytes() == checkpoint


def test_a_file_added_to_the_folder_is_named_and_the_run_goes_on_without_it(files, tmp_path):
    train, folder, out = ENGINES["stacked"], files[0].parent, tmp_path / "run"
    with broken_off(checkpoints=1):
        train(folder, SETTINGS, out)
    (folder / "alta.csv").write_text(files[0].read_text())
    with pytest.raises(InputError, match="began without alta, and --resume adds no site"):
        train(folder, {}, out, resume=True)
    assert train(None, {}, out, resume=True).settings["data"] == sorted(map(str, files))


@pytest.mark.parametrize("returns_changed", [False, True])
def test_a_deployment_resumes_while_a_site_is_down(files, tmp_path, returns_changed):
    settings, out = SETTINGS | {"fraction": 1, "rounds": 3}, tmp_path / "run"
    with broken_off(checkpoints=1):
        LocalGrid.deployed(files).serve(settings, out)
    if returns_changed:
        files[1].write_text(files[1].read_text().replace("master", "college", 1))

    def come_back(config, message, reply):
        if message.metadata.message_type == "train":
            grid.offline.clear()
        return reply

    grid = LocalGrid.deployed(files, come_back)
    grid.offline.add("oslo")
    grid.serve({"round_timeout": 0.01}, out, resume=True)
    assert [line["sites"] for line in history(out)] == [3, 2, 2 if returns_changed else 3]


@pytest.mark.parametrize("name", ["checkpoint.safetensors", "history.jsonl"])
def test_a_damaged_checkpoint_is_named(files, tmp_path, name):
    train, out = ENGINES["stacked"], tmp_path / "run"
    with broken_off(checkpoints=1):
        train(files, SETTINGS, out)
    (out / name).write_bytes((out / name).read_bytes()[:40])
    with pytest.raises(InputError, match=f"Cannot resume.*{name}.* --overwrite"):
        train(files, {}, out, resume=True)
