"""From what a user asks for to a plan and a folder. Nothing is read or written yet."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairshift.errors import InputError
from fairshift.plan import Plan, resolve, with_config
from fairshift.runs.folder import CONFIG, RunFolder


def prepare(
    given: Mapping[str, Any],
    config: str | Path | None,
    out: str | Path | None,
    *,
    resume: bool,
    overwrite: bool,
    flower: bool = False,
    simulate_sites: bool = True,
) -> tuple[Plan, RunFolder]:
    """A run that resumes takes the settings that are not given from its own folder."""
    if resume and out and not config and (Path(out) / CONFIG).exists():
        config = Path(out) / CONFIG
    values = with_config(config, given) | ({"engine": "flower"} if flower else {})
    plan = resolve(values, simulate_sites=simulate_sites)
    if flower and plan.method.family != "federated":
        raise InputError(f"{plan.settings.method} pools the rows. Run it with `fairshift train`.")
    folder = RunFolder.choose(out, plan.settings.method, resume=resume, overwrite=overwrite)
    if resume:
        folder.check_same_plan(plan)
    return plan, folder
