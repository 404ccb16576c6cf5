"""The `fairshift` command, and its exit statuses."""

import atexit
import gc
import logging
import signal
import sys
from importlib import metadata
from typing import Annotated

import typer

from fairshift.cli import adapt, audit, data, deploy, export, predict, report, schema, study, train
from fairshift.cli.options import CommandGroup
from fairshift.errors import InputError, RunError

app = CommandGroup(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    train.train,
    predict.predict,
    export.export,
    adapt.adapt,
    study.compare,
    study.study,
    audit.audit,
    adapt.repair,
    report.report,
):
    app.command()(command)
app.command()(schema.schema)
app.add_typer(data.app, name="data")
app.add_typer(deploy.app, name="deploy")


def _print_version(asked: bool) -> None:
    if asked:
        print(metadata.version("fairshift"))
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train classifiers that stay fair to groups when the data is split over sites that differ."""


def main() -> None:
    """Exits with 2 for a user's mistake, 1 for a run that failed, and 130 when interrupted."""
    warnings = logging.StreamHandler()
    warnings.setFormatter(logging.Formatter("Warning: %(message)s"))
    log = logging.getLogger("fairshift")
    earlier, log.handlers = log.handlers, [warnings]
    atexit.register(gc.freeze)  # Collecting torch's objects would only delay the exit.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except (InputError, RunError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError | PermissionError) else 1)
    finally:
        # The handler holds this call's stream, which a caller in the same process may close.
        log.handlers = earlier
