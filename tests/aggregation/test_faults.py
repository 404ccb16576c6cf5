"""Sites that are slow, dead or misbehaving."""

import json

import numpy as np
import pytest
import safetensors.numpy
from flwr.app import Error, Message, RecordDict

from fairshift.aggregation.messages import FromNode
from fairshift.aggregation.wire import from_content, to_content
from fairshift.errors import InputError, RunError
from fairshift.queries.counts import COUNTS
from fairshift.runs.journal import Journal, Watcher
from tests.support.grid import LocalGrid, history, model_bytes, round_of
from tests.support.tables import ROLES

SETTINGS = ROLES | {"method": "fedavg", "rounds": 3, "local_steps": 1, "batch_size": 16}


pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("no_report")]


def edited(change):
    """A fault that changes the answer in a reply."""

    def fault(message, reply):
        answer = from_content(reply.content, FromNode)
        change(answer)
        return Message(to_content(answer), reply_to=message)

    return fault


def in_answer(change):
    return edited(lambda answer: change(answer.estimates[0]))


def lost(message, reply):
    return None


def at_oslo(fault, when):
    def tamper(config, message, reply):
        return fault(message, reply) if config["site"] == "oslo" and when(message) else reply

    return tamper


def poison(answer):
    answer.values[1]["change/encoder.layers.0.bias"].flat[0] = np.nan


def overflow(answer):
    answer.values[1]["change/encoder.layers.0.bias"].flat[0] = 1e200


def shorten(answer):
    answer.values[1]["change/encoder.layers.0.bias"] = answer.values[1][
        "change/encoder.layers.0.bias"
    ][..., :-1]


def of_another_release(message, reply):
    reply.content["fairshift"]["version"] = "0.0.1"
    return reply


FAULTS = {
    "fairshift 0.0.1 cannot work with": of_another_release,
    "did not answer within 600 s": lost,
    "it failed: out of memory": lambda sent, _: Message(Error(0, "out of\nmemory"), reply_to=sent),
    "unreadable": lambda sent, _: Message(RecordDict(), reply_to=sent),
    "NaN": in_answer(poison),
    "infinity": in_answer(overflow),
    "wrong shape": in_answer(shorten),
    "reports 1,000,000 training rows": in_answer(
        lambda answer: answer.values[1]["rows"].fill(10**6)
    ),
    "does not add up": in_answer(lambda answer: answer.values[0]["sums"].fill(-1)),
    "answers for another site, bergen": in_answer(lambda own: setattr(own, "sites", ["bergen"])),
}


def test_a_faulty_site_is_left_out_named_and_taken_back(files, tmp_path):
    """Each fault in its own round. The model is that of a run in which those replies are lost."""
    settings = SETTINGS | {"rounds": len(FAULTS) + 1}

    def each_in_turn(message, reply):
        return list(FAULTS.values())[round_of(message) - 1](message, reply)

    for out, fault in (("faulty", each_in_turn), ("silent", lost)):
        tamper = at_oslo(fault, lambda message: 0 < (round_of(message) or 0) <= len(FAULTS))
        LocalGrid.deployed(files, tamper).serve(settings, tmp_path / out)

    *faulty, last = history(tmp_path / "faulty")
    for line, reason in zip(faulty, FAULTS, strict=True):
        assert (line["sites"], list(line["left_out"])) == (2, ["oslo"])
        assert reason in line["left_out"]["oslo"]
    assert (last["sites"], last["left_out"]) == (3, {})
    assert model_bytes(tmp_path / "faulty") == model_bytes(tmp_path / "silent")
    weights = safetensors.numpy.load(model_bytes(tmp_path / "faulty"))
    assert all(np.isfinite(value).all() for value in weights.values())


def test_figures_name_a_site_that_went_offline(files, tmp_path):
    def drop_out(config, message, reply):
        if round_of(message) == 2:
            grid.offline.add("oslo")
        return reply

    grid = LocalGrid.deployed(files, drop_out)
    grid.serve(SETTINGS, tmp_path / "run")

    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert history(tmp_path / "run")[-1]["left_out"] == {"oslo": "it is offline"}
    assert metrics["missing_sites"] == {"oslo": "it is offline"}
    assert list(metrics["sites"]) == ["bergen", "tromso"]
    assert metrics["test"]["rows"] == sum(site["rows"] for site in metrics["sites"].values())
    assert "The metrics leave out oslo (it is offline)." in metrics["warnings"]


def test_a_site_that_returns_within_a_round_is_not_called_slow(files, tmp_path):
    def away_for_round_two(config, message, reply):
        grid.offline = {"oslo"} if round_of(message) == 1 else set()
        return reply

    grid = LocalGrid.deployed(files, away_for_round_two)
    grid.serve(SETTINGS, tmp_path / "run")
    left_out = [line["left_out"] for line in history(tmp_path / "run")]
    assert left_out == [{}, {"oslo": "it is offline"}, {}]


def test_a_site_whose_file_changes_is_left_out(files, tmp_path):
    def edit_file(config, message, reply):
        if config["site"] == "oslo" and round_of(message) == 1:
            files[1].write_text(files[1].read_text().replace("master", "college", 1))
        return reply

    LocalGrid.deployed(files, edit_file).serve(SETTINGS, tmp_path / "run")
    changed = {"oslo": "its data has changed since the run began"}
    assert [line["left_out"] for line in history(tmp_path / "run")] == [{}, changed, changed]


