import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from fairshift import Inputs
from fairshift.client.objectives import SoftGap, squared_mmd, worst_fair
from fairshift.metrics.tally import Tally
from fairshift.strategies.wfds import Wfds
from tests.client.test_training import learner_and_work


def soft_gap(scores, cells, criterion, groups=2):
    logits = torch.tensor(scores, dtype=torch.float64).logit().requires_grad_()
    value = SoftGap(torch.tensor(cells), groups, criterion, logits.detach())(logits)
    return value.tolist(), torch.autograd.grad(value.sum(), logits)[0]


@pytest.mark.parametrize(
    ("criterion", "expected"), [("dp", 0.15), ("eopp", 0.4), ("fpr", 0.1), ("eo", 0.5)]
)
def test_phi_by_hand(criterion, expected):
    assert soft_gap([0.2, 0.9, 0.3, 0.5], [0, 1, 2, 3], criterion)[0] == pytest.approx(expected)


def test_an_absent_cell_adds_nothing():
    value, slope = soft_gap([0.2, 0.9, 0.3], [0, 1, 2], "eo")
    assert value == pytest.approx(0.1)
    assert slope[1] == 0


def test_one_group_gives_no_gap_and_no_gradient():
    value, slope = soft_gap([0.2, 0.9], [0, 1], "eo")
    assert value == 0
    assert not slope.any()


@given(st.integers(0, 10**6), st.integers(2, 5), st.sampled_from(["dp", "eopp", "eo"]))
def test_phi_of_a_stack_is_each_clients_gap_of_scores(seed, groups, criterion):
    random = np.random.default_rng(seed)
    scores, cells = random.uniform(0.01, 0.99, (3, 12)), random.integers(2 * groups, size=(3, 12))
    expected = []
    for own, own_cells in zip(scores, cells, strict=True):
        rates = Tally.of(own, own, own_cells, (groups,), histogram=False).rates(criterion)
        expected.append(sum(np.ptp(r[~np.isnan(r)]) for r in rates if not np.isnan(r).all()))
    assert soft_gap(scores, cells, criterion, groups)[0] == pytest.approx(expected)


def test_pgd_projects_around_the_original_rows():
    start = torch.tensor([[0.0, 1.0, 0.3]])
    slopes = torch.tensor([2.0, -0.1, 0.0])
    moved = worst_fair(lambda x: x @ slopes, start, steps=5, step_size=0.04, radius=0.1)
    assert moved[0].tolist() == pytest.approx([0.1, 0.9, 0.3])
    short = worst_fair(lambda x: x @ slopes, start, steps=2, step_size=0.04, radius=0.1)
    assert short[0].tolist() == pytest.approx([0.08, 0.92, 0.3])


def test_pgd_keeps_pixels_in_their_range():
    start = torch.tensor([[0.98, -0.98]])
    moved = worst_fair(lambda x: x.abs(), start, steps=3, step_size=0.1, radius=0.5, pixels=True)
    assert moved.tolist() == [[1, -1]]


def test_pgd_widens_the_gap():
    torch.manual_seed(0)
    rows, weights, cells = torch.randn(4, 50, 3), torch.randn(3), torch.randint(4, (4, 50))
    gap = SoftGap(cells, 2, "eo", rows)
    moved = worst_fair(lambda x: gap(x @ weights), rows, steps=3, step_size=0.02, radius=0.05)
    assert (gap(moved @ weights) > gap(rows @ weights)).all()


def plain_mmd(points, reference, width):
    def kernel(one, other):
        return np.exp(-cdist(one, other, "sqeuclidean") / (2 * width**2 * one.shape[1])).mean()

    return kernel(points, points) - 2 * kernel(points, reference) + kernel(reference, reference)


def test_mmd_of_two_points_by_hand():
    reference = torch.tensor([[2.0]], requires_grad=True)
    assert squared_mmd(torch.zeros(1, 1), reference, 1).item() == pytest.approx(2 - 2 / math.e**2)


@pytest.mark.parametrize("reference_moves", [True, False])
def test_mmd_matches_scipy_and_its_gradient_is_true(reference_moves):
    torch.manual_seed(1)
    points = torch.randn(2, 7, 3, dtype=torch.float64, requires_grad=True)
    reference = torch.randn(1, 5, 3, dtype=torch.float64, requires_grad=reference_moves)
    drawn = reference[0].detach().numpy()
    constant = np.exp(-cdist(drawn, drawn, "sqeuclidean") / (2 * 0.7**2 * 3)).mean()
    expected = [plain_mmd(own, drawn, 0.7) for own in points.detach().numpy()]
    found = squared_mmd(points, reference, 0.7).detach().numpy()
    assert found + constant * (not reference_moves) == pytest.approx(expected)
    inputs = (points, reference) if reference_moves else (points,)
    assert torch.autograd.gradcheck(lambda p, q=reference: squared_mmd(p, q, 0.7), inputs)


@pytest.mark.parametrize("criterion", ["dp", "eo"])
@pytest.mark.parametrize("reference", ["latent", "input"])
@pytest.mark.parametrize("scope", ["site", "federation"])
def test_an_important_row_counts_as_its_copies_do(criterion, reference, scope):
    options = {"smoothing_layer": "logit", "perturb": "all", "pgd_radius": 0.3}
    method = Wfds(gap_scope=scope, reference=reference, **options)
    learner, weights, batch = learner_and_work(method, 5)
    copies = torch.tensor([1, 1, 1, 1, 2, 3, 5, 10])
    settings = batch.settings.model_copy(update={"criterion": criterion})
    drawn = torch.linspace(-1, 1, 8 * 7).double().reshape(1, 1, 8, 7)
    told = batch.instructions | ({"reference": drawn} if reference == "input" else {})
    batch = replace(batch, settings=settings, instructions=told)

    def repeated(rows):
        return rows.repeat_interleave(copies, 1)

    rows = {name: repeated(getattr(batch, name)) for name in ("cells", "labels", "importance")}
    copied = replace(batch, inputs=Inputs(*map(repeated, batch.inputs)), **rows)
    weighted = replace(
        batch,
        importance=batch.importance * copies / 3,
        settings=settings.model_copy(update={"batches": "even_cells"}),
    )
    torch.testing.assert_close(*(learner.step(weights, one, 0.1) for one in (weighted, copied)))
