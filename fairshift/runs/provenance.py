"""What shapes a result beside its settings and rows: the user's code, images, and other files."""

import ast
import hashlib
import inspect
import marshal
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from fairshift.backbones import weights
from fairshift.errors import InputError
from fairshift.methods import import_object
from fairshift.plan import Plan
from fairshift.settings import Settings

_LIBRARIES = {"site-packages", "dist-packages"}


class Stamp(NamedTuple):
    digest: str
    modified: float
    """When the newest of its files was last written."""


class Provenance:
    """It reads each thing once, so make a new one for each command."""

    def __init__(self) -> None:
        self._code, self._file = cache(code_stamp), cache(_file_stamp)
        self._images: dict[tuple[object, ...], Stamp] = {}

    def stamps(self, plan: Plan) -> dict[str, Stamp]:
        """By the setting that names each thing."""
        settings, found = plan.settings, {}
        for key, value in plan.flat().items():
            if key in ("method", "encoder") and ":" in str(value):
                found[key] = self._code(str(value))
            elif key == "backbone" and isinstance(value, str) and os.path.isdir(value):
                found[key] = self._file(os.path.join(value, weights.FILE))
            elif isinstance(value, str) and os.path.isfile(value):
                found[key] = self._file(value)
        if settings.image and all(map(os.path.isfile, settings.data)):
            manifest = settings.data, settings.image, settings.label, settings.sensitive
            if manifest not in self._images:
                self._images[manifest] = _stamp(_image_files(settings))
            found["image"] = self._images[manifest]
        return found

    def digests(self, plan: Plan) -> dict[str, str]:
        return {key: stamp.digest for key, stamp in self.stamps(plan).items()}


@cache
def release() -> str:
    """A digest of fairshift's own code, since a checkout changes under one version number."""
    return _stamp(_code_in([Path(__file__).parents[1]])).digest


def _stamp(paths: Iterable[Path], more: Iterable[bytes] = ()) -> Stamp:
    digest, modified = hashlib.sha256(b"".join(more)), 0.0
    for path in paths:
        with suppress(OSError):  # The run will name what is missing.
            digest.update(weights.file_hash(str(path)).encode())
            modified = max(modified, path.stat().st_mtime)
    return Stamp(digest.hexdigest()[:16], modified)


def _file_stamp(path: str) -> Stamp:
    return _stamp([Path(path)])


def _image_files(settings: Settings) -> list[Path]:
    from fairshift.sites.loading import load_sites

    try:
        images = load_sites(settings)[0].source.images
    except InputError:
        return []
    return list(map(Path, sorted(set(images.paths)))) if images else []


def code_stamp(path: str) -> Stamp:
    """The loaded code counts too: a notebook has no file, and Python does not reread an edit."""
    try:
        thing = import_object(path)
    except InputError:
        return _stamp([])
    return _stamp(_source_files(path.partition(":")[0]), _loaded_code(thing))


def _source_files(module: str) -> list[Path]:
    """Of the module's package, and of all that this imports but installed libraries."""
    root = module if module.startswith("fairshift.") else module.partition(".")[0]
    files = _code_in(_places_of(root))
    seen = {root, "fairshift", *sys.stdlib_module_names}
    for file in files:  # It grows as imports are found.
        for name in sorted(_imported_by(file) - seen):
            seen.add(name)
            files += _code_in(one for one in _places_of(name) if _LIBRARIES.isdisjoint(one.parts))
    return files


def _places_of(module: str) -> list[Path]:
    """A module's file, or a package's folders."""
    if module == "__main__" or (
        module in sys.modules and not vars(sys.modules[module]).get("__spec__")
    ):
        script = getattr(sys.modules[module], "__file__", None)
        return [Path(script)] if script else []
    spec = find_spec(module)
    if spec and spec.submodule_search_locations:
        return list(map(Path, spec.submodule_search_locations))
    return [Path(spec.origin)] if spec and spec.origin else []


def _code_in(places: Iterable[Path]) -> list[Path]:
    return sorted(file for one in places for file in (one.rglob("*.py") if one.is_dir() else [one]))


def _imported_by(file: Path) -> frozenset[str]:
    try:
        return _imports_in(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return frozenset()


@lru_cache(maxsize=4096)
def _imports_in(source: bytes) -> frozenset[str]:
    """Kept, since parsing a large package for each of many runs would take longer than they do."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return frozenset(name.partition(".")[0] for name in names)


def _loaded_code(thing: Any) -> Iterator[bytes]:
    members = [thing]
    for owner in getattr(thing, "__mro__", ()):
        if owner is thing or not owner.__module__.startswith(("fairshift.", "pydantic.", "torch.")):
            members += vars(owner).values()
    for member in members:
        if inspect.isfunction(function := inspect.unwrap(member)):
            # Later versions of this format depend on the objects' reference counts.
            yield marshal.dumps(function.__code__.replace(co_filename=""), 2)
