"""Data in memory becomes temporary files, so that every engine and process reads it alike."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairshift.errors import InputError


@contextmanager
def staged(data: Any) -> Iterator[dict[str, Any]]:
    """Yields the settings that stand for `data`."""
    paths = [data] if isinstance(data, str | Path) else data
    if data is None:
        yield {}
    elif isinstance(paths, list | tuple) and all(isinstance(path, str | Path) for path in paths):
        yield {"data": [str(path) for path in paths]} if paths else {}
    else:
        with tempfile.TemporaryDirectory(prefix="fairshift-frames-") as folder:
            yield _write(data if isinstance(data, Mapping) else {"data": data}, Path(folder))


def _write(sites: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    import pandas as pd

    from fairshift.datasets import aif360
    from fairshift.tables.files import tidy

    settings: dict[str, Any] = {"data": []}
    for site, frame in sites.items():
        if aif360.is_dataset(frame):
            settings |= aif360.roles(frame)
            frame = aif360.to_frame(frame)
        if not isinstance(frame, pd.DataFrame):
            raise InputError(
                f"Cannot read data of type {type(frame).__name__}. Give a preset, a list of "
                "paths, a DataFrame, a dict of DataFrames by site, or an AIF360 dataset."
            )
        if Path(str(site)).name != str(site):
            raise InputError(f"'{site}' cannot name a site. Use a name that could name a file.")
        settings["data"].append(str(folder / f"{site}.parquet"))
        tidy(frame, [], str(site)).to_parquet(settings["data"][-1])
    if not settings["data"]:
        raise InputError("The dict of sites is empty.")
    return settings
