"""A rule changes no more than it must, and never leaves things less fair than it found them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fairshift
from fairshift.criteria import Budget
from fairshift.models.rule import Rule, Scored
from fairshift.postprocessing.goal import Goal
from fairshift.postprocessing.search import fit_rule
from tests.postprocessing.problems import gap, people, table

SCORED = {"score": "x", "sensitive": "group"}
LABELLED = SCORED | {"label": "y", "positive": "1"}
TRAINED = {"label": "y", "positive": "1", "sensitive": "group", "engine": "stacked", "clients": 3}
TRAINED |= {"method": "rule", "model": "logistic", "rounds": 10, "use_sensitive": True}
ROWS = table(people(4000))

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("no_report")]


def decisions(run, rows):
    return run.predict(rows)["prediction"].astype(int)


def thresholds(run):
    return dict(zip(run._model.groups, run._model.rule.cuts, strict=True))


def test_decisions_of_0_and_1_are_left_alone_if_no_threshold_is_fairer():
    chosen = np.repeat([1, 0, 1, 0], [40, 60, 60, 40])
    rows = pd.DataFrame({"group": np.repeat(["f", "m"], 100), "x": chosen})
    rows["y"] = np.where(np.arange(200) % 5, chosen, 1 - chosen)
    run = fairshift.repair(rows, **LABELLED, budget="dp=0.05")
    assert decisions(run, rows).tolist() == chosen.tolist()
    assert run.metrics["budget"]["status"] == "missed"


@pytest.mark.parametrize("estimated", [False, True])
def test_a_rule_that_misses_is_never_less_fair(estimated):
    random, missed = np.random.default_rng(0), 0
    for seed in range(20 if estimated else 60):
        rows = people(300, random.integers(2, 4), seed=seed, apart=0.5, estimated=estimated)
        levels = random.integers(1, 4)
        rows = replace(rows, scores=(rows.scores * levels).round() / levels)
        budget = Budget.parse(random.choice(["dp=0.01", "eopp=0.01", "eo=0.02", "ratio=0.99"]))
        goal = Goal(budget, calibrate=random.random() < 0.5, min_group=1)
        found = gap(rows, fit_rule(rows, goal).rule, budget)
        if not budget.allows(found):
            missed += 1
            assert found <= gap(rows, Rule(threshold=0.5), budget) + 1e-12, seed
    assert missed >= 5


def test_todays_rule_stays_if_a_new_one_would_miss_by_more():
    # Above each cut, the groups have 90, 50 and 20, and 60, 30 and 5 of 100 rows.
    scores = np.repeat([1, 2, 3, 4] * 2, [10, 40, 30, 20, 40, 30, 25, 5]).astype(float)
    rows, goal = Scored(scores, np.repeat([0, 2], 100), 2), Goal(Budget("dp", 0.01), threshold=2.5)
    today = Rule(threshold=2.5, cuts=[4.5, 3.5])
    assert gap(rows, fit_rule(rows, goal).rule, goal.budget) == pytest.approx(0.1)
    assert fit_rule(rows, replace(goal, today=today)).rule == today


def test_decisions_within_the_limit_do_not_change():
    random = np.random.default_rng(0)
    scores = np.r_[np.linspace(0, 1, 1000), np.linspace(0, 0.862, 1000)]
    rows = pd.DataFrame({"group": np.repeat(["a", "b"], 1000), "x": scores})
    rows["y"] = (random.random(2000) < scores).astype(int)
    today = (rows["x"] >= 0.5).astype(int)
    assert today[1000:].mean() / today[:1000].mean() == pytest.approx(0.84)
    for limit in ("ratio=0.8", "ratio=0.83", "dp=0.09"):
        assert decisions(fairshift.repair(rows, **LABELLED, budget=limit), rows).equals(today)
    sure = fairshift.repair(rows, **LABELLED, budget="ratio=0.8", confidence=0.95)
    assert not decisions(sure, rows).equals(today)


def with_one_positive(rows):
    own = {"x": np.linspace(0.05, 0.6, 40), "group": "c", "y": [1] + [0] * 39}
    return pd.concat([rows, pd.DataFrame(own)], ignore_index=True).assign(person=range(4040))


def with_one_person(rows):
    rows = with_one_positive(rows)
    rows.loc[4000:, ["x", "y", "person"]] = 0.05, 1, -1
    return rows


@pytest.mark.parametrize(
    ("extended", "subject", "lacks"),
    [(with_one_positive, None, "positive_rows"), (with_one_person, "person", "people")],
)
def test_a_handful_of_people_do_not_steer(extended, subject, lacks):
    settings = LABELLED | {"budget": "eopp=0.05"}
    alone = decisions(fairshift.repair(ROWS, **settings), ROWS)
    run = fairshift.repair(extended(ROWS), **settings, subject=subject)
    assert decisions(run, ROWS).mean() == pytest.approx(alone.mean(), abs=0.02)
    verdict = run.metrics["budget"]
    assert (verdict["status"], verdict["left_out_groups"]) == ("partial", ["c"])
    assert verdict["left_out"][0]["lacks"] == lacks


@pytest.mark.slow
@pytest.mark.parametrize("secure", [False, True])
def test_nor_do_they_in_a_run(secure):
    rows = with_one_person(ROWS)
    rows.loc[4000:, "person"] = -1 - np.arange(40) % 4
    rows = pd.concat([rows, *[rows[4000:]] * 3])
    run = fairshift.train(rows, **TRAINED, budget="eopp=0.05", subject="person", secure=secure)
    cuts = thresholds(run)
    assert cuts["c"] == pytest.approx((cuts["a"] + cuts["b"]) / 2, abs=0.005)
    assert run.metrics["budget"]["left_out_groups"] == ["c"]


def test_too_few_people_behind_a_rate_are_refused_with_the_remedy():
    rows = with_one_positive(ROWS).query("group != 'a'")
    with pytest.raises(fairshift.InputError, match=r"positive rows.*--min-group 1 would do"):
        fairshift.repair(rows, **LABELLED, budget="eopp=0.05")
    assert fairshift.repair(rows, **LABELLED, budget="eopp=0.05", min_group=1).metrics["rule"]


@pytest.mark.parametrize("each_site", [False, True])
def test_a_group_that_does_not_steer_gets_the_others_mean_threshold(each_site):
    rows = table(people(3000, 3)).assign(site=np.arange(3000) % 2)
    rows = rows.drop(rows.index[rows["group"] == "a"][500:])
    rows.loc[rows.index[:18], "group"] = "d"
    run = fairshift.repair(rows, **LABELLED, budget="eo=0.1", site="site", each_site=each_site)
    rule, own = run._model.rule, rows
    if each_site:
        rule, own = run._model.site_rules["0"], rows[rows["site"] == 0]
    sizes = own["group"].value_counts().sort_index()[:3]
    assert rule.cuts[3] == pytest.approx(np.average(rule.cuts[:3], weights=sizes))
    assert abs(rule.cuts[3] - 0.5) > 0.01


def test_so_does_one_that_is_estimated():
    rows = people(3000, 3, estimated=True)
    rows = rows[(rows.groups != 1) | (np.arange(3000) < 50)]
    rule = fit_rule(rows, Goal(Budget("dp", 0.02))).rule
    sizes = np.bincount(rows.groups)[[0, 2]]
    assert rule.cuts[1] == pytest.approx(np.average(rule.cuts[::2], weights=sizes))


def test_a_capacity_is_filled_though_many_rows_follow():
    rows = people(6000, 3)
    few = (rows.groups == 2) & (np.arange(6000) > 60)
    rows = replace(rows, cells=np.where(few, 4, rows.cells))
    fitted = fit_rule(rows, Goal(Budget("eopp", 0.02), select=0.2))
    assert fitted.steering == [0, 1]
    assert rows.decided(fitted.rule).mean() == pytest.approx(0.2, abs=0.003)
    assert fitted.rule.cuts[2] == pytest.approx(np.mean(fitted.rule.cuts[:2]), abs=0.01)


@pytest.mark.slow
def test_under_noise_a_clear_pass_changes_nothing_and_a_small_group_follows():
    rows = pd.concat([table(people(12_000)), with_one_positive(ROWS)[4000:].drop(columns="person")])
    schema = {"numbers": {"x": [0, 1]}, "categories": {"group": ["a", "b", "c"], "y": ["0", "1"]}}
    settings = {key: value for key, value in TRAINED.items() if key != "model"}
    settings |= {"schema": schema, "epsilon": 5}
    assert not fairshift.train(rows, **settings, budget="dp=0.45", aim=0.3)._model.rule.cuts
    cuts = thresholds(fairshift.train(rows, **settings, budget="eopp=0.05"))
    assert cuts["c"] == pytest.approx((cuts["a"] + cuts["b"]) / 2, abs=0.01)
