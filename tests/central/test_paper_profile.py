"""`profile=paper` builds the published networks, at 256 × 256."""

import numpy as np
import pytest
import torch
from torch import nn

from fairshift.central.fit import PooledFit
from fairshift.central.translators.cyclegan import CycleGan
from fairshift.central.translators.gan import Task
from fairshift.central.translators.networks import Layout, Residual
from fairshift.central.translators.stargan import StarGan
from fairshift.models.layers import Inputs
from fairshift.plan import resolve
from tests.central.shifts import sources_of
from tests.support import pictures

PAPER = pictures.ROLES | {"profile": "paper", "rotate": [0, 30]}


def method(name="fatdm", **settings):
    return resolve(PAPER | {"method": name} | settings).method


def convolutions(network, conditions):
    """Each one's (kernel, channels, side of its output), without computing anything."""
    seen = []
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            layer.register_forward_hook(
                lambda own, _, out: seen.append((own.kernel_size[0], *out.shape[1:3]))
            )
    network(torch.empty(2, 1, 256, 256), torch.empty(2, conditions))
    return seen


def test_the_generator_and_the_critic_have_the_published_layers(monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.no_grad())
    with torch.device("meta"):
        generator = convolutions(Layout(256).generator(6, method()), 6)
        critic = convolutions(Layout(256).critic(0, 3, method()), 0)
        cycle = Layout(256).generator(0, method("fatdm-cyclegan"))
    down, up = [(7, 64, 256), (4, 128, 128), (4, 256, 64)], [(4, 128, 128), (4, 64, 256)]
    assert generator == [*down, *[(3, 256, 64)] * 12, *up, (7, 1, 256)]
    halvings = [(4, 64 << layer, 128 >> layer) for layer in range(6)]
    assert critic == [*halvings, (4, 3, 1), (3, 1, 4)]
    assert sum(isinstance(layer, Residual) for layer in cycle.modules()) == 9


def test_any_image_size_keeps_its_shape():
    generator = Layout(18).generator(2, method(translator_width=2, translator_blocks=1))
    assert generator(torch.zeros(3, 1, 18, 18), torch.ones(3, 2)).shape == (3, 1, 18, 18)


@pytest.mark.drill
@pytest.mark.parametrize(
    ("name", "kind", "size"), [("fatdm", StarGan, 256), ("fatdm-cyclegan", CycleGan, 32)]
)
def test_a_real_step_moves_both_sides_of_a_translator(name, kind, size):
    """CycleGAN's step is six passes of a generator, so its images are smaller."""
    task = Task.both(sources_of(pictures.scans(patients=20), **PAPER, image_size=size))[0]
    translator = kind(task, method(name, translator_batch_size=2))
    firsts = [next(side.parameters()) for side in (translator.generators, translator.critics)]
    before = [first.detach().clone() for first in firsts]
    assert translator.step(1, np.random.default_rng(0), generator_too=True).isfinite()
    for old, new in zip(before, firsts, strict=True):
        assert new.isfinite().all() and not torch.equal(old, new)


@pytest.mark.slow
def test_a_real_step_of_the_classifier():
    sources = sources_of(pictures.scans(patients=20), **PAPER, training_rows=10)
    model = sources.model
    assert model.represent(Inputs(torch.zeros(2, 1, 256, 256))).shape == (2, 512)
    weights = [tuple(own.shape) for name, own in model.head.named_parameters() if "weight" in name]
    assert weights == [(512, 256), (256, 128), (128, 1)]
    # ResNet-18 has 11,176,512 without its last layer; two input channels of 64 × 7 × 7 are gone.
    count = sum(own.numel() for own in model.encoder.parameters())
    assert count == 11_176_512 - 2 * 64 * 49 + 513 * 512
    fit = PooledFit(method("erm"), sources, np.ones((2, 2)))
    before = model.encoder.conv1.weight.detach().clone()
    assert np.isfinite(fit.train(1))
    assert not torch.equal(model.encoder.conv1.weight, before)
