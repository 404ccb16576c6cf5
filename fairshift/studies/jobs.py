"""From a study to its runs."""

import hashlib
import itertools
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from fairshift import limits
from fairshift.errors import InputError, suggest
from fairshift.methods import find_method
from fairshift.plan import (
    SHARED,
    STORED_SCOPE,
    Plan,
    as_stored,
    for_method,
    is_method_setting,
    method_name,
    resolve,
    validated,
)
from fairshift.rule_options import RuleOptions
from fairshift.runs.idle_settings import refuse_idle
from fairshift.settings import Roles, Settings
from fairshift.sites.loading import load_sites
from fairshift.studies.definition import Grid, Study

Point = tuple[dict[str, str], dict[str, object]]
"""A place in the grid: its label on each axis, and its settings."""


@dataclass(frozen=True)
class Job:
    labels: dict[str, str]
    plan: Plan
    name: str
    """The same for the same settings and data, so that a run is done once."""
    data: list[str]
    """A digest of each file."""


def job_name(settings: dict[str, object], data: list[str]) -> str:
    return hashlib.sha256(json.dumps(settings | {"data": data}).encode()).hexdigest()[:16]


def expand(study: Study) -> tuple[list[Job], int]:
    """The study's runs, and how many were skipped because they name no data."""
    most = limits.STUDY_RUNS // len(study.seeds)
    points = list(itertools.islice(_points(study.grid, {}, study.settings), most + 1))
    _check_size(len(points) * len(study.seeds))
    points = [_overridden(point, study.overrides) for point in points]
    for_all = _keys_for_all(points)
    _refuse_unused_keys(points, for_all)
    runnable = [point for point in points if point[1].get("data")]
    if not runnable:
        raise InputError("This study names no data. Give a preset or files after its name.")
    digest, site_names = cache(_digest), cache(_site_names)
    jobs: dict[str, Job] = {}
    for seed, (labels, values) in itertools.product(study.seeds, runnable):
        own = _for_its_method(values, for_all) | {"seed": seed}
        shown = {axis: text for axis, text in labels.items() if axis in own or axis not in values}
        own = as_stored(own, study.format)
        plans = [(shown, resolve({"engine": "stacked"} | own))]
        if (settings := plans[0][1].settings).hold_out == ("each",):
            plans = [
                (shown | {"hold_out": site}, resolve(plans[0][1].flat() | {"hold_out": [site]}))
                for site in site_names(_as_far_as_sites(settings))
            ]
        for named, plan in plans:
            data = list(map(digest, plan.settings.data))
            name = job_name(plan.flat(), data)
            jobs[f"{named}{name}"] = Job(named, plan, name, data)
        _check_size(len(jobs))
    if study.format > 1:
        refuse_idle([job.plan for job in jobs.values()], study.settings | study.overrides)
    return _with_repeats(list(jobs.values())), (len(points) - len(runnable)) * len(study.seeds)


def _with_repeats(jobs: list[Job]) -> list[Job]:
    """Runs that differ only in their seed or their held-out site share a compiled step."""
    steps = [json.dumps(job.plan.flat() | {"seed": 0, "hold_out": []}) for job in jobs]
    runs = Counter(steps)
    return [
        replace(job, plan=replace(job.plan, repeats=runs[step]))
        for job, step in zip(jobs, steps, strict=True)
    ]


def _points(grid: Grid, labels: dict[str, str], values: dict[str, object]) -> Iterator[Point]:
    if not grid:
        yield labels, values
        return
    (axis, choices), *later = grid.items()
    if axis == "seed":
        raise InputError("Give seeds as `seeds: 5` or `seeds: [1, 2]`, outside the grid.")
    if isinstance(choices, list):
        choices = {_label(value): {axis: value} for value in choices}
    for label, bundle in choices.items():
        inner = validated(Study, {"grid": bundle.get("grid", {})}).grid
        settings = {key.replace("-", "_"): value for key, value in bundle.items() if key != "grid"}
        yield from _points(inner | dict(later), labels | {axis: str(label)}, values | settings)


def _label(value: Any) -> str:
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)


def _overridden(point: Point, overrides: dict[str, object]) -> Point:
    labels, values = point
    changed = {axis: _label(overrides[axis]) for axis in labels.keys() & overrides.keys()}
    return labels | changed, values | overrides


def _for_its_method(values: dict[str, object], for_all: set[str]) -> dict[str, object]:
    """A budget sets the criterion of every method, and a bare gap takes the run's criterion."""
    if isinstance(budget := values.get("budget"), int | float):
        values = values | {"budget": f"{values.get('criterion') or 'dp'}={budget:f}"}
    elif budget:
        kind = str(budget).partition("=")[0].strip().lower()
        values = {"criterion": "dp" if kind == "ratio" else kind} | values
    return for_method(values, method_name(values)) | {
        key: values[key] for key in for_all & {*values}
    }


def _keys_for_all(points: list[Point]) -> set[str]:
    """Those of a rule after every method, unless one of the methods takes a budget by itself."""
    kinds = map(find_method, {method_name(values) for _, values in points})
    own = {key for kind in kinds for key in kind.model_fields}
    return set() if "budget" in own else RuleOptions.model_fields.keys() - own


def _refuse_unused_keys(points: list[Point], for_all: set[str]) -> None:
    """A key may be for some of the methods only, but a key for none of them is a mistake."""
    methods = {method_name(values) for _, values in points}
    known = {key for name in methods for key in find_method(name).model_fields}
    known |= Settings.model_fields.keys() | for_all | {STORED_SCOPE}
    for key in dict.fromkeys(key for _, values in points for key in values):
        name = key.replace("-", "_").removeprefix(SHARED)
        cleared = all(values.get(key) is None for _, values in points)
        if name not in known and not (cleared and is_method_setting(name)):
            nearest = suggest(key, sorted(known | Study.model_fields.keys()))
            raise InputError(
                f"'{key}' is not a setting of {' or '.join(sorted(methods))}. {nearest}"
            )


def _check_size(runs: int) -> None:
    if runs > limits.STUDY_RUNS:
        raise InputError(
            f"The study has more runs than the limit of {limits.STUDY_RUNS:,}. Split its grid."
        )


def _as_far_as_sites(settings: Settings) -> Settings:
    """Without what cannot change the sites' names, so that the data is read once to find them."""
    kept = settings.model_dump(include=_SITE_KEYS)
    return Settings().model_copy(update=kept)


_SITE_KEYS = {*Roles.model_fields, "data", "drop", "clients", "rotate", "image"}


def _site_names(settings: Settings) -> list[str]:
    return [site.name for site in load_sites(settings)]


def _digest(source: str) -> str:
    """A file's name gives its site's, and so takes part too."""
    path = Path(source)
    if not (path.is_absolute() and path.is_file()):
        return source
    with path.open("rb") as file:
        return path.name + hashlib.file_digest(file, "sha256").hexdigest()
