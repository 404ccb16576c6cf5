"""A folder of site files, where a command takes several files."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

from fairshift.datasets.presets import PRESETS
from fairshift.errors import InputError, listing

_HIDDEN = ".", "_", "~$"
"""As Unix, Spark and Excel mark the files that they keep beside a table."""
_DELIMITED = ".csv", ".tsv"
_LOOSE = ".txt", ".dat", ".data"
"""Beside tables of another kind, these are notes."""


def site_files(data: Iterable[str]) -> list[str]:
    """With each folder replaced by its tables, in order of name. A preset's name stays one."""
    files = []
    for source in data:
        path = Path(os.path.expanduser(source))
        is_folder = source not in PRESETS and os.path.isdir(path)
        files += _tables_in(path) if is_folder else [source]
    return files


def _tables_in(folder: Path) -> list[str]:
    """A broken link is among them, so that its site is missed."""
    from fairshift.tables.files import PARQUET, READERS, WORKBOOKS  # A run's start needs no pandas.

    files = [
        path
        for path in folder.iterdir()
        if not (path.name.startswith(_HIDDEN) or path.stem.lower() == "readme")
    ]
    usual = *_DELIMITED, *PARQUET, *WORKBOOKS, *READERS
    for endings in (usual, _LOOSE):
        tables = [
            path
            for path in files
            if path.name.lower().removesuffix(".gz").endswith(endings) and not path.is_dir()
        ]
        if tables:
            _warn_of_others(folder, set(files) - set(tables), {*usual, *_LOOSE})
            return sorted(map(str, tables))
    raise InputError(
        f"The folder {folder} holds no table. Put a file for each site directly in it, ending in "
        f"{listing(usual, len(usual))}. For images, give the table that lists them, with --image."
    )


def _warn_of_others(folder: Path, others: set[Path], endings: set[str]) -> None:
    """Those that are named like a table, such as `oslo.csv.zip`, may have been meant as sites."""
    names = [path.name for path in others if endings.intersection(map(str.lower, path.suffixes))]
    if names:
        logging.getLogger("fairshift").warning(
            f"Left out of the folder {folder}: {listing(sorted(names))}. If one is a site's table, "
            "save it there as one CSV or Parquet file."
        )
