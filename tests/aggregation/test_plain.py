"""Sites send terms, and engines return totals."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairshift.aggregation.estimate import DIVERGED, Estimate
from fairshift.aggregation.messages import FromNode
from fairshift.aggregation.plain import screen
from fairshift.aggregation.wire import from_content
from fairshift.client import worker
from fairshift.pipeline import train as workflow
from fairshift.plan import resolve
from fairshift.queries.query import Request
from fairshift.queries.training import LocalUpdate
from fairshift.server.network import NetworkTrainer
from tests.support.grid import LocalGrid
from tests.support.tables import QUICK, ROLES, applicants


def request_for(sites, **options):
    update = LocalUpdate(round=1, rows=dict.fromkeys(sites, 10))
    weights = {"w": np.zeros(1, np.float32)}
    return Request(queries=[update], sites=list(sites), weights=weights, **options)


def answer_of(request, changes):
    own = request.narrowed(list(changes))
    terms = {name: np.zeros((len(changes), *shape)) for name, shape in own.shapes[0].items()}
    terms["rows"] += 10
    terms["change/w"][:, 0] = list(changes.values())
    return Estimate.of(own, [terms])


def test_the_order_of_arrival_leaves_the_bytes_alone():
    changes = {"a": 1e17, "b": 1.0, "c": -1e17}
    request = request_for(changes)
    answers = [answer_of(request, {site: change}) for site, change in changes.items()]
    arrivals = itertools.permutations(answers)
    assert len({screen(request, own, {}).value["change/w"].tobytes() for own in arrivals}) == 1


@pytest.mark.parametrize("by_site", [[], ["update"]])
@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([-3, 0.5, 8, np.nan])), min_size=1))
def test_any_grouping_gives_the_total_of_the_sound_sites(by_site, sites):
    changes = {f"site {at}": change for at, (_, change) in enumerate(sites)}
    request, nodes = request_for(changes, by_site=by_site), {}
    for name, (node, change) in zip(changes, sites, strict=True):
        nodes.setdefault(node, {})[name] = change
    whole = screen(request, [answer_of(request, own) for own in nodes.values()], {})
    sound = sorted(name for name, change in changes.items() if not np.isnan(change))
    assert whole.sites == sound
    assert whole.left_out == dict.fromkeys(changes.keys() - sound, DIVERGED)
    found = np.ravel(whole.value.get("change/w", [])).tolist()
    each = [changes[name] for name in sound]
    assert found == (each if by_site or not sound else [sum(each)])


def test_a_site_counts_once_and_only_if_it_was_asked():
    request, wider = request_for("ab"), request_for("abc")
    once, unasked = answer_of(request, {"a": 1}), answer_of(wider, {"b": 1, "c": 1})
    whole = screen(request, [once, once, unasked], {})
    assert (whole.sites, whole.value["change/w"]) == (["a"], 1)
    assert whole.left_out == {"b": "it answers twice, or unasked"}


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(
    ("settings", "kinds"),
    [
        ({"budget": "dp=0.1"}, set()),
        ({"fraction": 0.5}, {"sums"}),
        ({"method": "fairfed"}, {"sums", "rows"}),
    ],
)
def test_a_node_keeps_apart_only_what_is_needed(table, settings, kinds):
    grid = LocalGrid.simulating(2)
    grid.serve(ROLES | QUICK | {"data": str(table), "clients": 6, "rounds": 1} | settings, "run")
    trained = [reply for reply in grid.received if reply.metadata.message_type == "train"]
    answers = [a for one in trained for a in from_content(one.content, FromNode).estimates.values()]
    assert max(len(answer.sites) for answer in answers) > 1
    for answer in answers:
        tally, update = answer.values
        dimensions = {"sums": tally["sums"].ndim - 4, "rows": update["rows"].ndim}
        assert {name for name in dimensions if dimensions[name]} == kinds


def test_a_rounds_memory_does_not_grow_with_sites_times_weights(monkeypatch):
    monkeypatch.setattr(worker, "STACK_VALUES", 200_000)
    applicants(2000).to_csv("rows.csv", index=False)
    peaks = []
    for sites in (10, 100):
        brief = {"method": "fedavg", "local_steps": 1, "hidden": [200, 200], "clients": sites}
        plan = resolve(ROLES | QUICK | brief | {"data": "rows.csv"})
        aggregator = workflow.in_this_process(plan)
        setup = workflow.check(aggregator, plan)
        aggregator.connection.share(setup.shared_encoding)
        requests = NetworkTrainer(aggregator, plan, setup).requests()
        tracemalloc.start()
        assert len(aggregator.sum(requests)[0].sites) == sites
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]
