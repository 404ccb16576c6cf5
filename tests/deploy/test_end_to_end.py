"""One federation of real processes, behind its gateway and over TLS.

Bergen and Oslo run beside the server. Tromso makes its own key, and runs from a folder of its own.
"""

import hashlib
import re
import shlex
import shutil
import ssl
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import safetensors.numpy
import tomli_w
import yaml
from flwr.cli.build import build_fab_from_disk
from flwr.proto.control_pb2 import StartRunRequest, StreamLogsRequest
from flwr.proto.fab_pb2 import Fab

import fairshift
from fairshift.deploy.control import connected
from fairshift.deploy.keys import make_certificates
from fairshift.deploy.layout import Layout
from fairshift.engines.processes import free_port
from tests.deploy.disclosure import ANYONE, assert_only_sums_and_model, name_everyone, plant
from tests.deploy.harness import SITES, Federation, make_own_key, require, until
from tests.deploy.tap import Tap
from tests.support.grid import LocalGrid, history, model_bytes
from tests.support.tables import site_files

pytestmark = pytest.mark.slow
CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    """Up, with Tromso yet to connect."""
    home = tmp_path_factory.mktemp("deployed")
    bergen, oslo, tromso = files = site_files(home)
    for file in files:
        name_everyone(file)
    plant(tromso, "name")
    plant(tromso, "degree", rows=9)
    make_own_key(home / "tromso.key")
    with Federation.within(home) as federation:
        federation.init(bergen, oslo, "tromso.key.pub", "--rounds", 2, "--seed", 5)
        shutil.move(federation.folder / "sites/tromso", home / "tromso")
        shutil.move(home / "tromso.key", home / "tromso/site.key")
        federation.up()
        until(lambda: federation.statuses() == ["online", "online", "registered"])
        yield federation


@pytest.fixture(scope="module")
def intruders(federation):
    """Each has tried to connect, while Tromso's place was free."""
    make_own_key(federation.home / "stranger.key")
    other = make_certificates(["localhost"]).authority
    (federation.home / "other.crt").write_bytes(other)
    ours, key = ["--root-certificates", "tromso/authority.crt"], "--auth-supernode-private-key"
    credentials = {
        "an unregistered key": [*ours, key, "stranger.key"],
        "no key": ours,
        "another authority": ["--root-certificates", "other.crt", key, "tromso/site.key"],
    }
    node = ["flower-supernode", "--superlink", f"localhost:{federation.port}"]
    started = {
        name: federation.start(*node, "--isolation", "process", "--port", free_port(), *flags)
        for name, flags in credentials.items()
    }
    for one in started.values():
        one.wait()
    return SimpleNamespace(commands=started, statuses=federation.statuses())


@pytest.fixture(scope="module")
def trained(federation, intruders):
    """Submitted by the compose file's own command, with a tap on Tromso's line."""
    with Tap.before(federation) as tap:
        config = federation.home / "tromso/site.toml"
        config.write_text(config.read_text().replace(str(federation.port), str(tap.port)))
        site = federation.deploy("up", ".", "--data", "../tromso.csv", folder=config.parent)
        submit = shlex.split(services_in(CHECKOUT)["submit"]["command"])
        submission = federation.start(*submit, folder=federation.folder)
        submission.succeed()
        site.process.terminate()
        site.wait()
    (out,) = (federation.folder / "runs").iterdir()
    return SimpleNamespace(out=out, tap=tap, output=submission.output)


def services_in(folder):
    return yaml.safe_load((folder / "docker-compose.yml").read_text())["services"]


@pytest.mark.parametrize(
    ("intruder", "told"),
    [
        ("an unregistered key", "Failed to activate SuperNode"),
        ("no key", "authentication is enabled"),
        ("another authority", "CERTIFICATE_VERIFY_FAILED"),
    ],
)
def test_an_intruder_does_not_get_in(intruders, intruder, told):
    assert intruders.commands[intruder].wait() != 0
    assert told in intruders.commands[intruder].output
    assert intruders.statuses == ["online", "online", "registered"]


def test_three_sites_train_the_simulations_model(federation, trained):
    run = fairshift.load(trained.out)
    assert run.settings["method"] == "wfds"
    assert [line["sites"] for line in history(trained.out)] == [3, 3]
    assert "round 2/2" in trained.output
    assert (trained.out / "report.html").exists()

    files = [str(federation.home / f"{site}.csv") for site in SITES]
    alike = {"data": files, "min_category_count": 10}  # A deployed site names no rarer category.
    LocalGrid.simulating(3).serve(run.settings | alike, "simulated")
    assert model_bytes(trained.out) == model_bytes(Path("simulated"))
    assert run.metrics | {"privacy": 0} == fairshift.load("simulated").metrics | {"privacy": 0}


