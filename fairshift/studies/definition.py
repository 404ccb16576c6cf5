"""A study file. docs/studies.md describes its keys."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt

from fairshift import limits
from fairshift.errors import InputError, suggest
from fairshift.plan import read_yaml, validated
from fairshift.settings import Names, Options
from fairshift.storage import FORMAT

Grid = dict[str, Annotated[list[Any] | dict[Any, dict[str, object]], Field(min_length=1)]]
"""Each axis is a setting and its values, or a name for some named bundles of settings."""

_PACKAGE = Path(__file__).parent
_SHIPPED = _PACKAGE / "shipped", _PACKAGE.parents[1] / "experiments" / "studies"
"""In a wheel, and in a checkout."""


class View(Options):
    """Which runs a table or a curve shows."""

    title: str = ""
    per: Names = ()
    where: dict[str, Names] = {}
    tune: Names = ()


class TableView(View):
    kind: Literal["means", "areas"] = "means"
    rows: Names = ()
    figures: Names = ("accuracy", "balanced_accuracy", "auroc", "gap", "worst_site_gap")
    choose_within: float | None = Field(None, ge=0)
    published: dict[str, Names] = {}


class CurveView(View):
    series: Names = ()
    x: str = "gap"
    y: str = "accuracy"


def _as_seeds(value: Any) -> Any:
    if isinstance(value, int):
        limits.enforce(value, limits.STUDY_RUNS, "seeds", "Use fewer.")
        return range(value)
    return value


class Study(Options):
    format: int = FORMAT
    """In an earlier format, a run keeps the defaults of that time."""
    title: str = ""
    description: str = ""
    seeds: Annotated[list[NonNegativeInt], BeforeValidator(_as_seeds)] = Field([0], min_length=1)
    grid: Grid = {}
    tables: list[TableView] = [TableView()]
    curves: list[CurveView] = [CurveView()]
    settings: dict[str, object] = {}
    """Those that every run starts from."""
    overrides: dict[str, object] = {}
    """Those that win over the grid."""

    @classmethod
    def of(
        cls, content: Mapping[str, object], overrides: Mapping[str, object], *, quick: bool
    ) -> Self:
        """From a file's keys. `quick` replaces its seeds or axes, and overrides other settings."""
        content = dict(content)
        if content.get("format", FORMAT) not in range(1, FORMAT + 1):
            raise InputError("This study file has a later format. Upgrade fairshift to run it.")
        smaller = content.pop("quick", None) or {"seeds": 1}
        if not isinstance(smaller, dict):
            raise InputError("`quick` must hold lines of `key: value`, such as `seeds: 1`.")
        # A folder's study.json has these two, and so runs as a study file.
        stored = validated(cls, {key: content.pop(key, {}) for key in ("settings", "overrides")})
        content = stored.settings | content
        changes = stored.overrides | (smaller if quick else {}) | dict(overrides)
        for layer in (content, changes):
            if "seed" in layer:
                seed = layer.pop("seed")
                layer["seeds"] = [0 if seed is None else seed]
        own = cls.model_fields.keys() - {"settings", "overrides"}
        study = validated(cls, {key: value for key, value in content.items() if key in own})
        changed = validated(cls, {key: value for key, value in changes.items() if key in own})
        settings = {key: value for key, value in content.items() if key not in own}
        if "data" in changes:
            settings["data"] = changes.pop("data")
        return study.model_copy(
            update={key: getattr(changed, key) for key in changed.model_fields_set}
            | {"grid": study.grid | changed.grid, "settings": settings}
            | {"overrides": {key: value for key, value in changes.items() if key not in own}}
        )


def shipped(*, superseded: bool = False) -> dict[str, Path]:
    """The studies in the folder `superseded` are not listed, and still run by name."""
    pattern = "**/*.yaml" if superseded else "*.yaml"
    return {path.stem: path for folder in _SHIPPED for path in sorted(folder.glob(pattern))}


def read_study(name: str | Path) -> dict[str, object]:
    path = shipped(superseded=True).get(str(name), Path(name).expanduser())
    if not path.is_file():
        raise InputError(f"There is no study or file '{name}'. {suggest(str(name), shipped())}")
    return {"title": path.stem} | read_yaml(path)
