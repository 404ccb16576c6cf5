"""`--lottery` splits tied scores, and gives a person the same decision every time."""

import hashlib
import json
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import fairshift
from fairshift.criteria import RATE_LABELS, Budget
from fairshift.datasets import compas
from fairshift.datasets.presets import cache_folder
from fairshift.postprocessing.goal import Goal
from fairshift.postprocessing.search import fit_rule
from tests.postprocessing.problems import expected_accuracy, gap, people, table
from tests.report.pages import Page

SCORED = {"score": "x", "sensitive": "group", "lottery": "id"}
LABELLED = SCORED | {"label": "y", "positive": "1"}


def tied(count, groups=2, *, levels=5, seed=0):
    """Scores are still the true chances."""
    rows, random = people(count, groups, seed=seed), np.random.default_rng([seed, 1])
    scores = (np.floor(rows.scores * levels) + 0.5) / levels
    cells = 2 * rows.groups + (random.random(count) < scores)
    return replace(rows, scores=scores, cells=cells, draws=random.random(count))


ROWS = table(tied(3000, 3)).assign(id=np.arange(3000) + 1000, site=np.arange(3000) % 2)


def decided(run, rows=ROWS):
    return run.predict(rows)["prediction"].astype(int)


def parity_gap(run, rows=ROWS, weights=None):
    weights = pd.Series(1, rows.index) if weights is None else weights
    by_group = (decided(run, rows) * weights).groupby(rows["group"]).sum()
    return np.ptp(by_group / weights.groupby(rows["group"]).sum())


def linear_programme(rows, budget):
    """The best expected accuracy, with a chance of selection for each (group, score)."""
    kinds, kind = np.unique(
        np.column_stack([rows.groups, rows.scores]), axis=0, return_inverse=True
    )
    counted = np.bincount(kind.ravel(), RATE_LABELS[budget.criterion][0, rows.cells % 2])
    members = (kinds[:, 0] == np.arange(rows.group_count)[:, None]) * counted
    rates = members / members.sum(1, keepdims=True)
    top, room = (budget.limit, 0) if budget.kind == "ratio" else (1, budget.limit)
    pairs = [top * one - other for one, other in permutations(rates, 2)]
    gains = np.bincount(kind.ravel()) * (2 * kinds[:, 1] - 1) / len(rows)
    best = linprog(-gains, pairs, [room] * len(pairs), bounds=(0, 1))
    return np.mean(1 - rows.scores) - best.fun


@pytest.mark.parametrize("text", ["dp=0.02", "eopp=0.02", "fpr=0.02", "ratio=0.95"])
def test_it_is_as_accurate_as_the_linear_programme(text):
    budget, without = Budget.parse(text), []
    for seed, (groups, levels) in enumerate([(2, 4), (4, 10), (3, 2)]):
        rows = tied(2000 * groups, groups, levels=levels, seed=seed)
        rule, best = (
            fit_rule(rows, Goal(budget, aim=1, lottery=True)).rule,
            linear_programme(rows, budget),
        )
        assert budget.allows(gap(rows, rule, budget))
        assert expected_accuracy(rows, rows.decided(rule)) == pytest.approx(best, abs=0.003)
        plain = fit_rule(rows, Goal(budget, aim=1)).rule
        without.append(
            budget.allows(gap(rows, plain, budget)) * expected_accuracy(rows, rows.decided(plain))
            - best
        )
    assert min(without) < -0.01


def test_equalized_odds_splits_one_tie_a_group():
    rows, budget = tied(6000, 3, levels=10), Budget("eo", 0.1)
    rule = fit_rule(rows, Goal(budget, lottery=True)).rule
    assert budget.allows(gap(rows, rule, budget)) and any(rule.lots)
    shares = pd.Series(rows.decided(rule)).groupby([rows.groups, rows.scores]).mean()
    assert shares.between(0, 1, "neither").groupby(level=0).sum().max() == 1


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fairshift.repair(
        ROWS, **LABELLED, budget="dp=0.02", out=tmp_path_factory.mktemp("a") / "run"
    )


