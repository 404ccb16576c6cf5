from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairshift import InputError
from fairshift.settings import Roles
from fairshift.tables.columns import TEXT, Column
from fairshift.tables.files import read_table, write_csv
from fairshift.tables.table import Table
from fairshift.tables.written_numbers import plain_numbers


def numbers_in(frame, **settings):
    roles = Roles(**settings)
    column = Table(plain_numbers(frame, roles, "a.csv"), roles)["x"]
    column.require_numbers("")
    return column.numbers[column.codes].tolist()


def read(values, separator=",", beside="a", **settings):
    pd.DataFrame({"x": values, "y": beside}).to_csv("a.csv", sep=separator, index=False)
    return numbers_in(read_table(Path("a.csv"), ["x", "y"], Roles()), **settings)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["3,5", "2", "4.25"], [3.5, 2, 4.25]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "0,123"], [1.234, 0.123]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1.234", "999"], [1.234, 999]),
        (["1 234 567,5", "1'234", "1\u202f000"], [1234567.5, 1234, 1000]),
        (["(5)", "5-", "−5", "-$5", "+5"], [-5, -5, -5, -5, 5]),
        (["₹1,23,456", "₹ 12,345", "-₹5"], [123456, 12345, -5]),
        (["1 234,50 kr", "kr. 99,-", "1.200,- kr", "5kr"], [1234.5, 99, 1200, 5]),
        (["R$ 1.234,50", "R$7"], [1234.5, 7]),
        (["CHF 1'234.50", "CHF 20.–", "(CHF 5)"], [1234.5, 20, -5]),
        (["1,234.50 USD", "usd 7"], [1234.5, 7]),
        (["USD120", "USD7"], [120, 7]),
        (["kr12,50", "kr7"], [12.5, 7]),
        (["12,5 zł", "3 zł"], [12.5, 3]),
        (["0.0", "1.0"], [0, 1]),
        (["12%", "7,5 %", "0", "0,2"], [0.12, 0.075, 0, 0.2]),
        (["1e3", "1,5E-1", ".5", "007"], [1000, 0.15, 0.5, 7]),
        (["\uff11\uff0e\uff15", "2"], [1.5, 2]),
        (["?", "NA", "", "n/a", "-", "1,5", "0"], [*[np.nan] * 5, 1.5, 0]),
    ],
)
def test_a_number_is_read_however_it_is_spelled(values, expected):
    np.testing.assert_array_equal(read(values), expected)


@pytest.mark.parametrize(
    ("value", "separator", "by_point", "by_comma"),
    [("1,234", ",", 1234, 1.234), ("1.234", ";", 1.234, 1234)],
)
def test_an_unclear_mark_is_never_guessed(value, separator, by_point, by_comma):
    with pytest.raises(InputError, match=f"column 'x'.*--decimal.*Found: {value}"):
        read([value, "7"], separator)
    assert read([value, "7"], separator, decimal=".") == [by_point, 7]
    assert read([value, "7"], separator, decimal=",") == [by_comma, 7]
    assert read([value, "7"], separator, beside="0.5") == [by_point, 7]
    assert read([value, "7"], separator, beside="0,5") == [by_comma, 7]


def test_a_percent_sign_on_some_values_only_is_refused():
    with pytest.raises(InputError, match=r"% sign on some values only.*Found: 12"):
        read(["15%", "12", "20%"])


def test_amounts_in_several_currencies_are_refused_and_codes_are_no_amounts():
    with pytest.raises(InputError, match=r"several currencies.*Found: EUR, USD"):
        read(["USD 5", "EUR 7"])
    with pytest.raises(InputError, match="should hold numbers"):
        read(["rs123", "rs456"])


def test_a_stand_in_for_a_blank_is_matched_as_a_value():
    np.testing.assert_array_equal(read(["0.0", "0", "2"], missing="X=0"), [np.nan, np.nan, 2])
    np.testing.assert_array_equal(read(["-9,9", "1,5"], missing="x=-9,9"), [np.nan, 1.5])


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_stored_number_keeps_its_value_beside_text(decimal):
    pd.DataFrame({"x": [1.234, "?", "3,5"]}).to_excel("a.xlsx", index=False)
    pd.DataFrame({"x": [Decimal("1.234"), None, Decimal("3.5")]}).to_parquet("a.parquet")
    for name in ("a.xlsx", "a.parquet"):
        frame = read_table(Path(name), ["x"], Roles())
        np.testing.assert_array_equal(numbers_in(frame, decimal=decimal), [1.234, np.nan, 3.5])


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]),
)
def test_any_amount_survives_any_convention(cents, marks):
    spelled = [f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks)) for cent in cents]
    assert numbers_in(pd.DataFrame({"x": spelled}, dtype=TEXT)) == [cent / 100 for cent in cents]


@given(st.integers(-(10**6), 10**6), st.integers(0, 6))
def test_every_spelling_of_a_number_is_one_value(digits, places):
    number = digits / 10**places
    spellings = [f"{number:.{places}f}", f"{number:.6f}", f"{number:+.6e}", repr(number)]
    column = Column.parse("x", pd.Series(spellings, dtype=TEXT))
    assert list(column.spellings) == [repr(number).removesuffix(".0")]


def test_long_identifiers_stay_apart():
    assert len(Column.parse("id", pd.Series([str(10**18), str(10**18 + 1)])).keys) == 2


def test_text_is_written_so_that_a_spreadsheet_does_not_run_it_and_reads_back_the_same():
    values = ["=1+1", "@SUM(A1)", "+a", "-2+3", " =1", "-1.5", "-1,5", "plain"]
    write_csv(pd.DataFrame({"=name": values, "x": range(-8, 0)}), Path("a.csv"))
    written = pd.read_csv("a.csv")
    assert written["'=name"].tolist() == ["'" + value for value in values[:5]] + values[5:]
    assert written["x"].tolist() == list(range(-8, 0))
    assert list(Column.parse("", written["'=name"]).spellings[:4]) == values[:4]
