"""Each method's own part of the loss, against a value worked out by hand or by other means."""

import math
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from torch import nn
from torch.nn import functional

from fairshift.central.batch import PooledBatch
from fairshift.central.coral import Coral
from fairshift.central.dann import Cdann, Dann
from fairshift.central.erm import Erm
from fairshift.central.fatdm import Fatdm
from fairshift.central.g2dm import G2dm
from fairshift.central.groupdro import GroupDro
from fairshift.central.irm import Irm
from fairshift.central.objectives import fairness_loss

LN2, LN3 = math.log(2), math.log(3)
"""A logit of 0 costs ln 2 whatever the label. A logit of ln 3 is a score of 3/4."""


def decimals(values):
    return torch.tensor(values, dtype=torch.float64)


def batch(domains, *, z=None, logits=None, labels=None, weights=None, progress=1.0):
    rows = len(domains)
    return PooledBatch(
        positions=np.arange(rows),
        labels=decimals(labels or [1] * rows),
        domains=torch.tensor(domains),
        weights=decimals(weights or [1] * rows),
        representation=decimals(z or [[0]] * rows).requires_grad_(),
        logits=decimals(logits or [0] * rows),
        represent=lambda inputs: 2 * inputs,
        head=lambda representation: representation.sum(-1) - 3,
        progress=progress,
    )


def linear(weight):
    layer = nn.Linear(len(weight[0]), len(weight), bias=False)
    layer.weight = nn.Parameter(decimals(weight))
    return layer


@pytest.mark.parametrize(
    ("criterion", "expected"),
    [("eo", 0.2**2 + 0.3**2), ("eopp", 0.3**2), ("fpr", 0.2**2), ("dp", 0.05**2)],
)
def test_the_fairness_loss_of_five_rows(criterion, expected):
    # Negatives average 0.2 and 0.4, positives 0.8 and 0.5, and whole groups 0.4 and 0.45.
    scores, cells = decimals([0.1, 0.3, 0.8, 0.4, 0.5]), torch.tensor([0, 0, 1, 2, 3])
    assert fairness_loss(scores, cells, 2, criterion).item() == approx(expected)


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 7)), min_size=1, max_size=20))
def test_the_fairness_loss_is_a_mean_over_the_pairs_of_groups_that_are_present(rows):
    scores, cells = map(np.array, zip(*rows, strict=True))
    expected = 0
    for label in (0, 1):
        means = [scores[cells == cell].mean() for cell in set(cells) if cell % 2 == label]
        expected += np.mean([(a - b) ** 2 for a, b in combinations(means, 2)] or [0])
    found = fairness_loss(torch.tensor(scores), torch.tensor(cells), 4, "eo")
    assert found.item() == approx(expected, abs=1e-12)


def test_erm_is_the_weighted_cross_entropy():
    rows = batch([0, 0], logits=[LN3, LN3], labels=[1, 0], weights=[1, 3])
    assert Erm().loss(rows, None).item() == approx((math.log(4 / 3) + 3 * math.log(4)) / 2)


def test_coral_by_hand_leaves_out_a_domain_of_one_row():
    # The means are 1 and 4, and the variances 2 and 8.
    rows = batch([0, 0, 1, 1, 2], z=[[0], [2], [2], [6], [100]])
    assert Coral(alignment_weight=0.5).loss(rows, None).item() == approx(LN2 + 0.5 * (9 + 36))
    assert Coral().loss(batch([0, 0, 1], z=[[0], [2], [9]]), None).item() == approx(LN2)


def test_coral_agrees_with_numpy_on_three_domains():
    z, domains = np.random.default_rng(0).normal(size=(30, 4)), np.arange(30) % 3
    pairs = combinations([z[domains == domain] for domain in range(3)], 2)
    penalties = [
        np.mean((a.mean(0) - b.mean(0)) ** 2) + np.mean((np.cov(a.T) - np.cov(b.T)) ** 2)
        for a, b in pairs
    ]
    found = Coral().loss(batch(domains.tolist(), z=z.tolist()), None)
    assert found.item() == approx(LN2 + np.mean(penalties))


