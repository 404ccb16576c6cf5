"""WFDS with `gap_scope=federation`."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

import fairshift
from fairshift import FedAvg, InputError, Inputs, WfdsPenalty
from fairshift.criteria import RATE_LABELS
from fairshift.metrics.tally import Tally
from fairshift.pipeline.train import results_of
from fairshift.plan import as_stored, resolve, with_config
from fairshift.strategies.federation_gap import MEAN, follow_gap, gap_instructions
from fairshift.strategies.wfds import Wfds
from tests.client.test_training import learner_and_work
from tests.support.federations import federation_of
from tests.support.tables import PLAIN_MODEL, QUICK, ROLES, applicants


def test_a_round_of_prices_by_hand():
    """A quarter of the rows are in group 0, whose rate is 0.2 lower."""
    rows = np.array([[60.0, 40], [100, 200]])
    federation = federation_of(rows[None], server_optimizer="average")
    state = follow_gap({}, federation, Tally.of_decisions(rows, rows * [[0.3], [0.5]]))
    # The first step is 0.05 · 1/4 of the way, and two more such steps are priced.
    assert state[MEAN][0, 0, 1] == pytest.approx(-0.0025)
    told = gap_instructions(state, federation, 3)
    np.testing.assert_allclose(told["gap_prices"], [[-0.6, -0.6], [0.2, 0.2]])
    np.testing.assert_allclose(told["gap_leverage"], [[4, 4], [4 / 3, 4 / 3]])


@pytest.mark.parametrize("criterion", RATE_LABELS)
@pytest.mark.parametrize("groups", [2, 3, 4])
def test_the_prices_are_the_gradient_of_a_huber_loss_on_each_pair(criterion, groups):
    random = np.random.default_rng(groups)
    rows = random.integers(90, 110, (groups, 2)).astype(float)
    scores = torch.tensor(random.uniform(0.3, 0.5, (groups, 2)), requires_grad=True)
    loss, differences = 0, []
    for labels in RATE_LABELS[criterion]:
        counted = torch.tensor(rows * labels)
        rates = (counted * scores).sum(1) / counted.sum(1)
        differences.append((rates[:, None] - rates).detach().numpy())
        for a in range(groups):
            for b in range(a):
                loss += torch.nn.functional.huber_loss(rates[a], rates[b], delta=0.1) / 0.05
    (expected,) = torch.autograd.grad(loss / (groups - 1), scores)
    federation = federation_of(rows[None], criterion=criterion)
    prices = gap_instructions({MEAN: np.array(differences)}, federation, 3)["gap_prices"]
    np.testing.assert_allclose(prices * rows / rows.sum(), expected, atol=1e-12)


def test_a_rare_cell_pays_a_bounded_price_and_a_tiny_group_none():
    rows = np.array([[5000.0, 3], [5000, 400], [4, 2], [500, 0]])
    federation, state = federation_of(rows[None], criterion="eopp"), {}
    for _ in range(200):
        state = follow_gap(state, federation, Tally.of_decisions(rows, rows * [[0], [1], [1], [1]]))
    told = gap_instructions(state, federation, 3)
    assert told["gap_prices"][0, 1] == pytest.approx(-2 * 20 / 2)
    assert told["gap_prices"][1, 1] > 0
    assert not told["gap_prices"][2:].any()
    assert not told["gap_leverage"][2].any()


@pytest.mark.parametrize("threshold", [0.5, 0.2])
def test_the_step_equals_a_plain_loop_over_sites_and_rows(threshold):
    method = Wfds(pgd_steps=3, pgd_radius=0.3, fairness_weight=0.7, smoothing_layer="logit")
    learner, weights, batch = learner_and_work(method, 5)
    changed = {"threshold": threshold, "weight_decay": 0}
    batch = replace(batch, settings=batch.settings.model_copy(update=changed))
    stepped, _ = learner.step(weights, batch, 1.0)
    model, told = learner.model, {name: own[0] for name, own in batch.instructions.items()}

    def decision(logit):
        odds = logit.exp() * (1 - threshold) / threshold
        return odds / (1 + odds)

    def kernel(one, other):
        return torch.exp(-((one[:, None] - other) ** 2) / 2).mean()

    for site, (values, codes) in enumerate(zip(*batch.inputs, strict=True)):
        model.load_state_dict({name: own[site] for name, own in weights.items()}, strict=False)
        logits, loss = model(Inputs(values, codes)), 0
        for row, cell in enumerate(batch.cells[site].tolist()):
            price, leverage = (told[key].flatten()[cell] for key in ("gap_prices", "gap_leverage"))
            moved, real = values[[row]], values[[row]]
            for _ in range(3):
                moved = moved.detach().requires_grad_()
                (slope,) = torch.autograd.grad(price * model(Inputs(moved, codes[[row]])), moved)
                moved = real + (moved + 0.15 * slope.sign() - real).clamp(-0.3, 0.3)
            worst = model(Inputs(moved.detach(), codes[[row]]))[0]
            loss += binary_cross_entropy_with_logits(logits[row], batch.labels[site, row])
            loss += 0.7 * price * decision(logits[row])
            loss += 0.5 * leverage * (decision(worst) - decision(logits[row])).abs()
        drawn = told["reference"][0, :, 0]
        loss = loss / len(values) + 0.1 * (kernel(logits, logits) - 2 * kernel(logits, drawn))
        names, own = zip(*model.named_parameters(), strict=True)
        for name, slope in zip(names, torch.autograd.grad(loss, own), strict=True):
            torch.testing.assert_close(stepped[name][site], weights[name][site] - slope)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("criterion", "groups", "model"),
    [("dp", "fm", {}), ("eo", "fm", PLAIN_MODEL), ("dp", "abcd", {"secure": True})],
)
def test_it_closes_the_gap_where_every_site_has_one_group(criterion, groups, model):
    rows = applicants(4000, groups=tuple(groups))
    rows.assign(city=rows["sex"] + (rows.index % 2).astype(str)).to_csv("rows.csv", index=False)
    settings = ROLES | model | {"data": "rows.csv", "site": "city", "criterion": criterion}
    key = fairshift.Budget(criterion, 0).figure
    site, federation = (
        results_of(resolve(settings | {"engine": "stacked", "gap_scope": scope}))["test"]
        for scope in ("site", "federation")
    )
    assert federation[key] < site[key] / 2
    assert federation["accuracy"] > 0.72


def test_each_scope_has_its_defaults_and_only_the_published_one_a_presets_tuning():
    def chosen(**given):
        own = resolve(given).method
        return own.gap_scope, own.fairness_weight, own.pgd_step_size, own.smoothing_layer

    assert chosen(pgd_radius="0.3") == ("federation", 1, 0.15, "representation")
    assert chosen(pgd_radius=0.3, pgd_step_size=0.02)[2] == 0.02
    assert chosen(gap_scope="site", pgd_radius=0.3) == ("site", 0.5, 0.005, "logit")
    assert chosen(**as_stored({}, 1)) == chosen(**as_stored({}, 2)) == chosen(gap_scope="site")
    assert chosen(**as_stored({"gap_scope": "federation"}, 2)) == chosen()
    assert chosen(budget="dp=0.1")[0] == WfdsPenalty().gap_scope == "site"
    with pytest.raises(InputError, match="pgd_radius=-1 is not valid"):
        chosen(pgd_radius=-1)


def test_another_method_does_not_inherit_a_configs_scope(tmp_path):
    (config := tmp_path / "config.yaml").write_text("method: wfds\ngap_scope: federation\n")
    plan = resolve(with_config(config, {"method": "constrained", "budget": "dp=0.1"}))
    assert plan.method.gap_scope == "site"


class Scoped(FedAvg):
    gap_scope: str = "federation"


@pytest.fixture
def measure(table, monkeypatch):
    def measure(method, **settings):
        monkeypatch.setitem(sys.modules, "under_test", SimpleNamespace(Method=method))
        given = {"data": str(table), "method": "under_test:Method", "fairness_weight": 1}
        return results_of(resolve(ROLES | QUICK | given | settings))["test"]["cross_entropy"]

    return measure


def test_a_users_field_of_that_name_wins(measure):
    class Own(WfdsPenalty):
        gap_scope: str = "federation"

    class Inherited(WfdsPenalty, Scoped): ...

    assert Inherited().gap_scope == "federation"
    assert Inherited(gap_scope="wide").gap_scope == "wide"
    published = measure(WfdsPenalty)
    assert measure(Own) == measure(Inherited) == published
    assert measure(WfdsPenalty, gap_scope="federation") != published


def test_a_step_that_drops_the_running_gap_is_refused(measure):
    class Forgetful(WfdsPenalty):
        def update(self, state, federation, feedback):
            return {}

    with pytest.raises(InputError, match="drops it"):
        measure(Forgetful, gap_scope="federation")


@pytest.mark.slow
def test_the_step_is_one_graph():
    learner, weights, batch = learner_and_work(Wfds(smoothing_layer="logit"), 5)
    batch = replace(batch, inputs=Inputs(batch.inputs.values, batch.inputs.codes[..., :1]))
    with torch.no_grad():
        traced = torch.compile(learner.step, fullgraph=True, backend="eager")(weights, batch, 0.1)
    torch.testing.assert_close(traced, learner.step(weights, batch, 0.1))
