"""`--method rule`, from training to `predict`."""

import json

import numpy as np
import pandas as pd
import pytest

import fairshift
from fairshift.errors import InputError
from fairshift.plan import resolve
from tests.report.pages import Page
from tests.support.tables import QUICK, ROLE_FLAGS, ROLES, applicants

pytestmark = pytest.mark.sweep
RULE = ROLES | {"engine": "stacked", "rounds": 12, "method": "rule"}


def selection_rates(run, rows, by="sex", **options):
    return (run.predict(rows, **options)["prediction"] == "yes").groupby([rows[by]]).mean()


def cities(rows=4500):
    """Men have an edge in Bergen and women in Tromso, so the two cancel in the total."""
    people = applicants(rows)
    edge = people["city"].map({"Bergen": 1, "Oslo": 0, "Tromso": -1.6})
    return people.assign(skill=people["skill"] + edge * (people["sex"] == "m"))


@pytest.mark.parametrize(
    ("budget", "use_sensitive"), [("dp=0.03", False), ("eo=0.06", False), ("ratio=0.95", True)]
)
@pytest.mark.slow
def test_a_budget_is_met_by_fedavgs_own_scores(budget, use_sensitive):
    rows, settings = applicants(3000), RULE | {"use_sensitive": use_sensitive}
    run = fairshift.train(rows, **settings, budget=budget)
    verdict, frontier = run.metrics["budget"], run.metrics["rule"]["frontier"]
    assert verdict["met"]
    assert verdict["cost"]["accuracy"] > 0.7 > verdict["cost"]["constant_accuracy"]
    assert run.metrics["rule"]["group"] == ("known" if use_sensitive else "estimated")
    assert ("some laws" in " ".join(run.metrics["warnings"])) != use_sensitive
    if budget == "dp=0.03":
        plain = fairshift.train(rows, **settings | {"method": "fedavg"})
        assert run.predict(rows)["score"].equals(plain.predict(rows)["score"])
        assert frontier[-1]["accuracy"] == plain.metrics["test"]["accuracy"]
        assert frontier[0]["gap"] < frontier[-1]["gap"] - 0.1
        assert np.ptp(selection_rates(run, rows)) < 0.04


def test_an_estimated_rule_reads_the_row_alone_and_not_its_group(caplog):
    rows = applicants(2000)
    run = fairshift.train(rows, **RULE, budget="dp=0.03")
    decided = run.predict(rows)["prediction"]
    assert run.predict(rows.drop(columns=["sex", "hired"])[::-7])["prediction"].equals(
        decided[::-7]
    )
    moved = selection_rates(run, rows, threshold=0.6)
    assert "unverified" in caplog.text
    assert moved.mean() < (decided == "yes").mean() - 0.03
    assert np.ptp(moved) < 0.08


@pytest.mark.slow
def test_each_site_gets_a_rule_and_a_verdict():
    rows = cities()
    tiny = applicants(40, seed=3).assign(city="Bodo")
    settings = RULE | {"site": "city", "budget": "dp=0.05", "use_sensitive": True}
    shared = fairshift.train(rows, **settings).metrics["budget"]
    assert [name for name, site in shared["sites"].items() if site["refuted"]] == [
        "Bergen",
        "Tromso",
    ]
    assert "It clearly misses the limit at" in shared["summary"]

    run = fairshift.train(pd.concat([rows, tiny]), **settings, each_site=True, folds=2)
    verdict = run.metrics["budget"]
    assert (verdict["met"], verdict["refuted"], verdict["unjudged_sites"]) == (
        True,
        False,
        ["Bodo"],
    )
    assert "get no promise: Bodo" in verdict["summary"]
    chosen = run.predict(rows)["prediction"] == "yes"
    rates = chosen.groupby([rows["city"], rows["sex"]]).mean().unstack()
    assert (abs(rates["f"] - rates["m"]) <= 0.05).all()
    assert Page(run.folder).says("verdict").startswith("Budget partial: it does not cover “Bodo”")
    assert "Bergen outside the limit, perhaps by chance; its own rule" in Page(run.folder).says(
        "site-verdicts"
    )

    bergen = rows[rows["city"] == "Bergen"]
    named = run.predict(bergen.drop(columns="city"), site="Bergen")["prediction"] == "yes"
    assert named.equals(chosen[bergen.index])
    with pytest.raises(fairshift.InputError, match="--site NAME, or add the column 'city'"):
        run.predict(bergen.drop(columns="city"))


@pytest.mark.slow
def test_an_unseen_site_gets_no_promise(caplog):
    rows = cities()
    settings = {"site": "city", "budget": "dp=0.05", "each_site": True, "hold_out": "Bergen"}
    run = fairshift.train(rows, **RULE, **settings)
    assert run.metrics["budget"]["refuted"]
    assert "Budget missed at “Bergen”" in run.metrics["budget"]["summary"]
    assert Page(run.folder).command("verdict").startswith("fairshift.adapt(")
    run.predict(rows)
    assert "a site that the rule has not seen" in caplog.text


@pytest.mark.parametrize("budget", [None, "dp=0.02"])
@pytest.mark.slow
def test_a_capacity_is_filled_on_fresh_rows(budget):
    run = fairshift.train(applicants(8000), **RULE, select=0.15, budget=budget)
    assert 0.135 < (run.predict(applicants(8000, seed=1))["prediction"] == "yes").mean() < 0.165