def test_too_few_sites_stop_the_run_with_a_usable_checkpoint(files, tmp_path):
    settings, out = SETTINGS | {"min_sites": 3}, tmp_path / "run"
    grid = LocalGrid.deployed(files, at_oslo(lost, lambda message: round_of(message) == 2))
    with pytest.raises(
        RunError, match=r"After round 1, 2 of 3 .* min_sites is 3.* oslo .*--resume"
    ):
        grid.serve(settings, out)

    LocalGrid.deployed(files).serve(settings, out, resume=True)
    LocalGrid.deployed(files).serve(settings, tmp_path / "unbroken")
    assert model_bytes(out) == model_bytes(tmp_path / "unbroken")


def test_replies_of_no_rows_are_an_error_that_keeps_the_last_model(files, tmp_path):
    empty, out = in_answer(lambda answer: answer.values[1]["rows"].fill(0)), tmp_path / "run"

    def tamper(config, message, reply):
        return empty(message, reply) if round_of(message) == 2 else reply

    with pytest.raises(RunError, match=r"0 of 3 sites .* reports 0 training rows"):
        LocalGrid.deployed(files, tamper).serve(SETTINGS, out)
    LocalGrid.deployed(files).serve(SETTINGS | {"rounds": 1}, tmp_path / "one")

    (kept,) = Journal(out, Watcher()).state
    assert kept["round"] == 1
    assert safetensors.numpy.save(kept["weights"]) == model_bytes(tmp_path / "one")


def test_a_run_does_not_begin_without_every_site(files, tmp_path, capsys):
    grid = LocalGrid.deployed(files)
    grid.offline.add("tromso")
    with pytest.raises(RunError, match=r"Not ready: tromso \(it is offline\)"):
        grid.serve(SETTINGS | {"round_timeout": 0.01}, tmp_path / "run")
    assert "for tromso to connect" in capsys.readouterr().out
    assert not (tmp_path / "run").exists()


def test_a_site_that_restarts_while_it_describes_its_columns_is_asked_again(files, tmp_path):
    def first(message):
        return sum(sent.metadata.dst_node_id == grid.members["oslo"] for sent in grid.sent) == 1

    grid = LocalGrid.deployed(files, at_oslo(lost, first))
    grid.serve(SETTINGS | {"rounds": 1}, tmp_path / "run")
    assert history(tmp_path / "run")[0]["sites"] == 3


def test_a_message_expires_with_its_round_and_its_id_cannot_be_guessed(files, tmp_path):
    grid = LocalGrid.deployed(files)
    grid.serve(SETTINGS | {"rounds": 1, "round_timeout": 45}, tmp_path / "run")
    assert {message.metadata.ttl for message in grid.sent} == {45}
    assert len({message.content.object_id for message in grid.sent}) == len(grid.sent)


def test_a_node_cannot_take_another_sites_name(files, tmp_path):
    grid = LocalGrid.deployed(files)
    grid.nodes[grid.members["oslo"]]["site"] = "bergen"
    with pytest.raises(RunError, match=r"Not ready: oslo \(it answers for another site, bergen\)"):
        grid.serve(SETTINGS, tmp_path / "run")


def test_a_node_outside_the_federation_is_never_asked(files, tmp_path):
    grid = LocalGrid.deployed(files)
    stranger = grid.members.pop("tromso")
    grid.serve(SETTINGS | {"rounds": 1}, tmp_path / "run")
    assert stranger not in {message.metadata.dst_node_id for message in grid.sent}
    assert history(tmp_path / "run")[0]["sites"] == 2


@pytest.mark.parametrize(
    ("change", "told"),
    [
        (
            lambda answer: [own.fits.clear() for own in answer.statistics.values()],
            "statistics of oslo",
        ),
        (
            lambda answer: [own.value[COUNTS].fill(2**63) for own in answer.estimates.values()],
            "oslo .it sent no sound",
        ),
    ],
)
def test_nonsense_before_training_names_its_site(files, tmp_path, change, told):
    grid = LocalGrid.deployed(files, at_oslo(edited(change), lambda message: True))
    with pytest.raises(RunError, match=told):
        grid.serve(SETTINGS, tmp_path / "run")


def test_a_site_without_an_input_column_is_named(files, tmp_path):
    files[2].write_text(files[2].read_text().replace("skill", "talent", 1))
    with pytest.raises(InputError, match="Site 'tromso' has no column 'skill'"):
        LocalGrid.deployed(files).serve(SETTINGS | {"drop": "talent"}, tmp_path / "run")


def test_a_simulated_node_that_fails_leaves_out_all_its_sites(table, tmp_path):
    def tamper(config, message, reply):
        failing = config["partition-id"] == 2 and round_of(message) == 1
        return Message(Error(0, "killed"), reply_to=message) if failing else reply

    settings = SETTINGS | {"data": str(table), "clients": 6, "rounds": 2}
    LocalGrid.simulating(3, tamper=tamper).serve(settings, tmp_path / "run")
    first, second = history(tmp_path / "run")
    assert first["left_out"] == dict.fromkeys(["client-3", "client-6"], "it failed: killed")
    assert second["sites"] == 6
