"""One person moves a release by at most 1, from the file's bytes to the sums before noise."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from fairshift.client.node import simulated_nodes
from fairshift.datasets.staging import staged
from fairshift.encoding.shared import SharedEncoding
from fairshift.errors import InputError
from fairshift.models.effects import Effects
from fairshift.models.rule import Rule
from fairshift.plan import resolve
from fairshift.queries import bounded
from fairshift.queries.query import _INSTALLED, Request
from fairshift.queries.stack import Stack
from fairshift.runs.file_settings import AuditSettings
from fairshift.server.noisy_inputs import on_a_grid
from fairshift.sites.outline import Outline
from fairshift.sites.splits import Part
from tests.privacy.private_runs import PRIVATE, SCHEMA
from tests.support.formats import ENDINGS, save
from tests.support.tables import ROLES, applicants

pytestmark = pytest.mark.sweep
CITIES = ["Bergen", "Oslo", "Tromso"]
ROWS = applicants(40).astype(str).assign(person=[f"p{at // 2}" for at in range(40)])
NUMBERS = st.sampled_from(["", "?", "1e99", "-1e300", "inf", "1,5", "$7", "ten", "2020-01-01"])
NUMBERS |= st.floats(-50, 50).map(str)
ROW = st.fixed_dictionaries(
    {
        "skill": NUMBERS,
        "years": NUMBERS,
        "degree": st.sampled_from(["none", "MASTER", "", "7", "ｎｏｎｅ", "é"]),  # noqa: RUF001
        "sex": st.sampled_from(["f", "m", "M", "x"]),
        "hired": st.sampled_from(["yes", "no", "No", ""]),
    }
)
TWIN = ROWS.iloc[5].to_dict()
FEW = settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])


def any_queries(size, seed):
    """One of each kind, as a server might choose them to make the most of one row."""
    random = np.random.default_rng(seed)
    wide = 10.0 ** random.integers(-1, 4)

    def logits(*shape):
        return random.uniform(-wide, wide, shape)

    def rule():
        return Rule(threshold=0.5, cuts=random.random(2).tolist(), slopes=[1.0, 1.5])

    centre, scale = random.uniform(-10, 10, (2, size)) * random.choice([0.05, 1], (2, 1))
    weights, cells = {"label": logits(size, 1), "group": logits(size, 2)}, (2, 2)
    directions = random.uniform(-10, 10, (3, 4))
    return weights, [
        bounded.InputHistograms(scale=scale),
        bounded.ClippedGradient(of="label", effects=logits(size, 3), centre=centre, scale=scale),
        bounded.ClippedGradient(of="group", effects=logits(size, 2), centre=centre, scale=scale),
        *(
            bounded.ClippedGradient(
                of="label",
                effects=logits(size, 1) / wide,
                centre=centre,
                scale=scale,
                prices=prices,
            )
            for prices in (logits(2, 2), logits(1, 1))
        ),
        bounded.ScoreCounts(cells=cells, edges=logits(2, 6)),
        bounded.DecisionCounts(cells=cells, rule=Rule(threshold=0.5, cuts=[0.2, 0.7])),
        bounded.TurningPoints(cells=cells, start=rule(), end=rule(), steps=3),
        bounded.Response(cells=cells, rule=rule(), width=wide, directions=directions),
    ]


OF_GIVEN_SCORES = [
    bounded.GivenDecisions(cells=(2, 2)),
    bounded.ScoreCounts(cells=(2, 2), edges=np.tile(np.linspace(-4, 4, 30), (2, 1))),
    bounded.DecisionCounts(cells=(2, 2), rule=Rule(threshold=0.5, cuts=[0.2, 0.7])),
]


def test_every_query_that_states_a_sensitivity_is_tried_here():
    stating = {kind for kind in _INSTALLED.values() if kind.l2_sensitivity}
    assert set(map(type, [*any_queries(3, 0)[1], *OF_GIVEN_SCORES])) == stating
    assert {kind.l2_sensitivity for kind in stating} == {1}


def sums_of(rows, seed, ending=".csv", **forming):
    """For each site and part, the exact answer to each query. No `ending` means a frame."""
    with staged(save(rows, "rows", ending) if ending else rows) as data:
        return sums_under(resolve(PRIVATE | data | {"seed": seed} | forming), seed)


def sums_under(plan, seed):
    grid = on_a_grid(Outline.of(plan.settings))
    host = simulated_nodes(plan, 1)[0].host
    host.shared_encoding = SharedEncoding(groups=["f", "m"], unseen_groups=[], encodings=[grid])
    weights, queries = any_queries(len(Effects(grid)), seed)
    # A server may name a part twice.
    stacks = [
        Stack(Request(queries=[], sites=[site], parts=[part, part], weights=weights), host)
        for site in host.names
        for part in Part
    ]
    return [[query.compute(stack)["sums"] for query in queries] for stack in stacks]


def assert_moved_by_at_most_one(added, seed, rows=ROWS, **forming):
    before = sums_of(rows, seed, **forming)
    after = sums_of(pd.concat([added, rows], ignore_index=True), seed, **forming)
    return largest_move(before, after)


def largest_move(before, after):
    moves = np.array(
        [
            [np.linalg.norm(new - old) for old, new in zip(*pair, strict=True)]
            for pair in zip(before, after, strict=True)
        ]
    )
    assert moves.max() <= 1 + 1e-12
    assert (moves.max(1) > 1e-9).sum() <= 1, "only one part of one site may change"
    return moves.max()


BY_CITY = {
    "site": "city",
    "schema": SCHEMA | {"categories": SCHEMA["categories"] | {"city": CITIES}},
}


@FEW
@given(ROW, st.sampled_from(CITIES), st.integers(0, 1000))
def test_one_row(row, city, seed):
    assert_moved_by_at_most_one(pd.DataFrame([row | {"city": city}]), seed, **BY_CITY)


@FEW
@given(st.lists(ROW, min_size=1, max_size=30), st.integers(0, 1000))
@example([TWIN | {"sex": "f"}, TWIN | {"sex": "m"}] * 20, 0)
def test_one_person_with_many_rows(rows, seed):
    added = pd.DataFrame(rows).assign(person="new")
    forming = {"subject": "person", "clients": 3, "partition": "dirichlet:0.2"}
    assert_moved_by_at_most_one(added, seed, **forming)


@pytest.mark.parametrize("seed", range(4, 8))
def test_a_row_that_another_site_has_too(seed):
    city = next(city for city in CITIES if city != TWIN["city"])
    assert_moved_by_at_most_one(pd.DataFrame([TWIN | {"city": city}]), seed, **BY_CITY)


@FEW
@given(st.lists(ROW, min_size=1, max_size=5), st.booleans())
@example([TWIN | {"skill": "1", "degree": "none"}] * 3, True)
@example([TWIN | {"skill": "1e99", "degree": "master"}], False)
def test_one_person_among_given_scores_and_decisions(added, listed):
    decisions = {"none": "no", "college": "yes", "master": "yes"}
    schema = {"categories": SCHEMA["categories"] | {"degree": ["no", "yes"]}, "numbers": {}}
    schema["categories" if listed else "numbers"]["skill"] = [-1, 0, 1] if listed else [-3, 3]
    schema["categories"] = {name: list(map(str, own)) for name, own in schema["categories"].items()}
    asked = ROLES | {"score": "skill", "prediction": "degree", "subject": "person", "epsilon": 1}
    others, sums = ROWS.assign(skill=ROWS["skill"].astype(float).round().astype(str)), []
    for rows in others, pd.concat([pd.DataFrame(added).assign(person="new"), others]):
        rows.replace({"degree": decisions}).to_csv("rows.csv", index=False)
        plan = AuditSettings.of(asked | {"data": "rows.csv", "schema": schema}).plan()
        request = Request(queries=[], sites=["rows"], parts=list(Part))
        stack = Stack(request, simulated_nodes(plan, 1)[0].host)
        sums.append([[query.compute(stack)["sums"] for query in OF_GIVEN_SCORES]])
    assert sums[0][0][0].sum() > 10
    largest_move(*sums)


DAYS = pd.to_datetime(["2020-01-01", "2020-01-02"] * 20)
COLUMNS = {
    "floats": np.linspace(1, 3, 40).round(3),
    "single floats": np.linspace(1, 3, 40).round(3).astype("float32"),
    "integers": np.arange(40) % 3,
    "long integers": np.arange(40) % 2 + 123456789012345,
    "booleans": np.arange(40) % 2 == 0,
    "decimals": [Decimal("1.234"), Decimal("2.50")] * 20,
    "timestamps": DAYS,
    "zoned timestamps": DAYS.tz_localize("UTC"),
    "dates": DAYS.date,
    "durations": pd.to_timedelta([1, 2] * 20, unit="D"),
    "categories": pd.Categorical([1.234, 2.0] * 20),
    "text": ["1.234", "2,5"] * 20,
}
STRAYS = ["n/a", None, 0.5, 1, True, datetime(2020, 1, 1, 9, 30, 0, 500000), date(2020, 1, 3)]
STRAYS += [time(9), timedelta(hours=3), Decimal("1.2345678901234567890"), "é"]
SAME_TYPE = {
    "floats": None,
    "single floats": 0.1,
    "integers": 0.5,
    "long integers": None,
    "booleans": None,
    "decimals": Decimal("1.2345678901234567890"),
    "timestamps": pd.Timestamp("2020-01-01 09:30:00.5"),
    "zoned timestamps": pd.Timestamp("2020-01-01 09:30:00.5", tz="UTC"),
    "dates": None,
    "durations": pd.Timedelta(hours=3),
    "categories": 7.5,
    "text": "1,234.5",
}
"""A stray that a format with one type for each column can hold."""
LISTED = ["0", "1", "1.234", "2,5", "True", "123456789012345", "2020-01-01", "1 days"]
LISTED += ["2020-01-01 00:00:00", "2020-01-01 00:00:00+00:00", "1 days 00:00:00"]


def assert_a_stray_moves_only_itself(kinds, strays, ending, decimal):
    """Each kind of column is both a number and a category. One row has a stray in each."""
    names = [f"{role}{at}" for role in "nc" for at in range(len(kinds))]
    rows = ROWS[["sex", "hired"]].assign(
        **{name: COLUMNS[kind] for name, kind in zip(names, kinds * 2, strict=True)}
    )
    row = {"sex": "f", "hired": "yes"} | dict(zip(names, strays * 2, strict=True))
    schema = {
        "numbers": dict.fromkeys(names[: len(kinds)], (0, 3)),
        "categories": dict.fromkeys(names[len(kinds) :], LISTED)
        | {name: SCHEMA["categories"][name] for name in ("sex", "hired")},
    }
    forming = {"ending": ending, "schema": schema, "decimal": decimal, "clients": 2}
    # Joined to a column of numbers, pandas would turn the other rows' booleans into numbers.
    added = pd.DataFrame([row], dtype=object if ending in (None, ".xlsx") else None)
    assert assert_moved_by_at_most_one(added, 0, rows, **forming) > 0.5


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize("ending", [None, ".xlsx"])
@pytest.mark.parametrize("stray", STRAYS, ids=repr)
def test_a_cell_of_any_type_among_any_others(stray, ending, decimal):
    kinds = [kind for kind in COLUMNS if not (ending and kind.startswith(("zoned", "single")))]
    assert_a_stray_moves_only_itself(kinds, [stray] * len(kinds), ending, decimal)


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize("ending", [".parquet", *ENDINGS[4:]])
def test_a_cell_that_changes_its_columns_type_in_a_typed_format(ending, decimal):
    kinds = ["floats", "integers", "timestamps", "text"]
    kinds = list(COLUMNS) if ending == ".parquet" else kinds
    assert_a_stray_moves_only_itself(kinds, [SAME_TYPE[kind] for kind in kinds], ending, decimal)


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize(
    "line", ["1,5;7;none", "1.234;$7;é", '"1;5";"a\nb";""', ";;", "n/a;1e999;7"]
)
def test_a_line_added_to_a_text_file(line, decimal):
    lines = ROWS[["skill", "years", "degree", "sex", "hired"]].to_csv(sep=";", index=False)
    header, _, body = lines.replace(".", decimal).partition("\n")
    sums = []
    for added in "", f"{line};f;yes\n":
        Path("rows.csv").write_text(f"{header}\n{added}{body}")
        plan = resolve(PRIVATE | {"data": "rows.csv", "decimal": decimal})
        sums.append(sums_under(plan, 0))
    assert largest_move(*sums) > 0.5


def test_a_stray_quote_cannot_swallow_other_rows():
    lines = ['1,2,"none,f,yes', "1,2,none,m,no", '1,2,5",m,yes']
    Path("rows.csv").write_text("\n".join(["skill,years,degree,sex,hired", *lines]))
    with pytest.raises(InputError, match="quotes on lines 2 and 4"):
        sums_under(resolve(PRIVATE | {"data": "rows.csv"}), 0)


def test_a_value_without_a_label_changes_no_other_rows_label():
    labels = {"degree": {1: "none", 2: "college"}, "years": {1: "one", 2: "two"}}
    rows = ROWS.assign(degree=[1, 2] * 20, years=[1, 2] * 20)
    sums = []
    for table in rows, pd.concat([rows.head(1).assign(degree=3, years=3), rows]):
        path = save(table, "rows", ".sav", variable_value_labels=labels)
        sums.append(sums_under(resolve(PRIVATE | {"data": path}), 0))
    assert largest_move(*sums) > 0.5


@pytest.mark.parametrize("ending", [None, ".csv", ".xlsx", ".parquet", ".dta"])
@pytest.mark.parametrize(
    ("there", "added"),
    [("007", "7"), ("aB3x", "Ab3X"), ("12e45678", "987e6543"), ("1.0", "1"), ("NA", "na")],
)
def test_people_whose_identifiers_read_alike_stay_apart(there, added, ending):
    rows = ROWS.assign(person=[there] * 3 + list(ROWS["person"][3:]), sex=["m"] * 3 + ["f"] * 37)
    person = pd.DataFrame([TWIN | {"person": added, "sex": "f"}] * 30)
    forming = {"ending": ending, "subject": "person", "clients": 1}
    assert assert_moved_by_at_most_one(person, 0, rows, **forming) == pytest.approx(1)


@pytest.mark.parametrize("ending", [None, ".xlsx", ".parquet", ".sav"])
def test_a_blank_subject_leaves_numbered_subjects_as_they_were(ending):
    rows, forming = ROWS.assign(person=np.arange(40) // 2), {"subject": "person", "clients": 2}
    added = pd.DataFrame([TWIN | {"person": np.nan}])
    assert assert_moved_by_at_most_one(added, 0, rows, ending=ending, **forming) == 0


def test_a_person_at_a_held_out_site_decides_nothing_at_another():
    elsewhere = ROWS[ROWS["city"] != "Oslo"].assign(person="traveller")
    rows = pd.concat([elsewhere, ROWS[ROWS["city"] == "Oslo"]])
    added = pd.DataFrame([TWIN | {"person": "traveller", "city": "Oslo"}])
    assert_moved_by_at_most_one(added, 0, rows, subject="person", hold_out="Oslo", **BY_CITY)


def test_the_bound_is_reached():
    assert assert_moved_by_at_most_one(pd.DataFrame([TWIN]), 0, clients=1) == pytest.approx(1)


def test_a_query_cannot_probe_the_number_of_rows_by_its_shape():
    with pytest.raises(ValidationError, match="dimensions"):
        bounded.InputHistograms(scale=np.ones((20, 40)))
