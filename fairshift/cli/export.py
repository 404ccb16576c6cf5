from pathlib import Path
from typing import Annotated

import typer

from fairshift.cli.options import Overwrite


def export(
    folder: Annotated[Path, typer.Argument(help="A run's folder.")],
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="Where the model goes.")],
    overwrite: Overwrite = False,
) -> None:
    """Write a model as one ONNX file, which runs without fairshift."""
    from fairshift.exporting import api

    written = api.export(folder, out, overwrite=overwrite)
    print(f"Wrote {written} ({written.stat().st_size / 1000:,.0f} kB)")
