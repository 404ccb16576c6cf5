import os
from pathlib import Path
from typing import Annotated, Any

import typer

from fairshift.cli import adapt
from fairshift.cli import audit as auditing
from fairshift.cli.options import (
    EVERY_FLAG,
    CommandGroup,
    Config,
    Out,
    Overwrite,
    Resume,
    with_flags,
)
from fairshift.deploy.layout import (
    DEFAULT_PORT,
    LOOPBACK,
    SITE_CONFIG,
    SITES,
    Layout,
    read_site_config,
)
from fairshift.errors import InputError, RunError, listing, pasteable

app = CommandGroup(no_args_is_help=True, help="Train across machines, with each file at its site.")

DEFAULT_FOLDER = Path("federation")
SiteFolder = Annotated[Path, typer.Argument(help="The site's folder, which holds site.toml.")]
Federation = Annotated[Path, typer.Argument(help="The federation's folder.")]
_SIMULATION_FLAGS = "site", "clients", "partition", "rotate", "engine"
_RUN_FLAGS = [name for name in EVERY_FLAG if name not in _SIMULATION_FLAGS]


@app.command()
@with_flags(*_RUN_FLAGS)
def init(
    sites: Annotated[
        list[str] | None,
        typer.Argument(
            help="For each site its name, its data file, or its public key as NAME.pub. "
            "With none, three sites share Adult.",
            show_default=False,
        ),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Its folder.")] = DEFAULT_FOLDER,
    host: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The server's name for other machines. Opens the port."),
    ] = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=1, max=65534, help="For sites. N + 1 is used too.")
    ] = DEFAULT_PORT,
    config: Config = None,
    *,
    settings: dict[str, Any],
) -> None:
    """Write a federation's keys, compose file and site folders. Settings become its defaults."""
    layout = Layout(out.expanduser().absolute(), host, port)

    from fairshift.deploy.creation import create
    from fairshift.plan import with_config

    settings = with_config(config, {"data": None} | settings) if config else settings
    if config and not settings["data"]:  # A simulation's files give way to the sites' own.
        del settings["data"]
    members = create(layout, sites or [], settings)
    print(f"Wrote a federation of {listing(member.name for member in members)} in {out}")
    if layout.interface != LOOPBACK:
        print(
            f"Port {port} will be open to other machines, for the sites' calls alone. "
            f"Never open port {port + 1}: whoever reaches it can run code on the server, and "
            "question every site."
        )
    if not os.getuid():
        print("Containers run as the owner of the keys, which is root. Prefer a plain user.")
    if away := [member.name for member in members if not member.file]:
        print(f"Hand out the folders in {out / SITES}, each with its command: {listing(away)}.")
        if not host:
            print("Without --host, only sites on this machine can connect.")
    if sites and settings.get("secure"):
        print("Each site makes and pins its keys first, as its README.txt says.")
    if sites and any(member.file for member in members):
        print("The files were not read. `fairshift train FILE --check` shows how each will be.")
    up = pasteable("fairshift", "deploy", "up", out)
    print(f"Start it with `{up}`, or `docker compose up` in that folder.")


@app.command()
def add(
    folder: Federation,
    sites: Annotated[
        list[str], typer.Argument(help="For each new site its name, its data file, or NAME.pub.")
    ],
) -> None:
    """Admit more sites, and write a folder for each."""
    layout = Layout.open(folder)

    from fairshift.deploy import control, creation

    members = creation.add(layout, sites)
    print(f"Wrote the folders of {listing(member.name for member in members)} in {folder / SITES}")
    try:
        with control.connected(layout) as client:
            control.admit(client, layout)
        print("They can connect now, with `fairshift deploy up .` in their folders.")
    except RunError:
        print("They are admitted when the federation next starts.")
    print("For --secure, every site pins the new list of cards.")


@app.command()
def status(
    folder: Annotated[
        Path | None,
        typer.Argument(help="A federation's folder, or one site's.", show_default=False),
    ] = None,
) -> None:
    """Show who is connected and what is running. At a site: its policy, keys and spending."""
    folder = (folder or (Path() if Path(SITE_CONFIG).is_file() else DEFAULT_FOLDER)).expanduser()
    layout = None if (folder / SITE_CONFIG).is_file() else Layout.open(folder)

    from fairshift.deploy.status import of_federation, of_site

    print(*(of_federation(layout) if layout else of_site(folder)), sep="\n")