@pytest.mark.slow
def test_a_person_gets_the_same_decision_in_any_order_batch_or_spelling(run, tmp_path):
    decisions = decided(run)
    assert parity_gap(run) == pytest.approx(run.metrics["budget"]["test"]["gap"])
    assert parity_gap(run) <= 0.016
    shuffled = ROWS.sample(frac=1, random_state=0)
    assert decided(run, shuffled).equals(decisions[shuffled.index])
    assert all(decided(run, ROWS[at : at + 1]).item() == decisions[at] for at in range(25))
    for spelled in (ROWS["id"].astype(float), "  " + ROWS["id"].astype(str) + " "):
        ROWS.assign(id=spelled).to_csv(tmp_path / "rows.csv", index=False)
        assert decided(fairshift.load(run.folder), tmp_path / "rows.csv").equals(decisions)
    again = fairshift.repair(shuffled, **LABELLED, budget="dp=0.02")
    assert decided(again).equals(decisions)
    assert not decided(fairshift.repair(ROWS, **LABELLED, budget="dp=0.02", seed=1)).equals(
        decisions
    )


def test_the_stored_key_and_shares_are_enough_to_decide(run):
    model = json.loads((run.folder / "model.json").read_text())
    rule, key = model["rule"], model["lottery"]["key"].encode()

    def decide(row):
        at = model["groups"].index(row.group)
        digest = hashlib.blake2b(str(row.id).encode(), digest_size=8, key=key).digest()
        lot, draw = rule["lots"][at], int.from_bytes(digest, "big") / 2**64
        return row.x >= rule["cuts"][at] and (
            not lot or row.x >= lot["below"] or draw < lot["share"]
        )

    assert list(map(decide, ROWS.itertuples())) == decided(run).astype(bool).tolist()
    assert "by lot" in Page(run.folder).says("changes")


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"lottery": "blank"}, "'blank' is blank in 2 of the rows"),
        ({"lottery": "absent"}, "absent"),
        ({"lottery": "Y"}, "another role"),
        ({"lottery": "group"}, "another role"),
        ({"lottery": None, "seed": 3}, "--seed keys the lottery"),
        ({"secure": True, "site": "site"}, "--lottery needs the rows of one file"),
    ],
)
def test_what_cannot_be_drawn_is_refused(changes, told):
    rows = ROWS.assign(blank=ROWS["id"].mask(ROWS.index < 2))
    with pytest.raises(fairshift.InputError, match=told):
        fairshift.repair(rows, **LABELLED | changes, budget="dp=0.02")


@pytest.mark.slow
def test_predict_needs_the_column_filled_and_export_and_train_refuse(run):
    with pytest.raises(fairshift.InputError, match="'id'"):
        run.predict(ROWS.drop(columns="id"))
    with pytest.raises(fairshift.InputError, match="'id' is blank in 1 of the rows"):
        run.predict(ROWS.assign(id=ROWS["id"].mask(ROWS.index == 7)))
    with pytest.raises(fairshift.InputError, match="a lottery on 'id'"):
        fairshift.export(run, "model.onnx")
    with pytest.raises(fairshift.InputError, match="adapt --lottery COL"):
        fairshift.train(ROWS, label="y", sensitive="group", budget="dp=0.1", lottery="id")


def test_a_rule_that_splits_no_tie_needs_no_column():
    run = fairshift.repair(ROWS, **LABELLED, budget="dp=0.9")
    assert decided(run, ROWS.drop(columns="id")).equals((ROWS["x"] >= 0.5).astype(int))


def test_a_column_of_few_values_gets_a_warning():
    metrics = fairshift.repair(ROWS.assign(id=ROWS["id"] % 4), **SCORED, budget="dp=0.1").metrics
    assert any("25% of the rows have the same 'id'" in one for one in metrics["warnings"])


@pytest.mark.parametrize("budget", [None, "dp=0.02"])
@pytest.mark.parametrize("each_site", [False, True])
@pytest.mark.slow
def test_it_fills_a_capacity_from_decisions_of_0_and_1(budget, each_site):
    rows = ROWS.assign(x=1 * (ROWS["x"] >= 0.5))
    run = fairshift.repair(
        rows, **SCORED, select=0.1, budget=budget, site="site", each_site=each_site
    )
    for _, own in rows.groupby("site") if each_site else [("all", rows)]:
        assert decided(run, own).mean() == pytest.approx(0.1, abs=0.002)
        assert not decided(run, own)[own["x"] == 0].any()
        assert not budget or parity_gap(run, own) <= 0.02
    assert run.metrics["test"]["selection_rate"] == pytest.approx(decided(run, rows).mean())


