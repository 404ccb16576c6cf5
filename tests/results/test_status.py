"""`budget.status` on seeded problems, against a derivation from what `predict` decides."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fairshift
from fairshift.metrics.noisy import NoisyTally
from fairshift.sites.splits import Part
from tests.results.by_hand import Judge, status
from tests.support.reading import sites_of
from tests.support.results import results_of

pytestmark = pytest.mark.slow
LIMITS = {"dp": [0.05, 0.15, 0.3], "eopp": [0.1, 0.3], "eo": [0.2, 0.5], "ratio": [0.5, 0.8]}
LIMITS["fpr"] = [0.05, 0.2]
STATUSES = {"met", "inconclusive", "partial", "missed"}


@pytest.fixture(autouse=True)
def _no_pages(monkeypatch):
    monkeypatch.setattr("fairshift.report.page.results_page", lambda folder: "")


def problem(seed, sizes=(300, 1500, 4000)):
    """Rows and settings. Each hardship is drawn by itself, so that they meet in many ways."""
    random = np.random.default_rng(seed)
    count = random.choice(sizes)

    def sometimes(chance):
        return random.random() < chance

    group = random.choice(3, count, p=[0.5, 0.5, 0] if sometimes(0.6) else [0.4, 0.35, 0.25])
    if sometimes(0.25):
        group[: random.integers(3, 25)] = 3  # A tiny group.
    site = random.integers(3, size=count)
    if sometimes(0.25):
        group[site == 2] = 0  # A site of one group.
    logits = random.normal(random.normal(0, 0.4, 4)[group] - 3 * sometimes(0.15), 1.5)
    truth = logits * (0 if sometimes(0.05) else 1)
    rows = pd.DataFrame(
        {
            "site": np.array(["north", "south", "west"])[site],
            "group": np.array(list("abcd"))[group],
            "x": expit(logits).round(random.choice([0, 1, 6], p=[0.05, 0.2, 0.75])),  # Ties.
            "y": (random.random(count) < expit(truth)).astype(int),
            "w": random.uniform(0.2, 3, count).round(2) if sometimes(0.3) else 1.0,
        }
    )
    kind = random.choice(list(LIMITS))
    settings = {
        "label": "y",
        "positive": "1",
        "sensitive": "group",
        "site": "site",
        "weight": "w",
        "budget": f"{kind}={random.choice(LIMITS[kind])}",
        "min_group": 30,
    }
    if sometimes(0.2):
        rows["person"], settings["subject"] = rows.index // 2, "person"
    options = {"select": 0.2 if sometimes(0.25) else None, "each_site": sometimes(0.35)}
    return rows, settings, options | {"confidence": 0.9 if sometimes(0.2) else None}


def decided(run, rows):
    predicted = run.predict(rows)
    return rows.assign(score=predicted["score"], chosen=predicted["prediction"].astype(int))


def audited(seed):
    rows, settings, _ = problem(seed)
    rows = rows.assign(score=rows["x"], chosen=(rows["x"] >= 0.5).astype(int))
    return fairshift.audit(rows, score="x", **settings).metrics, rows, rows


def repaired(seed):
    rows, settings, options = problem(seed)
    if np.random.default_rng([seed, 1]).random() < 0.3:
        # Deciles or coarser, so that there are ties to split.
        rows["x"], rows["id"], options["lottery"] = rows["x"].round(1), rows.index, "id"
    run = fairshift.repair(rows, score="x", **settings, **options)
    return run.metrics, *[decided(run, rows)] * 2


def trained(seed):
    rows, settings, options = problem(seed, sizes=(1500, 4000))
    options |= {"confidence": None, "method": "rule", "use_sensitive": True}
    run = fairshift.train(rows, **settings, **options, engine="stacked", rounds=4, model="logistic")
    assert run.metrics["rule"]["fitted_on"] == ["train", "validation"]
    parts = np.zeros(len(rows))
    for site in sites_of(rows, **settings, **options):
        parts[site.rows] = site.parts(0)
    rows = decided(run, rows)
    if "person" in rows:  # Sites cannot tell that they share someone.
        rows["person"] = rows["person"].astype(str) + rows["site"]
    return run.metrics, rows[parts != Part.TEST], rows[parts == Part.TEST]


def assert_no_less_fair(judge, fitted, own_rules):
    """A rule that misses its limit, beside the threshold of 0.5 that it replaces."""
    missed = 0
    for own in (
        [fitted] if own_rules is None else [fitted[fitted["site"] == one] for one in own_rules]
    ):
        large = judge.large(own)
        if judge.is_over(gap := judge.gap(own, large)):
            today = judge.gap(own.assign(chosen=1 * (own["score"] >= 0.5)), large)
            assert today is None or gap <= today + 1e-9
            missed += 1
    return missed


@pytest.mark.parametrize(
    ("command", "solve", "count"),
    [("audit", audited, 80), ("repair", repaired, 160), ("train", trained, 60)],
)
def test_the_status_is_that_of_the_table(command, solve, count):
    seen, borderline, seed, over_limit, by_lot = Counter(), 0, 0, 0, 0
    while seen.total() < count:
        seed += 1
        try:
            metrics, fitted, tested = solve(seed)
        except fairshift.InputError:
            continue
        verdict, rule = metrics["budget"], metrics.get("rule") or {}
        kind, limit = verdict["criterion"], verdict["limit"]
        limit = 1 - limit if kind == "ratio" else limit
        own_rules = rule["own_rules"] if verdict.get("each_site") else None
        expected = {
            status(
                Judge(kind, limit, 30, rule.get("select"), slack, of_rule=bool(rule)),
                command,
                fitted,
                tested,
                own_rules,
                rule.get("confident"),
            )
            for slack in (0.9, 1.1)
        }
        assert verdict["status"] in expected, (seed, verdict["summary"])
        assert verdict["summary"].startswith(f"Budget {verdict['status']}")
        assert verdict["met"] or verdict["status"] != "met"
        seen[verdict["status"]] += 1
        borderline += len(expected) > 1
        by_lot += bool(rule.get("lottery"))
        if rule and not rule["select"]:
            judge = Judge(kind, limit, 30, None, 1, of_rule=True)
            over_limit += assert_no_less_fair(judge, fitted, own_rules)
    assert command != "repair" or (over_limit >= 3 and by_lot >= 15)
    assert seen.keys() == STATUSES
    assert borderline <= count / 10


def assert_nothing_refutes(metrics):
    test, verdict = metrics["test"], metrics["budget"]
    names = {"dp": "demographic_parity", "eopp": "equal_opportunity", "eo": "equalized_odds"}
    names["fpr"] = "false_positive_rate"
    if verdict["criterion"] == "ratio":
        assert test["impact_ratio"] >= verdict["limit"]
    else:
        assert test[f"{names[verdict['criterion']]}_gap"] <= verdict["limit"]
    assert all(group["selection_rate"] is not None for group in test["groups"].values())
    assert (metrics.get("rule") and metrics["rule"]["select"]) or not test["near_constant"]
    assert verdict["met"] and not verdict["refuted"]


@pytest.mark.drill
def test_with_noise_no_metric_of_a_run_refutes_a_met():
    seen = Counter()
    for seed in range(30):
        rows, settings, options = problem(seed, sizes=(4000, 12_000))
        categories = {"group": sorted(set(rows["group"])), "y": ["0", "1"]}
        sites = {name: own[["x", "y", "group"]] for name, own in rows.groupby("site")}
        metrics = fairshift.train(
            sites,
            **{key: settings[key] for key in ("label", "positive", "sensitive", "budget")},
            select=options["select"],
            schema={"numbers": {"x": [0, 1]}, "categories": categories},
            epsilon=3,
            use_sensitive=True,
            engine="stacked",
            rounds=5,
        ).metrics
        seen[metrics["budget"]["status"]] += 1
        if metrics["budget"]["status"] == "met":
            assert_nothing_refutes(metrics)
    assert seen["met"] and len(seen) > 1


def test_nor_does_any_of_noisy_tallies():
    seen = Counter()
    for seed in range(150):
        rows, settings, _ = problem(seed)
        random, groups = np.random.default_rng(seed), sorted(set(rows["group"]))
        counts = np.zeros((len(groups), 2, 2))
        np.add.at(counts, (rows["group"].map(groups.index), rows["y"], 1 * (rows["x"] >= 0.5)), 1)
        noise_std = random.choice([1, 5, 20])
        tally = NoisyTally.of_release(random.normal(counts, noise_std), noise_std)
        metrics = results_of({"all": tally}, groups, budget=settings["budget"], min_group=30)
        seen[metrics["budget"]["status"]] += 1
        if metrics["budget"]["status"] == "met":
            assert_nothing_refutes(metrics)
    assert seen.keys() == STATUSES
