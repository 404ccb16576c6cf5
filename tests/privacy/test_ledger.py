"""Deployed sites in a run with epsilon: what leaves them, what they book, and what they refuse."""

import shlex
import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import fairshift
from fairshift.aggregation.accountant import cost_of, epsilon_of
from fairshift.aggregation.identity import make_identity, pin
from fairshift.aggregation.ledger import LEDGER, Ledger, PrivateRun
from fairshift.aggregation.messages import ToNode
from fairshift.aggregation.noise import with_noise
from fairshift.aggregation.wire import from_content
from fairshift.client.node import answer_as_site
from fairshift.errors import InputError, Refusal, RunError
from fairshift.models.rule import Rule
from fairshift.queries.counts import CellCounts
from fairshift.queries.tallies import TallyQuery
from fairshift.sites.splits import Part
from tests.deploy.disclosure import ANYONE, name_everyone
from tests.privacy.private_runs import PRIVATE, noisy_values, requests_in, step_of
from tests.support.grid import LocalGrid, history
from tests.support.tables import ROLES, site_files

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("no_report", "seeded_noise")]
ANSWERS_IN_A_RUN = 10
SITES = "bergen", "oslo", "tromso"
SHARED = PRIVATE | {"secure": True, "honest_sites": 3}


@pytest.fixture
def sites(members):
    return lambda **policy: members(**{"require_secure": False} | policy)


def spent(site, honest_sites=1):
    return Ledger(Path(site, LEDGER), None, 1e-6, honest_sites).epsilon_spent()


def exchanges(grid, site):
    """Each message to the site, with its reply."""
    sent = [one for one in grid.sent if one.metadata.dst_node_id == grid.members[site]]
    replies = [one for one in grid.received if one.metadata.src_node_id == grid.members[site]]
    return list(zip(sent, replies, strict=True))


@pytest.mark.parametrize(
    "changes",
    [{}, {"budget": "eo=0.1"}, {"budget": "dp=0.1", "use_sensitive": True, "confidence": 0.9}],
)
def test_all_that_leaves_has_the_noise_that_adds_up_to_epsilon(
    sites, tmp_path, monkeypatch, changes
):
    for file in site_files(tmp_path, rows=900):
        name_everyone(file)
    added = {}

    def recording(sums, spread):
        noisy = with_noise(sums, spread)
        added[noisy.tobytes()] = (noisy - sums).ravel()
        return noisy

    monkeypatch.setattr("fairshift.client.noising.with_noise", recording)
    grid = sites(max_epsilon=3)
    grid.serve(PRIVATE | {"epsilon": 3} | changes, "run")
    costs, noise = defaultdict(float), []
    for message, reply in exchanges(grid, "oslo"):
        assert not ANYONE.search(reply.content["fairshift"]["json"].encode())
        values = np.array(noisy_values(reply))
        for request in requests_in(message):
            own, values = np.split(values, [np.prod(request.shapes[0]["sums"])])
            if not request.charge.cost:
                assert not own.any()
                continue
            noise += list(added[own.tobytes()] * request.charge.cost**0.5)
            for part in request.parts:
                costs[part] += request.charge.cost
        assert not len(values)
    assert np.std(noise) == pytest.approx(1, abs=0.15)
    assert [epsilon_of(costs[part], 1e-6) for part in Part] == pytest.approx([3, 3, 3])
    assert list(map(spent, SITES)) == pytest.approx([3, 3, 3])
    privacy = fairshift.load("run").metrics["privacy"]
    assert (privacy["epsilon"], privacy["delta"], privacy["unit"]) == (3, 1e-6, "row")
    assert sum(kind["train"] for kind in privacy["spent"].values()) == pytest.approx(1)


