"""How `deploy up` keeps a service, tried on small programs of the test's own."""

from contextlib import closing
from pathlib import Path

import psutil

from fairshift.deploy import local
from fairshift.deploy.services import Service
from tests.deploy.harness import until


def test_a_service_that_dies_is_restarted_without_its_children(monkeypatch, capsys):
    monkeypatch.setattr(local, "RESTART_SECONDS", 0)
    service = Service("sleeper", ["sh", "-c", "sleep 600 & wait"])
    with open("log", "ab") as log, closing(local._kept(service, Path(), log)) as kept:
        first = next(kept)
        (child,) = until(psutil.Process(first.pid).children, 0.01)
        first.kill()
        first.wait()
        second = next(kept)
        assert second.poll() is None
        until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, 0.01)
    assert second.returncode == -15
    assert "sleeper ended with status -9" in capsys.readouterr().out


def test_a_long_log_is_set_aside(monkeypatch):
    monkeypatch.setattr(local, "LOG_BYTES", 5)
    script = "echo earlier; until test -e go; do sleep 0.01; done; echo next; exec sleep 600"
    service = Service("talker", ["sh", "-c", script])
    with open("log", "ab") as log, closing(local._kept(service, Path(), log)) as kept:
        until(lambda: next(kept) and Path("log.1").exists(), 0.01)
        Path("go").touch()
        assert until(Path("log").read_text, 0.01) == "next\n"
    assert Path("log.1").read_text() == "earlier\n"
