from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairshift import InputError
from fairshift.settings import Settings
from fairshift.sites.loading import load_own_site
from fairshift.sites.partitions import deal
from fairshift.sites.splits import Part, assign_parts, stratified_tickets
from tests.support.reading import sites_of, understand
from tests.support.tables import ROLE_FLAGS, applicants

ROWS = applicants().assign(person=np.arange(600) // 3)
SEEDS = st.integers(0, 10**6)
CELLS = st.lists(st.integers(1, 200), min_size=1, max_size=6).map(
    lambda sizes: np.repeat(np.arange(len(sizes)), sizes)
)


def parts_of(sites, fold=0):
    pieces = [pd.Series(site.parts(fold), site.rows) for site in sites]
    return pd.concat(pieces).sort_index()


@given(CELLS, SEEDS)
def test_every_cell_is_split_70_10_20(cells, seed):
    parts = assign_parts(stratified_tickets(cells, seed, "a"), Settings(), 0)
    for cell in np.unique(cells):
        counts = np.bincount(parts[cells == cell], minlength=3)
        assert abs(counts - counts.sum() * np.array([0.7, 0.1, 0.2])).max() < 2


@given(CELLS, SEEDS, st.integers(2, 20))
def test_folds_test_each_row_once_and_the_last_fit_tests_none(cells, seed, folds):
    tickets, settings = stratified_tickets(cells, seed, "a"), Settings(folds=folds)
    tested = np.array([assign_parts(tickets, settings, at) == Part.TEST for at in range(folds + 1)])
    assert (tested[:-1].sum(0) == 1).all()
    assert not tested[-1].any()
    assert np.ptp(tested[:-1].sum(1)) <= 1


@given(st.integers(1, 12), st.sampled_from(["iid", "dirichlet:0.001", "dirichlet:0.5"]), SEEDS)
def test_any_partition_gives_each_row_one_site_and_each_site_rows(clients, partition, seed):
    sizes = np.bincount(deal(np.arange(250) % 3, clients, partition, seed))
    assert (len(sizes), sizes.sum()) == (clients, 250)
    assert sizes.min() >= 20


@pytest.mark.parametrize("alpha", [0.1, 1, 10])
def test_dirichlet_shares_vary_as_the_distribution_says(alpha):
    groups = np.arange(8000) % 40
    dealt = [deal(groups, 4, f"dirichlet:{alpha}", seed) for seed in range(5)]
    shares = np.array([np.bincount(4 * groups + sites, minlength=160) / 200 for sites in dealt])
    assert shares.var() == pytest.approx(0.25 * 0.75 / (4 * alpha + 1), rel=0.15)


@pytest.mark.parametrize(
    "way", [{"site": "city"}, {"site": "years:11,13"}, {"clients": 7, "partition": "dirichlet:0.1"}]
)
def test_each_row_is_in_one_site_and_the_seed_alone_decides_its_part(way):
    first, again, other = (parts_of(sites_of(ROWS, **way, seed=seed)) for seed in (1, 1, 2))
    assert first.index.tolist() == list(range(600))
    assert first.equals(again)
    assert not first.equals(other)


def test_a_site_splits_alike_as_a_value_as_a_file_and_on_its_own():
    files = {city: rows.drop(columns="city") for city, rows in ROWS.groupby("city")}
    files["Oslo"].to_csv("own.csv", index=False)
    by_column, by_file = sites_of(ROWS, site="city")[1], sites_of(files)[1]
    alone = load_own_site(by_file.source.settings, "Oslo", Path("own.csv"), floor=1)
    assert by_column.parts(0).tolist() == by_file.parts(0).tolist() == alone.parts(0).tolist()


@pytest.mark.parametrize("folds", [None, 3])
def test_a_subject_stays_in_one_part_even_across_sites(folds):
    sites = sites_of(ROWS, site="city", subject="person", folds=folds)
    for fold in range(folds or 1):
        parts = parts_of(sites, fold)
        assert set(parts) == set(Part)
        assert (parts.groupby(ROWS["person"]).nunique() == 1).all()


def test_a_held_out_site_is_the_test_set_and_the_others_split_90_10():
    parts = parts_of(sites_of(ROWS, site="city", hold_out="oslo"))
    assert ((parts == Part.TEST) == (ROWS["city"] == "Oslo")).all()
    assert (parts[parts != Part.TEST] == Part.VALIDATION).mean() == pytest.approx(0.1, abs=0.01)


def test_subjects_of_a_held_out_site_are_dropped_elsewhere_and_counted():
    settings = {"site": "city", "hold_out": "Tromso", "subject": "person"}
    held_out = ROWS["city"] == "Tromso"
    shared = ROWS["person"].isin(ROWS["person"][held_out]) & ~held_out
    assert parts_of(sites_of(ROWS, **settings)).index.tolist() == ROWS.index[~shared].tolist()
    warnings = " ".join(understand(ROWS, **settings).warnings)
    assert f"{shared.sum()} rows were left out: their subjects" in warnings
    assert "Some people have several rows" in warnings


def test_a_held_out_site_does_not_shape_the_encoding():
    far = ROWS.assign(skill=99, degree="doctor", years=None, sex="x")
    plain, changed = (understand({"a": ROWS, "b": rows}, hold_out="b") for rows in (ROWS, far))
    assert plain.encoding == changed.encoding
    assert changed.groups == ["f", "m", "x"]


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (dict.fromkeys("abc", ROWS[:2]), {}, r"Too small: a \(2\), b \(2\), c \(2\)"),
        (ROWS[:30], {"clients": 10, "partition": "dirichlet:0.01"}, "30 rows are too few for 10"),
        ({"a": ROWS, "b": ROWS}, {"hold_out": ["a", "b"]}, "Every site is held out"),
    ],
)
def test_sites_that_cannot_train_are_refused(data, settings, message):
    with pytest.raises(InputError, match=message):
        sites_of(data, **settings)


def test_two_files_of_one_name_are_refused(table):
    Path("other").mkdir()
    ROWS.drop(columns="person").to_csv("other/Applicants.csv.gz", index=False)
    with pytest.raises(InputError, match="both be the site 'applicants'"):
        sites_of([table, "other/Applicants.csv.gz"])


@pytest.mark.parametrize(
    ("flags", "sites"),
    [
        ([], "Sites: applicants (600)"),
        (["--clients", "2"], "Sites: client-1 (300), client-2 (300)"),
        (["--partition", "dirichlet:1"], "client-5"),
        (["--site", "city"], "Sites: Bergen"),
    ],
)
def test_a_check_takes_one_file_for_one_site_unless_it_is_asked_to_form_sites(
    cli, table, flags, sites
):
    result = cli("train", table, *ROLE_FLAGS, *flags, "--check")
    assert sites in result.out
    assert ("Read as one site" in result.out) == (not flags)


def test_a_site_with_one_group_passes_its_own_check_with_a_warning(cli):
    ROWS.query("sex == 'f'").to_csv("clinic.csv", index=False)
    result = cli("train", "clinic.csv", *ROLE_FLAGS, "--check")
    assert result.status == 0
    assert "only beside other sites. 'sex' has one group only" in result.out
    assert cli("train", "clinic.csv", *ROLE_FLAGS, "--engine", "stacked").status == 2
