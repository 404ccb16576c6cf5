"""A decision rule over deployed nodes: what they send, and what happens when they fail."""

import json

import pytest
import safetensors.numpy
from flwr.app import Message

import fairshift
from fairshift.aggregation.messages import FromNode, ToNode
from fairshift.aggregation.wire import from_content, to_content
from fairshift.errors import RunError
from fairshift.metrics.tally import BINS
from tests.deploy.disclosure import assert_only_sums_and_model
from tests.support.grid import LocalGrid, model_bytes
from tests.support.tables import ROLES, site_files

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_report")]
SETTINGS = ROLES | {"budget": "dp=0.05", "each_site": True, "rounds": 3, "precision": "float64"}
TRIED = 5, 12, 15
# Spelled out, so that a new sum fails here until docs/privacy.md accounts for it.
SUMS = {
    "histogram": [(2, 2, BINS)],
    "rows": [(2,)],
    "people": [(2, 2)],
    "squares": [(1, 2)],
    "masses": [(2, 2, 2, 2)],
    "counts": [(2, 2, 2, 2)],
    "cells": [(2, 2)],
    "selected": [(rules, 2, 2) for rules in TRIED],
    "scores": [(rules,) for rules in TRIED],
    "near": [()],
    "response": [(2, 2, 2)],
    "curvature": [(2, 2)],
}
OWN_RULE = {"rule": [(1, 2, 2)], "steering": [(1, 2)], "outcome": [(1, 5)]}


def asks_for(message, kind):
    requests = from_content(message.content, ToNode).requests
    return any(query.kind == kind for request in requests for query in request.queries)


def stored(folder):
    return [json.loads((folder / name).read_text()) for name in ("model.json", "metrics.json")]


def test_sites_send_few_sums_and_get_the_stacked_engines_rules(tmp_path):
    files, out = site_files(tmp_path, rows=400), tmp_path / "run"
    grid = LocalGrid.deployed(files)
    grid.serve(SETTINGS, out)
    model = safetensors.numpy.load(model_bytes(out))
    for reply in grid.received:
        assert_only_sums_and_model(reply, model, 2, SUMS | OWN_RULE)
    fitting = [
        one
        for one in grid.sent
        if any(asks_for(one, kind) for kind in ("histogram", "candidates", "own"))
    ]
    # The last of these is the run's final exchange, which also tries the frontier's rules.
    assert 3 < len(fitting) / len(files) <= 10 + 1

    deployed = stored(out)[0]["site_rules"]
    stacked = stored(fairshift.train(files, engine="stacked", **SETTINGS).folder)[0]["site_rules"]
    assert list(deployed) == ["bergen", "oslo", "tromso"]
    for site, rule in deployed.items():
        assert rule["cuts"] == pytest.approx(stacked[site]["cuts"], abs=1e-5)


def test_a_run_that_stops_while_fitting_its_rule_resumes(tmp_path):
    def spoil(config, message, reply):
        if not asks_for(message, "candidates"):
            return reply
        content = from_content(reply.content, FromNode)
        sums = content.estimates[0].values[0]
        sums["selected"] = 1e6 + sums["selected"]
        return Message(to_content(content), reply_to=message)

    files = site_files(tmp_path, rows=400)
    LocalGrid.deployed(files).serve(SETTINGS, tmp_path / "unbroken")
    with pytest.raises(RunError, match="its sums for the rule do not add up"):
        LocalGrid.deployed(files, tamper=spoil).serve(SETTINGS, tmp_path / "broken")
    LocalGrid.deployed(files).serve(SETTINGS, tmp_path / "broken", resume=True)
    assert stored(tmp_path / "broken") == stored(tmp_path / "unbroken")
