"""The services as a compose file. `python -m fairshift.deploy.compose` prints the example's."""

import os
import shlex
import textwrap
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from fairshift.deploy import services
from fairshift.deploy.example import EXAMPLE_SITES
from fairshift.deploy.layout import (
    AUTHORITY,
    DEFAULT_PORT,
    DESCRIPTION,
    RUNS,
    SERVER,
    SITES,
    STATE,
    Layout,
)
from fairshift.deploy.services import Service, Wiring
from fairshift.engines.processes import OFFLINE

ROOT = PurePosixPath("/federation")
NODE_PORT = 9094
IMAGE_USER = "1000:1000"
Entry = dict[str, Any]


def compose_file(layout: Layout, files: Mapping[str, Path | None], *, submit: bool) -> str:
    """For the sites whose `files` are on this machine. It lies in the federation's folder."""
    folders = SERVER, RUNS, *(f"{SITES}/{site}" for site in files)
    mounts = {folder: {"type": "bind", "source": f"./{folder}"} for folder in folders}
    entries = _entries(layout, mounts, files)
    entries["gateway"]["networks"].append("outside")
    entries["gateway"]["ports"] = [f"{layout.interface}:{layout.port}:{layout.port}"]
    for entry in entries.values():
        entry["user"] = f"{os.getuid()}:{os.getgid()}"
    if not os.getuid():
        entries["gateway"]["cap_add"] = ["CHOWN", "SETGID", "SETUID"]  # To give root up.
    if not submit:
        entries["submit"]["profiles"] = ["submit"]
    checkout = Path(__file__).parents[2]
    if (checkout / "Dockerfile").is_file():
        entries["superlink"]["build"] = str(checkout)
    return _text("Written by `fairshift deploy init`.", layout, entries, [STATE])


def example_compose_file() -> str:
    """A checkout holds no keys, so a first service makes them, in a volume for each party."""
    volumes = {SERVER: SERVER} | {f"{SITES}/{site}": site for site in EXAMPLE_SITES}
    mounts = {folder: {"type": "volume", "source": name} for folder, name in volumes.items()}
    mounts[RUNS] = {"type": "bind", "source": "./compose-runs"}
    layout = Layout(Path(), None, DEFAULT_PORT)
    entries = _entries(layout, mounts, dict.fromkeys(EXAMPLE_SITES))
    entries["superlink"]["depends_on"] = {"setup": {"condition": "service_completed_successfully"}}
    init = "fairshift deploy init --out . >/dev/null"
    script = f"(test -e {DESCRIPTION} || {init}) && chown -R {IMAGE_USER} ."
    setup = _entry(Service("setup", ["sh", "-c", script])) | {
        "build": ".",
        # Docker makes new volumes and folders root's.
        "user": "0:0",
        "cap_add": ["CHOWN", "DAC_OVERRIDE"],
        "network_mode": "none",
        # In this short form, a folder that is absent is made.
        "volumes": [f"{mount['source']}:{ROOT / folder}" for folder, mount in mounts.items()],
    }
    heading = "Three sites train on Adult. Written by `python -m fairshift.deploy.compose`."
    return _text(heading, layout, {"setup": setup} | entries, [STATE, *volumes.values()])


def _entries(
    layout: Layout, mounts: Mapping[str, Entry], files: Mapping[str, Path | None]
) -> dict[str, Entry]:
    """Sites share no network with the SuperLink, and neither has a route to the outside."""

    def mount(folder: str, *, read_only: bool = True) -> Entry:
        return mounts[folder] | {"target": str(ROOT / folder), "read_only": read_only}

    wiring, runs = Wiring.containers(layout), mount(RUNS, read_only=False)
    state = {"type": "volume", "source": STATE, "target": str(ROOT / STATE)}
    link, gateway = services.superlink(wiring), services.gateway(wiring)
    admission, submission = services.admission(), services.submission()
    entries = {
        link.name: _entry(link)
        | {"networks": ["control"], "volumes": [mount(SERVER), runs, state]},
        gateway.name: _entry(gateway, link)
        | {"networks": ["control", "sites"], "volumes": [mount(SERVER)]},
        admission.name: _entry(admission, link)
        | {"networks": ["control"], "volumes": [mount(SERVER)]},
    }
    for number, (site, file) in enumerate(files.items(), 1):
        folder, server = f"{SITES}/{site}", f"{gateway.name}:{layout.port}"
        node = services.supernode(f"site-{number}", folder, server, NODE_PORT)
        # At its own path, so that site.toml holds inside and outside the container.
        data = {"type": "bind", "source": str(file), "target": str(file), "read_only": True}
        own = mount(folder, read_only=False)  # For its privacy ledger.
        entries[node.name] = _entry(node, gateway, admission) | {
            "networks": ["sites"],
            "volumes": [own, data] if file else [own],
        }
    entries[submission.name] = _entry(submission, link, admission) | {
        "networks": ["control"],
        "volumes": [mount(SERVER), runs],
    }
    return entries


def _entry(service: Service, *after: Service) -> Entry:
    entry: Entry = {
        "command": shlex.join(service.command),
        "working_dir": str(ROOT / service.folder),
    }
    if service.health:
        entry["restart"] = "unless-stopped"
        entry["healthcheck"] = {
            "test": ["CMD", *_health_command(service.health)],
            "interval": "10s",
            "start_period": "120s",
        }
    if after:
        entry["depends_on"] = {
            other.name: {
                "condition": "service_healthy" if other.health else "service_completed_successfully"
            }
            for other in after
        }
    return entry


def _health_command(url: str) -> list[str]:
    trust = ["--cacert", f"{SERVER}/{AUTHORITY}"] if url.startswith("https") else []
    return ["curl", "--fail", "--silent", *trust, url]


def _text(heading: str, layout: Layout, entries: Mapping[str, Entry], volumes: list[str]) -> str:
    shared = {
        "image": f"fairshift:{metadata.version('fairshift')}",
        # The name is not ours on any registry.
        "pull_policy": "never",
        "init": True,
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges:true"],
        "environment": {
            **{name: value for name, value in OFFLINE.items() if name.startswith("FLWR")},
            services.SUPERLINK_VARIABLE: Wiring.containers(layout).superlink,
            # Docker hands its own proxy to containers, which have no route to it.
            "no_proxy": "*",
        },
    }
    used = {network for entry in entries.values() for network in entry.get("networks", ())}
    networks = {network: {"internal": network != "outside"} for network in sorted(used)}
    blocks = [f"  {name}:\n    <<: *service\n{_yaml(entry, 4)}" for name, entry in entries.items()]
    return "\n".join(
        [
            f"# {heading}\nx-service: &service\n{_yaml(shared, 2, inline=False)}",
            "services:\n" + "\n".join(blocks),
            _yaml({"networks": networks, "volumes": {name: {} for name in volumes}}, 0),
        ]
    )


def _yaml(content: Entry, indent: int, inline: bool | None = None) -> str:
    text = yaml.safe_dump(_literal(content), sort_keys=False, default_flow_style=inline, width=88)
    return textwrap.indent(text, " " * indent)


def _literal(value: Any) -> Any:
    """Compose reads a $ as the start of a variable."""
    if isinstance(value, dict):
        return {name: _literal(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_literal(item) for item in value]
    return value.replace("$", "$$") if isinstance(value, str) else value


if __name__ == "__main__":
    print(example_compose_file(), end="")
