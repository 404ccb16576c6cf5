"""A few cells take a short cut, which must read them as many are read."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from fairshift.tables import written_numbers
from fairshift.tables.columns import FEW_CELLS, TEXT, Column

WORDS = st.text("aAbB 01.-+e'=?\té", max_size=5) | st.sampled_from(["NA", "0.0001", "9" * 20])
FLOATS = st.floats() | st.floats(-1e3, 1e3).map(lambda number: round(number, 2))
WHOLE = st.integers(-(2**63), 2**63 - 1) | st.integers(-3, 3)
CELLS = {
    TEXT: WORDS | st.none(),
    "str": WORDS | st.none(),
    "float64": FLOATS,
    "float32": st.floats(width=32),
    "Float64": FLOATS | st.none(),
    "int64": WHOLE,
    "Int64": WHOLE | st.none(),
    "boolean": st.booleans() | st.none(),
    "object": WORDS | st.none() | st.integers(-3, 3),
}


@settings(max_examples=200)
@given(st.data(), st.sampled_from(list(CELLS)))
def test_a_column_is_the_same_however_often_its_cells_repeat(data, dtype):
    cells = data.draw(st.lists(CELLS[dtype], min_size=1, max_size=3))
    few = Column.parse("x", pd.Series(cells, dtype=dtype))
    many = Column.parse("x", pd.Series(cells * (FEW_CELLS + 1), dtype=dtype))
    assert few.codes.tolist() == many.codes[: len(cells)].tolist()
    pd.testing.assert_index_equal(few.keys, many.keys)
    pd.testing.assert_index_equal(few.spellings, many.spellings)
    np.testing.assert_array_equal(few.numbers, many.numbers)


@settings(max_examples=100)
@given(
    st.text("USDkr 0123.,-$", max_size=7)
    | st.from_regex(written_numbers._SURELY_PLAIN, fullmatch=True)
)
def test_a_cell_needs_rewriting_however_often_it_repeats(cell):
    few, many = (pd.Series([cell] * times, dtype=TEXT) for times in (1, FEW_CELLS + 1))
    assert written_numbers._may_need_rewriting(few) == written_numbers._may_need_rewriting(many)
