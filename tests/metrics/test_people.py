"""Intervals count people, where a person has several rows."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fairshift
from fairshift.metrics import intervals
from fairshift.metrics.compute import Meter, headline
from fairshift.metrics.tally import Tally
from fairshift.sites import partitions

GAPS = ["demographic_parity_gap", "equal_opportunity_gap", "false_positive_rate_gap"]
GAPS += ["equalized_odds_gap"]


def visits(people, likeness, seed, *, rows=10, apart=0.0):
    """`likeness` is the share of the logits' variance that a person's rows have in common."""
    random, person = np.random.default_rng(seed), np.repeat(np.arange(people), rows)
    own, fresh = random.normal(size=people)[person], random.normal(size=len(person))
    scores = expit(
        1.5 * (likeness**0.5 * own + (1 - likeness) ** 0.5 * fresh) + apart * (person % 2)
    )
    labels = (random.random(len(person)) < scores).astype(int)
    return pd.DataFrame({"person": person, "group": person % 2, "x": scores, "y": labels})


def tally_of(rows, *, by_person=True, histogram=False):
    scores, cells = rows["x"].to_numpy(), (2 * rows["group"] + rows["y"]).to_numpy()
    subjects = rows["person"].to_numpy() if by_person else None
    return Tally.of(scores, scores >= 0.5, cells, (2,), histogram=histogram, subjects=subjects)


def widths(metrics):
    return {name: high - low for name, (low, high) in metrics.intervals.items()}


@pytest.mark.drill
@pytest.mark.parametrize(
    ("people", "likeness", "apart"),
    [(200, 1, 0), (200, 0.6, 0), (200, 0.9, 1), (60, 0.6, 0), (200, 0, 0)],
)
def test_intervals_cover_the_truth_with_ten_rows_a_person(people, likeness, apart):
    whole = tally_of(visits(200_000, likeness, 999, rows=1, apart=apart), histogram=True)
    truth = headline(whole) | {"auroc": Meter("ab").metrics(whole).auroc}
    covered = dict.fromkeys([*GAPS, "accuracy", "balanced_accuracy", "auroc"], 0)
    for seed in range(200):
        ends = intervals.overall(
            tally_of(visits(people, likeness, seed, apart=apart), histogram=True)
        )
        for name in covered:
            covered[name] += ends[name][0] <= truth[name] <= ends[name][1]
    assert min(covered.values()) >= 0.9 * 200


def test_independent_rows_of_a_person_cost_little_width():
    rows = visits(600, 0, 0)
    by_person, by_row = (
        widths(Meter("ab").metrics(tally_of(rows, by_person=one, histogram=True)))
        for one in (True, False)
    )
    assert by_person == pytest.approx(by_row, rel=0.1)


def test_copies_of_a_row_add_nothing():
    rows = visits(400, 0, 0, rows=1, apart=1)
    once = Meter("ab").metrics(tally_of(rows, by_person=False, histogram=True))
    copied = Meter("ab").metrics(tally_of(pd.concat([rows] * 7), histogram=True))
    assert widths(copied) == pytest.approx(widths(once), rel=1e-6)
    assert widths(copied.groups["a"]) == pytest.approx(widths(once.groups["a"]), rel=1e-6)


def test_tallies_of_different_people_add_up():
    rows = visits(50, 0.5, 0)
    first, second = (tally_of(part) for _, part in rows.groupby(rows["person"] < 20))
    assert np.allclose((first + second).people, tally_of(rows).people)
    assert (first + tally_of(rows, by_person=False)).people is None
    by_cell = rows.groupby(["group", "y"])["person"].nunique()
    assert tally_of(rows).headcounts("eo").ravel().tolist() == by_cell.tolist()
    assert tally_of(rows).headcounts("dp").sum(1).tolist() == [25, 25]


ROLES = {"label": "y", "positive": "1", "sensitive": "group", "budget": "dp=0.2"}


def reach(metrics):
    gap = metrics["budget"]["test"]
    assert gap["interval"] == metrics["test"]["intervals"]["demographic_parity_gap"]
    return gap["interval"][1] - gap["gap"]


@pytest.mark.parametrize("command", [fairshift.audit, fairshift.repair])
def test_a_file_links_a_persons_rows_across_its_sites(command):
    rows = visits(300, 1, 0).assign(site=np.arange(3000) % 5)
    by_row = command(rows, score="x", **ROLES).metrics
    by_person = command(rows, score="x", subject="person", site="site", **ROLES).metrics
    assert reach(by_person) == pytest.approx(10**0.5 * reach(by_row), rel=0.05)
    assert np.ptp(by_person["test"]["intervals"]["auroc"]) > 2 * np.ptp(
        by_row["test"]["intervals"]["auroc"]
    )


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_a_run_counts_people_with_masks_and_without():
    rows = visits(1500, 1, 0)
    rows["site"] = rows["person"] % 3
    settings = {"method": "rule", "engine": "stacked", "model": "logistic", "rounds": 5}
    settings |= ROLES | {"subject": "person", "site": "site", "use_sensitive": True}
    plain, masked = (fairshift.train(rows, **settings, secure=one).metrics for one in (False, True))
    # Each group has half of the test people, and half of those are selected.
    expected = 1.96 * np.sqrt(2 * 0.25 / (plain["test"]["rows"] / 10 / 2))
    assert reach(plain) == pytest.approx(expected, rel=0.1)
    assert reach(masked) == pytest.approx(reach(plain), rel=0.01)


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("partition", ["iid", "dirichlet:0.5"])
def test_simulated_sites_keep_a_persons_rows_together(partition):
    settings = {"method": "fedavg", "engine": "stacked", "rounds": 5, "use_sensitive": True}
    settings |= ROLES | {"subject": "person", "clients": 5, "partition": partition}
    metrics = fairshift.train(visits(1500, 1, 0), **settings).metrics
    expected = 1.96 * np.sqrt(2 * 0.25 / (metrics["test"]["rows"] / 10 / 2))
    assert reach(metrics) == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("partition", ["iid", "dirichlet:0.1"])
def test_every_simulated_site_gets_enough_rows_however_few_the_people(partition):
    random = np.random.default_rng(0)
    for count in (1, 3, 6, 12, 40, 300):
        people = random.zipf(1.5, 600) % count
        sites = partitions.deal(people % 2, 5, partition, count, people)
        assert np.bincount(sites, minlength=5).min() >= 10
    assert pd.Series(sites).groupby(people).nunique().max() == 1


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("secure", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_category_counts_its_people_over_all_the_simulated_sites_that_train(secure):
    rows = visits(120, 0.5, 0)
    rows["ward"] = np.array(["a", "b", "c"])[rows["person"] % 3]
    rows.loc[rows["person"] < 5, "ward"] = "few people, many rows"
    settings = {"label": "y", "sensitive": "group", "subject": "person", "clients": 8}
    run = fairshift.train(rows, **settings, engine="stacked", rounds=1, secure=secure)
    (ward,) = json.loads((run.folder / "model.json").read_text())["encoding"]["categorical"]
    assert ward["categories"] == ["a", "b", "c"]
    assert 0 < ward["shares"][-1] < 0.07
