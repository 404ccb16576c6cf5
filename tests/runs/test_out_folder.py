"""One writer at a time, in any kind of --out folder."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest

import fairshift
from fairshift.errors import InputError
from fairshift.runs import out_folder
from fairshift.runs.journal import Journal
from fairshift.runs.out_folder import COMMAND, WRITER, claim
from tests.support.grid import LocalGrid
from tests.support.tables import QUICK, ROLES

BUSY = "Another fairshift command is writing in .*out"
AUDIT = ROLES | {"score": "skill", "threshold": 0}
WRITERS = {
    "train": lambda table, **how: fairshift.train(table, **ROLES | QUICK, **how),
    "audit": lambda table, **how: fairshift.audit(table, **AUDIT, **how),
    "compare": lambda table, **how: fairshift.compare(
        table, methods=["fedavg"], seeds=1, jobs=1, **ROLES | QUICK, **how
    ),
    "flwr run": lambda table, **how: LocalGrid.simulating(1).serve(
        ROLES | QUICK | {"data": str(table)}, **how
    ),
}


@pytest.mark.parametrize("held", [COMMAND, WRITER])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_second_writer_is_refused_and_disturbs_nothing(table, writer, held):
    with claim("out", "run", locks=[held]):
        for _ in range(2):
            with pytest.raises(InputError, match=BUSY):
                WRITERS[writer](table, out="out", overwrite=True)
        assert [path.name for path in Path("out").iterdir()] == [held]


def test_a_run_cannot_be_resumed_while_it_runs(table, monkeypatch, no_report):
    record, refusals = Journal.record, []

    def record_and_intrude(*arguments):
        record(*arguments)
        with pytest.raises(InputError, match=BUSY) as refusal:
            fairshift.train(out="out", resume=True)
        refusals.append(refusal)

    monkeypatch.setattr(Journal, "record", record_and_intrude)
    run = WRITERS["train"](table, out="out")
    assert len(refusals) == run.settings["rounds"]
    assert not list(run.folder.glob(".*"))


def test_the_folder_of_a_killed_process_is_free_at_once():
    script = "from fairshift.runs.out_folder import claim\n"
    script += "with claim('out', 'run'): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match=BUSY), claim("out", "run"):
            pass
        holder.kill()
    with claim("out", "run") as folder:
        assert folder.path == Path("out").absolute()
    assert not list(Path("out").iterdir())


def test_a_deployments_server_writes_for_its_command_once_the_last_one_has_stopped(
    files, monkeypatch, no_report
):
    began, stop = threading.Event(), threading.Event()

    def earlier_server():
        with claim("out", "run", locks=[WRITER]):
            began.set()
            stop.wait()

    with claim("out", "run", locks=[COMMAND]), monkeypatch.context() as patch:
        threading.Thread(target=earlier_server, daemon=True).start()
        began.wait()
        patch.setattr(out_folder, "HANDOVER_SECONDS", 0)
        with pytest.raises(InputError, match=BUSY):
            LocalGrid.deployed(files).serve(ROLES | QUICK, "out")
        patch.setattr(out_folder, "HANDOVER_SECONDS", 60)
        threading.Timer(0.1, stop.set).start()
        LocalGrid.deployed(files).serve(ROLES | QUICK, "out")
    assert Path("out/metrics.json").exists()


def test_runs_begun_in_the_same_second_get_a_folder_each(monkeypatch):
    monkeypatch.setattr(out_folder.time, "strftime", lambda form: "now")
    with claim(None, "run", name="own:Mine") as one, claim(None, "run", name="mine") as other:
        assert (one.path.name, other.path.name) == ("now-mine", "now-mine-2")
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("file", "refused"),
    [
        ("study.json", ["run", "audit"]),
        ("model.json", ["audit", "study"]),
        ("checkpoint.safetensors", ["audit", "study"]),
        ("metrics.json", ["study"]),
        ("report.html", []),
    ],
)
@pytest.mark.parametrize("kind", ["run", "audit", "study"])
def test_overwrite_replaces_no_model_or_study_with_something_else(file, refused, kind):
    Path(file).touch()
    with pytest.raises(InputError, match=" holds "), claim(".", kind):
        pass
    if kind in refused:
        with pytest.raises(InputError, match=r"another --out\.$"), claim(".", kind, overwrite=True):
            pass
    else:
        with claim(".", kind, overwrite=True):
            assert Path(file).exists()
