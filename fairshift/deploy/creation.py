"""`deploy init`: a federation's keys, certificates, compose file and site folders."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import tomli_w
import yaml

from fairshift.aggregation.identity import demo_files
from fairshift.client.policy import Policy
from fairshift.datasets.folders import site_files
from fairshift.deploy import keys
from fairshift.deploy import layout as names
from fairshift.deploy.compose import compose_file
from fairshift.deploy.example import example_settings, example_tables
from fairshift.deploy.gateway import gateway_config
from fairshift.deploy.layout import SERVER, SITES, Layout
from fairshift.deploy.services import Wiring
from fairshift.deploy.submission import check_sites, refuse_undeployable
from fairshift.engines.processes import refuse_windows
from fairshift.errors import InputError
from fairshift.plan import as_stored, read_yaml
from fairshift.runs.request import flower_plan
from fairshift.storage import recover, replacing_together, write_bytes
from fairshift.tables.columns import key
from fairshift.tables.files import PARQUET, WORKBOOKS, file_stem

_FILE_ENDINGS = ".csv", ".tsv", ".txt", ".gz", ".pub", *PARQUET, *WORKBOOKS
_LONGEST_NAME = 200
_SITE_OPTIONS = """
# A run can import or read nothing else unless it is named here.
# allow_method = "module:Class"
# allow_encoder = "module:function"
# allow_image = "the column that holds image paths"
# allow_backbone = "resnet18"
# allow_audit = "the column that holds a model's scores"
"""
_SITE_README = f"""Install fairshift, and run this in this folder:

    fairshift deploy up . --data YOUR_FILE.csv

It connects to the server in site.toml and serves that one file. It opens no port to other
machines. site.toml holds all that the site decides; its `data` can stand in for --data.

site.key is the site's private key. If you made your own, put it here under that name:

    {keys.MAKE_KEY}

Only site.key.pub goes to the server's operator, who keeps it as server/members/SITE.pub.

For runs with --secure, make this site's identity key. Send the card that it prints to the other
sites, by a way that the operator cannot change, and pin theirs:

    fairshift deploy key .
    fairshift deploy pin . CARD CARD ...

With require_secure = true in site.toml, the site answers no other run.
After each run, its model and this site's own report are in runs/.
Read fairshift's docs/privacy.md before you start.
"""


@dataclass(frozen=True)
class Member:
    name: str
    file: Path | None = None
    """Its data, if that is on this machine. A relative path counts from the site's folder."""
    public_key: Path | None = None

    @classmethod
    def parse(cls, text: str) -> "Member":
        """A name, a data file, or a public key. A file gives the site its name."""
        path = Path(text).expanduser()
        if "/" not in text and path.suffix.lower() not in _FILE_ENDINGS:
            return cls(text)
        if not path.is_file():
            raise InputError(f"There is no file {path}. Give a site's name, file or public key.")
        if path.suffix.lower() == ".pub":
            return cls(path.stem.removesuffix(".key"), public_key=path)
        return cls(file_stem(path), file=path.absolute())


def _members(sites: Sequence[str]) -> list[Member]:
    """A bare word is a site's name, even beside a folder of that name."""
    each = (site_files([text]) if "/" in text else [text] for text in sites)
    return [Member.parse(text) for texts in each for text in texts]


