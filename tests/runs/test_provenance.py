"""A run that goes on says what it reuses, and names the file that is at fault."""

import sys
from pathlib import Path
from types import ModuleType

import pytest

import fairshift
from fairshift.errors import InputError
from fairshift.plan import resolve
from fairshift.runs.journal import Journal, Watcher
from fairshift.runs.provenance import Provenance
from tests.support.tables import QUICK, ROLES, applicants


def test_a_method_that_has_no_file_is_known_by_its_code(monkeypatch):
    def digests(step):
        notebook = ModuleType("__main__")
        code = f"import fairshift\nclass Own(fairshift.FedAvg):\n def step(self): return {step}"
        exec(code, vars(notebook))
        monkeypatch.setitem(sys.modules, "__main__", notebook)
        return Provenance().digests(resolve({"method": "__main__:Own"}))

    assert digests(1) == digests(1) != digests(2)


def test_a_method_in_the_running_script_is_known_by_that_file(monkeypatch):
    script = ModuleType("__main__")
    script.__file__, script.Own = "script.py", fairshift.FedAvg
    monkeypatch.setitem(sys.modules, "__main__", script)
    found = []
    for text in ("STEP = 1", "STEP = 20"):
        Path("script.py").write_text(text)
        found.append(Provenance().digests(resolve({"method": "__main__:Own"})))
    assert found[0] != found[1]


def test_a_backbone_in_a_folder_is_known_by_its_weights():
    def digests(weights):
        Path("own/model.safetensors").write_bytes(weights)
        return Provenance().digests(resolve({"data": "digits", "backbone": "./own"}))

    Path("own").mkdir()
    assert digests(b"one") == digests(b"one") != digests(b"other")


def test_resuming_says_that_a_run_had_finished_and_what_has_changed(table, caplog, no_report):
    applicants(50).to_csv("public.csv", index=False)
    fairshift.train(table, out="run", method="wfds", reference="public.csv", **ROLES | QUICK)
    fairshift.train(out="run", resume=True)
    assert "had finished already" in caplog.text
    assert "has changed" not in caplog.text
    applicants(60).to_csv("public.csv", index=False)
    fairshift.train(out="run", resume=True)
    assert "changed since the run began: reference" in caplog.text


@pytest.mark.parametrize(
    ("history", "line"),
    [(None, 1), (b"", 1), (b'{"round": 1}\n', 2), (b'{"round": 1}\n{"rou', 2), (b"\xff\n3\n", 1)],
)
def test_a_damaged_history_is_not_blamed_on_the_checkpoint(table, history, line, monkeypatch):
    record = Journal.record

    def stop_after_two(journal, *arguments):
        record(journal, *arguments)
        if len(journal.history) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Journal, "record", stop_after_two)
    with pytest.raises(KeyboardInterrupt):
        fairshift.train(table, out="run", **ROLES | QUICK)
    path = Path("run/history.jsonl")
    path.unlink() if history is None else path.write_bytes(history)
    with pytest.raises(InputError, match=f"line {line} of run/history.jsonl is damaged"):
        Journal(Path("run"), Watcher())
