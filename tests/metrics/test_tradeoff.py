import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairshift.metrics.tradeoff import areas, pareto_front, undominated_area

POINTS = st.lists(st.tuples(st.integers(0, 10), st.integers(0, 10)), min_size=1, max_size=8)


def test_one_point_by_hand():
    assert undominated_area(np.array([[0.2, 0.5]])) == pytest.approx(0.6)


@given(POINTS)
def test_the_front_and_its_area_match_a_count_of_squares(points):
    def beaten(x, y, by):
        return any(a <= x and b <= y for a, b in by)

    front = sorted(point for point in set(points) if not beaten(*point, set(points) - {point}))
    assert list(map(tuple, pareto_front(np.array(points)))) == front
    free = sum(not beaten(x, y, points) for x in range(10) for y in range(10))
    assert undominated_area(np.array(points) / 10) == pytest.approx(free / 100)


def test_the_axes_span_all_methods_and_an_undefined_point_counts_for_nothing():
    curves = {
        "ends": [[0.1, 3], [0.3, 1]],
        "middle": [[0.2, 2], [0, np.nan]],
        "none": [[np.nan, 1]],
    }
    found = areas({name: np.array(points) for name, points in curves.items()})
    assert found == pytest.approx({"ends": 1, "middle": 0.75, "none": 1})