def test_a_resumed_run_is_given_the_same_answer_and_pays_once(sites):
    lost = []

    def lose(config, message, reply):
        if config["site"] == "oslo" and step_of(message) == "training/2" and not lost:
            lost.append(reply)
            return None
        return reply

    grid = sites(max_epsilon=1, tamper=lose)
    with pytest.raises(RunError, match="stops without oslo"):
        grid.serve(PRIVATE, "run")
    assert 0 < spent("oslo") < 1
    grid = sites(max_epsilon=1)
    grid.serve(PRIVATE, "run", resume=True)
    again = {step_of(message): reply for message, reply in exchanges(grid, "oslo")}
    assert list(again) == [None, "ready", "training/2", "training/3", "figures/last"]
    assert noisy_values(again["training/2"]) == noisy_values(lost[0])
    assert list(map(spent, SITES)) == pytest.approx([1, 1, 1])
    assert len(history(Path("run"))) == 3


def test_a_masked_run_resumes_only_on_the_same_rows(members, files):
    def lose(config, message, reply):
        return None if step_of(message) == "training/2" else reply

    policy, rows = {"max_epsilon": 1, "honest_sites": 3}, files[0].read_text()
    with pytest.raises(RunError, match="needs every site"):
        members(lose, **policy).serve(SHARED, "run")
    files[0].write_text("".join(rows.splitlines(True)[:-1]))
    with pytest.raises(RunError, match=r"bergen.*have changed"):
        members(**policy).serve(SHARED, "run", resume=True)
    files[0].write_text(rows)
    members(**policy).serve(SHARED, "run", resume=True)
    assert [spent(site, honest_sites=3) for site in SITES] == pytest.approx([1, 1, 1])


def test_an_answer_is_not_replayed_among_other_members(members, monkeypatch):
    """The difference of the two totals would be the newcomer's terms, with a third of the noise."""
    one_name = SimpleNamespace(token_hex=lambda size: "the same run")
    monkeypatch.setattr("fairshift.pipeline.schema_setup.secrets", one_name)
    three = members()
    three.serve(SHARED, "three")
    Path("bodo").mkdir()
    cards = Path("oslo/pinned.txt").read_text().splitlines()
    cards.append(make_identity(Path("bodo"), "bodo", replace=False))
    for site in (*SITES, "bodo"):
        pin(Path(site), site, cards)
    newcomer = {"site": "bodo", "folder": "bodo", "data": "oslo.csv"}
    with pytest.raises(RunError, match="the members or the settings have changed"):
        LocalGrid([*three.nodes.values(), newcomer]).serve(SHARED, "four")


def test_runs_add_up_to_the_limit_and_the_next_is_refused_before_anyone_spends(sites):
    sites().serve(PRIVATE, "first")
    grid = sites()
    grid.nodes[grid.members["oslo"]]["max_epsilon"] = 1.2
    with pytest.raises(InputError, match=r"oslo.*epsilon 1.45.*room for a run of 0.6"):
        grid.serve(PRIVATE, "second")
    assert list(map(spent, SITES)) == pytest.approx([1, 1, 1])
    grid.serve(PRIVATE | {"epsilon": 0.6}, "third")
    assert 1.18 < spent("oslo") <= 1.2


@pytest.mark.parametrize(
    ("policy", "run", "told"),
    [
        ({}, PRIVATE | {"epsilon": 1.01}, "past its max_epsilon of 1"),
        ({}, PRIVATE | {"delta": 0.01}, "at its delta of 1e-06, past"),
        ({}, SHARED, "at most honest_sites=1"),
        ({"honest_sites": 2}, SHARED, "at most honest_sites=2"),
        ({}, ROLES, "only runs with --epsilon"),
        ({"subject": "person"}, PRIVATE, "only with --subject person"),
        ({}, PRIVATE | {"encoding": "cp1252"}, "only its site.toml can give an encoding"),
    ],
)
def test_a_site_decides_what_epsilon_means(sites, policy, run, told):
    grid = sites(max_epsilon=1, **policy)
    with pytest.raises(InputError, match=told):
        grid.serve(run, "run")
    assert not any(value for reply in grid.received for value in noisy_values(reply))
    assert list(map(spent, SITES)) == [0, 0, 0]


