"""Faults in a federation of real processes. Flower takes a minute to give up on a node.

`make drills` runs these. The model to match is that of `fairshift train`, through Flower and Ray.
"""

import json
import signal
from pathlib import Path

import psutil
import pytest

from fairshift.methods import FEDERATED, find_method
from tests.deploy.harness import SITES, Federation, until
from tests.support.grid import LocalGrid, history, model_bytes
from tests.support.tables import ROLE_FLAGS, site_files

pytestmark = pytest.mark.drill
# The multipliers are state that a checkpoint must hold. The steps give time to strike in a round.
METHOD = ["--budget", "dp=0.1", "--set", "local_steps=200"]
ROUNDS = 5
SETTINGS = [*METHOD, "--rounds", ROUNDS]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Federation.within(tmp_path_factory.mktemp("drills")) as federation:
        federation.init(*site_files(federation.home))
        federation.up()
        yield federation


@pytest.fixture(scope="module")
def unbroken(shared):
    files = [f"{site}.csv" for site in SITES]
    shared.start("fairshift", "train", *files, *ROLE_FLAGS, *SETTINGS, "--out", "whole").succeed()
    return model_bytes(shared.home / "whole")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


def submit_until_round_two(federation, out, *flags, rounds=ROUNDS):
    """Returns when Oslo holds the second round's message, and has not answered it."""
    log = federation.folder / "logs/site-oslo.log"
    before = log.read_text().count("Receiving: train")
    submission = federation.deploy("run", "--out", out, *METHOD, "--rounds", rounds, *flags)
    until(
        lambda: (
            log.read_text().count("Receiving: train") == before + 2
            or submission.process.poll() is not None
        ),
        pause=0.05,
    )
    assert submission.process.poll() is None, submission.output
    return submission


def oslo(federation):
    """Its SuperNode, and the process that answers with its rows."""
    node = federation.service("flower-supernode", "sites/oslo")
    return node, node.parent()


def absences(out):
    lines = history(out)
    print(*(f"round {n['round']}: {n['seconds']:.0f} s {n['left_out']}" for n in lines), sep="\n")
    return [line["left_out"].get("oslo") for line in lines]


def resume(federation, out):
    assert (out / "checkpoint.safetensors").exists()
    assert not (out / "metrics.json").exists()
    federation.deploy("run", "--resume", "--out", out).succeed()
    assert absences(out) == [None] * ROUNDS
    return model_bytes(out)


def covered_sites(out):
    return tuple(json.loads((out / "metrics.json").read_text())["sites"])


def test_an_unbroken_run_matches_the_simulation(federation, out, unbroken):
    federation.deploy("run", "--out", out, *SETTINGS).succeed()
    assert absences(out) == [None] * ROUNDS
    assert model_bytes(out) == unbroken


def test_a_site_killed_in_mid_round_is_named_and_taken_back(federation, out):
    submission = submit_until_round_two(federation, out, "--set", "round_timeout=120", rounds=12)
    for process in oslo(federation):
        process.kill()
    submission.succeed()

    first, second, *_, last = absences(out)
    assert (first, last) == (None, None)
    assert second in ("it is offline", "it did not answer within 120 s")
    assert "left out: oslo" in submission.output
    assert covered_sites(out) == SITES


def test_a_slow_site_is_left_out_and_catches_up(federation, out):
    submission = submit_until_round_two(federation, out, "--set", "round_timeout=40", rounds=9)
    _, executor = oslo(federation)
    executor.suspend()
    try:
        submission.wait_for("round 4/9")
    finally:
        executor.resume()
    submission.succeed()

    told = absences(out)
    assert told[:4] == [None, *["it did not answer within 40 s"] * 3]
    assert told[-1] is None
    assert covered_sites(out) == SITES


def test_below_the_minimum_a_run_stops_and_can_resume(federation, out, unbroken):
    flags = "--set", "min_sites=3", "--set", "round_timeout=120"
    submission = submit_until_round_two(federation, out, *flags)
    for process in oslo(federation):
        process.kill()
    assert submission.wait() == 1
    assert "After round 1, 2 of 3 sites gave a usable reply" in submission.output
    assert "Left out: oslo" in submission.output
    assert "Traceback" not in submission.output
    assert resume(federation, out) == unbroken


def test_a_run_resumes_after_the_server_is_killed(federation, out, unbroken):
    submission = submit_until_round_two(federation, out)
    superlink = federation.service("flower-superlink")
    for process in (superlink, *superlink.children(recursive=True)):
        process.kill()
    assert submission.wait() == 1
    assert f"go on with --resume --out {out}" in submission.output

    federation.server.wait_for("superlink ended with status -9")
    health = f"https://localhost:{federation.port}/health"
    check = "curl", "--fail", "--cacert", "server/authority.crt", health
    until(lambda: federation.start(*check, folder=federation.folder).wait() == 0, pause=2)
    assert resume(federation, out) == unbroken


def test_a_run_resumes_at_once_after_everything_is_killed(federation, out, unbroken):
    """The SuperLink comes back believing that the dead nodes are online, and refuses the new."""
    submission = submit_until_round_two(federation, out)
    started = list(federation.server.children())
    federation.server.process.kill()
    assert submission.wait() == 1
    until(lambda: not any(map(is_alive, started)))

    federation.up()
    assert resume(federation, out) == unbroken


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


# The command takes SIGTERM as Ctrl-C, which a shell's background job would ignore.
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["interrupted", "killed"])
def test_a_run_resumes_after_its_submitter_ends(federation, out, unbroken, how):
    submission = submit_until_round_two(federation, out)
    submission.process.send_signal(how)
    assert submission.wait() == (130 if how == signal.SIGTERM else -how)
    assert resume(federation, out) == unbroken


@pytest.mark.parametrize("method", FEDERATED)
def test_every_method_gives_the_simulations_model(federation, out, method):
    budget = ["--budget", "dp=0.1"] * ("budget" in find_method(method).model_fields)
    federation.deploy("run", "--out", out, "--method", method, "--rounds", 3, *budget).succeed()
    files = [str(federation.home / f"{site}.csv") for site in SITES]
    LocalGrid.simulating(3).serve({"data": files}, "simulated", config=str(out / "config.yaml"))
    assert absences(out) == [None] * 3
    assert model_bytes(out) == model_bytes(Path("simulated"))


def test_a_model_of_several_megabytes_passes_the_gateway(federation, out):
    flags = "--method", "fedavg", "--rounds", 1, "--set", "hidden=[2048, 1024]"
    federation.deploy("run", "--out", out, *flags).succeed()
    assert absences(out) == [None]
    assert len(model_bytes(out)) > 8_000_000


def test_a_site_whose_key_is_removed_is_out_for_good(federation, out):
    """The last drill, because the federation does not recover."""
    member = federation.folder / "server/members/oslo.pub"
    kept = member.rename(federation.home / "oslo.pub")
    federation.deploy("run", "--out", out, "--rounds", 1).succeed()
    assert covered_sites(out) == ("bergen", "tromso")
    assert federation.statuses() == ["online", "online", "unregistered"]

    kept.rename(member)
    refused = federation.deploy("run")
    assert refused.wait() == 2
    assert "was withdrawn" in refused.output
