from pathlib import Path
from typing import Annotated, Any

import typer

from fairshift.cli.options import FILE_FORMAT, Config, Out, Overwrite, with_flags
from fairshift.errors import InputError

_RULE = "budget", "select", "confidence", "min_group", "each_site", "threshold", "set"
_ROLES = "label", "positive", "negative", "favourable", "site", "subject", "weight", "missing"
_ARGUMENTS = {"run", "data", "out", "config", "overwrite", "progress"}


@with_flags(*_RULE, *_ROLES, *FILE_FORMAT)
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

    _refuse_arguments(settings)
    api.adapt(folder, file, out=out, config=config, overwrite=overwrite, progress=True, **settings)


@with_flags(*_RULE, "sensitive", *_ROLES, *FILE_FORMAT)
def repair(
    file: Annotated[
        str | None,
        typer.Argument(help="Scores and groups; labels are optional.", show_default=False),
    ] = None,
    score: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Your model's scores; higher stands for the positive."),
    ] = None,
    out: Out = None,
    config: Config = None,
    overwrite: Overwrite = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Fit a threshold for each group to the scores of your own model, within a budget."""
    from fairshift.pipeline.adapting import api

    _refuse_arguments(settings)
    settings |= {"score": score} if score else {}
    api.repair(file, out=out, config=config, overwrite=overwrite, progress=True, **settings)


def _refuse_arguments(settings: dict[str, Any]) -> None:
    if clash := sorted(_ARGUMENTS & settings.keys()):
        raise InputError(f"'{clash[0]}' is no setting, so --set cannot give it.")