def test_a_server_gets_no_answer_without_noise_or_beyond_its_own_epsilon(sites):
    grid = sites(max_epsilon=5)
    grid.serve(PRIVATE, "run")
    message = next(one for one, _ in exchanges(grid, "oslo") if step_of(one) == "training/1")
    sent = from_content(message.content, ToNode)
    (request,) = sent.requests

    def asking(queries=request.queries, **changes):
        charge = request.charge.model_copy(update=changes) if changes else None
        return {"requests": [request.model_copy(update={"charge": charge, "queries": queries})]}

    unbounded = TallyQuery(rule=Rule(threshold=0.5)), CellCounts(fits=1)
    lies = [
        ("only with noise", {"requests": [], "fits": 1}),
        *(("only with noise", asking([query], run="another", position=0)) for query in unbounded),
        ("only with noise", asking(2 * request.queries, run="another", position=0)),
        ("only with noise", asking()),
        ("only with noise", asking(cost=0)),
        ("more than its own epsilon", asking(position=ANSWERS_IN_A_RUN)),
        ("more than its own epsilon", asking(run="another", position=0, cost=1e9)),
        ("does not hold the answers", asking(position=ANSWERS_IN_A_RUN + 1)),
        ("does not hold the answers", asking(position=0)),
    ]
    for told, changes in lies:
        with pytest.raises(Refusal, match=told):
            answer_as_site(sent.model_copy(update=changes), grid.nodes[grid.members["oslo"]], {})
    assert spent("oslo") == pytest.approx(1)


def test_a_query_in_other_last_bits_gets_the_answer_that_was_paid_for(sites):
    """A server that resumes on another machine computes it again."""
    grid = sites(max_epsilon=1)
    grid.serve(PRIVATE, "run")
    message, reply = next(one for one in exchanges(grid, "oslo") if step_of(one[0]) == "training/2")
    sent = from_content(message.content, ToNode)
    sent.requests[0].queries[0].effects = np.nextafter(sent.requests[0].queries[0].effects, 9)
    again = answer_as_site(sent, grid.nodes[grid.members["oslo"]], {})
    assert again.estimates[0].value["sums"].ravel().tolist() == noisy_values(reply)
    assert spent("oslo") == pytest.approx(1)


def test_a_refusal_tells_no_count_line_or_value(sites, files):
    files[1].write_text(files[1].read_text() + "Kari Nordmann,1\n")
    with pytest.raises(InputError, match=r"oslo.*Its own log says why") as refusal:
        sites().serve(PRIVATE, "run")
    assert not any(map(str.isdigit, str(refusal.value)))
    assert "Kari" not in str(refusal.value)


KILLED = """
import os, signal, sys, numpy as np
from pathlib import Path
from fairshift.aggregation.ledger import Ledger, PrivateRun

ledger, run = Ledger(Path(sys.argv[1]), None, 1e-6), PrivateRun("run", "", 0.04)
ledger.answer(run, 0, 0.01, [0], lambda: np.array([7.0]))
ledger.answer(run, 1, 0.01, [0], lambda: os.kill(os.getpid(), signal.SIGKILL))
"""


@pytest.mark.slow
def test_a_kill_loses_no_answer_that_left_and_books_none_that_did_not(tmp_path):
    path = tmp_path / LEDGER
    assert subprocess.run([sys.executable, "-c", KILLED, path]).returncode == -signal.SIGKILL
    ledger = Ledger(path, None, 1e-6)
    assert ledger.answer(PrivateRun("run", "", 0.04), 0, 0.01, [0], lambda: np.zeros(1)) == [7]
    assert ledger.epsilon_spent() == epsilon_of(0.01, 1e-6)


