"""Each method's server step against figures worked by hand, or against AIF360."""

import numpy as np
import pandas as pd
import pytest
import torch

from fairshift import InputError
from fairshift.metrics.tally import Tally
from fairshift.settings import Settings
from fairshift.strategies.fairfed import FairFed
from fairshift.strategies.fedfb import FedFB
from fairshift.strategies.reweighing import independence_weights
from tests.support.federations import federation_of, feedback_of, tally_of

CELLS = np.array([[30, 30], [30, 10]])
LOSSES = np.array([[12, 6], [4, 8]])


def test_reweighing_by_hand():
    weights = independence_weights(torch.tensor(CELLS).double())
    assert weights.flatten().tolist() == pytest.approx([1.2, 0.8, 0.8, 1.6])


def test_three_groups_and_two_labels_give_six_weights_that_remove_the_dependence():
    cells = torch.tensor([[30.0, 10], [5, 25], [20, 10]])
    weighted = cells * independence_weights(cells)
    assert (weighted[:, 1] / weighted.sum(1)).tolist() == pytest.approx([0.45] * 3)
    assert weighted.sum(1).tolist() == pytest.approx(cells.sum(1).tolist())


@pytest.mark.slow
def test_reweighing_equals_aif360():
    from aif360.algorithms.preprocessing import Reweighing
    from aif360.datasets import BinaryLabelDataset

    cells = np.random.default_rng(0).choice(4, 500, p=[0.4, 0.1, 0.2, 0.3])
    frame = pd.DataFrame({"a": cells // 2, "y": cells % 2})
    dataset = BinaryLabelDataset(df=frame, label_names=["y"], protected_attribute_names=["a"])
    expected = Reweighing([{"a": 0}], [{"a": 1}]).fit_transform(dataset).instance_weights
    weights = independence_weights(torch.tensor(np.bincount(cells).reshape(2, 2)).double())
    assert weights.flatten().numpy()[cells] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("beta", "expected"), [(1, [0.536667, 0.236667, 0.226667]), (10, [0.65, 0, 0.35])]
)
def test_fairfed(beta, expected):
    rows = np.array([[[15, 10], [15, 10]], [[5, 10], [5, 10]], [[5, 0], [5, 10]]])
    selected = np.array([[[1, 4], [1, 8]], [[1, 6], [1, 7]], [[1, 0], [0, 9]]])
    by_site = tally_of(rows, selected)
    assert by_site.correct.sum(axis=(1, 2)).tolist() == [40, 21, 18]
    method, federation = FairFed(beta=beta), federation_of(rows, criterion="eopp")
    state = method.update(method.start(federation), federation, feedback_of(by_site))
    assert method.shares(state, federation) == pytest.approx(expected, abs=1e-6)


def fedfb_step(criterion):
    method, federation = FedFB(alpha=0.1), federation_of(CELLS[None], criterion=criterion)
    first = method.start(federation)
    assert method.instruct(first, federation, 1)["cell_weights"] == pytest.approx(np.ones((2, 2)))
    tally = Tally(sums=np.stack([CELLS, 0 * CELLS, 0 * CELLS, LOSSES], -1)[None].astype(float))
    state = method.update(first, federation, feedback_of(tally))
    return state["mass"], method.instruct(state, federation, 2)["cell_weights"].ravel()


def test_fedfb_for_demographic_parity():
    mass, weights = fedfb_step("dp")
    assert mass == pytest.approx([0.670711, 0.329289], abs=1e-6)
    assert weights == pytest.approx([1.117851, 0.882149, 0.823223, 1.176777], abs=1e-6)


def test_fedfb_for_equalized_odds():
    mass, weights = fedfb_step("eo")
    assert mass == pytest.approx([0.259386, 0.191381], abs=1e-6)
    assert weights == pytest.approx([1.13538, 0.695397, 0.86462, 1.91381], abs=1e-5)


def test_fedfb_for_equal_opportunity_moves_only_the_positives():
    assert fedfb_step("eopp")[0] == pytest.approx([0.3, 0.2])


def test_fedfb_for_false_positives_moves_only_the_negatives():
    assert fedfb_step("fpr")[0] == pytest.approx([0.2, 0.1])


@pytest.mark.parametrize("method", [FairFed(), FedFB()])
def test_a_method_for_two_groups_refuses_more_by_name(method):
    with pytest.raises(InputError, match=rf"{type(method).__name__.lower()}.* has 3: a, b, c"):
        method.check(Settings(criterion="eo"), sites=["one"], groups=["a", "b", "c"], numbers=1)
