import copy
import pickle

import pytest

import fairshift
from fairshift import Budget
from fairshift.runs.journal import Journal
from tests.support.tables import QUICK, ROLES

RATIO = Budget.parse("ratio=0.75")
BUDGETS = [Budget.parse("dp=0.25"), RATIO, RATIO.turned(True), Budget.parse("eo=0.25")]


def test_a_budget_equals_its_copies_and_no_other_of_the_same_gap():
    for one in BUDGETS:
        for other in BUDGETS:
            for again in (pickle.loads(pickle.dumps(other)), copy.deepcopy(other)):
                assert (one == again, one != again) == (one is other, one is not other)
    assert len({*BUDGETS, *copy.deepcopy(BUDGETS)}) == len(BUDGETS)
    assert BUDGETS[0] == ("dp", 0.25) != RATIO


def test_an_adverse_ratio_survives_a_checkpoint(table, no_report, monkeypatch):
    settings = ROLES | QUICK | {"method": "rule", "budget": "ratio=0.9", "favourable": "no"}
    record = Journal.record

    def stop_after_the_rounds(journal, line, state):
        record(journal, line, state)
        if line["round"] == line["of"]:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "record", stop_after_the_rounds)
        fairshift.train(table, **settings, out="run")
    resumed = fairshift.train(table, **settings, out="run", resume=True).metrics
    assert resumed["budget"] == fairshift.train(table, **settings).metrics["budget"]
    assert (resumed["budget"]["criterion"], resumed["test"]["adverse"]) == ("ratio", True)
