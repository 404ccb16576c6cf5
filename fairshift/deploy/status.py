"""`deploy status`: who is connected and what is running, or what one site holds and has spent."""

from pathlib import Path

from fairshift.aggregation.identity import Keyring
from fairshift.client.inbox import Inbox
from fairshift.client.policy import Policy
from fairshift.deploy.control import connected, statuses
from fairshift.deploy.flower_private import ListRunsRequest
from fairshift.deploy.layout import Layout, read_site_config
from fairshift.errors import InputError, listing
from fairshift.report.ledger import spending
from fairshift.runs.folder import HISTORY, RunFolder
from fairshift.runs.site_folders import RUNS

_STATUSES = {"online": "connected", "unregistered": "withdrawn", None: "not admitted yet"}


def of_federation(layout: Layout) -> list[str]:
    with connected(layout) as client:
        sites, runs = statuses(client, layout), client.ListRuns(ListRunsRequest()).run_dict
    lines = [f"The federation is up at {layout.address}."]
    lines += [f"{site}: {_STATUSES.get(status, 'not connected')}" for site, status in sites.items()]
    unfinished = (run for run in runs.values() if run.status.status != "finished")
    folders = sorted(run.override_config["out"].string for run in unfinished)
    return lines + ([_running(Path(out)) for out in folders] or ["Nothing is running."])


def of_site(folder: Path) -> list[str]:
    policy = Policy.read({"data": ""} | read_site_config(folder))
    home = folder / policy.home
    needs = {"--secure": policy.require_secure, "--epsilon": policy.max_epsilon}
    needed = " and ".join(flag for flag, is_needed in needs.items() if is_needed)
    lines = [
        f"{policy.site} serves {policy.data or 'the file given as --data'} to {policy.server}.",
        f"It answers only with {needed}." if needed else "It also answers without masks or noise.",
    ]
    try:
        pinned = Keyring.read(home, policy.site, demo=policy.demo).pinned
        lines.append(f"It has pinned {listing(sorted(pinned), len(pinned))}.")
    except InputError as lack:
        lines.append(f"It is not ready for --secure. {lack}")
    lines += spending(policy.site, policy.ledger(folder), str(folder))
    runs = sorted(path.parent for path in (home / RUNS).glob("[!.]*/metrics.json"))
    lines.append(f"Its latest run folder is {runs[-1]}" if runs else "It has no run folder yet.")
    if Inbox(home, policy.site).waiting():
        lines.append("A run has been delivered, and its folder is still to be written.")
    return lines


def _running(out: Path) -> str:
    history = RunFolder(out).latest.path / HISTORY
    done = history.read_bytes().count(b"\n") if history.is_file() else 0
    return f"Running into {out}" + (f", after round {done}." if done else ".")