@pytest.mark.slow
def test_it_works_beside_weights_subjects_and_a_confidence():
    rows = pd.concat([ROWS, ROWS], ignore_index=True).assign(w=lambda rows: 1 + rows["id"] % 3)
    run = fairshift.repair(
        rows, **LABELLED, budget="dp=0.12", confidence=0.9, weight="w", subject="id"
    )
    assert run.metrics["budget"]["status"] == "met"
    assert 0.03 < parity_gap(run, rows, rows["w"]) < 0.08
    assert parity_gap(run, rows, rows["w"]) == pytest.approx(run.metrics["budget"]["test"]["gap"])
    assert decided(run, rows).groupby(rows["id"]).nunique().max() == 1


@pytest.mark.slow
def test_adapt_keeps_the_lottery_unless_it_is_switched_off(run):
    looser = fairshift.adapt(run, ROWS, budget="dp=0.1")
    assert looser._model.lottery == run._model.lottery
    assert parity_gap(looser) == pytest.approx(0.08, abs=0.003)
    assert looser.metrics["rule"]["changes"]["selection_rate_before"] == pytest.approx(
        decided(run).mean()
    )
    assert fairshift.adapt(run, ROWS.drop(columns="id"), lottery=None)._model.lottery is None


@pytest.mark.slow
def test_a_trained_model_with_few_distinct_scores_is_adapted_with_one(cli):
    rows = ROWS.assign(x=ROWS["x"].map("level {}".format)).drop(columns="site")
    settings = {"label": "y", "sensitive": "group", "drop": "id", "engine": "stacked", "rounds": 8}
    fairshift.train(rows, **settings, method="rule", budget="dp=0.02", out="trained")
    rows.to_csv("rows.csv", index=False)
    assert (
        "by lot"
        in cli("adapt", "trained", "rows.csv", "--lottery", "id", "--seed", 2, "--out", "a").out
    )
    adapted = fairshift.load("a")
    assert parity_gap(adapted, rows) <= 0.016
    turned = adapted.predict(rows[:200], reasons=1)["reason_rule"].dropna()
    assert len(turned) and turned.str.contains("draw in the lottery").all()
    in_batches = [decided(adapted, rows[at : at + 7]) for at in range(0, 140, 7)]
    assert pd.concat(in_batches).equals(decided(adapted, rows)[:140])


@pytest.mark.parametrize("roles", [LABELLED, SCORED])
@pytest.mark.slow
def test_without_it_a_warning_says_what_it_would_give(roles):
    plain = fairshift.repair(ROWS, **roles | {"lottery": None}, budget="dp=0.02").metrics
    (told,) = (one["arguments"] for one in plain["notices"] if one["code"] == "costly_ties")
    drawn = fairshift.repair(ROWS, **roles, budget="dp=0.02").metrics
    assert told["selection_rate"] == pytest.approx(drawn["test"]["selection_rate"], abs=0.02)
    assert told["accuracy"] == pytest.approx(drawn["test"]["accuracy"], abs=0.01)
    assert not any("--lottery" in warning for warning in drawn["warnings"])


def test_scores_without_ties_get_no_such_warning():
    rows = table(people(120))
    metrics = fairshift.repair(rows, score="x", sensitive="group", budget="dp=0.001").metrics
    assert not any(one["code"] == "costly_ties" for one in metrics["notices"])


@pytest.mark.skipif(not (cache_folder() / compas.FILE).exists(), reason="COMPAS is not fetched")
@pytest.mark.slow
def test_compas_deciles_keep_their_accuracy_and_their_share():
    rows = pd.read_csv(cache_folder() / compas.FILE)
    rows = rows[rows["days_b_screening_arrest"].between(-30, 30)]
    rows = rows[rows["race"].isin(["African-American", "Caucasian", "Hispanic", "Other"])]
    rows = rows[["id", "race", "decile_score", "two_year_recid"]]
    settings = {"score": "decile_score", "threshold": 5, "label": "two_year_recid", "lottery": "id"}
    run = fairshift.repair(rows, **settings, sensitive="race", budget="dp=0.02")
    decisions = decided(run, rows)
    assert np.ptp(decisions.groupby(rows["race"]).mean()) <= 0.02
    assert (decisions == rows["two_year_recid"]).mean() >= 0.64
    assert 0.3 <= decisions.mean() <= 0.42
    batches = [decided(run, rows[::-1][at::5]) for at in range(5)]
    assert pd.concat(batches).sort_index().equals(decisions)
