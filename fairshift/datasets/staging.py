"""Data in memory becomes temporary files, so that every engine and process reads it alike."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairshift.errors import InputError

STAGED = "fairshift-frames-"
"""How the name of their folder begins."""


@contextmanager
def staged(data: Any) -> Iterator[dict[str, object]]:
    """Yields the settings that stand for `data`."""
    paths = [data] if isinstance(data, str | Path) else data
    if data is None:
        yield {}
    elif isinstance(paths, list | tuple) and all(isinstance(path, str | Path) for path in paths):
        yield {"data": [str(path) for path in paths]} if paths else {}
    elif isinstance(paths, list | tuple):
        raise InputError("A list may hold paths only. Give several frames as a dict by site.")
    else:
        from fairshift.tables.hugging_face import is_dataset_dict

        by_site = isinstance(data, Mapping) and not is_dataset_dict(data)
        sites = data if by_site else {"data": data}
        with tempfile.TemporaryDirectory(prefix=STAGED) as folder:
            files = {site: Path(folder, f"{site}.parquet") for site in sites}
            names = {
                site: f"the DataFrame {site!r}" if sites is data else "the DataFrame"
                for site in sites
            }
            try:
                yield _write(sites, files, names)
            except InputError as error:
                message = str(error)
                for site in sorted(sites, key=lambda site: -len(str(site))):
                    message = message.replace(str(files[site]), names[site])
                    message = message.replace(files[site].name, names[site])
                error.args = (message,)
                raise


def _write(
    sites: Mapping[Any, Any], files: Mapping[Any, Path], names: Mapping[Any, str]
) -> dict[str, object]:
    from fairshift.datasets import aif360
    from fairshift.tables import hugging_face
    from fairshift.tables.columns import key
    from fairshift.tables.files import CATEGORIES, tidy
    from fairshift.tables.frames import as_pandas, type_name

    if not sites:
        raise InputError("The dict of sites is empty.")
    settings: dict[str, object] = {"data": [str(file) for file in files.values()]}
    for site, data in sites.items():
        if aif360.is_dataset(data):
            settings |= aif360.roles(data)
            data = aif360.to_frame(data)
        if hugging_face.is_dataset_dict(data) and len(data) == 1:
            (data,) = data.values()
        elif hugging_face.is_dataset_dict(data):
            data, settings["shared.split"] = hugging_face.joined(data), hugging_face.SPLIT
        if (frame := as_pandas(data)) is None and len(sites) > 1:
            raise InputError(
                f"A dict gives each site a frame, and '{site}' has a {type_name(data)}. If the "
                "keys are columns, make a pandas DataFrame of them."
            )
        if frame is None:
            raise InputError(
                f"Cannot read data of type {type_name(data)}. Give a preset, a list of paths, a "
                "pandas or polars DataFrame, an Arrow table, a Hugging Face dataset, a dict of "
                "those by site, or an AIF360 dataset."
            )
        if files[site].stem != str(site):
            raise InputError(f"'{site}' cannot name a site. Use a name that could name a file.")
        plain = tidy(frame, [], names[site])
        categories = [name for name in plain.columns if key(name) in plain.attrs[CATEGORIES]]
        plain.astype(dict.fromkeys(categories, "category")).to_parquet(files[site])
    return settings
