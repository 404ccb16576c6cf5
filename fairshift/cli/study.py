from typing import TYPE_CHECKING, Annotated, Any

import typer

from fairshift.cli.options import EVERY_FLAG, Config, Data, Out, Overwrite, with_flags
from fairshift.errors import InputError, RunError

if TYPE_CHECKING:
    from fairshift.studies.folder import StudyResult

Jobs = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Runs at a time. By default one a core; 1 needs no Ray."),
]
Extend = Annotated[
    bool, typer.Option("--resume", help="Keep the runs in --out, though the grid has changed.")
]


@with_flags("engine", "rounds", "folds", "set")
def study(
    name: Annotated[
        str | None,
        typer.Argument(help="A shipped study or a YAML file. Without it, they are listed."),
    ] = None,
    data: Data = None,
    out: Out = None,
    quick: Annotated[bool, typer.Option("--quick", help="A small version, to try it.")] = False,
    jobs: Jobs = None,
    resume: Extend = False,
    overwrite: Overwrite = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Run a grid of settings and seeds, and write its tables. Run it again to continue."""
    from fairshift.studies import api
    from fairshift.studies.definition import read_study, shipped

    if name is None:
        for each in shipped():
            print(f"{each:24}{read_study(each)['title']}")
        return
    options = {"out": out, "quick": quick, "jobs": jobs, "resume": resume, "overwrite": overwrite}
    _require_success(api.study(name, data, **_beside(options, settings), progress=True))


@with_flags(*(flag for flag in EVERY_FLAG if flag != "method"))
def compare(
    methods: Annotated[str, typer.Option(metavar="A,B,C", help="Federated or centralized.")],
    data: Data = None,
    seeds: Annotated[int, typer.Option(metavar="N", min=1, help="How many seeds.")] = 3,
    out: Out = None,
    config: Config = None,
    jobs: Jobs = None,
    resume: Extend = False,
    overwrite: Overwrite = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Run several methods on the same splits and seeds, and print one table."""
    from fairshift.studies import api

    options = {"methods": methods.split(","), "seeds": seeds, "out": out, "config": config}
    options |= {"jobs": jobs, "resume": resume, "overwrite": overwrite}
    _require_success(api.compare(data, **_beside(options, settings), progress=True))


def _beside(options: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    if clashes := settings.keys() & {*options, "name", "data", "progress"}:
        raise InputError(f"'{min(clashes)}' cannot be given with --set. See --help.")
    return settings | options


def _require_success(result: "StudyResult") -> None:
    if failed := result.summary["failed"]:
        raise RunError(f"{len(failed):,} runs failed. The same command tries them again.")
