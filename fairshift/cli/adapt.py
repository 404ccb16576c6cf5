from pathlib import Path
from typing import Annotated, Any

import typer

from fairshift.cli.options import (
    FILE_FORMAT,
    PRIVACY,
    Config,
    Out,
    Overwrite,
    refuse_arguments,
    with_flags,
)

_RULE = "budget", "select", "confidence", "min_group", "each_site", "threshold", "set"
_TIES = "lottery", "seed"
_ROLES = "label", "positive", "negative", "favourable", "site", "subject", "weight", "missing"
REPAIR_FLAGS = *_RULE, "sensitive", *_ROLES, *PRIVACY, *FILE_FORMAT
Score = Annotated[
    str | None,
    typer.Option(metavar="COL", help="Your model's scores; higher stands for the positive."),
]


@with_flags(*_RULE, *_TIES, *_ROLES, *FILE_FORMAT)
def adapt(
    folder: Annotated[
        Path | None, typer.Argument(help="A run's folder. It is never changed.", show_default=False)
    ] = None,
    file: Annotated[
        str | None,
        typer.Argument(help="Raw rows with their groups; labels are optional.", show_default=False),
    ] = None,
    out: Out = None,
    config: Config = None,
    overwrite: Overwrite = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Fit a run's rule to a new site's rows, or to another budget, without training."""
    from fairshift.pipeline.adapting import api

    refuse_arguments(settings)
    api.adapt(folder, file, out=out, config=config, overwrite=overwrite, progress=True, **settings)


@with_flags(*REPAIR_FLAGS, *_TIES)
def repair(
    file: Annotated[
        list[str] | None,
        typer.Argument(
            help="Scores and groups; labels are optional. Several files, or a folder's, are sites.",
            show_default=False,
        ),
    ] = None,
    score: Score = None,
    out: Out = None,
    config: Config = None,
    overwrite: Overwrite = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Fit a threshold for each group to the scores of your own model, within a budget."""
    from fairshift.pipeline.adapting import api

    refuse_arguments(settings)
    settings |= {"score": score} if score else {}
    data = file if file and file[1:] else next(iter(file or ()), None)
    api.repair(data, out=out, config=config, overwrite=overwrite, progress=True, **settings)
