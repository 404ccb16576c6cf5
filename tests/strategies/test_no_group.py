"""`constrained` with a ratio, a capacity or epsilon. It neither uses nor guesses the group."""

import json
import shutil

import numpy as np
import pytest

import fairshift
from fairshift.criteria import Budget
from fairshift.errors import InputError, RunError
from fairshift.plan import method_name
from tests.privacy.conftest import seeded_noise  # noqa: F401
from tests.privacy.private_runs import SCHEMA, requests_in, step_of
from tests.support.grid import LocalGrid, model_bytes
from tests.support.tables import ROLES, applicants, site_files

pytestmark = pytest.mark.usefixtures("no_report", "seeded_noise")
SETTINGS = ROLES | {"method": "constrained", "engine": "stacked", "drop": "city", "clients": 2}
PRIVATE = {"epsilon": 4, "schema": SCHEMA}


@pytest.mark.parametrize("adverse", [False, True])
def test_a_ratios_prices_are_the_gradient_of_its_constraints(adverse):
    random, budget = np.random.default_rng(0), Budget.parse("ratio=0.7").turned(adverse)
    cells, multipliers = random.integers(5, 50, (3, 2)), random.random((1, 3, 3))
    selected = cells * random.random((3, 2))
    rates = selected.sum(1) / cells.sum(1)
    favoured = 1 - rates if adverse else rates
    by_hand = 0.7 * favoured[:, None] - favoured
    found = budget.constraints(rates[None])
    assert found[0] - budget.window.room == pytest.approx(by_hand.T if adverse else by_hand)
    priced = (budget.prices(multipliers, cells) * selected).sum() / cells.sum()
    assert priced == pytest.approx((multipliers * found).sum())


@pytest.mark.slow
@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"favourable": "no"},
        {"select": 0.2},
        {"select": 0.2, "secure": True, "clients": 3},
        PRIVATE,
        PRIVATE | {"select": 0.2},
        PRIVATE | {"favourable": "no", "class_weight": "balanced", "threshold": 0.3},
    ],
)
def test_the_four_fifths_rule_holds_for_new_rows_without_their_group(asked):
    run = fairshift.train(applicants(12_000), budget="ratio=0.8", **SETTINGS | asked)
    new = applicants(30_000, seed=1)
    decided = run.predict(new.drop(columns="sex"))["prediction"]
    rates = (decided == asked.get("favourable", "yes")).groupby(new["sex"]).mean()
    # Of a fifth of 9,600 fitting rows, the ratio has a standard error of 0.035.
    assert (0.73 if "select" in asked else 0.77) < rates.min() / rates.max() < 0.93
    assert "epsilon" in asked or run.metrics["budget"]["selection"]["met"]
    # A threshold of 0.3 selects two thirds of the rows, of which 0.67 are right without noise.
    least_precision = 0.66 if "threshold" in asked else 0.7
    assert (new["hired"][decided == "yes"] == "yes").mean() > least_precision
    model = json.loads((run.folder / "model.json").read_text())
    assert (model["rule"]["cuts"], model["architecture"]["estimated_groups"]) == ([], 0)
    if "select" in asked:
        assert (decided == "yes").mean() == pytest.approx(0.2, abs=0.015)
    if "epsilon" in asked:
        spent = run.metrics["privacy"]["spent"]
        assert sum(own["train"] for own in spent.values()) == pytest.approx(1)
        assert spent["prices"]["train"] == pytest.approx(0.175 if "select" in asked else 0.15)


@pytest.mark.slow
def test_with_epsilon_it_limits_error_rates_too():
    run = fairshift.train(applicants(20_000), budget="eo=0.1", **SETTINGS, **PRIVATE)
    new = run.predict(applicants(30_000, seed=1))
    rates = (new["prediction"] == "yes").groupby([new["hired"], new["sex"]]).mean().unstack()
    assert np.ptp(rates, axis=1).sum() < 0.13


@pytest.mark.slow
def test_a_private_run_resumes_with_its_prices(tmp_path):
    """The ledgers give the same answers again, so the same requests give the same model."""

    def grid(tamper=None):
        sites = [{"site": one.stem, "data": str(one), "folder": one.stem} for one in files]
        return LocalGrid(sites, tamper=tamper)

    files = site_files(tmp_path, 2000)
    for file in files:
        file.with_suffix("").mkdir()
    settings = ROLES | PRIVATE | {"method": "constrained", "budget": "dp=0.01", "select": 0.3}
    with pytest.raises(RunError):
        grid(lambda _, sent, reply: None if step_of(sent) == "training/5" else reply).serve(
            settings | {"rounds": 6}, "first"
        )
    shutil.copytree("first", "second")
    for out in "first", "second":
        (resumed := grid()).serve({}, out, resume=True)
    gradient = next(one for one in resumed.sent if step_of(one) == "training/5")
    assert requests_in(gradient)[0].queries[0].prices.any()
    assert model_bytes(tmp_path / "first") == model_bytes(tmp_path / "second")


def test_flags_select_the_methods_that_they_did():
    asked = (
        {"budget": "ratio=0.8"},
        {"budget": "dp=0.1", "select": 0.2},
        {"budget": "dp=0.1", "epsilon": 1},
    )
    assert set(map(method_name, asked)) == {"rule"}
    with pytest.raises(InputError, match="Leave out --threshold"):
        fairshift.train(applicants(), budget="dp=0.1", select=0.2, threshold=0.3, **SETTINGS)
