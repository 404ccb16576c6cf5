from pathlib import Path
from typing import Annotated

import typer


def report(
    folder: Annotated[
        Path, typer.Argument(help="The folder of a run, an audit, a comparison or a study.")
    ],
) -> None:
    """Write a folder's report.html again, from the results stored there."""
    from fairshift.report.page import write_report

    print(f"Wrote {write_report(folder)}")