def test_groupdro_shifts_weight_to_the_worse_domain_step_by_step():
    method = GroupDro(weight_step=1)
    kept = method.start(SimpleNamespace(names="abc")).double()
    # The losses are ln 2 and ln 4, so each step doubles the second domain's odds.
    rows = batch([0, 1], logits=[0, -LN3])
    assert method.loss(rows, kept).item() == approx(1 / 3 * LN2 + 2 / 3 * 2 * LN2)
    assert method.loss(rows, kept).item() == approx(1 / 5 * LN2 + 4 / 5 * 2 * LN2)
    # The absent domain stays between the two.
    assert kept.log_weights.softmax(0).tolist() == approx([1 / 7, 4 / 7, 2 / 7])


@pytest.mark.parametrize(("progress", "weight"), [(0.29, 1), (0.3, 10)])
def test_irm_is_the_squared_gradient_of_a_multiplier(progress, weight):
    rows = batch(
        [0, 0, 2, 2, 2],
        logits=[1.5, -0.3, 2.0, 0.7, -1.0],
        labels=[1, 1, 0, 1, 0],
        weights=[2, 2, 1, 2, 1],
        progress=progress,
    )
    multiplier, squares = decimals(1).requires_grad_(), []
    for own in (slice(2), slice(2, 5)):
        risk = functional.binary_cross_entropy_with_logits(
            multiplier * rows.logits[own], rows.labels[own], rows.weights[own]
        )
        squares.append(torch.autograd.grad(risk, multiplier)[0].item() ** 2)
    penalty = Irm().loss(rows, None) - Erm().loss(rows, None)
    assert penalty.item() == approx(weight * np.mean(squares))


def test_the_dann_discriminator_descends_the_loss_that_the_encoder_climbs():
    rows, adversary = batch([0], z=[[LN3]]), linear([[1], [0]])
    loss = Dann(adversary_weight=0.1).loss(rows, adversary)
    loss.backward()
    # It gives the right domain 3/4, so the slope at that logit is −1/4.
    assert loss.item() == approx(LN2 + math.log(4 / 3))
    assert adversary.weight.grad.ravel().tolist() == approx([-LN3 / 4, LN3 / 4])
    assert rows.representation.grad.item() == approx(0.1 / 4)


def test_cdann_is_told_the_label_and_counts_both_labels_equally():
    adversary = linear([[0, 0, LN3], [0, 0, 0]])
    # Three negatives cost ln 2 each, and the one positive ln 4/3.
    mixed = Cdann().loss(batch([0, 0, 0, 0], labels=[0, 0, 0, 1]), adversary)
    assert mixed.item() == approx(LN2 + (LN2 + math.log(4 / 3)) / 2)
    assert Cdann().loss(batch([0, 0]), adversary).item() == approx(LN2 + math.log(4 / 3))


def test_g2dm_sets_each_domain_against_the_rest():
    adversaries = nn.ModuleList([linear([[1]]), linear([[1]]), linear([[0]])])
    rows = batch([0], z=[[LN3]])
    loss = G2dm(adversary_weight=1).loss(rows, adversaries)
    loss.backward()
    assert loss.item() == approx(LN2 + (math.log(4 / 3) + math.log(4) + LN2) / 3)
    assert rows.representation.grad.item() == approx(-(-1 / 4 + 3 / 4) / 3)


def test_g2dm_has_another_fixed_projection_for_each_domain():
    adversaries = G2dm(adversary_width=4).start(SimpleNamespace(names="ab", width=3))
    first, second = (adversary[0].weight for adversary in adversaries)
    assert not first.requires_grad and not torch.equal(first, second)
    assert first.norm(dim=1).tolist() == approx([1] * 4)


def test_fatdm_pulls_a_row_towards_both_of_its_translations():
    maps = [lambda *_: decimals([[1], [1]]), lambda *_: decimals([[0], [3]])]
    rows = batch([0, 1], z=[[2], [4]])
    # g doubles, so z = (2, 4) meets (2, 2) and (0, 6).
    loss = Fatdm(invariance_weight=0.1, invariance_layer="representation").loss(rows, maps)
    assert loss.item() == approx(LN2 + 0.1 * (4 / 2 + 8 / 2))
    # h takes 3 off, so the logits (0, 0) meet (−1, −1) and (−3, 3).
    assert Fatdm().loss(rows, maps).item() == approx(LN2 + 2 / 2 + 18 / 2)
