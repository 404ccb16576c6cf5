"""Inputs and groups that are named in a warning, and their honest likes that are not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fairshift
from fairshift.encoding.group_warnings import doubtful_groups
from tests.support.reading import sites_of, understand
from tests.support.results import worded
from tests.support.tables import QUICK, ROLES, applicants

ROWS = applicants().drop(columns="city")
RANDOM = np.random.default_rng(0)
MALE, HIRED = ROWS["sex"] == "m", ROWS["hired"] == "yes"
NOISE = RANDOM.normal(size=600)


def warnings_on(values, **settings):
    return understand(ROWS.assign(x=values), **settings).warnings


@pytest.mark.parametrize(
    ("values", "named"),
    [
        (MALE.astype(int), "'sex'"),
        (np.where(MALE, "Mr", RANDOM.choice(["Ms", "Mrs"], 600)), "'sex'"),
        (np.where(MALE, np.nan, NOISE), "'sex'"),
        (HIRED, "the label 'hired'"),
        (HIRED ^ (RANDOM.random(600) < 0.02), "the label 'hired'"),
        (HIRED * (6 + NOISE), "the label 'hired'"),
    ],
)
@pytest.mark.parametrize(
    "settings", [{}, {"clients": 40, "min_category_count": 1}, {"sensitive": ["degree", "sex"]}]
)
def test_an_input_that_gives_away_the_attribute_or_the_label_is_named(values, named, settings):
    (warning,) = warnings_on(values, **settings)
    assert warning.startswith(f"'x' all but gives away {named}")


def test_a_flag_for_one_of_several_groups_is_named():
    (warning,) = warnings_on(ROWS["degree"] == "master", sensitive="degree")
    assert "gives away 'degree'" in warning


def test_a_mere_proxy_a_sorted_file_and_a_value_for_each_person_are_not():
    assert not warnings_on(NOISE + 2.5 * MALE)
    assert not warnings_on(MALE, use_sensitive=True)
    assert not understand(ROWS.sort_values(["hired", "sex"])).warnings
    visits = pd.concat([ROWS[:120].assign(person=range(120))] * 12)
    assert "gives away" not in str(understand(visits, subject="person").warnings)


@pytest.mark.parametrize(
    "values",
    [
        7 * np.arange(600),
        np.cumsum(RANDOM.integers(1, 40, 600)),
        RANDOM.permutation(3000)[:600],
        RANDOM.choice(900_000, 600, replace=False) + 100_000,
        RANDOM.choice(10**9, 600, replace=False),
        np.r_[2023_000 + 2 * np.arange(300), 2024_000 + 3 * np.arange(300)],
        [None, *(5 * np.arange(599))],
        [5000, *(5000 + 2 * np.arange(599))],
        RANDOM.choice(999_999, 600, replace=False),
    ],
)
def test_an_identifier_is_named_whatever_its_name_and_gaps(values):
    (warning,) = warnings_on(values)
    assert warning.startswith("'x' differs from row to row, like an identifier")


@pytest.mark.parametrize("scale", [11, 14, 17])
def test_amounts_are_not(scale):
    amounts = np.unique(np.random.default_rng(scale).lognormal(scale, 0.7, 700).round())
    assert not warnings_on(RANDOM.permutation(amounts)[:600])
    assert not warnings_on(amounts[:600])


@pytest.mark.parametrize(
    "form", ["{:.3f} MNT", "${:.2f}k", "Rs. {:.2f}/-", "S/ {:.2f}", "{:.0f} kg"]
)
def test_numbers_in_an_unknown_unit_are_named_whether_left_out_or_taken_for_categories(form):
    cells = [form.format(50 + 6 * x) for x in NOISE]
    assert "with a unit or an unknown currency" in warnings_on(cells)[-1]
    assert "with a unit" not in str(warnings_on(cells, categorical="x"))


def test_a_few_terms_and_lettered_codes_are_not():
    assert not warnings_on(["36 months", "60 months"] * 300)
    assert len(warnings_on([f"{1000 + at} {'ABCDE'[at % 5]}X" for at in range(600)])) == 1


def test_a_site_says_nothing_of_fewer_people_than_its_smallest_count():
    source = sites_of(ROWS.assign(x=MALE))[0].source
    assert [one.column for one in source.suspects] == ["x"]
    assert not replace(source, floor=400).suspects


@pytest.mark.parametrize(
    ("usual", "other", "twins"),
    [
        ("Male", "Male.", True),
        ("Non-binary", "nonbinary", True),
        ("Métis", "Metis", True),
        ("Female", "F", True),
        ("Female", "Femael", True),
        ("Asian", "Asians", True),
        ("Male", "Malw", True),
        ("Male", "(Male?)", True),
        ("White", "W", True),
        ("25-34", "25\u201334", True),
        ("R & D", "R and D", True),
        ("München", "MÃ¼nchen", True),
        ("CHN", "CAN", False),
        ("AB", "A", False),
        ("siteA", "siteB", False),
        ("Female", "Male", False),
        ("A+", "A-", False),
        ("1.5", "15", False),
        ("<25", ">25", False),
        ("Ward A", "Ward B", False),
        ("White", "None", False),
    ],
)
def test_near_twins_among_the_groups_are_named(usual, other, twins):
    warnings = worded(doubtful_groups({usual: 500, other: 9}, ["sex"]))
    assert [f"'{other}' (9) beside '{usual}' (500)" in one for one in warnings] == [True] * twins


@pytest.mark.parametrize(
    ("others", "blanks", "groups"),
    [
        (["Black", "White"], ["???", "#REF!", r"\N", "<blank>", "Not stated", "-1"], ["None", "+"]),
        (["1", "2"], ["-1", "-9", "99", "999"], ["9"]),
        (["1"], [], ["-1"]),
        (["97", "-2"], [], ["99", "-1"]),
    ],
)
def test_groups_that_look_like_a_blank_are_named(others, blanks, groups):
    for name in blanks + groups:
        warnings = worded(doubtful_groups(dict.fromkeys([*others, name], 100), ["race"]))
        assert [f"--missing 'race={name}'" in one for one in warnings] == [True] * (name in blanks)


def test_runs_and_audits_name_twins_and_blank_like_groups_once(no_report):
    rows = ROWS.assign(sex=["Male", "Male.", "Female", "?"] * 150)
    roles = ROLES | {"sensitive": ["sex", "degree"]}
    run = fairshift.train(rows, **roles | QUICK)
    for result in (run, fairshift.audit(rows, **roles, score="skill", threshold=0)):
        blank, twins = (one for one in result.metrics["warnings"] if "'sex'" in one)
        assert "--missing 'sex=?'" in blank
        assert "'Male.' (150)" in twins
