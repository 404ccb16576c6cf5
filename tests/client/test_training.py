"""The local step is a pure function."""

import numpy as np
import pytest
import torch

from fairshift import Batch, Inputs, Settings
from fairshift.client.training import Learner
from fairshift.encoding.inputs import Encoding
from fairshift.models.architecture import Architecture
from fairshift.models.classifier import build
from fairshift.strategies.fedprox import FedProx
from fairshift.strategies.wfds import Wfds

SITES, ROWS = 3, 8


def learner_and_work(method, slots):
    settings = Settings(precision="float64", weight_decay=0.1)
    shape = Architecture.of(settings, [Encoding.standard(2)]).model_copy(update={"slots": slots})
    model, random = build(shape), np.random.default_rng(0)
    tensor = model.tensor
    weights = {
        name: tensor(random.normal(size=(SITES, *value.shape)) / 4)
        for name, value in model.named_parameters()
    }
    cells = tensor(random.integers(4, size=(SITES, ROWS)))
    values, codes = (
        random.normal(size=(SITES, ROWS, 2)),
        random.integers(slots, size=(SITES, ROWS, 2)),
    )
    told = {"class_weights": np.ones((1, 2, 2)), "reference": random.normal(size=(1, 1, ROWS, 1))}
    told["gap_prices"] = np.array([[[1.0, 2], [-1, -3]]])
    told["gap_leverage"] = np.array([[[2.0, 3], [4, 5]]])
    batch = Batch(
        inputs=Inputs(tensor(values), tensor(codes)),
        cells=cells,
        labels=(cells % 2).double(),
        importance=tensor(np.ones((SITES, ROWS))),
        counts=tensor(np.ones((SITES, 2, 2))),
        instructions={name: tensor(value) for name, value in told.items()},
        step=0,
        settings=settings,
        start={name: value / 2 for name, value in weights.items()},
    )
    return Learner(model, method.loss), weights, batch


@pytest.mark.parametrize("slots", [5, 500])
@pytest.mark.parametrize("method", [Wfds(smoothing_layer="logit"), FedProx(mu=1)])
def test_a_step_changes_nothing_and_torch_func_accepts_it(method, slots):
    learner, weights, batch = learner_and_work(method, slots)
    given, own = {name: value.clone() for name, value in weights.items()}, learner.model.weights()
    expected = learner.step(weights, batch, 0.1)
    torch.testing.assert_close(weights, given, rtol=0, atol=0)
    np.testing.assert_equal(learner.model.weights(), own)

    twice = {name: torch.stack([value, 2 * value]) for name, value in weights.items()}
    stepped, losses = torch.func.vmap(lambda each: learner.step(each, batch, 0.1))(twice)
    torch.testing.assert_close(
        ({name: both[0] for name, both in stepped.items()}, losses[0]), expected
    )
