"""Every command that a page offers is run, and must give what the words before it promise."""

import json
import re
import shlex
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import fairshift
from tests.privacy.private_runs import SCHEMA
from tests.report.pages import Page, words
from tests.support.tables import ROLES, applicants

pytestmark = pytest.mark.slow
RULE = ROLES | {"method": "rule", "budget": "dp=0.1", "site": "city", "rounds": 6}
STACKED = RULE | {"engine": "stacked", "use_sensitive": True}
SCORES = ROLES | {"score": "skill", "threshold": 0}
FILE = "people.csv"


def repaired():
    return fairshift.repair(FILE, budget="dp=0.05", **SCORES)


def drifted():
    earlier, rows = repaired(), pd.read_csv(FILE)
    rows["skill"] -= rows["sex"] == "f"
    earlier.predict(rows).to_csv("later.csv", index=False)
    return fairshift.audit("later.csv", against=earlier)


def private():
    schema = SCHEMA | {"categories": SCHEMA["categories"] | {"city": ["Bergen", "Oslo", "Tromso"]}}
    return fairshift.train(FILE, **STACKED, epsilon=5, schema=schema, hold_out="Tromso")


CASES = {
    "held out": (lambda: fairshift.train(FILE, hold_out="Tromso", **STACKED), 4),
    "each site": (lambda: fairshift.train(FILE, each_site=True, **STACKED), 3),
    "private": (private, 2),
    "repaired": (repaired, 3),
    "audited": (lambda: fairshift.audit(FILE, budget="dp=0.02", **SCORES), 2),
    "drifted": (drifted, 2),
    "flower": (lambda: fairshift.train(FILE, engine="flower", **RULE | {"rounds": 3}), 3),
}
"""Each with the fewest commands that its page has."""


def offers(page):
    """Each command, with the words before it."""
    for parent in page.root.iter():
        for before, one in pairwise(parent):
            if one.get("class") == "command":
                yield words(before), "".join(one.itertext())


def stored(folder):
    return json.loads((Path(folder) / "metrics.json").read_text())


def check(promise, follow, text, folder):
    old, command = stored(folder), shlex.split(text)[1:]
    if promise == "To decide by it:":
        decided = pd.read_csv(follow([FILE if one == "FILE" else one for one in command]))
        share = (decided["prediction"] == "yes").mean()
        assert share == pytest.approx(old["test"]["selection_rate"])
        return
    new = stored(follow([*command, "--out", f"out-{len([*Path().iterdir()])}"]))
    verdict = new["budget"]
    if promise == "Repeat it":
        for key in ("accuracy", "selection_rate", "demographic_parity_gap"):
            assert new["test"][key] == pytest.approx(old["test"][key], abs=1e-3)
    elif found := re.match(r"To get the row (\S+),", promise):
        _, gap, accuracy, _ = next(
            row for row in Page(folder).rows("frontier") if row[0] == found[1]
        )
        measured = verdict["test"]["gap"], new["test"]["accuracy"]
        assert measured == pytest.approx((float(gap), float(accuracy)), abs=0.01)
    elif found := re.match(r"To move to dp=(\S+) with no more training", promise):
        assert (new["kind"], verdict["limit"]) == ("adapt", float(found[1]))
        assert new["test"]["demographic_parity_gap"] <= verdict["limit"]
    elif found := re.match("To fit a rule for “(.+)”, and for each other site", promise):
        assert found[1] in new["rule"]["own_rules"]
        assert max(site["demographic_parity_gap"] for site in new["sites"].values()) <= 0.1
    elif promise.startswith("To give each site its own rule"):
        assert (verdict["each_site"], verdict["met"]) == (True, True)
    elif promise.startswith(("To work to this limit", "To restore the limit")):
        limit = old["budget"]["limit"] if old["budget"] else 0.05
        assert new["test"]["demographic_parity_gap"] <= limit == verdict["limit"]
    elif promise.startswith("To leave room for"):
        assert new["rule"]["confident"]
    else:
        assert (promise, new["test"]["rows"]) == ("To test on every row:", 6000)


@pytest.mark.parametrize(
    "case",
    # Flower and Ray start anew for each command.
    [pytest.param(one, marks=pytest.mark.drill) if one == "flower" else one for one in CASES],
)
def test_each_command_gives_what_its_page_promises(case, cli, monkeypatch):
    rows = applicants(6000)
    rows["skill"] += (rows["city"] == "Tromso") * rows["sex"].map({"f": -0.7, "m": 0.7})
    rows.to_csv(FILE, index=False)

    def seed_the_noise():
        source = SimpleNamespace(token_bytes=np.random.default_rng(0).bytes)
        monkeypatch.setattr("fairshift.aggregation.noise.secrets", source)

    def follow(command):
        seed_the_noise()
        result = cli(*command)
        assert result.status in (0, 3 if command[0] == "audit" else 0), result.err
        return command[-1]

    seed_the_noise()
    make, least = CASES[case]
    page = Page(folder := make().folder)
    offered = list(offers(page))
    assert len(offered) == len(page.commands()) >= least
    for promise, text in offered:
        check(promise, follow, text, folder)
        if (found := re.match(r"To get the row (\S+),", promise)) and case != "flower":
            others = [row[0] for row in page.rows("frontier") if re.fullmatch(r"dp=\S+", row[0])]
            for other in set(others) - {found[1]}:
                check(
                    promise.replace(found[1], other), follow, text.replace(found[1], other), folder
                )
