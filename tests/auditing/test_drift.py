import shutil
from pathlib import Path

import numpy as np
import pytest

import fairshift
from fairshift import InputError
from fairshift.metrics.moves import Move, Share, judge_moves
from tests.auditing.groups import by_rates
from tests.support.tables import QUICK, ROLES, applicants

STORED = Path(__file__).parents[1] / "stored/format-1"


def people(rows, seed):
    """`debt` has a long tail, and -999 where it is unknown."""
    random = np.random.default_rng(seed)
    debt = np.where(random.random(rows) < 0.1, -999, random.lognormal(0, 1.5, rows).round(2))
    return applicants(rows, seed).assign(debt=debt)


def moved(audit):
    moves = audit.metrics["drift"]["moves"]
    return {(one["figure"], one["of"]): one for one in moves if one["finding"] != "steady"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    settings = ROLES | QUICK | {"method": "fedavg", "site": "city", "rounds": 8}
    return fairshift.train(people(3000, 0), out=tmp_path_factory.mktemp("run"), **settings)


def test_rows_like_the_runs_have_not_moved(run):
    audit = fairshift.audit(run.predict(people(3000, 1)), against=run, site="city", label="hired")
    compared = {one["figure"] for one in audit.metrics["drift"]["moves"]}
    assert compared >= {
        "accuracy",
        "scores_from",
        "site_selection_rate",
        "input_mean",
        "input_share",
    }
    assert (moved(audit), audit.metrics["drift"]["notes"]) == ({}, [])


def test_a_changed_input_is_named_with_what_it_did_and_no_other_is(run, cli):
    rows = people(2000, 2).drop(columns="hired")
    rows.loc[rows["sex"] == "f", "skill"] += 1
    run.predict(rows).to_csv("new.csv", index=False)
    result = cli("audit", "new.csv", "--against", run.folder, "--out", "a")
    assert (result.status, "The decisions have moved" in result.out) == (0, True)
    found = moved(fairshift.audit(config="a/config.yaml"))
    assert {of for figure, of in found if figure.startswith(("input", "group"))} == {"skill", "f"}
    assert found["input_mean", "skill"]["now"] == pytest.approx(rows["skill"].mean(), abs=0.01)
    assert ("scores_from", None) in found


def test_inputs_can_move_while_the_decisions_do_not(run):
    decided = run.predict(people(2000, 3))
    decided = decided.assign(debt=decided["debt"].mask(decided.index < 800), degree="phd")
    audit = fairshift.audit(decided.drop(columns="years"), against=run)
    assert moved(audit).keys() == {("input_blank", "debt"), ("input_share", "degree")}
    assert audit.metrics["drift"]["notes"][0].endswith("were not compared: years.")


def test_an_earlier_audit_serves_with_its_two_files_alone():
    old, new = (
        by_rates(a=(500, 0.3), b=(500, 0.5)),
        by_rates(a=(500, 0.3), b=(300, 0.8), c=(200, 0.5)),
    )
    old.assign(score=(10 * old["score"]).round()).to_csv("old.csv", index=False)
    fairshift.audit("old.csv", score="score", threshold=5.5, sensitive="group", out="old")
    Path("old.csv").unlink()
    audit = fairshift.audit(new.assign(score=(10 * new["score"]).round()), against="old")
    assert {of for figure, of in moved(audit) if figure == "group_selection_rate"} == {"b"}
    assert {of for figure, of in moved(audit) if figure == "group_share"} == {"b", "c"}
    bands = audit.metrics["drift"]["scores"]
    before, now = (
        np.histogram((10 * rows["score"]).round(), [0, *bands["cuts"], 11])[0] / 1000
        for rows in (old, new)
    )
    assert bands["stability_index"] == pytest.approx(((now - before) * np.log(now / before)).sum())


def test_decisions_are_read_as_they_were_then():
    rows = applicants().assign(said=lambda rows: np.where(rows["skill"] > 1, "no", "yes"))
    roles = ROLES | {"positive": "no", "favourable": "yes"}
    earlier = fairshift.audit(rows, prediction="said", **roles)
    audit = fairshift.audit(rows.drop(columns="hired"), against=earlier)
    assert moved(audit) == {}
    assert audit.metrics["test"]["impact_ratio"] == earlier.metrics["test"]["impact_ratio"]


def test_a_run_of_format_1_gives_its_rates_its_mean_score_and_its_inputs():
    run, rows = fairshift.load(STORED / "finished"), applicants(500)
    audit = fairshift.audit(run.predict(rows.assign(years=rows["years"] + 9)), against=run)
    moves = {(one["figure"], one["of"]): one for one in audit.metrics["drift"]["moves"]}
    groups = run.metrics["test"]["groups"].values()
    selected = (
        sum(one["rows"] * one["selection_rate"] for one in groups) / run.metrics["test"]["rows"]
    )
    assert moves["selection_rate", None]["before"] == pytest.approx(selected)
    assert ("mean_score", None) in moves
    assert moves["input_mean", "years"]["finding"] == "moved"


def test_false_alarms_are_rare_however_many_figures_there_are():
    random, truths = np.random.default_rng(0), np.linspace(0.01, 0.9, 12)
    alarms = 0
    for _ in range(300):
        before, now = (
            [Share.of(one / rows, rows) for one in random.binomial(rows, truths)]
            for rows in (80, 2000)
        )
        moves = [Move.of_share("", None, *both) for both in zip(before, now, strict=True)]
        alarms += any(one.finding != "steady" for one in judge_moves(moves))
    assert alarms <= 0.05 * 300


def test_a_folder_that_cannot_serve_is_refused(run):
    rows = run.predict(people(100, 1))
    with pytest.raises(InputError, match="Give --against the folder of a finished"):
        fairshift.audit(rows, against=".")
    shutil.copytree(fairshift.audit(rows, against=run).folder, "a")
    with pytest.raises(InputError, match="is the folder to compare with"):
        fairshift.audit(rows, against="a", out="a", overwrite=True)
