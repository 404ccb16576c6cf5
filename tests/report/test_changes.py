"""Before and after, by group, against what `predict` decides."""

import numpy as np
import pytest

import fairshift
from fairshift.report.closing import print_results
from fairshift.sites.splits import Part
from tests.postprocessing.problems import people, table
from tests.report.pages import Page
from tests.support.reading import sites_of

ROWS = table(people(3000)).assign(w=np.arange(3000) % 3 + 1, site=np.arange(3000) % 2)
ROLES = {"label": "y", "positive": "1", "sensitive": "group", "weight": "w", "site": "site"}
QUICK = {"engine": "stacked", "model": "logistic", "rounds": 10, "use_sensitive": True}


def decided(run, rows=ROWS):
    return run.predict(rows)["prediction"].astype(int)


def assert_changes(run, before, after, rows=ROWS):
    changes = run.metrics["rule"]["changes"]
    assert changes["selection_rate_before"] == pytest.approx(np.average(before, weights=rows["w"]))
    for name, own in rows.assign(before=before, after=after).groupby("group"):
        found = changes["groups"][name]
        assert found["newly_selected"] == (own["after"] > own["before"]).sum()
        assert found["newly_refused"] == (own["after"] < own["before"]).sum()
        among = {"selection_rate": [0, 1], "true_positive_rate": [1], "false_positive_rate": [0]}
        for rate, labels in among.items():
            some = own[own["y"].isin(labels)]
            for when in ("before", "after"):
                assert found[when][rate] == pytest.approx(np.average(some[when], weights=some["w"]))
    return changes


def test_a_repair_is_set_beside_todays_decisions(capsys):
    run = fairshift.repair(ROWS, score="x", **ROLES, budget="dp=0.05", threshold=0.6)
    changes = assert_changes(run, ROWS["x"] >= 0.6, decided(run))
    own = changes["groups"]["a"]
    assert (own["before"]["threshold"], own["after"]["threshold"]) == (0.6, run._model.rule.cuts[0])
    shown = f"{own['before']['selection_rate']:.3f} → {own['after']['selection_rate']:.3f}"
    print_results(run.folder)
    assert shown in capsys.readouterr().out
    assert shown in Page(run.folder).says("changes")


def test_the_headline_gives_the_share_selected_only_if_it_moves_by_a_tenth():
    for select in (0.2, 0.38):
        run = fairshift.repair(ROWS, score="x", sensitive="group", select=select)
        before = (ROWS["x"] >= 0.5).mean()
        told = f"In all, {select:.1%} are selected, against {before:.1%}"
        assert (told in Page(run.folder).says("verdict")) == (select == 0.2)
        assert "Found (TPR)" not in Page(run.folder).says("changes")


@pytest.mark.slow
@pytest.mark.parametrize(
    "more", [{}, {"each_site": True}, {"secure": True, "site": None, "clients": 3}]
)
def test_a_run_is_set_beside_its_scores_without_the_limit(more):
    roles = ROLES | more
    run = fairshift.train(ROWS, **roles, **QUICK, method="rule", budget="dp=0.05")
    sites = sites_of(ROWS, **{key: value for key, value in roles.items() if key != "each_site"})
    tested = ROWS.iloc[np.concatenate([site.rows[site.parts(0) == Part.TEST] for site in sites])]
    before = run.predict(tested)["score"] >= 0.5
    changes = assert_changes(run, before, decided(run, tested), tested)
    assert (changes["groups"]["a"]["after"]["threshold"] is None) == ("each_site" in more)


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"each_site": True}, {"use_sensitive": False}])
def test_adapt_says_how_it_differs_from_the_source_run(more):
    source = fairshift.train(ROWS, **ROLES, **QUICK | more, method="rule", budget="dp=0.05")
    # A site where the same scores mean less.
    rows = ROWS.assign(y=ROWS["y"] * (np.random.default_rng(0).random(3000) < 0.6))
    run = fairshift.adapt(source, rows)
    before, after = decided(source, rows), decided(run, rows)
    share = assert_changes(run, before, after, rows)["selection_rate_before"]
    assert after.mean() < before.mean() / 2
    assert f"against {share:.1%} by the source run" in run.metrics["budget"]["summary"]


@pytest.mark.slow
def test_under_noise_only_the_thresholds_are_shown():
    schema = {"numbers": {"x": [0, 1]}, "categories": {"group": ["a", "b"], "y": ["0", "1"]}}
    settings = {"label": "y", "positive": "1", "sensitive": "group", "schema": schema, "epsilon": 8}
    rows = table(people(8000))
    run = fairshift.train(
        rows, **settings, budget="dp=0.05", use_sensitive=True, engine="stacked", clients=2
    )
    said = Page(run.folder).says("changes")
    assert "0.5 → 0." in said and "would cost privacy" in said and "Added" not in said
