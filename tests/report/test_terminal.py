import io
import re

import pytest
from rich.console import Console

import fairshift
from fairshift.report import progress
from tests.report.pages import Page, tips
from tests.support.tables import QUICK, ROLES


def line(step, of, **more):
    return {"round": step, "of": of, "loss": 0.5, "left_out": {}} | more


def logged(capsys, lines):
    with progress.watching() as watcher:
        for one in lines:
            watcher.progressed(one)
    return capsys.readouterr().out.splitlines()


@pytest.mark.parametrize("rounds", [1, 9, 11, 60, 997])
def test_a_log_gets_about_ten_rounds_with_the_first_and_the_last(capsys, rounds):
    told = logged(capsys, (line(step, rounds) for step in range(1, rounds + 1)))
    steps = [int(re.match(r"round +(\d+)/", text)[1]) for text in told]
    assert (steps[0], steps[-1]) == (1, rounds)
    assert min(rounds, 10) <= len(steps) <= 11


def test_a_log_always_says_when_a_site_goes_and_comes_back(capsys):
    away = {"left_out": {"oslo": "no reply"}}
    told = logged(capsys, [line(2, 100), line(3, 100, **away), line(4, 100, **away), line(5, 100)])
    assert told == [
        "round   3/100  loss 0.5000  left out: oslo (no reply)",
        "round   5/100  loss 0.5000  every site is back",
    ]


def test_a_terminal_gets_a_bar_in_place_of_the_lines(capsys, monkeypatch):
    screen = Console(file=io.StringIO(), force_terminal=True, force_interactive=True, width=100)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "terminal", lambda: screen)
    with progress.watching() as watcher:
        for step in range(1, 31):
            watcher.progressed(line(step, 60))
    assert re.search("round 30/60 .*━.*loss 0.5000", screen.file.getvalue())
    assert capsys.readouterr().out == ""


def test_the_summary_has_impact_ratios_and_ends_with_the_verdict(table, capsys):
    run = fairshift.train(table, progress=True, budget="dp=0.2", **ROLES, **QUICK)
    out = capsys.readouterr().out
    group = run.metrics["test"]["groups"]["f"]
    low, high = group["intervals"]["impact_ratio"]
    assert f"{group['impact_ratio']:.3f} ({low:.3f} to {high:.3f})" in out
    assert f"The saved model is that of round {run.metrics['chosen'][0]} of 3." in out
    assert "as a share of how often the most favoured group does" in Page(run.folder).says("impact")
    assert out.split("\n\n")[-1].startswith(f"Budget {run.metrics['budget']['status']}")


@pytest.mark.parametrize("selection", ["validation", "last"])
def test_the_kept_rounds_line_and_point_show_the_saved_model(table, capsys, selection):
    settings = (
        ROLES | QUICK | {"seed": 2, "rounds": 8, "selection": selection, "server_learning_rate": 1}
    )
    run = fairshift.train(table, progress=True, **settings)
    (kept,), accuracy = run.metrics["chosen"], run.metrics["validation"]["accuracy"]
    assert (kept == 8) == (selection == "last")
    shown = dict(re.findall(r"round (\d)/8 .*accuracy ([\d.]+)", capsys.readouterr().out))
    assert (len(shown), shown[str(kept)]) == (8, f"{accuracy:.3f}")
    points = tips(Page(run.folder).chart("Validation accuracy"))[:8]
    drawn = [float(point.split()[-1]) for point in points]
    assert drawn == pytest.approx([float(one) for one in shown.values()], abs=1e-3)
