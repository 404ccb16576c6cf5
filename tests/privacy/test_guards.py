"""Deployed sites against a server that lies, and a secure run whose sites fail."""

import numpy as np
import pytest
from flwr.app import Message

from fairshift.aggregation.identity import make_identity, pin
from fairshift.aggregation.masks import CHECK_WORDS
from fairshift.aggregation.messages import FromNode
from fairshift.aggregation.wire import from_content, to_content
from fairshift.errors import InputError, RunError
from fairshift.queries.tallies import TallyQuery
from tests.deploy.disclosure import name_everyone, plant
from tests.privacy.traffic import masked_words
from tests.support.grid import LocalGrid, history, model_bytes, round_of
from tests.support.lies import LIES, lying, send_one_site_other_weights
from tests.support.tables import ROLES
from tests.support.uniformity import is_uniform

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("no_report")]
PLAIN = ROLES | {"method": "fedavg", "rounds": 3, "local_steps": 1, "batch_size": 16}
SECURE = PLAIN | {"secure": True}


def words_in(replies):
    return [words for words in map(masked_words, replies) if words is not None]


def assert_stopped_after_one_round(grid, out):
    assert len(history(out)) == 1
    assert (out / "checkpoint.safetensors").exists()
    assert is_uniform(np.concatenate(words_in(grid.received)))


def test_all_that_leaves_is_a_key_names_or_uniform_words(members, files, tmp_path):
    for file in files:
        name_everyone(file)
    plant(files[0], "degree", rows=9)
    grid, plain = members(), LocalGrid.deployed(files)
    grid.serve(SECURE, tmp_path / "secure")
    plain.serve(PLAIN, tmp_path / "plain")
    replies = words_in(grid.received)
    assert len(replies) == len(grid.received) - len(files) * len(["offer", "acknowledgement"])
    assert all(is_uniform(words) for words in replies if len(words) > 200)
    assert len(grid.sent) <= len(plain.sent) + 2 * len(files)


@pytest.mark.parametrize("lie", LIES)
def test_a_lying_server_gets_nothing(members, tmp_path, lie):
    grid = members()
    with lying(lie), pytest.raises(RunError, match=LIES[lie]):
        grid.serve(SECURE, tmp_path / "run")
    assert_stopped_after_one_round(grid, tmp_path / "run")
    last = words_in(grid.received[-3:])
    assert is_uniform(sum(last)) if lie is send_one_site_other_weights else not last


def test_a_run_stops_without_a_site_and_resumes_to_the_same_bytes(members, tmp_path):
    def kill(config, message, reply):
        return None if config["site"] == "oslo" and round_of(message) == 2 else reply

    members().serve(SECURE, tmp_path / "unbroken")
    grid, out = members(kill), tmp_path / "run"
    with pytest.raises(RunError, match=r"stops without oslo \(it did not answer"):
        grid.serve(SECURE, out)
    assert_stopped_after_one_round(grid, out)
    assert [round_of(message) for message in grid.sent].count(2) == 3
    assert is_uniform(sum(words_in(grid.received[-2:])))

    resumed = members()
    resumed.serve(SECURE, out, resume=True)
    assert model_bytes(out) == model_bytes(tmp_path / "unbroken")
    assert (out / "metrics.json").read_text() == (tmp_path / "unbroken/metrics.json").read_text()
    streams = [bytes(words[:CHECK_WORDS]) for words in words_in(grid.received + resumed.received)]
    assert len(set(streams)) == len(streams)


def restart(grid, files):
    grid.states[grid.members["oslo"]].clear()


def change_a_row(grid, files):
    plant(files[1], "degree")


@pytest.mark.parametrize(
    ("fault", "told"), [(restart, "lost its key"), (change_a_row, "data or settings have changed")]
)
def test_a_site_that_has_changed_stops_the_run(members, files, tmp_path, fault, told):
    def strike(config, message, reply):
        if config["site"] == "oslo" and round_of(message) == 1:
            fault(grid, files)
        return reply

    grid = members(strike)
    with pytest.raises(RunError, match=f"without oslo .*{told}"):
        grid.serve(SECURE, tmp_path / "run")
    assert_stopped_after_one_round(grid, tmp_path / "run")
    if fault is change_a_row:
        with pytest.raises(InputError, match="has changed since this run began"):
            members().serve(SECURE, tmp_path / "run", resume=True)


@pytest.mark.parametrize(
    ("spoil", "told"),
    [
        (lambda words: words[1:], r"without oslo \(it sent no sound reply"),
        # The first word after the check counts a cell's rows, which this makes negative.
        (
            lambda words: words - np.uint64(1 << 50) * (np.arange(len(words)) == CHECK_WORDS),
            "total is unsound",
        ),
    ],
)
def test_a_spoilt_reply_stops_the_run(members, tmp_path, spoil, told):
    def tamper(config, message, reply):
        if config["site"] != "oslo" or round_of(message) != 2:
            return reply
        content = from_content(reply.content, FromNode)
        content.masked["oslo"].words = spoil(content.masked["oslo"].words)
        return Message(to_content(content), reply_to=message)

    with pytest.raises(RunError, match=told):
        members(tamper).serve(SECURE, tmp_path / "run")


def test_a_new_term_is_masked_if_it_is_declared_and_else_never_sent(members, tmp_path, monkeypatch):
    compute, shapes = TallyQuery.compute, TallyQuery.shapes
    more = {"more": (500,)}

    def with_more(query, stack):
        return compute(query, stack) | {"more": np.ones((len(stack.sites), 500))}

    monkeypatch.setattr(TallyQuery, "compute", with_more)
    with pytest.raises(RunError, match="not those that the request asks for"):
        (undeclared := members()).serve(SECURE, tmp_path / "undeclared")
    monkeypatch.setattr(TallyQuery, "shapes", lambda *asked: shapes(*asked) | more)
    (declared := members()).serve(SECURE, tmp_path / "declared")
    assert is_uniform(np.concatenate(words_in(undeclared.received + declared.received)))


def test_a_site_that_requires_masks_answers_no_plain_run(members, tmp_path):
    grid = members()
    with pytest.raises(InputError, match="It sets require_secure"):
        grid.serve(PLAIN, tmp_path / "run")
    assert not words_in(grid.received)


def test_a_run_takes_exactly_the_members_that_every_site_has_pinned(members, tmp_path):
    stranger = make_identity(tmp_path, "bodo", replace=False)
    pin(tmp_path / "oslo", "oslo", [str(tmp_path / "oslo/pinned.txt"), stranger])
    grid = members()
    with pytest.raises(InputError, match="oslo has pinned bergen, bodo, oslo, tromso"):
        grid.serve(SECURE, tmp_path / "run")
    assert not words_in(grid.received)
