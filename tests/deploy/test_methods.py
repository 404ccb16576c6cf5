"""Every federated method runs on deployed nodes as it does in a simulation."""

import json

import pytest

from fairshift.methods import FEDERATED, find_method
from tests.support.grid import LocalGrid, model_bytes
from tests.support.tables import ROLES, site_files

pytestmark = pytest.mark.slow
CASES = [{"method": name} for name in FEDERATED] + [{"hold_out": "oslo"}, {"folds": 2}]


@pytest.mark.parametrize("case", CASES, ids=lambda case: "{}={}".format(*next(iter(case.items()))))
def test_a_deployment_gives_the_simulations_model(case, tmp_path, no_report):
    files = site_files(tmp_path)
    settings = ROLES | {"rounds": 3, "local_steps": 1, "batch_size": 16, "seed": 3} | case
    if "budget" in find_method(case.get("method", "wfds")).model_fields:
        settings["budget"] = "dp=0.1"
    deployed, simulated = tmp_path / "deployed", tmp_path / "simulated"
    LocalGrid.deployed(files).serve(settings, deployed)
    LocalGrid.simulating(3).serve(settings | {"data": list(map(str, files))}, simulated)

    assert model_bytes(deployed) == model_bytes(simulated)
    for name in ("model.json", "metrics.json"):
        found, expected = (json.loads((run / name).read_text()) for run in (deployed, simulated))
        assert found | {"privacy": None} == expected | {"privacy": None}
