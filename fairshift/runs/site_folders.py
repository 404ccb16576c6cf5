"""Where the sites' own run folders lie."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SITES, RUNS = "sites", "runs"
"""In a simulation's run folder, and in a deployed site's folder."""
PRIVATE = 0o700
"""Such a folder is as confidential as its site's rows."""

_LONGEST = 48
"""Characters, of up to four bytes each."""
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)


def folder_names(sites: Iterable[str]) -> dict[str, str]:
    """For each site, a name that any file system takes, and tells from the others."""
    names: dict[str, str] = {}
    for site in sorted(sites):
        stem = re.sub(r"[^\w-]+", "_", site)[:_LONGEST] or "_"
        stem = f"{stem}_" if _DEVICE.fullmatch(stem) else stem
        name, count, taken = stem, 1, {one.casefold() for one in names.values()}
        while name.casefold() in taken:
            count += 1
            name = f"{stem}-{count}"
        names[site] = name
    return names


@contextmanager
def replacing_sites(folder: Path, files: Iterable[str]) -> Iterator[list[str]]:
    """Yields these files of each site of an earlier run, as paths within its folder."""
    earlier = _site_folders(folder)
    yield [f"{SITES}/{place.name}/{name}" for place in earlier for name in files]
    for place in [*earlier, folder / SITES] if earlier else ():
        with suppress(OSError):  # It holds something.
            place.rmdir()
    for place in _site_folders(folder):
        place.chmod(PRIVATE)


def _site_folders(folder: Path) -> list[Path]:
    """A user may keep runs of their own under the same name."""
    found = folder.glob(f"{SITES}/*/metrics.json")
    return [path.parent for path in found if b'"of_site": "' in path.read_bytes()]
