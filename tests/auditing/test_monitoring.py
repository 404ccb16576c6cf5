"""Drift as a model-risk analyst meets it: what it finds, what it lets pass, and what it advises."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import fairshift
from fairshift.metrics.moves import Move, Share, judge_moves
from fairshift.pipeline.auditing.earlier import Earlier
from tests.auditing.groups import by_rates
from tests.auditing.monitoring import (
    ROLES,
    SCHEMA,
    by_true_positive_rate,
    drift_of,
    moved,
    people,
)
from tests.report.pages import Page, tips
from tests.support.tables import applicants

pytestmark = pytest.mark.sweep
STORED = Path(__file__).parents[1] / "stored"
TRAINING = ROLES | {"engine": "stacked", "method": "fedavg", "rounds": 8}
SCORES = {"score": "score", "sensitive": "group"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fairshift.train(people(1000), out=tmp_path_factory.mktemp("run"), clients=2, **TRAINING)


def move(drift, figure, of=None):
    return next(one for one in drift["moves"] if (one["figure"], one["of"]) == (figure, of))


def test_error_rates_that_part_are_found_though_as_many_are_selected():
    before, now = by_true_positive_rate(0, (0.75, 0.75)), by_true_positive_rate(1, (0.55, 0.95))
    earlier = fairshift.audit(before, prediction="said", **ROLES)
    drift = fairshift.audit(now, against=earlier, label="y").metrics["drift"]
    rates = now[now["y"] == 1].groupby("group")["said"].mean()
    assert move(drift, "equal_opportunity_gap")["now"] == pytest.approx(rates["b"] - rates["a"])
    assert move(drift, "group_true_positive_rate", "a")["now"] == pytest.approx(rates["a"])
    assert {("equal_opportunity_gap", None), ("impact_ratio", None)} <= moved(drift)
    assert not {("selection_rate", None), ("false_positive_rate_gap", None)} & moved(drift)
    assert drift["action"] == "adapt"


def test_an_input_that_is_stuck_or_twice_as_spread_is_found(run):
    rows, earlier = people(1), Earlier.open(run.folder)
    for values in (0.0, 2 * rows["other"]):
        drift = drift_of(run.predict(rows.assign(other=values)), earlier, label="y")
        assert ("input_below", "other") in moved(drift)
        assert move(drift, "input_mean", "other")["finding"] == "steady"
    below = move(drift, "input_below", "other")
    assert below["now"] == pytest.approx((values < below["at"]).mean(), abs=0.01)
    assert below["before"] == pytest.approx((people(1000)["other"] < below["at"]).mean(), abs=0.02)


def test_what_to_do_follows_from_what_has_moved(run):
    rows, earlier = people(2), Earlier.open(run.folder)
    assert drift_of(run.predict(rows), earlier, label="y")["action"] == "nothing"
    stuck = run.predict(rows.assign(x=0.0))
    assert [drift_of(stuck, earlier, **own)["action"] for own in ({}, ROLES)] == ["train"] * 2
    # The labels show that the model does not need this one.
    idle = drift_of(run.predict(rows.assign(other=0.0)), earlier, label="y")
    assert (idle["moved"], idle["action"]) == (True, "nothing")
    assert any("'other' is 0 in every row" in note for note in idle["notes"])


@pytest.mark.parametrize("format", [1, 2])
def test_an_older_run_gives_what_it_can_of_an_inputs_distribution(format):
    run, rows = fairshift.load(STORED / f"format-{format}/finished"), applicants(2000, 5)
    drift = drift_of(run.predict(rows.assign(skill=3 * rows["skill"])), Earlier.open(run.folder))
    assert ("input_spread", "skill") in moved(drift)
    assert any(one["figure"] == "input_below" for one in drift["moves"]) == (format == 2)


def test_the_earlier_budget_comes_first_and_its_command_restores_it(cli):
    by_rates(a=(1000, 0.5), b=(1000, 0.3)).to_csv("old.csv", index=False)
    repaired = fairshift.repair("old.csv", out="repaired", budget="ratio=0.8", **SCORES)
    new = by_rates(a=(1000, 0.5), b=(1000, 0.3))
    new.loc[new["group"] == "b", "score"] *= 0.45
    decided = repaired.predict(new)
    decided.to_csv("new.csv", index=False)
    result = cli("audit", "new.csv", "--against", "repaired", "--out", "a")
    page, rates = Page("a"), decided.groupby("group")["prediction"].mean()
    before = repaired.metrics["test"]["impact_ratio"]
    assert page.rows("moved")[0] == [
        "Impact ratio (limit 0.8)",
        f"{before:.3f}",
        f"{rates['b'] / rates['a']:.3f}",
    ]
    assert page.says("moved").startswith("The limit of the repair “repaired” is missed")
    assert (result.status, "dp=0.05" in result.out + page.source) == (0, False)
    assert result.out.splitlines()[-1].strip() == page.command("moved")
    assert cli(*shlex.split(page.command("moved"))[1:], "--out", "mended").status == 0
    again = fairshift.audit(fairshift.load("mended").predict(new), against="mended")
    assert again.metrics["drift"]["limits"][0]["standing"] == "kept"
    assert cli("audit", "new.csv", "--against", "repaired", "--budget", "ratio=0.8").status == 3


def test_no_headline_denies_a_gap_that_another_proves():
    rows = by_true_positive_rate(0, (0.75, 0.75))
    rows = rows[(rows["group"] == "a") | (rows["y"] == 0) | (rows.index % 4 == 0)]
    plain = fairshift.audit(rows, prediction="said", **ROLES)
    assert Page(plain.folder).says("verdict").startswith("No gap in error rates is proven")
    limited = fairshift.audit(rows, prediction="said", budget="dp=0.05", **ROLES)
    page = Page(fairshift.audit(rows, against=limited, label="y").folder)
    assert page.says("verdict").startswith("“a” gets “1” more often than “b”")


def test_the_first_box_names_a_stuck_input(run):
    audit = fairshift.audit(run.predict(people(2).assign(x=0.0)), against=run)
    said = Page(audit.folder).says("moved")
    assert "'x' is 0 in every row" in said
    assert "What to do: Check that the data in “x” is right. If it is, train the model" in said


def test_a_gap_that_has_not_moved_is_said_to_be_within_the_limit_and_as_before():
    rows = by_rates(a=(2000, 0.6), b=(2000, 0.3))
    repaired = fairshift.repair(rows, budget="ratio=0.8", **SCORES)
    page = Page(fairshift.audit(repaired.predict(rows), against=repaired).folder)
    gap = repaired.metrics["test"]["demographic_parity_gap"]
    assert page.says("moved").startswith("Nothing has moved")
    assert page.says("verdict").startswith("The earlier limit is kept, though “a” gets “1” more")
    assert f"It was {gap:.3f} before, and has not clearly changed." in page.says("verdict")


def test_the_command_to_train_again_gives_a_model_that_suits_the_new_rows(run, cli):
    recent = people(2).assign(x=lambda rows: -rows["x"])
    recent.to_csv("recent.csv", index=False)
    audit = fairshift.audit(run.predict(recent), against=run, label="y")
    said = Page(audit.folder).says("moved")
    command = re.search(r"same settings: ?fairshift (train FILE --config \S+config\.yaml)", said)[1]
    assert cli(*shlex.split(command.replace("FILE", "recent.csv")), "--out", "new").status == 0
    new = fairshift.load("new")
    assert audit.metrics["test"]["auroc"] < 0.5 < 0.75 < new.metrics["test"]["auroc"]
    assert new.settings | {"data": None} == run.settings | {"data": None}


def test_a_repaired_model_is_offered_no_command_to_train():
    rows = people(1).assign(score=lambda rows: 1 / (1 + np.exp(-rows["x"])))
    repaired = fairshift.repair(rows, budget="dp=0.2", score="score", **ROLES)
    worse = repaired.predict(rows.assign(score=1 - rows["score"]))
    said = Page(fairshift.audit(worse, against=repaired, label="y").folder).says("moved")
    assert "Train the model again" in said
    assert "fairshift train" not in said


def test_a_limit_on_error_rates_waits_for_labels():
    rows = by_true_positive_rate(0, (0.75, 0.75))
    earlier = fairshift.audit(rows, prediction="said", budget="eopp=0.1", **ROLES)
    audit = fairshift.audit(rows.drop(columns="y"), against=earlier)
    assert audit.metrics["drift"]["limits"][0]["standing"] == "unjudged"
    assert "Audit again with --label" in Page(audit.folder).says("moved")


def test_a_limit_of_each_site_is_judged_at_each():
    rows = by_rates(a=(2000, 0.5), b=(2000, 0.5)).assign(city=np.resize(["p", "q"], 4000))
    own = {"site": "city", "each_site": True, "budget": "dp=0.1"}
    repaired = fairshift.repair(rows, **own, **SCORES)
    favoured = (rows["group"] == "a") == (rows["city"] == "p")
    decided = repaired.predict(rows.assign(score=rows["score"] * np.where(favoured, 1, 0.6)))
    audit = fairshift.audit(decided, against=repaired, site="city")
    assert audit.metrics["test"]["demographic_parity_gap"] < 0.05
    assert audit.metrics["drift"]["limits"][0]["standing"] == "broken"


def test_a_held_out_site_is_no_part_of_the_baseline():
    rows = people(3).assign(city=np.resize(["p", "q", "far"], 4000))
    rows.loc[rows["city"] == "far", "x"] += 2
    run = fairshift.train(rows, site="city", hold_out="far", **TRAINING)
    audit = fairshift.audit(run.predict(people(4)), against=run, label="y")
    drift = audit.metrics["drift"]
    assert (moved(drift), drift["rows"]) == (set(), run.metrics["validation"]["rows"])
    assert move(drift, "scores_from")
    assert "from every site but “far”" in Page(audit.folder).says("drift")


def test_an_adapted_run_is_compared_with_the_rows_that_it_was_adapted_to(run):
    def elsewhere(seed):
        return people(seed).assign(other=lambda rows: rows["other"] + 3)

    adapted = fairshift.adapt(run, elsewhere(5), budget="dp=0.1")
    drift = drift_of(adapted.predict(elsewhere(6)), Earlier.open(adapted.folder))
    assert moved(drift) == set()
    assert move(drift, "input_mean", "other")["before"] == pytest.approx(3, abs=0.1)


def test_weights_and_subjects_are_inherited_where_the_file_has_them():
    rows = people(0, 600, each=3, weighted=True)
    earlier = fairshift.audit(rows, score="x", threshold=0, subject="id", weight="w", **ROLES)
    for now, roles in ((rows, ["id", "w"]), (rows.drop(columns=["id", "w"]), [None, None])):
        settings = fairshift.audit(now, against=earlier).settings
        assert [settings["subject"], settings["weight"]] == roles
    with pytest.raises(fairshift.InputError, match="'w'"):
        fairshift.audit(now, against=earlier, weight="w")


def test_a_private_runs_bins_are_within_their_stated_noise_and_show_a_stuck_input():
    rows = people(7, 12000)
    rows.loc[rows.index % 5 == 0, "other"] = np.nan
    run = fairshift.train(rows, epsilon=2, schema=SCHEMA, **TRAINING)
    earlier = Earlier.open(run.folder)
    stored = {one.name: one for one in earlier.inputs}
    truths = [(cut, cut.share_of(rows["other"].dropna())) for cut in stored["other"].cuts]
    truths += [(stored["other"].blank, 0.2), (stored["kind"].categories["p"], 0.6)]
    assert len(truths) > 12
    for portion, truth in truths:
        assert 0 < portion.noise < 0.05
        assert portion.share == pytest.approx(truth, abs=5 * portion.noise + 0.015)
    assert ("input_below", "x") in moved(drift_of(run.predict(people(8).assign(x=0.0)), earlier))


def test_masked_totals_give_the_bins_that_plain_sums_give():
    settings = TRAINING | {"clients": 3, "rounds": 1}
    plain, masked = (
        Earlier.open(fairshift.train(people(7, 900), secure=secure, **settings).folder).inputs
        for secure in (False, True)
    )
    shares = [[cut.share for one in own for cut in one.cuts] for own in (plain, masked)]
    assert len(shares[0]) > 20
    assert shares[1] == pytest.approx(shares[0], abs=0.02)


def test_a_suppressed_group_is_not_taken_for_an_absent_one():
    run = fairshift.train(people(7), epsilon=1, schema=SCHEMA, **TRAINING)
    earlier = Earlier.open(run.folder)
    test = earlier.results.test
    test.groups["b"] = type(test.groups["b"])(rows=0)
    test.groups["a"].share, test.groups["a"].intervals["share"] = 1, (0.9, 1)
    drift = drift_of(run.predict(people(8)), earlier)
    assert not [one for one in drift["moves"] if one["of"] == "b"]
    assert move(drift, "group_share", "a")["now"] == 1
    assert "too noisy to report" in drift["notes"][0]


def test_a_chain_carries_its_figures_its_limit_and_its_inputs_with_no_older_folder(run):
    rates, earlier = [0.48, 0.44, 0.41, 0.3], None
    for month, rate in enumerate(rates):
        own = {"against": earlier} if earlier else SCORES | {"budget": "dp=0.1"}
        audit = fairshift.audit(by_rates(a=(1000, 0.5), b=(1000, rate)), out=f"<{month}>", **own)
        shutil.rmtree(earlier or "none", ignore_errors=True)
        earlier = audit.folder
    drift, page = audit.metrics["drift"], Page(earlier)
    gaps = [one["metrics"]["demographic_parity_gap"]["value"] for one in drift["series"]]
    assert gaps == pytest.approx([0.5 - rate for rate in rates])
    assert (drift["limits"][0]["standing"], drift["action"]) == ("broken", "adapt")
    assert page.rows("series")[0] == ["1. <0>", "0.020", "49.0%", "2,000"]
    chart = page.chart("Gap in the share selected, audit by audit")
    assert (len(tips(chart)), "limit" in chart.itertext()) == (4, True)

    first = fairshift.audit(run.predict(people(1).assign(kind="p")), against=run)
    second = fairshift.audit(run.predict(people(2).assign(kind="p", other=0.0)), against=first)
    assert {of for figure, of in moved(second.metrics["drift"]) if "input" in figure} == {"other"}


def test_gaps_and_ratios_raise_few_false_alarms_among_many_unequal_groups():
    random, alarms = np.random.default_rng(0), 0
    truths = np.array([0.02, 0.1, 0.1, 0.3, 0.3, 0.3])
    for _ in range(300):
        before, now = (
            [Share.of(one / rows, rows) for one in random.binomial(rows, truths)]
            for rows in (60, 3000)
        )
        groups = [Move.of_share("", None, *both) for both in zip(before, now, strict=True)]
        moves = [Move.of_gap("", groups), Move.of_ratio("", before, now)]
        alarms += any(one.finding != "steady" for one in judge_moves(moves))
    assert alarms <= 0.05 * 300


AWKWARD = {
    "three rows": lambda rows: rows[:3],
    "one group": lambda rows: rows[rows["group"] == "a"],
    "a new group": lambda rows: rows.assign(group=rows["group"].where(rows.index > 9, "c")),
    "other groups": lambda rows: rows.assign(group=rows["group"] + "2"),
    "a blank input": lambda rows: rows.assign(other=np.nan),
    "nobody selected": lambda rows: rows.assign(x=-9.0),
}


@pytest.mark.slow
@pytest.mark.parametrize("change", AWKWARD.values(), ids=AWKWARD)
def test_awkward_rows_can_be_audited_and_can_serve_as_a_baseline(run, change):
    asked = {"label": "y", "budget": ["ratio=0.8", "eo=0.2", "ppv=0.2"], "favourable": 0}
    odd = fairshift.audit(run.predict(change(people(1, 400))), against=run, **asked)
    after = fairshift.audit(run.predict(people(2, 400)), against=odd, label="y")
    same = fairshift.audit(run.predict(change(people(1, 400))), against=odd, label="y")
    assert [len(after.metrics["drift"][key]) for key in ("limits", "series")] == [3, 3]
    assert not same.metrics["drift"]["moved"]
    assert all("What to do" in Page(one.folder).says("moved") for one in (odd, after, same))