def create(layout: Layout, sites: Sequence[str], settings: Mapping[str, object]) -> list[Member]:
    """Writes nothing unless all is well. `settings` are those that `deploy run` starts from."""
    refuse_windows("A federation")
    members, files = _members(sites), dict[str, bytes | str]()
    if not members:
        settings = example_settings() | dict(settings)
        for site, table in example_tables().items():
            members.append(Member(site, Path(f"{site}.csv")))
            files[f"{SITES}/{site}/{site}.csv"] = table
        for site, own in demo_files([member.name for member in members]).items():
            files |= {f"{SITES}/{site}/{name}": content for name, content in own.items()}
    site_names = [member.name for member in members]
    _check_names(site_names)
    refuse_undeployable(settings)
    plan = flower_plan({**settings, "data": [str(layout.folder)]}, simulate_sites=False)
    check_sites(plan, site_names)
    policy = {"require_secure": plan.settings.secure} | ({} if sites else {"demo": True})

    hosts = [layout.host or names.LOOPBACK, names.LOOPBACK, "localhost", "superlink", "gateway"]
    certificates = keys.make_certificates(hosts)
    for member in members:
        files |= _site_files(member, layout, certificates.authority, policy)
    _require_distinct([files[f"{names.MEMBERS}/{member.name}.pub"] for member in members])
    for wiring in (Wiring.containers(layout), *([Wiring.local(layout)] if layout.host else [])):
        files[f"{SERVER}/{wiring.gateway_config}"] = gateway_config(wiring)
    here = {m.name: m.file if m.file.is_absolute() else None for m in members if m.file}
    description = {"format": layout.format, "host": layout.host, "port": layout.port}
    files |= {
        ".gitignore": f"*.key\n/{SITES}/\n/{names.STATE}/\n/{names.LOGS}/\n",
        "docker-compose.yml": compose_file(layout, here, submit="label" in settings),
        f"{SERVER}/{names.AUTHORITY}": certificates.authority,
        f"{SERVER}/{names.CERTIFICATE}": certificates.server,
        f"{SERVER}/{names.SERVER_KEY}": certificates.server_key,
        names.SETTINGS: yaml.safe_dump(dict(settings), sort_keys=False, allow_unicode=True),
        names.DESCRIPTION: json.dumps(description, indent=1) + "\n",
    }
    _write(layout.folder, files, "Choose another --out.")
    return members


def add(layout: Layout, sites: Sequence[str]) -> list[Member]:
    """More sites, each with a folder and a member's key. Writes nothing unless all is well."""
    members, files = _members(sites), dict[str, bytes | str]()
    _check_names([*layout.members, *(member.name for member in members)])
    values = read_yaml(layout.folder / names.SETTINGS) | {"data": [str(layout.folder)]}
    plan = flower_plan(as_stored(values, layout.format), simulate_sites=False)
    check_sites(plan, [*layout.members, *(member.name for member in members)])
    authority = (layout.folder / SERVER / names.AUTHORITY).read_bytes()
    for member in members:
        files |= _site_files(member, layout, authority, {"require_secure": plan.settings.secure})
    known = [keys.public_bytes(keys.read_public_key(path)) for path in layout.members.values()]
    _require_distinct([*known, *(files[f"{names.MEMBERS}/{one.name}.pub"] for one in members)])
    _write(layout.folder, files, "Give the site another name.")
    return members


def _require_distinct(public_keys: list[bytes | str]) -> None:
    if len(set(public_keys)) < len(public_keys):
        raise InputError("Two sites have the same public key. Each needs its own.")


def _check_names(sites: list[str]) -> None:
    for at, site in enumerate(sites):
        plain = site.isprintable() and site == site.strip() and not site.startswith(".")
        if not (plain and 0 < len(site.encode()) <= _LONGEST_NAME):
            raise InputError(f"{site!r} cannot name a site. Use a name that could name a folder.")
        if key(site) in map(key, sites[:at]):
            raise InputError(f"Two sites would both be called '{site}'. Rename one of them.")


def _site_files(
    member: Member, layout: Layout, authority: bytes, policy: Mapping[str, bool]
) -> dict[str, bytes | str]:
    config: dict[str, object] = {"site": member.name, "server": layout.address}
    config |= {"data": str(member.file)} if member.file else {}
    config |= {"smallest_count": Policy.model_fields["smallest_count"].default, **policy}
    own: dict[str, bytes | str] = {
        names.AUTHORITY: authority,
        names.SITE_CONFIG: tomli_w.dumps(config) + _SITE_OPTIONS,
        "README.txt": _SITE_README,
    }
    if member.public_key:
        public_key = keys.read_public_key(member.public_key)
    else:
        own[names.SITE_KEY], public_key = keys.make_site_key()
    files = {f"{SITES}/{member.name}/{name}": content for name, content in own.items()}
    return files | {f"{names.MEMBERS}/{member.name}.pub": keys.public_bytes(public_key)}


def _write(folder: Path, files: Mapping[str, bytes | str], remedy: str) -> None:
    recover(folder)
    for name in reversed(list(files)):
        for path in (folder / name, *(folder / name).parents):
            if path.is_file():
                raise InputError(f"{path} exists, and is never replaced. {remedy}")
    (folder / names.RUNS).mkdir(parents=True, exist_ok=True)
    with replacing_together(folder) as draft:
        for name, content in files.items():
            as_bytes = content.encode() if isinstance(content, str) else content
            write_bytes(draft / name, as_bytes, secret=name.endswith(".key"))
