from typing import Annotated, Any

import typer

from fairshift.cli.options import EVERY_FLAG, Config, Data, Out, Overwrite, Resume, with_flags


@with_flags(*EVERY_FLAG)
def train(
    data: Data = None,
    out: Out = None,
    config: Config = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    check: Annotated[
        bool, typer.Option("--check", help="Say how the data is understood, and stop.")
    ] = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Train one model. With no arguments: WFDS on Adult, through Flower and Ray."""
    from fairshift import api

    if check:
        api.check(data, config, settings)
    else:
        api.train_with(data, settings, out, config, resume, overwrite, progress=True)
