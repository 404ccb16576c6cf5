"""`export`, from a run to its file."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from fairshift.errors import InputError, pasteable
from fairshift.storage import write_bytes

if TYPE_CHECKING:
    from fairshift.runs.run import Run


def export(run: Run | str | Path, out: str | Path, *, overwrite: bool = False) -> Path:
    """Writes a table model as one ONNX file: its encoding, scorer, group estimate and rule.

    The file has an input for each raw column that it needs, and the outputs `score` and
    `prediction`. Its metadata lists the columns and the spelling of their values.

    Args:
        run: A run, or the folder of a `train`, `adapt` or `repair`.
        out: The file to write, whose name ends in .onnx.
        overwrite: Whether to replace it, if it exists.

    Raises:
        InputError: For a model that the file cannot hold, or without the extra `export`.
    """
    out = Path(out).expanduser()
    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out must name an .onnx file, not {out}.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or replace it with --overwrite.")
    if absent := [name for name in ("onnx", "onnxruntime") if not find_spec(name)]:
        raise InputError(
            f"`export` needs {' and '.join(absent)}, from the extra `export`. Run "
            f"{pasteable('pip', 'install', 'fairshift[export]')} to add it."
        )

    from fairshift.exporting.model import as_onnx
    from fairshift.runs.run import Run
    from fairshift.storage import recover

    if not isinstance(run, Run):
        recover(Path(run).expanduser())
        run = Run(run)
    write_bytes(out, as_onnx(run._model, run.folder).SerializeToString())
    return out
