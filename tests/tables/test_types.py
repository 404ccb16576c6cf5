"""Every type of column keeps its meaning, in a frame and in the frame's file."""

from datetime import timedelta
from decimal import Decimal
from io import StringIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import fairshift
from fairshift import InputError
from fairshift.settings import Roles
from fairshift.sites.labels import is_adverse
from fairshift.tables.groups import positions
from fairshift.tables.row_by_row import RowByRowTable
from tests.support.reading import sites_of, understand
from tests.support.tables import QUICK, ROLES, applicants

ROWS = applicants(120)
pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("no_report")]


def cast(dtype, spell=int):
    return lambda codes: pd.Series(list(map(spell, codes))).astype(dtype)


def arrow(kind, spell=int):
    return lambda codes: pd.Series(
        pa.array(map(spell, codes)).cast(kind), dtype=pd.ArrowDtype(kind)
    )


def days(code):
    return pd.Timestamp(2024, 1, 1 + code)


def word(code):
    return "abc"[code]


# Each turns the codes 0, 1 and 2 into three values, or into two if it has no more.
TYPES = {
    **{name: cast(name) for name in ("int8", "uint64", "Int64", "object", "Sparse[int]")},
    **{name: cast(name, lambda code: code + 0.1) for name in ("float32", "Float64", "object_")},
    **{name: cast(name, bool) for name in ("bool", "boolean", "bool[pyarrow]")},
    **{name: cast(name, word) for name in ("str", "string[python]", "O", "category")},
    "float16": cast("float16"),
    "whole floats": cast("float64"),
    "booleans as objects": cast(object, bool),
    "digits": cast("str", str),
    "padded digits": cast("str", "{:02}".format),
    "True as text": cast("str", lambda code: str(bool(code))),
    "integer category": cast("category"),
    "float category": cast("category", lambda code: code + 0.125),
    "boolean category": cast("category", bool),
    "ordered category": cast(pd.CategoricalDtype([9, 2, 1, 0], ordered=True)),
    "decimals": cast(object, lambda code: Decimal(code) + Decimal("0.125")),
    "timestamps": cast("datetime64[ns]", days),
    "zoned timestamps": lambda codes: pd.Series(map(days, codes)).dt.tz_localize("UTC"),
    "dates": cast(object, lambda code: days(code).date()),
    "periods": cast("period[M]", lambda code: pd.Period(f"2024-0{1 + code}")),
    "durations": cast("timedelta64[s]", lambda code: pd.Timedelta(hours=36 * code)),
    "intervals": lambda codes: pd.cut(pd.Series(codes), [-1, 0, 1, 2]),
    "arrow integers": arrow(pa.int32()),
    "arrow text": arrow(pa.large_string(), word),
    "arrow decimals": arrow(pa.decimal128(22, 3)),
    "arrow dates": arrow(pa.date32(), lambda code: days(code).date()),
    "arrow durations": arrow(pa.duration("s"), lambda code: 129_600 * code),
    "arrow dictionary": arrow(pa.dictionary(pa.int8(), pa.string()), word),
}
CATEGORIES_OF_NUMBERS = {"integer category", "float category", "ordered category"}


def learnt_from(data, **settings):
    """All that training gets to see."""
    read = understand(data, **settings)
    arrays = read.rows.features.values, read.rows.features.codes, read.rows.cells, read.rows.counts
    return read.groups, list(read.rows.sites), [array.tolist() for array in arrays]


def typed_rows(given, label, group, site, seed=0):
    random = np.random.default_rng(seed)
    kinds = {"given": (given, 3), "hired": (label, 2), "sex": (group, 3), "city": (site, 3)}
    rows = ROWS.assign(
        **{
            name: TYPES[kind](random.permutation(np.arange(len(ROWS)) % values).tolist())
            for name, (kind, values) in kinds.items()
        }
    )
    positive = pd.read_csv(StringIO(rows.to_csv()), dtype=str)["hired"][0]
    categorical = ["given"] * (given in CATEGORIES_OF_NUMBERS)
    return rows, {"site": "city", "positive": positive}, categorical


def check(rows, roles, categorical):
    rows.to_csv("data.csv", index=False)
    assert learnt_from(rows, **roles) == learnt_from("data.csv", **roles, categorical=categorical)
    run = fairshift.train(rows, **ROLES | QUICK | roles | {"rounds": 1}, method="fedavg")
    positive = (rows["hired"].astype(object) == rows["hired"][0]).to_numpy(bool)
    for threshold, expected in ((0, positive), (1, ~positive)):
        predicted = run.predict(rows, threshold=threshold)["prediction"]
        assert (predicted == rows["hired"]).tolist() == expected.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("kind", TYPES)
def test_a_frame_of_one_type_gives_what_its_file_gives_and_predicts_in_its_labels(kind):
    check(*typed_rows(kind, kind, kind, kind))


@settings(max_examples=3, phases=[Phase.generate])
@given(st.tuples(*[st.sampled_from(list(TYPES))] * 4), st.integers(0, 99), st.booleans())
def test_so_does_any_mix_of_types_with_blanks(kinds, seed, blanks):
    rows, roles, categorical = typed_rows(*kinds, seed)
    if blanks:
        rows["given"] = rows["given"][7:]
    check(rows, roles, categorical)


@pytest.mark.parametrize("values", [["0", "1"], ["False", "True"], [0.5, 1.5], [False, True]])
def test_predictions_have_the_labels_type_where_the_rows_have_no_label(values):
    run = fairshift.train(ROWS.assign(hired=values * 60), **ROLES | QUICK | {"positive": values[1]})
    predicted = run.predict(ROWS[:1].drop(columns="hired"), threshold=0)["prediction"].tolist()
    assert repr(predicted) == repr(values[1:])


