from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairshift.report.charts import Axis, Chart, Point, Series
from fairshift.report.wording import percent


@given(st.lists(st.floats(-1e9, 1e9), max_size=4), st.booleans())
def test_an_axis_covers_its_values_with_a_few_distinct_labels(values, whole):
    axis = Axis.covering(values, whole=whole)
    assert 2 <= len({axis.label(tick) for tick in axis.ticks}) == len(axis.ticks) <= 8
    slack = 1e-6 * (axis.ticks[-1] - axis.ticks[0])
    assert all(axis.ticks[0] - slack <= value <= axis.ticks[-1] + slack for value in values)


@pytest.mark.parametrize(
    ("values", "whole", "labels"),
    [
        ([0, 0.3], False, ["0.0", "0.1", "0.2", "0.3"]),
        ([0.661, 0.684], False, ["0.660", "0.665", "0.670", "0.675", "0.680", "0.685"]),
        ([1, 2], True, ["1", "2"]),
    ],
)
def test_ticks_are_round(values, whole, labels):
    axis = Axis.covering(values, whole=whole)
    assert list(map(axis.label, axis.ticks)) == labels


def test_larger_values_lie_right_and_up_and_the_line_skips_hollow_points():
    series = Series("a", [Point(0, 0), Point(0.5, 0.1, hollow=True), Point(1, 1)])
    chart = Chart("", "", "", [series])
    left, top, right, bottom = chart.plot
    assert chart.line(series) == f"{left},{bottom} {right},{top}"


def test_labels_of_crowded_points_never_overlap():
    points = [Point(0.5 + at / 1000, 0.5, f"weight {at}") for at in range(10)]
    chart = Chart("", "", "", [Series("a", points)], x_includes=[0, 1], y_includes=[0, 1])
    boxes = [box for _, box in chart.placed_labels()]
    assert len(boxes) >= 2
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_a_rare_event_does_not_read_as_none():
    assert list(map(percent, [0, 0.0002, 0.25, 0.9998])) == ["0.0%", "0.020%", "25.0%", "99.980%"]
