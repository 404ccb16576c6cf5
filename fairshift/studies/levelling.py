"""The shared settings in which compared methods differ, since each brings its own defaults."""

from contextlib import suppress

from fairshift.errors import InputError, pasteable
from fairshift.plan import SHARED, Plan
from fairshift.runs.idle_settings import idle_in
from fairshift.settings import Settings
from fairshift.studies.definition import Study
from fairshift.studies.jobs import Job, expand

Differences = dict[str, dict[str, object]]
"""By a setting's key, its value for each method that uses it."""


def unlike_settings(study: Study, jobs: list[Job]) -> list[str]:
    """A comparison's warning, if it needs one."""
    if not (differences := _differences(jobs)):
        return []
    named = "; ".join(f"{key} is {_by_method(values)}" for key, values in differences.items())
    text = f"Not only the method differs, since each has its own defaults: {named}."
    if len({job.plan.method.family for job in jobs}) > 1:
        text += (
            " Methods that pool the rows need other values than the rest, so levelling may hurt."
        )
    for method in _plans(jobs):
        with suppress(InputError):
            level = _levelled(study, differences, method)
            words = [word for key in level for word in ("--set", f"{key}={_as_typed(level[key])}")]
            return [f"{text} To level them, compare again in a new folder with {pasteable(*words)}"]
    return [f"{text} No one method's values suit them all, so give your own with --set."]


def _plans(jobs: list[Job]) -> dict[str, Plan]:
    """Each method's first run. These have the same seed and held-out site."""
    plans: dict[str, Plan] = {}
    for job in jobs:
        plans.setdefault(job.plan.settings.method, job.plan)
    return plans


def _differences(jobs: list[Job]) -> Differences:
    plans = _plans(jobs)
    values = {name: plan.settings.model_dump(mode="json") for name, plan in plans.items()}
    idle = {name: idle_in(plan) for name, plan in plans.items()}
    found = {}
    for key in Settings.model_fields:
        used = {name: own[key] for name, own in values.items() if key not in idle[name]}
        if key != "method" and len(set(map(_as_typed, used.values()))) > 1:
            shadowed = any(SHARED + key in plan.flat() for plan in plans.values())
            found[SHARED + key if shadowed else key] = used
    return found


def _levelled(study: Study, differences: Differences, method: str) -> dict[str, object]:
    """One method's values, tried out: a setting can be refused, or move another's default."""
    level: dict[str, object] = {}
    while differences:
        if differences.keys() <= level.keys():
            raise InputError("A method keeps its own value.")
        for key, values in differences.items():
            level.setdefault(key, values.get(method, next(iter(values.values()))))
        trial = {"settings": study.settings | level, "seeds": study.seeds[:1]}
        differences = _differences(expand(study.model_copy(update=trial))[0])
    return level


def _by_method(values: dict[str, object]) -> str:
    methods: dict[str, list[str]] = {}
    for method, value in values.items():
        methods.setdefault(_as_typed(value), []).append(method)
    return ", ".join(f"{value} for {' and '.join(names)}" for value, names in methods.items())


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(str, value))}]"
    return "null" if value is None else str(value)