def test_a_category_of_numbers_is_no_quantity_in_a_frame_or_its_parquet_file():
    rows = ROWS.assign(job=pd.Categorical([10, 20, None] * 40))
    rows.to_parquet("a.parquet")
    for data in (rows, "a.parquet"):
        assert understand(data).encoding.categorical[2].categories == ["", "10", "20"]


@pytest.mark.slow
def test_forty_integer_codes_that_decide_the_label_are_learnt():
    codes = np.random.default_rng(0).integers(40, size=4000)
    rows = applicants(4000).assign(job=pd.Categorical(codes), hired=codes * 7 % 5 < 2)
    run = fairshift.train(rows, label="hired", sensitive="sex", method="fedavg", engine="stacked")
    assert run.metrics["test"]["accuracy"] == 1


@pytest.mark.parametrize("dtype", [">f8", ">i4", np.longdouble, pd.ArrowDtype(pa.string_view())])
def test_types_that_parquet_lacks_are_read_too(dtype):
    numbers = np.arange(120) % 7
    if isinstance(dtype, pd.ArrowDtype):
        cells = pd.arrays.ArrowExtensionArray(pa.array(map(str, numbers), dtype.pyarrow_dtype))
    else:
        cells = numbers.astype(dtype)
    assert learnt_from(ROWS.assign(x=cells)) == learnt_from(ROWS.assign(x=numbers))


@pytest.mark.parametrize("dtype", ["timedelta64[s]", object])
def test_a_duration_is_a_number_of_days(dtype):
    stays = pd.Series([timedelta(hours=36), timedelta(hours=-6), None] * 40, dtype=dtype)
    (site,) = sites_of(ROWS.assign(stay=stays))
    stay = site.source.inputs["stay"]
    np.testing.assert_array_equal(stay.numbers[stay.codes[:3]], [1.5, -0.25, np.nan])


DAY, NOON = pd.Timedelta(days=1), pd.Timedelta(hours=12)
MIDNIGHT = pd.Timestamp(2024, 1, 1)


@pytest.mark.parametrize(
    ("cells", "spelled"),
    [
        ([DAY, 2 * DAY], "1 days"),
        ([-DAY, DAY], "-1 days"),
        ([DAY, NOON], "1 days 00:00:00"),
        ([MIDNIGHT, MIDNIGHT + NOON], "2024-01-01 00:00:00"),
        ([NOON + DAY / 172_800, NOON], "0 days 12:00:00.500000"),
    ],
)
def test_a_time_may_be_named_as_pandas_spells_it_in_its_column(cells, spelled):
    """Release 0.2 took those spellings, so programs, schemas and stored models hold them."""
    rows = ROWS.assign(t=cells * 60)
    first, both = [1, 0] * 60, rows["t"][:2].astype(str).tolist()
    assert both[0] == spelled

    (site,) = sites_of(rows, label="t", positive=spelled, favourable=spelled)
    assert site.source.cohort.labels.tolist() == first
    assert not is_adverse(spelled, site.source.cohort.positive, [])
    (held,) = [site for site in sites_of(rows, site="t", hold_out=spelled) if site.held_out]
    assert held.rows.tolist() == list(range(0, 120, 2))

    table = RowByRowTable(rows, Roles())
    column = table.input("t", categorical=True)
    assert column.positions_in(both[::-1])[column.codes].tolist() == first
    assert positions(column, both[::-1]).tolist() == first
    assert RowByRowTable(rows, Roles(missing=f"t={spelled}")).words("t").blank.tolist() == first


def test_a_named_index_is_a_column():
    indexed = ROWS.set_index(["city", "sex", "years"])
    assert learnt_from(indexed, site="city") == learnt_from(ROWS, site="city")
    run = fairshift.train(indexed, **ROLES | QUICK, site="city")
    scored = run.predict(indexed)
    assert scored.index.equals(indexed.index)
    assert fairshift.audit(scored, **ROLES, score="score").metrics["test"]["rows"] == 120


@pytest.mark.slow
@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_polars_frames_and_arrow_tables_are_read_as_pandas_frames_are(library):
    rows = ROWS.astype({"degree": "category"}).assign(n=pd.array([1, None, 3] * 40))
    other = pytest.importorskip("polars").from_pandas if library == "polars" else pa.table
    assert learnt_from({"a": other(rows)}) == learnt_from({"a": rows})
    run = fairshift.train(other(rows), **ROLES | QUICK)
    scored = run.predict(other(rows))
    assert scored["score"].tolist() == run.predict(rows)["score"].tolist()
    audits = [fairshift.audit(data, **ROLES, score="score") for data in (other(scored), scored)]
    assert audits[0].metrics == audits[1].metrics


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (ROWS.drop(columns="sex"), "^the DataFrame has no column 'sex'"),
        ({"a": ROWS, "ba": ROWS.drop(columns="sex")}, "^the DataFrame 'ba' has no column 'sex'"),
        (ROWS.assign(scan=b"\xff"), "'scan' holds bytes"),
        (ROWS["skill"], r"pandas\.Series is no table"),
        (ROWS.to_numpy(), r"type numpy\.ndarray"),
        (ROWS.to_dict("list"), "'skill' has a list. If the keys are columns"),
        ([ROWS, ROWS], "several frames as a dict by site"),
        ({"": ROWS}, "cannot name a site"),
    ],
)
def test_a_refusal_speaks_of_what_the_user_gave(data, message):
    with pytest.raises(InputError, match=message):
        understand(data)
