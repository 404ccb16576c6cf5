"""A loss of any shape trains as its mean for each site does."""

import pytest
from torch.nn.functional import binary_cross_entropy_with_logits

import fairshift
from tests.client.test_compiling import assert_same_model
from tests.support.grid import LocalGrid
from tests.support.tables import QUICK, ROLES

pytestmark = pytest.mark.sweep
SETTINGS = ROLES | QUICK | {"clients": 5, "precision": "float64", "selection": "last"}
ENDINGS = {
    "right": lambda rows: rows.mean(-1),
    "mean": lambda rows: rows.mean(),
    "sum of the sites": lambda rows: rows.mean(-1).sum(),
    "each row": lambda rows: rows,
    "a column": lambda rows: rows.mean(-1, keepdim=True),
    "one in a list": lambda rows: rows.mean().reshape(1),
}


class Shaped(fairshift.FedAvg):
    ending: str = "right"

    def objective(self, logits, batch):
        rows = binary_cross_entropy_with_logits(logits, batch.labels, reduction="none")
        return ENDINGS[self.ending](rows)


class Fair(fairshift.WfdsPenalty, Shaped):
    fairness_weight: float = 1.0


class EachRow(fairshift.Erm):
    def loss(self, batch, kept):
        return batch.losses


@pytest.mark.parametrize("method", ["Shaped", "Fair"])
def test_every_ending_gives_the_same_model(method, table, no_report, caplog):
    settings = SETTINGS | {"method": f"{__name__}:{method}"}
    for ending in ENDINGS:
        caplog.clear()
        run = fairshift.train(table, **settings, ending=ending, out=ending)
        assert_same_model(run.folder, "right")
        assert (f"The loss of {settings['method']} is not" in caplog.text) == (ending != "right")


def test_engines_agree_on_a_mean_over_the_sites(table, no_report):
    run = fairshift.train(table, **SETTINGS, method=f"{__name__}:Shaped", ending="mean", folds=2)
    LocalGrid.simulating(2).serve(run.settings, "flower")
    assert_same_model("flower", run.folder)


def test_a_centralized_loss_may_be_of_each_row(table, no_report):
    methods = "erm", f"{__name__}:EachRow"
    assert_same_model(
        *(fairshift.train(table, **ROLES, method=m, epochs=1).folder for m in methods)
    )
