"""Writing a file, or a set of files, whole or not at all, and reading back versioned ones."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from fairshift.errors import InputError

FORMAT = 3
DRAFT = ".fairshift-draft"
"""The subfolder in which a set of files is made, until all of them can take their places."""
_ARRIVING, _EARLIER, _LOCK = ".arriving", ".earlier", ".lock"
"""In a draft that is being published: the list of its files, those they displace, and a lock."""
_NOT_A_RESULT = re.compile(rf"\.\d+\..*|\{_LOCK}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft beside `path`, which takes its place once the block has succeeded.

    An error names `path`, since the user has never heard of the draft.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())  # A full disk may show only here.
        draft.replace(path)
    except OSError as error:
        if error.errno and str(error.filename or draft) == str(draft):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def replacing_together(folder: Path, outdated: Iterable[str] = ()) -> Iterator[Path]:
    """Yields an empty draft, whose files are published once the block has succeeded."""
    discard_draft(folder)
    try:
        (folder / DRAFT).mkdir(parents=True)
        yield folder / DRAFT
        publish(folder, outdated)
    finally:
        with suppress(OSError):
            discard_draft(folder)


def publish(folder: Path, outdated: Iterable[str] = ()) -> None:
    """Moves the draft's files into `folder`, and removes the `outdated` ones: all of it, or none.

    Other files stay. If it fails, the folder and the draft are as they were.
    """
    draft = folder / DRAFT
    made = [path for path in draft.rglob("*") if not _NOT_A_RESULT.fullmatch(path.name)]
    arriving = sorted(path.relative_to(draft).as_posix() for path in made if path.is_file())
    with _publishing(draft):
        try:
            write_text(draft / _ARRIVING, json.dumps(arriving))
            for name in dict.fromkeys([*outdated, *arriving]):
                if (folder / name).is_file():
                    _move(name, folder, draft / _EARLIER)
            for name in arriving:
                _move(name, draft, folder)
            (draft / _ARRIVING).unlink()  # From here on, the new files count.
        finally:
            _move_back(folder)
    shutil.rmtree(draft, ignore_errors=True)


def recover(folder: Path) -> None:
    """Brings back the earlier files, if a process was killed while it published others."""
    if os.path.exists(folder / DRAFT / _ARRIVING):
        with _publishing(folder / DRAFT):
            _move_back(folder)


def discard_draft(folder: Path) -> None:
    recover(folder)
    if (folder / DRAFT).exists():
        shutil.rmtree(folder / DRAFT)


def _publishing(draft: Path) -> AbstractContextManager[object]:
    """The system frees the lock of a killed process, which tells it from one that is at work."""
    from filelock import FileLock

    return FileLock(draft / _LOCK)


def _move_back(folder: Path) -> None:
    """It may itself be cut short, and repeated."""
    draft, earlier = folder / DRAFT, folder / DRAFT / _EARLIER
    if not (draft / _ARRIVING).exists():
        return
    for name in json.loads((draft / _ARRIVING).read_bytes()):
        if not (draft / name).exists():
            _move(name, folder, draft)
    for path in [path for path in earlier.rglob("*") if not path.is_dir()]:
        _move(path.relative_to(earlier), earlier, folder)
    (draft / _ARRIVING).unlink()


def _move(name: str | Path, source: Path, target: Path) -> None:
    if not (target / name).parent.is_dir():
        (target / name).parent.mkdir(parents=True)
    (source / name).replace(target / name)


def write_bytes(path: Path, content: bytes, *, secret: bool = False) -> None:
    """Only its owner can read a `secret` file, from its first byte on."""
    with replacing(path) as draft:
        if secret:
            draft.touch(0o600, exist_ok=False)
        draft.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, **content}, indent=1, ensure_ascii=False, allow_nan=False)
    write_text(path, text + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} ({error}). Is this a finished run?") from None
    check_format(content.get("format"), path)
    return content


def check_format(found: object, path: Path) -> None:
    if found not in range(1, FORMAT + 1):
        raise InputError(
            f"{path} has format {found}, and this fairshift reads up to format {FORMAT}. "
            "Upgrade fairshift to open it."
        )
