"""How often drift is found where there is none, and where there is. `-s` prints the counts."""

from types import SimpleNamespace

import numpy as np
import pytest

import fairshift
from fairshift.pipeline.auditing.earlier import Earlier
from tests.auditing.monitoring import (
    ROLES,
    SCHEMA,
    by_true_positive_rate,
    drift_of,
    moved,
    people,
)

pytestmark = pytest.mark.slow
BASELINES, EACH = 20, 10
AUDITS = BASELINES * EACH
TRAINING = ROLES | {"engine": "stacked", "method": "fedavg", "rounds": 5, "model": "logistic"}
UNCHANGED = {
    "independent rows": ({}, {}),
    "six rows a person": ({"each": 6}, {"subject": "id"}),
    "weights": ({"weighted": True}, {"weight": "w"}),
    "epsilon 0.3": ({}, {"epsilon": 0.3, "schema": SCHEMA}),
}


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level("ERROR", "fairshift")


def runs(kind, settings):
    """Each with the seeds of its audits."""
    if "epsilon" in settings:
        settings = {key: one for key, one in (TRAINING | settings).items() if key != "model"}
    else:
        settings = TRAINING | settings | {"clients": 2}
    for at in range(BASELINES):
        run = fairshift.train(people(1000 + at, **kind), seed=at, **settings)
        yield run, Earlier.open(run.folder), range(at * EACH, (at + 1) * EACH)


@pytest.mark.drill
@pytest.mark.drill
@pytest.mark.parametrize("case", UNCHANGED)
def test_false_alarms_are_rare(case, no_report, monkeypatch):
    noise = SimpleNamespace(token_bytes=np.random.default_rng(0).bytes)
    monkeypatch.setattr("fairshift.aggregation.noise.secrets", noise)
    (kind, settings), alarms = UNCHANGED[case], 0
    for run, earlier, seeds in runs(kind, settings):
        for seed in seeds:
            drift = drift_of(run.predict(people(seed, **kind)), earlier, label="y")
            alarms += drift["moved"] or drift["action"] != "nothing"
    print(f"{case}: {alarms} alarms in {AUDITS} audits")
    assert alarms <= 0.08 * AUDITS


def test_a_stuck_input_and_a_doubled_spread_are_found(no_report):
    """Both in one audit, each in an input of its own."""
    found = np.zeros(2, int)
    for run, earlier, seeds in runs({}, {}):
        for seed in seeds:
            rows = people(seed).assign(other=0.0, x=lambda rows: 2 * rows["x"])
            inputs = {of for _, of in moved(drift_of(run.predict(rows), earlier))}
            found += ["other" in inputs, "x" in inputs]
    print(f"stuck, and doubled: found in {found} of {AUDITS} audits")
    assert found.min() >= 0.95 * AUDITS


def test_a_true_positive_rate_gap_that_grows_by_a_fifth_is_found():
    found = 0
    for at in range(BASELINES):
        rows = by_true_positive_rate(1000 + at, (0.75, 0.75))
        earlier = Earlier.open(fairshift.audit(rows, prediction="said", **ROLES).folder)
        for seed in range(at * EACH, (at + 1) * EACH):
            drift = drift_of(by_true_positive_rate(seed, (0.65, 0.85)), earlier, label="y")
            found += ("equal_opportunity_gap", None) in moved(drift)
    print(f"a gap of 0.2: found in {found} of {AUDITS} audits")
    assert found >= 0.95 * AUDITS