def test_only_model_arrays_sums_and_agreed_names_cross_the_wire(trained):
    assert b"college" in trained.tap.sent_bytes()
    assert not ANYONE.search(trained.tap.sent_bytes())
    messages = trained.tap.sent_messages()
    assert len(messages) == len(
        ["survey", "count", "round", "round", "closing", "test", "delivery"]
    )
    for message in messages:
        assert_only_sums_and_model(message, safetensors.numpy.load(model_bytes(trained.out)), 2)


def test_the_gateway_passes_on_no_call_but_a_sites(federation):
    trust = ssl.create_default_context(cafile=federation.folder / "server/authority.crt")
    protobuf = {"content-type": "application/protobuf"}
    with httpx.Client(verify=trust, trust_env=False, headers=protobuf) as client:

        def status(port, path):
            as_spelled = {"target": path.encode()}
            return client.post(f"https://localhost:{port}", extensions=as_spelled).status_code

        assert status(federation.port + 1, "/v1/control/list-runs") == 200
        assert status(federation.port, "/v1/fleet/pull-messages") == 401
        for path in (
            "/v1/control/list-runs",
            "/v1/control/start-run",
            "/v1/runtime/acquire-task",
            "/v1/fleet/../control/list-runs",
            "/v1/fleet/%2e%2e/control/list-runs",
        ):
            assert status(federation.port, path) == 403, path


OTHER_SERVER = """
from flwr.app import Message, RecordDict
from flwr.serverapp import ServerApp

app = ServerApp()

@app.main()
def main(grid, context):
    messages = [Message(RecordDict(), node, "query") for node in grid.get_node_ids()]
    for reply in grid.send_and_receive(messages, timeout=120):
        print("replied with", sorted(reply.content) if reply.has_content() else reply.error)
"""


def test_a_site_never_runs_an_app_that_the_server_sends(federation, tmp_path):
    ran, app = tmp_path / "ran", tmp_path / "other"
    app.mkdir()
    components = {"serverapp": "other_server:app", "clientapp": "other_client:app"}
    project = {
        "project": {"name": "other", "version": "1.0.0", "description": "", "license": "MIT"},
        "tool": {"flwr": {"app": {"publisher": "other", "components": components}}},
    }
    (app / "pyproject.toml").write_text(tomli_w.dumps(project))
    (app / "other_server.py").write_text(OTHER_SERVER)
    (app / "other_client.py").write_text(f"open({str(ran)!r}, 'w').close()\napp = None\n")
    bundle = build_fab_from_disk(app)
    fab = Fab(hash_str=hashlib.sha256(bundle).hexdigest(), content=bundle)
    with connected(Layout.open(federation.folder)) as client:
        run = StreamLogsRequest(run_id=client.StartRun(StartRunRequest(fab=fab)).run_id)
        log = "".join(chunk.log_output for chunk in client.StreamLogs(run))
    assert log.count("replied with ['arrays', 'fairshift']") == 2, log
    assert not ran.exists()


@pytest.mark.parametrize("written", ["in the checkout", "by init"])
def test_the_compose_files_commands_are_those_that_ran(federation, written):
    """But for addresses. The fixture `trained` runs the one that submits."""
    services = services_in(CHECKOUT if written == "in the checkout" else federation.folder)
    port = 9092 if written == "in the checkout" else federation.port
    node = federation.service("flower-supernode", "sites/bergen")
    local = {
        "0.0.0.0": "127.0.0.1",
        f"gateway:{port}": f"127.0.0.1:{federation.port}",
        f":{port}/": f":{federation.port}/",
        str(port + 1): str(federation.port + 1),
        "9094": node.cmdline()[node.cmdline().index("--port") + 1],
        "gateway-compose": "gateway-local",
    }

    def on_this_machine(text):
        pattern = "|".join(map(re.escape, local))
        return shlex.split(re.sub(pattern, lambda found: local[found[0]], text))

    running = [" ".join(words).strip() for words in federation.server.children().values()]
    require("curl")
    for name in ("superlink", "gateway", "site-1"):
        program, *arguments = on_this_machine(services[name]["command"])
        ran = re.compile(rf"/{program}[\d.]* {re.escape(' '.join(arguments))}$")
        assert any(map(ran.search, running)), (name, running)
        check = on_this_machine(shlex.join(services[name]["healthcheck"]["test"][1:]))
        federation.start(*check, folder=federation.folder).succeed()
    admission = federation.start(
        *shlex.split(services["admit"]["command"]), folder=federation.folder
    )
    admission.succeed()
    assert all(site in admission.output for site in SITES)
