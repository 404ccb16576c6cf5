import numpy as np
import pytest
from scipy import stats

from fairshift import seeds
from fairshift.client.draws import TrainingRows, draw_batches
from fairshift.settings import Settings

COUNTS = np.array([[[70, 10], [17, 3]], [[0, 0], [30, 20]]])
STACK = TrainingRows(["a", "b"], np.array([0, 100]), COUNTS)
CELL_OF_ROW = np.repeat(np.tile(np.arange(4), 2), COUNTS.ravel())


@pytest.mark.parametrize("batches", ["uniform", "even_cells"])
def test_a_sites_draws_do_not_depend_on_its_stack(batches):
    settings = Settings(batches=batches)
    together = draw_batches(STACK, settings, 3)[0]
    alone = draw_batches(TrainingRows(["b"], np.array([100]), COUNTS[1:]), settings, 3)[0]
    assert (together[:, 1:] == alone).all()
    assert (draw_batches(STACK, settings, 4)[0] != together).any()


@pytest.mark.parametrize("batches", ["uniform", "even_cells"])
def test_weighted_batches_stand_for_the_sites_rows(batches):
    rows, cells, importance = draw_batches(STACK, Settings(batches=batches, batch_size=4000), 1)
    assert (CELL_OF_ROW[rows] == cells).all()
    assert set(rows[:, 0].ravel()) == set(range(100))
    assert set(rows[:, 1].ravel()) == set(range(100, 150))
    shares = np.bincount(cells[:, 0].ravel(), importance[:, 0].ravel()) / cells[:, 0].size
    assert shares == pytest.approx([0.7, 0.1, 0.17, 0.03], abs=0.01)


def test_even_batches_hold_each_present_cell_equally():
    cells = draw_batches(STACK, Settings(batches="even_cells", batch_size=8), 1)[1]
    assert np.bincount(cells[0, 0]).tolist() == [2, 2, 2, 2]
    assert np.bincount(cells[0, 1]).tolist() == [0, 0, 4, 4]


def test_uniform_numbers_are_splitmix64():
    # The first output of the reference implementation from state 0.
    assert seeds.uniform([0], 1)[0, 0] == (0xE220A8397B1DCDAF >> 11) / 2**53
    assert stats.kstest(seeds.uniform([seeds.derive(1, "a")], 5000)[0], "uniform").pvalue > 0.01
