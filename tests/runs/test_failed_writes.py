"""Wherever a command's writing fails, the files that it was to replace stay as they were."""

import errno
import io
import itertools
import os
import shlex
import shutil
import stat
from contextlib import contextmanager
from pathlib import Path

import pytest

import fairshift
from fairshift import storage
from fairshift.aggregation.identity import make_identity
from fairshift.runs.journal import Journal
from fairshift.storage import DRAFT
from tests.support.grid import LocalGrid, model_bytes
from tests.support.tables import QUICK, ROLE_FLAGS, ROLES, applicants

pytestmark = pytest.mark.sweep
OUT = Path("out")
ROWS = ["rows.csv", *ROLE_FLAGS]
TINY = [*ROWS, "--engine", "stacked", "--rounds", 1, "--clients", 2]
INTO = ["--out", OUT, "--overwrite"]
SCORED = [*ROWS, "--score", "skill", "--threshold", 0]
COMPARE = ["compare", *TINY, "--seeds", 1, "--jobs", 1, "--out", OUT, "--methods"]
CENTRAL = ["train", *ROWS, "--method", "erm", "--set", "epochs=1", *INTO]
PREDICT = ["predict", "run", "rows.csv", "--out", OUT / "rows.csv", "--overwrite"]
SCHEMA = ["schema", "rows.csv", "--out", OUT / "schema.yaml", "--overwrite"]
TRAINED = ["train", *TINY, "--out", "run"]
COMMANDS = {
    "train": [["train", *TINY, *INTO], ["train", *TINY, *INTO, "--seed", 1]],
    "train centrally": [["audit", *SCORED, *INTO], CENTRAL],
    "adapt": [TRAINED, *(["adapt", "run", "rows.csv", "--select", x, *INTO] for x in (0.3, 0.5))],
    "repair": [["train", *TINY, *INTO], ["repair", *SCORED, "--budget", "dp=0.1", *INTO]],
    "audit": [["audit", *SCORED, *INTO], ["audit", *SCORED, "--site", "city", *INTO]],
    "compare again": [[*COMPARE, "fedavg"], [*COMPARE, "wfds", "--overwrite"]],
    "compare more": [[*COMPARE, "fedavg"], [*COMPARE, "fedavg,wfds", "--resume"]],
    "report": [[*COMPARE, "fedavg"], ["report", OUT]],
    "predict": [TRAINED, PREDICT, [*PREDICT, "--threshold", 0.9]],
    "schema": [SCHEMA, [*SCHEMA, "--drop", "city"]],
    "deploy init": [["deploy", "init", "a", "--out", OUT]],
}
"""The last command of each is the one that fails."""
LONG = "train centrally", "compare again", "compare more"


class FullDisk:
    """Fails the nth opening for writing, new folder, rename or fsync."""

    def __init__(self, patch):
        self.countdown, self.stays_full, self.failed = None, False, False
        for name in ("replace", "rename", "fsync"):
            patch.setattr(os, name, self._failing(getattr(os, name), lambda *_, **__: True))
        patch.setattr(os, "mkdir", self._failing(os.mkdir, lambda at, *_: not os.path.exists(at)))
        writes = lambda file, mode="r", *_, **__: mode[0] in "wax"  # noqa: E731
        patch.setattr("builtins.open", self._failing(open, writes))
        patch.setattr(io, "open", open)

    def _failing(self, function, counts):
        def call(*arguments, **options):
            if self.countdown is not None and counts(*arguments, **options):
                self.countdown -= 1
                if self.countdown == -1 or (self.failed and self.stays_full):
                    self.failed = True
                    raise OSError(errno.ENOSPC, "No space left on device")
            return function(*arguments, **options)

        return call

    @contextmanager
    def after(self, writes):
        self.countdown, self.failed = writes, False
        try:
            yield
        finally:
            self.countdown = None


@pytest.fixture
def disk(monkeypatch):
    applicants(200).to_csv("rows.csv", index=False)
    OUT.mkdir()
    (OUT / "notes.txt").write_text("mine")
    monkeypatch.setattr(os, "fsync", lambda file: None)
    return FullDisk(monkeypatch)


def content():
    paths = [path for path in OUT.rglob("*") if path.is_file() and DRAFT not in path.parts]
    return {path: path.read_bytes() for path in paths}


def fail_each_write(disk, succeeds):
    """Each try starts from the same folder, until one has no write left to fail."""
    before = content()
    shutil.copytree(OUT, "before")
    for writes in itertools.count():
        with disk.after(writes):
            succeeded = succeeds()
        if not disk.failed:
            break
        if not succeeded:
            assert content() == before, f"after {writes} writes"
        shutil.rmtree(OUT)
        shutil.copytree("before", OUT)
    assert succeeded
    assert writes >= 3
    assert (OUT / "notes.txt").read_text() == "mine"
    assert not (OUT / DRAFT).exists()
    assert not any(DRAFT.encode() in text for text in content().values())
    return before