@pytest.mark.slow
def test_a_confidence_counts_only_rows_that_were_set_aside():
    settings = RULE | {"confidence": 0.95, "budget": "dp=0.1"}
    metrics = fairshift.train(applicants(4000), **settings).metrics
    assert (metrics["rule"]["fitted_on"], metrics["rule"]["confident"]) == (["validation"], True)
    assert metrics["validation"]["rows"] == pytest.approx(4000 * (0.1 + 0.3 * 0.7), rel=0.03)
    assert metrics["budget"]["selection"]["gap"] < 0.05
    too_few = fairshift.train(applicants(600), **settings).metrics
    assert too_few["rule"]["confident"] is False
    assert any("would do" in warning for warning in too_few["warnings"])


def test_a_confidence_covers_a_group_with_few_of_the_rows_that_were_set_aside():
    rows = applicants(3000)
    rows.loc[:59, "sex"] = "x"
    settings = RULE | {"rounds": 3, "use_sensitive": True, "confidence": 0.95, "budget": "dp=0.1"}
    assert fairshift.train(rows, **settings).metrics["rule"]["confident"] is False


@pytest.mark.slow
def test_rows_that_the_scorer_knows_by_heart_do_not_fit_the_rule():
    rows = applicants(1000)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 60))).add_prefix("x")
    plain = {"server_optimizer": "average", "selection": "last", "rounds": 25, "clients": 1}
    metrics = fairshift.train(rows.join(noise), **RULE | plain, budget="eopp=0.1").metrics
    assert metrics["rule"]["fitted_on"] == ["validation"]
    assert any("validation rows alone" in warning for warning in metrics["warnings"])


@pytest.mark.parametrize("method", ["rule", "thresholds"])
@pytest.mark.slow
def test_a_threshold_or_class_weight_moves_the_decisions(method):
    rows = applicants(3000)
    rows.loc[rows["skill"] < 1, "hired"] = "no"
    settings = RULE | {"method": method, "budget": "dp=0.03"}
    runs = [
        fairshift.train(rows, **settings, **more)
        for more in ({}, {"threshold": 0.06}, {"class_weight": "balanced"})
    ]
    usual, low, balanced = (selection_rates(run, rows).mean() for run in runs)
    assert min(low, balanced) > usual + 0.02
    if method == "rule":
        assert runs[0].predict(rows)["score"].equals(runs[2].predict(rows)["score"])


def test_a_tiny_group_is_named_and_does_not_decide():
    rows = applicants(3000)
    rows.loc[:0, "sex"] = "x"
    verdict = fairshift.train(rows, **RULE, budget="dp=0.05").metrics["budget"]
    assert (verdict["met"], verdict["small_groups"]) == (True, ["x"])


@pytest.mark.slow
def test_an_adverse_label_turns_the_ratio_round():
    rows = applicants(3000)
    run = fairshift.train(rows, **RULE, budget="ratio=0.9", favourable="no", threshold=0.8)
    spared = 1 - selection_rates(run, rows)
    assert 0.89 < spared.min() / spared.max() < 0.95


@pytest.mark.parametrize(
    "flags", [["--select", "0.2"], ["--budget", "ratio=0.8"], ["--budget", "dp=0.1", "--each-site"]]
)
def test_what_only_a_rule_can_do_selects_it(cli, table, flags):
    cli("train", table, *ROLE_FLAGS, "--engine", "stacked", "--rounds", "2", *flags, "--out", "run")
    assert fairshift.load("run").settings["method"] == "rule"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "rule"}, "needs --budget"),
        ({"select": 0.1, "confidence": 0.9}, "give --budget too"),
        ({"select": 0.1, "threshold": 0.2}, "Leave out --threshold"),
        ({"budget": "dp=0.1", "confidence": 0.9, "aim": 0.5}, "replaces the aim"),
        ({"budget": "ratio=0.8", "favourable": "maybe"}, "Give one of yes, no"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(settings, message):
    with pytest.raises(fairshift.InputError, match=message):
        fairshift.train(applicants(200), **ROLES, **QUICK, **settings)


def test_a_model_of_format_1_keeps_its_group_thresholds():
    rows = applicants(300)
    folder = fairshift.train(rows, **ROLES, **QUICK, method="fedavg").folder
    model = json.loads((folder / "model.json").read_text())
    for name in ("rule", "groups", "site_rules", "site", "sites", "threshold_replaces_cuts"):
        del model[name]
    model |= {"format": 1, "group_thresholds": {"m": 1.0000000000000002, "f": 0.0}}
    (folder / "model.json").write_text(json.dumps(model))
    assert selection_rates(fairshift.load(folder), rows).to_dict() == {"f": 1, "m": 0}
    assert selection_rates(fairshift.load(folder), rows, threshold=0).min() == 1


def test_a_site_with_one_group_still_fills_its_own_capacity():
    rows = cities(3000)
    rows = rows[(rows["city"] != "Bergen") | (rows["sex"] == "m")]
    run = fairshift.train(rows, **RULE, site="city", budget="dp=0.1", select=0.2, each_site=True)
    assert selection_rates(run, rows, by="city").to_numpy() == pytest.approx(0.2, abs=0.03)
    assert run.metrics["budget"]["met"]
    assert run.metrics["budget"]["unjudged_sites"] == ["Bergen"]


def test_a_capacity_that_the_test_rows_miss_is_a_warning():
    rows = cities(3000)
    rows["skill"] += rows["city"] == "Bergen"
    run = fairshift.train(rows, **RULE, site="city", hold_out="Bergen", select=0.2)
    assert any("was to select 20.0%" in warning for warning in run.metrics["warnings"])


def test_a_rules_option_is_refused_only_after_a_method_with_its_own_budget():
    asked = {"budget": "dp=0.05", "each_site": True}
    assert resolve(asked | {"method": "wfds"}).rule.each_site
    with pytest.raises(InputError, match="any method that has no budget of its own"):
        resolve(asked | {"method": "constrained"})
