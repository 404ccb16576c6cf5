"""`deploy run`: submits a run to a federation that is up, and follows it to its end."""

import hashlib
import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

from fairshift.aggregation.identity import require_member_count
from fairshift.client.policy import refuse_site_forming
from fairshift.deploy.control import admit, connected
from fairshift.deploy.flower_private import (
    ControlHttpClient,
    Fab,
    ListRunsRequest,
    StartRunRequest,
    StopRunRequest,
    StreamLogsRequest,
    build_fab_from_disk,
    user_config_to_proto,
)
from fairshift.deploy.layout import SETTINGS, SITES, Layout
from fairshift.engines.processes import refuse_windows
from fairshift.engines.superlink import failure_told, write_app
from fairshift.errors import InputError, RunError, listing, pasteable, suggest
from fairshift.methods import LOCAL
from fairshift.plan import Plan, as_stored, read_yaml, with_config, written_by_user
from fairshift.runs.file_settings import DEPLOYABLE
from fairshift.runs.folder import RunFolder
from fairshift.runs.out_folder import COMMAND
from fairshift.runs.privacy import refuse_unmaskable
from fairshift.runs.request import own_config, prepare
from fairshift.settings import Privacy, Roles
from fairshift.sites.cohort import role_columns
from fairshift.tables.columns import key

_FLOWERS_CHATTER = re.compile(r"\S*INFO |Successfully installed ")


def submit(
    layout: Layout,
    settings: Mapping[str, object],
    config: Path | None,
    out: Path | None,
    *,
    resume: bool,
    overwrite: bool,
) -> None:
    """The server writes the run folder, so it shares a disk with whoever submits."""
    refuse_windows("A federation")
    config, sites = config or own_config(out, resume=resume), list(layout.members)
    # A config file may come from a simulation. Its files are replaced by the sites' own.
    values = with_config(config or layout.folder / SETTINGS, {"data": None} | dict(settings))
    refuse_undeployable(values)
    values = values if config else as_stored(values, layout.format)
    values["data"] = [str(layout.folder / SITES / site) for site in sites]
    how: dict[str, Any] = {"flower": True, "simulate_sites": False, "locks": [COMMAND]}
    how["chosen"] = written_by_user(config) | dict(settings)
    with prepare(values, None, out, resume=resume, overwrite=overwrite, **how) as (plan, folder):
        role_columns(plan.settings)
        check_sites(plan, sites)
        run_config = {"settings": json.dumps(plan.flat()), "resume": resume, "overwrite": overwrite}
        _run(layout, run_config, folder, pasteable("--resume", "--out", folder.home))


def submit_given(
    layout: Layout,
    command: str,
    settings: Mapping[str, object],
    config: Path | None,
    out: Path | None,
    *,
    overwrite: bool,
) -> Path:
    """An audit or a repair. It takes its columns' roles and its privacy from the federation."""
    refuse_windows("A federation")
    sites, stored = list(layout.members), read_yaml(config or layout.folder / SETTINGS)
    if not config:
        inherited = *Roles.model_fields, *Privacy.model_fields, "secure", "round_timeout"
        stored = {name: value for name, value in stored.items() if name in inherited}
    values = stored | {"data": None} | dict(settings)
    refuse_undeployable(values)
    if values.get("against"):
        raise InputError("--against compares the rows of one file. Leave it out.")
    values["data"] = [str(layout.folder / SITES / site) for site in sites]
    checked = DEPLOYABLE[command].of(values)
    check_sites(checked.plan(), sites)
    with checked.claim(out, overwrite=overwrite, locks=[COMMAND]) as folder:
        run_config = {"settings": checked.model_dump_json(), "overwrite": overwrite}
        _run(layout, run_config | {"command": command}, folder, "the same command.")
        return folder.path


def _run(layout: Layout, asked: Mapping[str, object], folder: RunFolder, go_on: str) -> None:
    with connected(layout) as client:
        run_config = {**asked, "nodes": json.dumps(admit(client, layout)), "out": str(folder.home)}
        _stop_runs_into(client, folder.home)
        print(f"Submitting a run into {folder.home} ...", flush=True)
        try:
            _follow(client, _start(client, run_config), go_on)
        except httpx.TransportError:
            raise RunError(f"The server went away. Once it is back, go on with {go_on}") from None
        except KeyboardInterrupt:
            _stop_runs_into(client, folder.home)
            print(f"Stopped. Go on with {go_on}")
            raise


def refuse_undeployable(settings: Mapping[str, object]) -> None:
    refuse_site_forming(settings)
    if settings.get("data"):
        raise InputError("Each site chooses its own file, in its site.toml. Leave out `data`.")


def check_sites(plan: Plan, sites: Sequence[str]) -> None:
    settings = plan.settings
    if settings.method == LOCAL:
        raise InputError("local is a baseline for simulations. A site can run `fairshift train`.")
    if settings.secure:
        refuse_unmaskable(plan)
        require_member_count(len(sites))
    for site in settings.hold_out:
        if key(site) not in map(key, sites):
            raise InputError(f"There is no site '{site}' to hold out. {suggest(site, sites)}")
    if (settings.min_sites or 0) > len(sites):
        raise InputError(f"min_sites is {settings.min_sites}, and the sites are {listing(sites)}.")


def _start(client: ControlHttpClient, run_config: dict[str, object]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        app = build_fab_from_disk(write_app(Path(folder), run_config))
    request = StartRunRequest(
        fab=Fab(hash_str=hashlib.sha256(app).hexdigest(), content=app),
        # Only overrides are listed with a run.
        override_config=user_config_to_proto({"out": str(run_config["out"])}),
    )
    return client.StartRun(request).run_id


def _stop_runs_into(client: ControlHttpClient, out: Path) -> None:
    """A run outlives a submitter that was killed, and holds the folder until it stops."""
    for run_id, run in client.ListRuns(ListRunsRequest()).run_dict.items():
        if run.status.status != "finished" and run.override_config["out"].string == str(out):
            with suppress(httpx.HTTPStatusError):
                client.StopRun(StopRunRequest(run_id=run_id))


def _follow(client: ControlHttpClient, run_id: int, go_on: str) -> None:
    """Prints the ServerApp's lines. One that tells of a failure becomes the error."""
    unfinished = ""
    for chunk in client.StreamLogs(StreamLogsRequest(run_id=run_id)):
        *lines, unfinished = (unfinished + chunk.log_output).split("\n")
        for line in lines:
            if failure := failure_told(line):
                raise failure
            if not _FLOWERS_CHATTER.match(line):
                print(line, flush=True)
    status = client.ListRuns(ListRunsRequest(run_id=run_id)).run_dict[run_id].status
    if status.sub_status != "completed":
        raise RunError(
            f"The run ended early ({status.details or status.sub_status}). Go on with {go_on}"
        )