@pytest.mark.drill
@pytest.mark.parametrize(
    "name", [pytest.param(one, marks=pytest.mark.drill) if one in LONG else one for one in COMMANDS]
)
def test_no_failed_write_touches_the_earlier_files(name, disk, cli):
    *earlier, command = COMMANDS[name]
    assert not any(cli(*one).status for one in earlier)
    before = fail_each_write(disk, lambda: cli(*command).status == 0)
    assert (content() == before) == (name == "report")


def test_nor_does_one_of_a_deployments_server(disk, files, no_report):
    def serve(**settings):
        try:
            quick = ROLES | QUICK | {"rounds": 1} | settings
            LocalGrid.deployed(files[:2]).serve(quick, OUT, overwrite=True)
        except OSError:
            return False
        return True

    assert serve()
    assert fail_each_write(disk, lambda: serve(seed=1)) != content()


@pytest.mark.parametrize("command", ["key", "pin"])
def test_a_site_keeps_its_key_and_its_pins(command, disk, cli):
    (OUT / "site.toml").write_text('site = "a"\nserver = "127.0.0.1:9092"')
    cards = [make_identity(Path(site), site, replace=False) for site in "bcd"]
    assert cli("deploy", "key", OUT).status == cli("deploy", "pin", OUT, *cards).status == 0
    words = {"key": ["--replace"], "pin": cards[1:]}[command]
    before = fail_each_write(disk, lambda: cli("deploy", command, OUT, *words).status == 0)
    assert content() != before
    assert stat.S_IMODE((OUT / "identity.key").stat().st_mode) == 0o600


def test_files_that_could_not_be_moved_back_return_when_the_folder_is_next_opened(disk, cli):
    """As after a kill, since nothing more can be written."""
    assert cli("repair", *SCORED, "--budget", "dp=0.1", *INTO).status == 0
    disk.stays_full, torn = True, []

    def repair_and_load():
        status = cli("repair", *SCORED, "--budget", "dp=0.2", *INTO).status
        disk.countdown = None
        torn.append(not (OUT / "model.json").exists())
        fairshift.load(OUT)
        return status == 0

    fail_each_write(disk, repair_and_load)
    assert any(torn)


@pytest.mark.parametrize(
    ("engine", "stop"),
    [
        ("stacked", (Journal, "record")),
        ("stacked", (storage, "_move")),
        pytest.param("flower", (Journal, "record"), marks=pytest.mark.drill),
    ],
)
def test_a_run_that_replaces_another_resumes(engine, stop, disk, cli, monkeypatch):
    settings = ROLES | QUICK | {"seed": 1, "clients": 2}
    unbroken = fairshift.train("rows.csv", **settings)
    assert cli("train", *TINY, *INTO).status == 0
    before, step = content(), getattr(*stop)

    def step_and_stop(*arguments):
        monkeypatch.setattr(*stop, step)
        step(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(*stop, step_and_stop)
    with pytest.raises(KeyboardInterrupt):
        fairshift.train("rows.csv", out=OUT, overwrite=True, **settings)
    assert content() == before
    assert "--resume" in cli("train", *TINY, "--out", OUT).err

    run = fairshift.train(out=OUT, resume=True, engine=engine)
    found, wanted = (one.predict("rows.csv")["score"].tolist() for one in (run, unbroken))
    assert found == pytest.approx(wanted, abs=1e-5)
    assert engine == "flower" or model_bytes(OUT) == model_bytes(unbroken.folder)
    assert f"{run.folder}/config.yaml" in (OUT / "report.html").read_text()
    assert not list(OUT.glob(".*"))


def test_a_comparison_that_replaces_another_goes_on_from_its_own_runs(disk, cli, monkeypatch):
    assert cli(*COMPARE, "fedavg").status == 0
    before, measure, measured = content(), fairshift.pipeline.train.results_of, []

    def fill_the_disk_once(plan):
        measured.append(plan.settings.method)
        if len(measured) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        return measure(plan)

    monkeypatch.setattr("fairshift.pipeline.train.results_of", fill_the_disk_once)
    assert cli(*COMPARE, "wfds,fedprox", "--overwrite").status == 1
    assert content() == before
    assert cli(*COMPARE, "wfds,fedprox").status == 0
    assert measured == ["wfds", "fedprox", "fedprox"]
    assert len(list(OUT.glob("records/*"))) == 2


@pytest.mark.parametrize("command", ["adapt", "repair", "audit"])
def test_only_a_training_is_told_to_resume(command, disk, cli):
    own = ["run", "rows.csv"] if command == "adapt" else SCORED
    words = [command, *own, "--budget", "dp=0.2", "--out"]
    assert cli(*TRAINED).status == 0
    assert cli(*words, OUT).status in (0, 3)
    shutil.copytree("run", "my run")
    for folder in (OUT, Path("my run")):
        (folder / "metrics.json").unlink()  # As a kill left it, in release 0.2.
    train = "train", *TINY, "--out", OUT
    for refused in (
        [*words, OUT],
        [*words, "my run"],
        ["report", OUT],
        train,
        [*train, "--resume"],
    ):
        result = cli(*refused)
        assert (result.status, "--resume" in result.err) == (2, False)
    advice = shlex.split(cli("report", "my run").err.split("`")[1])
    assert cli(*advice[1:]).status == 0
    assert Path("my run/metrics.json").exists()