def test_runs_that_take_turns_cannot_pass_the_limit_together(tmp_path):
    ledger, whole = Ledger(tmp_path / LEDGER, 1, 1e-6), cost_of(1, 1e-6)
    first, second = (PrivateRun(name, "", 0.7 * whole) for name in "ab")
    ledger.answer(first, 0, 0.2 * whole, [0], lambda: np.zeros(1))
    with pytest.raises(Refusal, match="past its max_epsilon"):
        ledger.answer(second, 0, 0.01 * whole, [0], lambda: np.zeros(1))
    ledger.release("a")
    ledger.answer(second, 0, 0.7 * whole, [0], lambda: np.zeros(1))
    with pytest.raises(Refusal, match="past its max_epsilon"):
        ledger.answer(first, 1, 0.2 * whole, [0], lambda: np.zeros(1))


def stopping_at(step):
    return lambda config, message, reply: None if step_of(message) == step else reply


def test_an_overlapping_run_is_refused_before_it_spends_and_the_first_can_finish(sites):
    with pytest.raises(RunError):
        sites(max_epsilon=1.2, tamper=stopping_at("training/1")).serve(PRIVATE, "first")
    so_far = list(map(spent, SITES))
    with pytest.raises(InputError, match=r"past its max_epsilon of 1.2.*holds a reservation"):
        sites(max_epsilon=1.2).serve(PRIVATE, "second")
    assert list(map(spent, SITES)) == so_far
    sites(max_epsilon=1.2).serve(PRIVATE, "first", resume=True)
    assert list(map(spent, SITES)) == pytest.approx([1, 1, 1])


def test_an_owner_releases_an_abandoned_run_and_what_it_spent_stays_booked(sites, cli):
    with pytest.raises(RunError):
        sites(max_epsilon=1.2, tamper=stopping_at("counts/cells")).serve(PRIVATE, "abandoned")
    so_far = spent("oslo")
    for site in SITES:
        Path(site, "site.toml").write_text(f'site = "{site}"\nmax_epsilon = 1.2')
        advice = cli("deploy", "ledger", site).out.splitlines()[-1].partition("run: ")[2]
        assert "reservation" not in cli(*shlex.split(advice)[1:]).out
    assert spent("oslo") == so_far > 0
    assert "holds no reservation" in cli("deploy", "ledger", "oslo", "--release", "typo").err
    sites(max_epsilon=1.2).serve(PRIVATE, "next")
    assert spent("oslo") == pytest.approx(epsilon_of(1.02 * cost_of(1, 1e-6), 1e-6))


def test_shared_noise_counts_at_its_cost_under_the_assumption_that_an_owner_sets_later(members):
    members().serve(SHARED, "first")
    alone = epsilon_of(3 * cost_of(1, 1e-6), 1e-6)
    assert spent("oslo") == pytest.approx(alone)
    with pytest.raises(RunError, match=r"Not ready.*room for a run of 0") as refused:
        members(max_epsilon=1.5).serve(PRIVATE | {"secure": True}, "second")
    assert "--resume" not in str(refused.value)
    members(max_epsilon=1.5, honest_sites=3).serve(PRIVATE | {"secure": True}, "third")


def test_a_site_that_starts_says_what_it_has_spent(sites, cli, files, monkeypatch):
    sites().serve(PRIVATE, "run")
    Path("oslo/site.key").touch()
    Path("oslo/site.toml").write_text('site = "oslo"\nmax_epsilon = 2')
    monkeypatch.setattr("fairshift.deploy.local._keep_running", lambda services: None)
    assert "spent epsilon 1 of 2" in cli("deploy", "up", "oslo", "--data", files[1]).out


def test_a_site_whose_ledger_is_damaged_answers_nothing(sites):
    Path("oslo", LEDGER).parent.mkdir()
    Path("oslo", LEDGER).write_text("not a database" * 100)
    with pytest.raises(InputError, match=r"oslo.*ledger cannot be read"):
        sites().serve(PRIVATE, "run")
    assert spent("bergen") == 0
