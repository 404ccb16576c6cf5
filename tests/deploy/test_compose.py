"""The compose files as Compose itself reads them, and the image's pins. No engine is needed."""

import json
import re
import shlex
import shutil
import subprocess
import tomllib
from contextlib import suppress
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fairshift.datasets.presets import PRESETS
from fairshift.deploy.compose import example_compose_file
from tests.deploy.harness import lacking
from tests.support.tables import ROLE_FLAGS

CHECKOUT = Path(__file__).parents[2]
LASTING = "superlink", "gateway", "site-1", "site-2", "site-3"


@cache
def compose():
    """Docker's plug-in, or the program by itself. Version 1 cannot read the files."""
    for command in (["docker", "compose"], ["docker-compose"]):
        with suppress(OSError, subprocess.CalledProcessError):
            version = subprocess.check_output([*command, "version", "--short"], text=True)
            if not version.startswith("1."):
                return command
    return lacking("Compose 2 or later")


def read_by_compose(folder):
    command = [*compose(), "--profile", "*", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=folder))


def mounts(service):
    return {(one["source"], one.get("read_only", False)) for one in service["volumes"]}


@pytest.fixture
def files(table):
    """Names that mean something to a shell, to YAML or to Compose."""
    names = "St. Olav's", "a: $HOME ${X}", "#tromsø"
    return [shutil.copy(table, table.with_name(f"{name}.csv")) for name in names]


def test_the_checkouts_file_is_the_generated_one():
    assert (CHECKOUT / "docker-compose.yml").read_text() == example_compose_file()


def test_the_checkouts_file_gives_each_site_its_own_volume_and_opens_no_port():
    services = read_by_compose(CHECKOUT)["services"]
    assert set(services) == {*LASTING, "setup", "admit", "submit"}
    for number, site in enumerate(("north", "south", "west"), 1):
        assert mounts(services[f"site-{number}"]) == {(site, False)}
    runs = str(CHECKOUT / "compose-runs")
    assert mounts(services["superlink"]) == {("server", True), ("state", False), (runs, False)}
    assert not any("ports" in service for service in services.values())
    assert [name for name, service in services.items() if "user" in service] == ["setup"]


def test_the_setup_service_fills_the_volumes_with_all_of_adult(cli):
    setup = read_by_compose(CHECKOUT)["services"]["setup"]
    words = shlex.split(re.search(r"fairshift (.*?) >", setup["command"][-1])[1])
    assert cli(*words).status == 0
    folders = [Path(one["target"]).relative_to("/federation") for one in setup["volumes"]]
    assert all(folder.is_dir() for folder in folders)
    tables = [pd.read_csv(file) for folder in folders for file in folder.glob("*.csv")]
    assert (len(tables), sum(map(len, tables))) == (3, len(PRESETS["adult"].read()))
    assert "label: income" in Path("server/settings.yaml").read_text()


def test_each_site_mounts_only_its_own_file_and_the_server_none(cli, files):
    assert cli("deploy", "init", *files, *ROLE_FLAGS).status == 0
    folder = Path("federation").absolute()
    services = read_by_compose(folder)["services"]
    for number, file in enumerate(files, 1):
        # Compose prints a $ as it must be written.
        data, own = (str(path).replace("$", "$$") for path in (file, folder / "sites" / file.stem))
        assert mounts(services[f"site-{number}"]) == {(data, True), (own, False)}
    on_server = set().union(*(mounts(one) for name, one in services.items() if "site" not in name))
    assert on_server == {(f"{folder}/server", True), (f"{folder}/runs", False), ("state", False)}


@pytest.mark.parametrize(
    ("flags", "interface"), [([], "127.0.0.1"), (["--host", "hub.example.org"], "0.0.0.0")]
)
def test_only_the_gateway_can_be_reached(cli, files, flags, interface):
    cli("deploy", "init", *files, *flags)
    content = read_by_compose("federation")
    services = content["services"]
    ports = [
        (name, port["host_ip"]) for name in services for port in services[name].get("ports", [])
    ]
    assert ports == [("gateway", interface)]
    assert not services["site-1"]["networks"].keys() & services["superlink"]["networks"].keys()
    for name in services.keys() - {"gateway"}:
        assert all(content["networks"][one]["internal"] for one in services[name]["networks"])
    for name in LASTING:
        assert services[name]["restart"] == "unless-stopped"
        assert services[name]["healthcheck"]["test"][-1].endswith("/health")
    assert services["submit"]["profiles"] == ["submit"], "there is no label to train on yet"


def test_the_image_is_not_root_and_pins_what_the_package_needs():
    dockerfile = (CHECKOUT / "Dockerfile").read_text()
    assert re.findall("^USER (.*)", dockerfile, re.M) == ["1000:1000"]
    assert re.search(r"^FROM python:\d+\.\d+\.\d+-", dockerfile, re.M)
    assert dockerfile.count("pip install") == dockerfile.count("--constraint")

    pins = dict(re.findall("^(.*)==(.*)", (CHECKOUT / "constraints.txt").read_text(), re.M))
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    for needed in map(Requirement, project["dependencies"]):
        assert pins[canonicalize_name(needed.name)] in needed.specifier
