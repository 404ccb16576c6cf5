"""Which model a run gets, which defaults come with it, and which round it keeps."""

import numpy as np
import pytest

from fairshift import FedAvg, InputError
from fairshift.metrics.tally import Tally
from fairshift.plan import as_stored, resolve
from fairshift.strategies.federation import Feedback
from tests.support.federations import federation_of
from tests.support.tables import PLAIN_MODEL

KEYS = "rounds", "local_steps", "batch_size", "learning_rate", "selection", "min_category_count"


class OwnStep(FedAvg):
    def advance(self, state, federation, weights, change):
        return state, {name: weights[name] + change[name] for name in weights}


class OwnBins(FedAvg):
    bins: int = 0


class OwnLoss(FedAvg):
    def objective(self, logits, batch):
        return 2 * super().objective(logits, batch)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (40, 10, 128, 0.5, "last", 10)),
        ({"data": "compas"}, (20, 10, 128, 0.3, "last", 1)),
        ({"data": "compas", "budget": "eo=0.1"}, (40, 10, 128, 0.5, "auto", 1)),
        ({"method": "erm"}, (40, 10, 128, 0.003, "validation", 10)),
        ({"data": "digits"}, (15, 10, 32, 0.05, "last", 10)),
    ],
)
def test_the_plain_model_keeps_the_defaults_of_format_1(given, expected):
    for values in given | PLAIN_MODEL, as_stored(given, 1):
        settings = resolve(values).settings
        assert tuple(getattr(settings, key) for key in KEYS) == expected
        assert not settings.shrunk


@pytest.mark.parametrize(
    ("given", "bins", "optimizer", "shrunk"),
    [
        ({}, 64, "adam", True),
        ({"method": "fatdm"}, 64, "adam", True),
        ({"bins": 0}, 0, "adam", True),
        ({"server_optimizer": "average"}, 0, "average", False),
        ({"server_optimizer": "average", "bins": 8}, 8, "average", True),
        ({"data": "digits"}, 0, "average", False),
        ({"encoder": "own:encoder"}, 64, "average", False),
        ({"method": f"{__name__}:OwnStep"}, 0, "average", False),
        ({"method": f"{__name__}:OwnBins", "bins": 3}, 64, "adam", True),
    ],
)
def test_the_model_follows_from_what_is_given(given, bins, optimizer, shrunk):
    plan = resolve(given)
    settings = plan.settings
    assert (settings.bins, settings.server_optimizer, settings.shrunk) == (bins, optimizer, shrunk)
    assert resolve(plan.flat()) == plan


def test_pixels_take_no_bins():
    with pytest.raises(InputError, match="bins are for a table"):
        resolve({"data": "digits", "bins": 8})


def test_format_1_stored_a_selection_that_constrained_did_not_use():
    stored = {"method": "constrained", "budget": "dp=0.1", "selection": "last"}
    assert resolve(as_stored(stored, 1)).settings.selection == "auto"
    assert resolve(as_stored({"selection": "last"}, 1)).settings.selection == "last"


def merit(given, total_loss=20.0, round_number=60):
    plan, sums = resolve(given), np.zeros((2, 2, 4))
    sums[..., 0], sums[..., 3] = 10, total_loss / 4
    federation = federation_of(np.ones((1, 2, 2), int), **dict(plan.settings))
    return plan.method.merit(
        federation, Feedback(Tally(sums=sums), np.zeros(1), {}.get, round_number)
    )


def test_an_earlier_round_must_be_clearly_more_likely():
    plain = {"method": "fedavg"}
    assert merit(plain, 19.1, round_number=30) < merit(plain) < merit(plain, 18.9, round_number=30)


@pytest.mark.parametrize(
    ("given", "by_log_loss"),
    [
        ({"method": "fedprox"}, True),
        ({"method": "wfds", "fairness_weight": 0, "pgd_steps": 0, "smoothing": 0}, True),
        ({"method": "wfds"}, False),
        ({"method": "reweighing"}, False),
        ({"method": "fairfed"}, False),
        ({"method": "fedfb"}, False),
        ({"method": "thresholds", "budget": "dp=0.1"}, True),
        ({"method": f"{__name__}:OwnLoss"}, False),
        ({"method": "fedavg", "fraction": 0.5}, False),
    ],
)
def test_only_a_method_that_seeks_likelihood_is_judged_by_it(given, by_log_loss):
    assert (merit(given) is not None) == by_log_loss
