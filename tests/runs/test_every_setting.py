"""For every method, a setting that shapes the model or its decisions is obeyed or refused."""

import pytest

import fairshift
from fairshift.methods import REGISTERED, find_method
from fairshift.packing import pack
from fairshift.pipeline import train as workflow
from fairshift.pipeline.postprocessing import post_process
from fairshift.plan import resolve
from fairshift.runs.idle_settings import refuse_idle
from fairshift.runs.journal import Journal, Watcher
from tests.support.tables import QUICK, ROLES, applicants

OTHER_VALUE = {
    "use_sensitive": True,
    "drop": "skill",
    "categorical": "children",
    "min_category_count": 500,
    "image_size": 20,
    "weight": "hours",
    "seed": 1,
    "set_aside": 0.4,
    "model": "logistic",
    "hidden": [5],
    "encoder": "tests.support.encoders:with_batch_norm",
    "threshold": 0.3,
    "class_weight": "balanced",
    "batch_size": 24,
    "learning_rate": 0.02,
    "weight_decay": 0.1,
    "rounds": 5,
    "local_steps": 3,
    "batches": "even_cells",
    "fraction": 0.5,
    "server_optimizer": "average",
    "server_learning_rate": 0.2,
    "precision": "float64",
    "bins": 3,
    "mu": 1.0,
    "gap_scope": "site",
    "fairness_weight": 3.0,
    "pgd_steps": 1,
    "pgd_step_size": 0.001,
    "pgd_radius": 0.001,
    "perturb": "all",
    "smoothing": 0.7,
    "reference": "input",
    "smoothing_layer": "logit",
    "kernel_width": 3.0,
    "budget": "eopp=0.001",
    "multiplier_step": 3.0,
    "damping": 0.5,
    "aim": 0.1,
    "select": 0.2,
    "each_site": True,
    "confidence": 0.9,
    "counts": "local",
    "beta": 5.0,
    "alpha": 0.1,
    "profile": "paper",
    "epochs": 4,
    "sequential": True,
    "training_rows": 100,
    "adversary_weight": 2.0,
    "adversary_width": 5,
    "alignment_weight": 9.0,
    "weight_step": 0.5,
    "penalty_weight": 1.0,
    "warm_up": 0.0,
    "invariance_weight": 2.0,
    "invariance_layer": "representation",
    "translator": "rotation",
    "translator_layers": "convolutional",
    "translator_steps": 4,
    "translator_batch_size": 8,
    "translator_learning_rate": 0.05,
    "translator_width": 6,
    "translator_blocks": 0,
    "critic_depth": 1,
    "critic_steps": 3,
    "tell_cell": False,
}
TESTED_ELSEWHERE = {
    "which rows there are": "data encoding decimal sheet reader_version label positive negative "
    "sensitive site subject missing image rotate backbone clients partition hold_out folds schema "
    "split",
    "needs a backbone": "backbone_version",
    "also sets the report's figures": "criterion min_group favourable",
    "picks among rounds, and may pick the same": "selection",
    "how it runs": "method engine device min_sites round_timeout secure compile",
    "adds noise, so that any two runs differ": "epsilon delta honest_sites",
}
ELSEWHERE = " ".join(TESTED_ELSEWHERE.values()).split()
REFUSED = {
    "tables": "image_size",
    "federated": "",
    "central": "rounds local_steps batches fraction server_learning_rate profile",
    "constrained": "gap_scope pgd_step_size pgd_radius perturb reference smoothing_layer "
    "kernel_width",
    "fatdm": "translator translator_layers",
    "fatdm-cyclegan": "translator translator_layers",
}
"""The values above that mean nothing for a table, a family or a method. All others must run."""


def keys_of(method):
    keys = [*fairshift.Settings.model_fields, *find_method(method).model_fields]
    return [key for key in keys if key not in ELSEWHERE]


def briefly(method):
    kind = find_method(method)
    brief = {"epochs": 2, "translator_steps": 2, "translator_width": 8, "budget": "dp=0.05"}
    own = {key: value for key, value in brief.items() if key in kind.model_fields}
    shared = QUICK if kind.family == "federated" else {"batch_size": 64}
    if method == "constrained":  # Its multipliers must have work to do, and time to do it.
        own |= {"budget": "dp=0.001", "rounds": 4}
    return ROLES | shared | own | {"method": method, "site": "city"}


@pytest.fixture
def rows(no_report, monkeypatch, tmp_path):
    monkeypatch.setenv("FAIRSHIFT_DATA", str(tmp_path / "cache"))
    rows = applicants(400)
    return rows.assign(children=rows.index % 3, hours=1 + rows.index % 7)


def test_every_setting_is_listed_here():
    assert {key for method in REGISTERED for key in keys_of(method)} == OTHER_VALUE.keys()


def what_decides(values):
    """The weights and rules that training gives. Figures and pages would triple the time."""
    plan = resolve(values)
    refuse_idle([plan], values)
    aggregator = workflow.in_this_process(plan)
    setup = workflow.check(aggregator, plan)
    scoring = workflow._train(aggregator, plan, setup, Journal(None, Watcher()))
    (model,) = scoring.models
    fitted = [(one.shared.rule, one.site_rules) for one in post_process(scoring, plan)]
    rules = fitted or model.rule(plan.settings.threshold)
    text, arrays = pack([model.weights, rules])
    return text, [array.tobytes() for array in arrays.values()]


@pytest.mark.slow
@pytest.mark.parametrize("method", REGISTERED)
def test_changing_a_setting_changes_the_run_or_is_refused(method, rows):
    rows.to_csv("rows.csv", index=False)
    usual = briefly(method) | {"data": "rows.csv"}
    before, ignored, refused = what_decides(usual), [], set()
    assert what_decides(usual) == before
    others = OTHER_VALUE | ({"gap_scope": "federation"} if method == "constrained" else {})
    for key in keys_of(method):
        try:
            ignored += [key] * (what_decides(usual | {key: others[key]}) == before)
        except fairshift.InputError:
            refused.add(key)
    assert ignored == []
    own = f"{REFUSED['tables']} {REFUSED[find_method(method).family]} {REFUSED.get(method, '')}"
    assert refused == set(own.split())


@pytest.mark.parametrize(
    ("changed", "reason"),
    [
        ({"method": "erm", "rounds": 3}, "rounds=3 would have no effect: erm pools the rows"),
        ({"model": "logistic", "hidden": [4]}, "no hidden layer"),
        ({"budget": "eo=0.1", "criterion": "dp"}, "the budget sets the criterion to eo"),
        ({"budget": "dp=0.1", "pgd_radius": 0.5}, "pgd_steps is 0 for constrained"),
        ({"image_size": 20}, "no images"),
    ],
)
def test_the_refusal_says_why(changed, reason, rows, tmp_path):
    with pytest.raises(fairshift.InputError, match=reason):
        fairshift.train(rows, out="run", **ROLES, **changed)
    assert not (tmp_path / "run").exists()


def test_a_stored_config_may_hold_keys_that_another_method_needed(rows):
    fairshift.train(rows, out="first", **briefly("fedavg"))
    again = fairshift.train(rows, config="first/config.yaml", method="erm", epochs=1, out="again")
    assert again.metrics["method"] == "erm"


def test_a_comparison_refuses_a_key_that_none_of_its_methods_uses(rows):
    with pytest.raises(fairshift.InputError, match="rounds=3 would have no effect"):
        fairshift.compare(rows, methods=["erm", "coral"], rounds=3, **ROLES)
