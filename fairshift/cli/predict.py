from pathlib import Path
from typing import Annotated, Any

import typer

from fairshift.cli.options import FILE_FORMAT, Overwrite, check_csv_target, with_flags


@with_flags("threshold", "backbone", "missing", *FILE_FORMAT)
def predict(
    folder: Annotated[Path, typer.Argument(help="A run's folder.")],
    file: Annotated[Path, typer.Argument(help="Raw rows; no label is needed.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where the rows go.")],
    site: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose rows these are, if each site has its own rule."),
    ] = None,
    reasons: Annotated[
        int | None,
        typer.Option(metavar="N", help="Add the N inputs that most led to each decision."),
    ] = None,
    overwrite: Overwrite = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Write the rows of a file, in order, with a score and a prediction for each."""
    check_csv_target(out, overwrite=overwrite)

    from fairshift.api import load
    from fairshift.tables.files import write_csv

    rows = load(folder).predict(file, site=site, reasons=reasons, **settings)
    write_csv(rows, out)
    print(f"Wrote {len(rows):,} rows to {out}")
