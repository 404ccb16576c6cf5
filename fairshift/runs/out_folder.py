"""The --out folder of any command: what it may hold already, and who may write in it."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal

from fairshift.errors import InputError
from fairshift.runs.folder import CHECKPOINT, FILES, METRICS, STUDY, STUDY_FILES, RunFolder
from fairshift.storage import DRAFT, recover

Kind = Literal["run", "audit", "study"]
"""Whatever saves a model or a rule is a run."""

COMMAND, WRITER = ".command.lock", ".writer.lock"
"""One process holds both, except in a deployment, whose server writes and can outlive the command.

The system frees a lock when its process ends, however it ends.
"""
HANDOVER_SECONDS = 120
"""How long a deployment's server waits for a run that the command has told to stop."""


@contextmanager
def claim(
    out: str | Path | None,
    kind: Kind,
    *,
    name: str = "",
    resume: bool = False,
    overwrite: bool = False,
    trains: bool = False,
    locks: Sequence[str] = (COMMAND, WRITER),
) -> Iterator[RunFolder]:
    """Keeps other writers out for the block, and refuses a folder whose files would be lost.

    Without `out`, a new folder under runs/ is named after `name`. One that stays empty is removed.
    Only a command that `trains` is told of --resume.
    """
    if resume and overwrite:
        raise InputError("Give --resume or --overwrite, not both.")
    if resume and out is None:
        raise InputError("--resume needs --out, the folder of the run to continue.")
    with ExitStack() as undo:
        path = _made(Path("runs" if out is None else out).expanduser().absolute(), undo)
        if out is None:
            out = path = _new_folder(path, name or kind, undo)
        for lock in locks:
            _lock(path / lock, 0 if COMMAND in locks else HANDOVER_SECONDS, undo)
        recover(path)
        _refuse_other_kind(RunFolder(path), out, kind)
        if not overwrite:
            _refuse_taken(RunFolder(path), out, kind, resume=resume, trains=trains)
        if WRITER in locks:
            undo.callback(_remove, path / DRAFT)
        yield RunFolder(path)


def _made(path: Path, undo: ExitStack) -> Path:
    for place in (*reversed(path.parents), path):
        if not place.exists():
            place.mkdir(exist_ok=True)
            undo.callback(_remove, place)
        elif not place.is_dir():
            raise InputError(f"{place} is a file. Give --out a folder.")
    return path


def _new_folder(parent: Path, name: str, undo: ExitStack) -> Path:
    stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{name.rpartition(':')[2].lower()}"
    for count in itertools.count(1):
        path = parent / (stem if count == 1 else f"{stem}-{count}")
        with suppress(FileExistsError):
            path.mkdir(parents=True)
            break
    undo.callback(_remove, path)
    return path


def _lock(path: Path, seconds: float, undo: ExitStack) -> None:
    from filelock import FileLock, Timeout

    try:
        undo.enter_context(FileLock(path, timeout=seconds))
    except Timeout:
        raise InputError(
            f"Another fairshift command is writing in {path.parent}. Wait for it to end, or "
            "choose another --out."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write in {path.parent} ({error.strerror}).") from None
    undo.callback(_remove, path)


def _remove(path: Path) -> None:
    """A folder stays if it holds anything."""
    with suppress(OSError):
        (path.rmdir if path.is_dir() else path.unlink)()


def _refuse_other_kind(folder: RunFolder, out: str | Path, kind: Kind) -> None:
    holds_model = folder.holds_model or folder.latest.holds_model
    never_replaced = {
        "a study": kind != "study" and (folder.path / STUDY).exists(),
        "a trained model": kind != "run" and holds_model,
        "an audit": kind == "study" and (folder.path / METRICS).exists(),
    }
    for content, found in never_replaced.items():
        if found:
            raise InputError(f"{out} holds {content}. Choose another --out.")


def _refuse_taken(
    folder: RunFolder, out: str | Path, kind: Kind, *, resume: bool, trains: bool
) -> None:
    files = (*STUDY_FILES, STUDY) if kind == "study" else (*FILES, f"{DRAFT}/{CHECKPOINT}")
    held = [name for name in files if (folder.path / name).exists()]
    latest = folder.latest
    begun = STUDY in held if kind == "study" else latest.trains
    if held and not (resume and begun):
        unfinished = trains and begun and (latest.replaces or not latest.finished)
        resuming = "continue it with --resume, " if unfinished else ""
        raise InputError(
            f"{out} already holds {held[0]}. Choose another --out, {resuming}"
            "or replace it with --overwrite."
        )
