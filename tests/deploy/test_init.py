"""What `deploy init` writes, and the mistakes that the three commands meet before they start."""

import socket
import stat
import subprocess
import tomllib
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from fairshift.client.policy import Policy
from fairshift.deploy import local
from tests.deploy.harness import make_own_key, require, two_free_ports
from tests.support.tables import ROLE_FLAGS

FOLDER = Path("federation")


def contents(folder=Path()):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_site_gets_its_own_key_and_nobody_elses(cli, table):
    assert cli("deploy", "init", table, "St. Olav's", *ROLE_FLAGS).status == 0
    private = [path for path, content in contents().items() if b"PRIVATE KEY" in content]
    sites = [FOLDER / "sites" / site for site in ("applicants", "St. Olav's")]
    assert set(private) == {FOLDER / "server/server.key", *(site / "site.key" for site in sites)}
    assert {stat.S_IMODE(path.stat().st_mode) for path in private} == {0o600}

    for site, data in zip(sites, (str(table), None), strict=True):
        derive = [require("ssh-keygen"), "-y", "-f", site / "site.key"]
        member = FOLDER / f"server/members/{site.name}.pub"
        assert subprocess.check_output(derive).split() == member.read_bytes().split()
        config = tomllib.loads((site / "site.toml").read_text())
        assert (config["site"], config.get("data")) == (site.name, data)
        assert Policy.read({"data": "own.csv"} | config).smallest_count == 10
        assert "fairshift deploy up . --data" in (site / "README.txt").read_text()


def test_git_sees_no_key_or_site_folder(cli):
    cli("deploy", "init", "a", "b")
    subprocess.run([require("git"), "init", "--quiet"], check=True)
    seen = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], text=True)
    assert "federation/docker-compose.yml" in seen
    assert not [name for name in seen.splitlines() if name.endswith(".key") or "/sites/" in name]


def test_a_site_can_hand_over_only_its_public_key(cli):
    make_own_key("oslo.key")
    assert cli("deploy", "init", "bergen", "oslo.key.pub").status == 0
    assert not (FOLDER / "sites/oslo/site.key").exists()
    kept = (FOLDER / "server/members/oslo.pub").read_text()
    assert kept.split() == Path("oslo.key.pub").read_text().split()[:2]


def test_the_certificate_is_good_for_the_host_alone(cli):
    result = cli("deploy", "init", "a", "--host", "hub.example.org", "--port", 8443)
    assert "Port 8443 will be open" in result.out
    assert "Never open port 8444" in result.out
    assert 'server = "hub.example.org:8443"' in (FOLDER / "sites/a/site.toml").read_text()

    authority, server = (
        x509.load_pem_x509_certificate((FOLDER / name).read_bytes())
        for name in ("sites/a/authority.crt", "server/server.crt")
    )
    policy = PolicyBuilder().store(Store([authority]))
    policy.build_server_verifier(x509.DNSName("hub.example.org")).verify(server, [])
    with pytest.raises(VerificationError):
        policy.build_server_verifier(x509.DNSName("other.example.org")).verify(server, [])


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["oslo", "Oslo"], "Two sites would both be called 'Oslo'"),
        ([".."], "cannot name a site"),
        (["two\nlines"], "cannot name a site"),
        (["absent.csv"], "There is no file absent.csv"),
        (["bad.pub"], "is not an ECDSA public key"),
        (["a", "--host", "hub:9092"], "is not a host"),
        (["a", "--host", "hub; include x"], "is not a host"),
        (["a", "--host", "0.0.0.0"], "at which the sites reach the server"),
        (["a", "--set", "round=3"], "Did you mean 'rounds'"),
        (["a", "--set", "clients=3"], "forms simulated sites"),
        (["a", "--set", "data=other.csv"], "Each site chooses its own file"),
        (["a", "--method", "erm"], "pools the rows"),
        (["a", "--hold-out", "b"], "no site 'b' to hold out"),
        (["a", "--out", "bad.pub"], "exists, and is never replaced"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(cli, words, told):
    Path("bad.pub").write_text("not a key")
    result = cli("deploy", "init", *words)
    assert (result.status, told in result.err) == (2, True), result.err
    assert list(Path().iterdir()) == [Path("bad.pub")]


def test_keys_are_never_replaced(cli):
    cli("deploy", "init", "a")
    before = contents()
    result = cli("deploy", "init", "b")
    assert (result.status, "never replaced" in result.err) == (2, True)
    assert contents() == before


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["run", "elsewhere"], "holds no federation"),
        (["run"], "Name the outcome's column"),
        (["run", *ROLE_FLAGS, "--method", "erm"], "pools the rows"),
        (["run", *ROLE_FLAGS, "--hold-out", "olso"], "Did you mean 'oslo'"),
        (["run", *ROLE_FLAGS, "--set", "data=other.csv"], "Each site chooses its own file"),
        (["run", *ROLE_FLAGS, "--set", "min_sites=3"], "min_sites is 3"),
        (["up", "--data", "own.csv"], "--data is for one site"),
        (["up", FOLDER / "sites/oslo"], "Name the site's file with --data"),
        (["up", FOLDER / "sites/oslo", "--data", "absent.csv"], "There is no file"),
    ],
)
def test_up_and_run_refuse_before_they_connect(cli, words, told):
    cli("deploy", "init", "bergen", "oslo", "--port", two_free_ports())
    result = cli("deploy", *words)
    assert (result.status, told in result.err) == (2, True), result.err


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("smalest_count = 50", "Did you mean 'smallest_count'"),
        ('allow_method = ["a:B"]', "Flower takes no lists"),
        ("what", "Cannot read"),
    ],
)
def test_a_mistake_in_a_sites_file_stops_it_at_once(cli, table, line, told):
    cli("deploy", "init", table)
    with (FOLDER / "sites/applicants/site.toml").open("a") as config:
        config.write(line)
    result = cli("deploy", "up", FOLDER / "sites/applicants")
    assert (result.status, told in result.err) == (2, True), result.err


def test_a_run_says_when_the_federation_is_down(cli):
    cli("deploy", "init", "a", *ROLE_FLAGS, "--port", two_free_ports())
    result = cli("deploy", "run")
    assert (result.status, "Start it with `fairshift deploy up`" in result.err) == (1, True)


def test_a_port_that_is_taken_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        cli("deploy", "init", "a", "--port", port)
        result = cli("deploy", "up")
    assert (result.status, f"Cannot listen on port {port}" in result.err) == (2, True)


def test_no_port_is_opened_without_the_gateway(cli, monkeypatch):
    cli("deploy", "init", "a", "--host", "localhost", "--port", two_free_ports())
    monkeypatch.setattr(local, "_locate", lambda program: None)
    result = cli("deploy", "up")
    assert (result.status, "needs nginx" in result.err) == (2, True)