@app.command()
def key(
    folder: SiteFolder = Path(),
    replace: Annotated[
        bool, typer.Option("--replace", help="Discard its key and all that it has pinned.")
    ] = False,
) -> None:
    """At a site: make its identity key for --secure, and print its card for the other sites."""
    from fairshift.aggregation.identity import make_identity

    print(make_identity(*_site_in(folder), replace=replace))


@app.command()
def pin(
    folder: SiteFolder,
    cards: Annotated[
        list[str],
        typer.Argument(help="Every other site's card, or files with a card on each line."),
    ],
) -> None:
    """At a site: trust these sites' keys for --secure, and no others."""
    from fairshift.aggregation import identity

    members, code = identity.pin(*_site_in(folder), cards)
    print(f"Pinned {listing(members, identity.MOST_MEMBERS)}.")
    print(f"Every site must see the code {code}. Compare it with them, not through the operator.")


@app.command()
def ledger(
    folder: SiteFolder = Path(),
    release: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="Free what an abandoned run has reserved and not spent."),
    ] = None,
) -> None:
    """At a site: list the runs with --epsilon that it has answered, and what each has cost."""
    from fairshift.client.policy import Policy
    from fairshift.report.ledger import runs, spending

    policy = Policy.read({"data": ""} | read_site_config(folder.expanduser()))
    book = policy.ledger(folder.expanduser())
    if release is not None:
        book.release(release)
    print(*runs(book), *spending(policy.site, book, str(folder)), sep="\n")


def _site_in(folder: Path) -> tuple[Path, str]:
    """Where its keys lie, and its name."""
    from fairshift.client.policy import Policy

    policy = Policy.read({"data": ""} | read_site_config(folder.expanduser()))
    return folder.expanduser() / policy.home, policy.site


@app.command()
def up(
    folder: Annotated[
        Path, typer.Argument(help="A federation's folder, or one site's.")
    ] = DEFAULT_FOLDER,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The file that one site serves.")
    ] = None,
) -> None:
    """Run the server and this machine's sites, or one site, until Ctrl-C."""
    one_site = (folder / SITE_CONFIG).is_file()
    layout = None if one_site else Layout.open(folder)
    if layout and data:
        raise InputError(f"--data is for one site. Name its folder, in {folder / SITES}.")

    from fairshift.deploy import local

    if layout:
        local.serve_federation(layout)
    local.serve_site(folder, data)


@app.command()
@with_flags(*_RUN_FLAGS)
def run(
    folder: Federation = DEFAULT_FOLDER,
    out: Out = None,
    config: Config = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Train one model on a federation that is up. Run it on the server's machine."""
    layout = Layout.open(folder)

    from fairshift.deploy.submission import submit

    submit(layout, settings, config, out, resume=resume, overwrite=overwrite)


@app.command()
@with_flags(*(name for name in auditing.FLAGS if name != "site"))
def audit(
    folder: Federation = DEFAULT_FOLDER,
    score: auditing.Score = None,
    prediction: auditing.Prediction = None,
    threshold: auditing.Threshold = None,
    select: auditing.Select = None,
    budget: auditing.Limit = None,
    reference: auditing.Reference = None,
    out: Out = None,
    config: Config = None,
    overwrite: Overwrite = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Audit a model whose scores or decisions are in the sites' files."""
    layout = Layout.open(folder)

    from fairshift.deploy.submission import submit_given
    from fairshift.pipeline.auditing.api import Audit
    from fairshift.runs.folder import METRICS
    from fairshift.storage import read_json

    settings |= auditing.given(
        score=score, prediction=prediction, threshold=threshold, budget=budget
    )
    settings |= auditing.given(select=select, reference=reference)
    done = submit_given(layout, "audit", settings, config, out, overwrite=overwrite)
    if not Audit(done, read_json(done / METRICS), settings).passed:
        raise typer.Exit(auditing.OVER_BUDGET)


@app.command()
@with_flags(*(name for name in adapt.REPAIR_FLAGS if name != "site"))
def repair(
    folder: Federation = DEFAULT_FOLDER,
    score: adapt.Score = None,
    out: Out = None,
    config: Config = None,
    overwrite: Overwrite = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Fit a rule to the scores in the sites' files, and deliver it to the sites."""
    layout = Layout.open(folder)

    from fairshift.deploy.submission import submit_given

    settings |= auditing.given(score=score)
    submit_given(layout, "repair", settings, config, out, overwrite=overwrite)
