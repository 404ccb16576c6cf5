"""The steps that a method's author overrides, and parts that combine."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import fairshift
from fairshift import FedAvg, InputError, RunError, WfdsPenalty
from fairshift.client.draws import TrainingRows
from fairshift.client.training import Learner
from fairshift.encoding.inputs import Encoding, TableFeatures
from fairshift.models.architecture import Architecture
from fairshift.models.classifier import build
from fairshift.strategies.fedprox import FedProx
from fairshift.strategies.optimizers import adam
from fairshift.strategies.reweighing import Reweighing
from tests.support.federations import federation_of
from tests.support.tables import PLAIN_MODEL, QUICK, ROLES

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("no_report")]
PLAIN = ROLES | QUICK | PLAIN_MODEL | {"precision": "float64"}


@pytest.fixture
def train(table, monkeypatch):
    def train(method, **settings):
        monkeypatch.setitem(sys.modules, "under_test", SimpleNamespace(Method=method))
        return fairshift.train(table, **PLAIN | settings, method="under_test:Method")

    return train


def weights_of(run):
    return np.concatenate([w.ravel() for w in load_file(run.folder / "model.safetensors").values()])


def test_two_rounds_of_adam_by_hand():
    settings = fairshift.Settings(server_learning_rate=0.1, rounds=3)
    state, weights = adam({}, settings, {"w": np.array([1.0, 1])}, {"w": np.array([0.2, 0])})
    # Corrected for bias, the first step is as long as the rate.
    assert weights["w"] == pytest.approx([1.1, 1])
    _, weights = adam(state, settings, weights, {"w": np.array([-0.4, 0])})
    # m = -0.15 / 0.75 and v = 0.0099 / 0.0975, at three quarters of the rate.
    assert weights["w"] == pytest.approx([1.1 - 0.075 * 0.2 / 0.318651, 1])


def test_averaging_obeys_the_servers_rate():
    federation = federation_of(
        np.ones((1, 2, 2)), server_optimizer="average", server_learning_rate=0.5
    )
    _, weights = FedAvg().advance({}, federation, {"w": np.ones(1)}, {"w": np.array([0.2])})
    assert weights["w"] == pytest.approx([1.1])


def test_a_round_of_fedprox_by_hand():
    """One positive row at x = 1, from zero, with a rate of 1 and mu = 0.5."""
    settings = fairshift.Settings(
        **PLAIN_MODEL, model="logistic", learning_rate=1, local_steps=2, batch_size=2
    )
    model = build(Architecture.of(settings, [Encoding.standard(1)]))
    start = {name: torch.zeros(1, *value.shape) for name, value in model.named_parameters()}
    features = TableFeatures(np.ones((1, 1)), np.zeros((1, 0), int))
    stack = TrainingRows(["site"], np.zeros(1, int), np.array([[[0, 1]]]))
    told = {"class_weights": np.ones((1, 1, 2))}
    weights, losses = Learner(model, FedProx(mu=0.5).loss).train_locally(
        start, features, stack, told, settings, 1
    )
    # The first step goes to w = b = 0.5. The second adds 1 - σ(1), and takes back mu · 0.5.
    assert weights["encoder.0.weight"].item() == pytest.approx(0.5 + 0.268941 - 0.25, abs=1e-6)
    assert losses == pytest.approx([(0.693147 + 0.313262 + 0.25 * 0.5) / 2], abs=1e-6)


def test_fedprox_without_its_term_is_fedavg(train):
    plain = weights_of(train(FedAvg))
    assert weights_of(train(FedProx, mu=0)) == pytest.approx(plain)
    assert weights_of(train(FedProx, mu=1)) != pytest.approx(plain)


def test_adam_leaves_batch_norms_statistics_to_the_mean(train):
    settings = {"encoder": "tests.support.encoders:with_batch_norm", "rounds": 1}
    runs = [train(FedAvg, **settings, server_optimizer=name) for name in ("average", "adam")]
    averaged, stepped = (load_file(run.folder / "model.safetensors") for run in runs)
    assert (averaged["encoder.1.running_var"] == stepped["encoder.1.running_var"]).all()
    assert (averaged["encoder.1.weight"] != stepped["encoder.1.weight"]).all()


class Forgetful(FedAvg):
    def update(self, state, federation, feedback):
        assert not state
        return {}


def test_a_methods_update_neither_sees_nor_drops_adams_moments(train):
    own, plain = (train(kind, server_optimizer="adam") for kind in (Forgetful, FedAvg))
    assert (weights_of(own) == weights_of(plain)).all()


class Broken(FedAvg):
    def advance(self, state, federation, weights, change):
        return state, {name: value + np.nan for name, value in weights.items()}


def test_a_server_step_that_fails_or_ignores_a_setting_is_named(train):
    with pytest.raises(RunError, match="server's step gave no finite"):
        train(Broken)
    with pytest.raises(InputError, match="own server step"):
        train(Broken, server_optimizer="adam")


@pytest.mark.parametrize(("base", "own"), [(Reweighing, {}), (FedProx, {"mu": 1})])
def test_any_method_takes_wfds_terms_in_either_order(train, base, own):
    class First(WfdsPenalty, base): ...

    class Last(base, WfdsPenalty): ...

    terms = {"fairness_weight": 0.5, "pgd_steps": 2, "smoothing": 0.2}
    alone, both = weights_of(train(base, **own)), weights_of(train(First, **own, **terms))
    assert weights_of(train(First, **own)) == pytest.approx(alone)
    assert weights_of(train(Last, **own, **terms)) == pytest.approx(both)
    assert both != pytest.approx(alone)
    assert both != pytest.approx(weights_of(train(WfdsPenalty, **terms)))


class Reader(FedAvg):
    def update(self, state, federation, feedback):
        return {"rows": feedback.train.rows + feedback.by_site.rows.sum(0)}


@pytest.mark.parametrize(
    ("declared", "told"),
    [
        (set(), "reads training tallies"),
        ({"training_tallies"}, "site tallies"),
        ({"x"}, "need 'x'"),
    ],
)
def test_reading_what_was_not_declared_is_an_error(train, declared, told):
    class Strict(Reader):
        needs = declared

    with pytest.raises(InputError, match=told):
        train(Strict)


def test_a_class_that_declares_nothing_is_warned_of_its_zeros(train):
    class Flagged(Reader):
        reads_training_tallies = True

    class Declared(Reader):
        needs = {"site_tallies"}

    assert (
        sum("undeclared, and gets zeros" in one for one in train(Reader).metrics["warnings"]) == 2
    )
    for kind in (Flagged, Declared):
        assert "undeclared" not in str(train(kind).metrics["warnings"])
