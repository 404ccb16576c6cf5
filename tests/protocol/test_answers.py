"""Sites send terms, and engines return totals."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairshift import pipeline
from fairshift.client import worker
from fairshift.engines.stacked import StackedEngine
from fairshift.plan import resolve
from fairshift.protocol.answers import DIVERGED, Answer
from fairshift.protocol.messages import FromNode
from fairshift.protocol.questions import Question
from fairshift.protocol.screening import screen
from fairshift.protocol.wire import from_content
from fairshift.server.rounds import start_fits
from fairshift.sites.loading import load_sites
from fairshift.sites.splits import Part
from tests.support.grid import LocalGrid
from tests.support.tables import QUICK, ROLES, applicants


def question_for(sites, **options):
    return Question(
        fold=0,
        sites=dict.fromkeys(sites, 10),
        weights={"w": np.zeros(1, np.float32)},
        thresholds=np.full(2, 0.5),
        parts=[Part.VALIDATION],
        round=1,
        **options,
    )


def answer_of(question, changes):
    own = question.narrowed(list(changes))
    terms = {name: np.zeros((len(changes), *shape)) for name, shape in own.terms.items()}
    terms["rows"] += 10
    terms["change/w"][:, 0] = list(changes.values())
    return Answer.of(own, terms)


def test_the_order_of_arrival_leaves_the_bytes_alone():
    changes = {"a": 1e17, "b": 1.0, "c": -1e17}
    question = question_for(changes)
    answers = [answer_of(question, {site: change}) for site, change in changes.items()]
    arrivals = itertools.permutations(answers)
    assert len({screen(question, own, {}).total["change/w"].tobytes() for own in arrivals}) == 1


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([-3, 0.5, 8, np.nan])), min_size=1))
def test_any_grouping_gives_the_total_of_the_sound_sites(sites):
    changes = {f"site {at}": change for at, (_, change) in enumerate(sites)}
    question, nodes = question_for(changes, by_site=["loss"]), {}
    for name, (node, change) in zip(changes, sites, strict=True):
        nodes.setdefault(node, {})[name] = change
    whole = screen(question, [answer_of(question, own) for own in nodes.values()], {})
    sound = sorted(name for name, change in changes.items() if not np.isnan(change))
    assert whole.sites == sound
    assert whole.left_out == dict.fromkeys(changes.keys() - sound, DIVERGED)
    assert whole.total.get("change/w", 0) == sum(changes[name] for name in sound)
    assert len(whole.by_site.get("loss", [])) == len(sound)


def test_a_site_counts_once_and_only_if_it_was_asked():
    question, wider = question_for("ab"), question_for("abc")
    once, unasked = answer_of(question, {"a": 1}), answer_of(wider, {"b": 1, "c": 1})
    whole = screen(question, [once, once, unasked], {})
    assert (whole.sites, whole.total["change/w"]) == (["a"], 1)
    assert whole.left_out == {"b": "it answers twice, or unasked"}


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(
    ("settings", "kinds"),
    [
        ({"budget": "dp=0.1"}, set()),
        ({"fraction": 0.5}, {"tally"}),
        ({"method": "fairfed"}, {"tally", "change"}),
    ],
)
def test_a_node_keeps_apart_only_what_is_needed(table, settings, kinds):
    grid = LocalGrid.simulating(2)
    grid.serve(ROLES | QUICK | {"data": str(table), "clients": 6, "rounds": 1} | settings, "run")
    trained = [reply for reply in grid.received if reply.metadata.message_type == "train"]
    answers = [a for one in trained for a in from_content(one.content, FromNode).answers.values()]
    assert max(len(answer.sites) for answer in answers) > 1
    assert {name.partition("/")[0] for answer in answers for name in answer.by_site} == kinds


def test_a_rounds_memory_does_not_grow_with_sites_times_weights(monkeypatch):
    monkeypatch.setattr(worker, "STACK_VALUES", 200_000)
    applicants(2000).to_csv("rows.csv", index=False)
    peaks = []
    for sites in (10, 100):
        brief = {"method": "fedavg", "local_steps": 1, "hidden": [200, 200], "clients": sites}
        plan = resolve(ROLES | QUICK | brief | {"data": "rows.csv"})
        engine = StackedEngine(plan, load_sites(plan.settings))
        setup = pipeline.check(engine, plan)
        question = start_fits(plan, setup)[0].training_question()
        tracemalloc.start()
        assert len(engine.ask(setup.shared_encoding, [question])[0].sites) == sites
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]
