"""The decision rule is a stage, which any method can have after it."""

import numpy as np
import pytest
from safetensors.numpy import load_file

import fairshift
from fairshift.plan import resolve
from fairshift.studies.definition import Study
from fairshift.studies.jobs import expand
from tests.support.tables import QUICK, ROLES, applicants

ROWS = applicants(3000)
SHARED = ROLES | {"site": "city", "precision": "float64"}
BRIEF = {"wfds": QUICK | {"rounds": 10}, "erm": {"epochs": 2}, "fatdm": {"epochs": 2}}
BRIEF[f"{__name__}:Squared"] = BRIEF["wfds"]

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("no_report")]


class Squared(fairshift.FedAvg):
    aim: str = "its own"

    def objective(self, logits, batch):
        return batch.mean((logits.sigmoid() - batch.labels) ** 2)


class Limited(fairshift.FedAvg):
    def limit(self):
        return fairshift.Budget.parse("dp=0.1")


def gap(rows):
    return np.ptp((rows["prediction"] == "yes").groupby(rows["sex"]).mean())


@pytest.mark.parametrize("method", BRIEF)
def test_the_scorer_stays_and_the_rule_estimates_a_withheld_group(method):
    settings = SHARED | BRIEF[method] | {"method": method, "criterion": "dp"}
    if method in ("erm", "fatdm"):
        settings["fairness_weight"] = 0
    if method == "wfds":
        settings["gap_scope"] = "site"  # The default would leave the rule no gap to close.
    free = fairshift.train(ROWS, **settings, out="free")
    ruled = fairshift.train(ROWS, **settings, budget="dp=0.03", out="ruled")
    before, after = (load_file(run.folder / "model.safetensors") for run in (free, ruled))
    assert all(np.allclose(after[name], before[name], rtol=0, atol=1e-9) for name in before)
    decided = ruled.predict(ROWS.drop(columns="sex")).assign(sex=ROWS["sex"])
    assert gap(decided) < 0.05 < gap(free.predict(ROWS))
    assert (ruled.metrics["rule"]["group"], ruled.metrics["budget"]["met"]) == ("estimated", True)
    assert resolve(ruled.settings).rule == resolve(settings | {"budget": "dp=0.03"}).rule


def test_each_site_gets_its_rule_after_wfds():
    settings = SHARED | BRIEF["wfds"] | {"method": "wfds", "use_sensitive": True}
    run = fairshift.train(ROWS, **settings, budget="dp=0.05", each_site=True)
    assert run.metrics["rule"]["own_rules"] == ["Bergen", "Oslo", "Tromso"]
    assert max(gap(rows) for _, rows in run.predict(ROWS).groupby("city")) < 0.1


def test_the_method_rule_is_fedavg_with_the_stage():
    settings = SHARED | QUICK | {"budget": "eopp=0.05", "confidence": 0.6}
    one, other = (fairshift.train(ROWS, **settings, method=name) for name in ("rule", "fedavg"))
    assert one.predict(ROWS).equals(other.predict(ROWS))


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"method": "wfds", "each_site": True}, "a rule needs --budget"),
        ({"method": "wfds", "select": 0.1, "confidence": 0.9}, "--confidence tightens a budget"),
        ({"method": "constrained", "budget": "dp=0.1", "each_site": True}, "constrained has one"),
        ({"method": f"{__name__}:Limited", "select": 0.1}, "meets a budget of its own"),
    ],
)
def test_what_no_rule_can_follow_is_refused(settings, told):
    with pytest.raises(fairshift.InputError, match=told):
        resolve(ROLES | settings)


def test_a_method_with_a_budget_of_its_own_gets_no_rule():
    assert resolve({"method": "constrained", "budget": "dp=0.1"}).rule is None


@pytest.mark.parametrize(("other", "ruled"), [("fedprox", [True, True]), ("rule", [False, True])])
def test_a_studys_budget_is_for_all_unless_a_method_takes_one_by_itself(other, ruled):
    settings = {"data": "adult", "budget": "dp=0.1"}
    study = Study(settings=settings, grid={"method": ["wfds", other]}, seeds=[0])
    assert [job.plan.rule is not None for job in expand(study)[0]] == ruled
