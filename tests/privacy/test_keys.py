"""`deploy key` and `deploy pin`, and whose keys a site accepts."""

import json
from pathlib import Path

import pytest

from fairshift.client.policy import Policy
from fairshift.deploy import local
from fairshift.deploy.layout import read_site_config
from fairshift.errors import InputError
from tests.support.grid import LocalGrid
from tests.support.tables import ROLE_FLAGS, ROLES, applicants

SITES = "bergen", "oslo", "Tromsø by"
FOLDERS = [Path("federation/sites", site) for site in SITES]


def policy_in(folder):
    return Policy.read({"data": "", "folder": str(folder)} | read_site_config(folder))


@pytest.fixture
def cards(cli):
    assert cli("deploy", "init", *SITES, *ROLE_FLAGS, "--secure").status == 0
    return [cli("deploy", "key", folder).out.strip() for folder in FOLDERS]


def test_two_commands_make_a_site_a_member(cli, cards):
    Path("cards.txt").write_text("\r\n".join(["", *cards, ""]), "utf-16")
    given = cards, [cards[2], cards[0]], ["cards.txt"]
    told = {
        cli("deploy", "pin", *own).out
        for own in ([f, *g] for f, g in zip(FOLDERS, given, strict=True))
    }
    assert len(told) == 1
    assert "Pinned Tromsø by, bergen, oslo" in told.pop()
    for policy in map(policy_in, FOLDERS):
        assert policy.require_secure
        assert (policy.keyring().maker, set(policy.keyring().pinned)) == ("site", set(SITES))
    assert (FOLDERS[0] / "identity.key").stat().st_mode & 0o077 == 0


def test_a_swapped_card_shows_in_the_code(cli, cards):
    honest = cli("deploy", "pin", FOLDERS[0], *cards).out
    swapped = cli("deploy", "key", FOLDERS[2], "--replace").out
    assert cli("deploy", "pin", FOLDERS[1], cards[0], swapped).out != honest


def test_a_mistake_in_the_cards_pins_nothing(cli, cards):
    mistakes = {
        "from 3 to 100 sites, not 2": [cards[1]],
        "is not a card": [cards[1], cards[2][:-6]],
        "Two cards hold the same key": [cards[1], cards[1].replace("oslo", "bodo")],
        "must be its own": [cards[1], cards[2].replace(SITES[2], "bergen")],
        "is a private key": [cards[1], FOLDERS[2] / "identity.key"],
    }
    for told, given in mistakes.items():
        ended = cli("deploy", "pin", FOLDERS[0], *given)
        assert (ended.status, told in " ".join(ended.err.split())) == (2, True), ended.err
    with pytest.raises(InputError, match="has not pinned"):
        policy_in(FOLDERS[0]).keyring()


def test_a_key_is_never_replaced_unasked(cli, cards):
    again = cli("deploy", "key", FOLDERS[0])
    assert (again.status, cards[0] in again.err) == (2, True)


@pytest.mark.parametrize(
    ("words", "told"), [(SITES[:2], "not 2"), ([*SITES, "--method", "fairfed"], "fairfed")]
)
def test_a_federation_that_cannot_be_secure_is_not_made(cli, words, told):
    assert told in cli("deploy", "init", *words, *ROLE_FLAGS, "--secure").err
    assert not Path("federation").exists()


@pytest.fixture
def demo(cli, monkeypatch):
    tables = {site: applicants(80, at).to_csv().encode() for at, site in enumerate(SITES)}
    monkeypatch.setattr("fairshift.deploy.creation.example_tables", lambda: tables)
    assert cli("deploy", "init").status == 0


@pytest.mark.usefixtures("demo", "no_report")
def test_the_demo_has_its_keys_and_says_who_made_them():
    configs = [
        read_site_config(folder) | {"folder": str(folder), "data": f"{folder / folder.name}.csv"}
        for folder in FOLDERS
    ]
    LocalGrid(configs).serve(ROLES | {"method": "fedavg", "rounds": 1, "secure": True}, "run")
    keys = json.loads(Path("run/metrics.json").read_text())["privacy"]["keys"]
    assert keys == dict.fromkeys(SITES, "operator")


@pytest.mark.usefixtures("demo")
def test_a_site_that_runs_by_itself_refuses_the_operators_key(monkeypatch):
    def start(service, folder, log):
        config = Path(service.command[service.command.index("--node-config") + 1]).read_text()
        (folder / "site.toml").write_text(config)
        policy_in(folder).keyring()

    monkeypatch.setattr(local, "_kept", start)
    with pytest.raises(InputError, match="one from the operator would protect nothing"):
        local.serve_site(FOLDERS[0], None)
