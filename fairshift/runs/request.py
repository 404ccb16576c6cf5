"""From what a user asks for to a plan, and a folder that no one else writes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from fairshift.errors import InputError
from fairshift.plan import Plan, resolve, with_config, written_by_user
from fairshift.runs.folder import CONFIG, RunFolder
from fairshift.runs.idle_settings import refuse_idle
from fairshift.runs.out_folder import COMMAND, WRITER, claim
from fairshift.storage import recover


@contextmanager
def prepare(
    given: Mapping[str, object],
    config: str | Path | None,
    out: str | Path | None,
    *,
    resume: bool,
    overwrite: bool,
    flower: bool = False,
    simulate_sites: bool = True,
    locks: Sequence[str] = (COMMAND, WRITER),
    chosen: Mapping[str, object] | None = None,
) -> Iterator[tuple[Plan, RunFolder]]:
    """A run that resumes takes the settings that are not given from its own folder.

    `chosen` are the user's own keys, where `given` holds stored ones too. A run that replaces
    another gets that folder's draft.
    """
    values = with_config(config or own_config(out, resume=resume), given)
    plan = (flower_plan if flower else resolve)(values, simulate_sites=simulate_sites)
    if COMMAND in locks and not resume:
        refuse_idle([plan], written_by_user(config) | dict(given) if chosen is None else chosen)
    name = plan.settings.method
    with claim(
        out, "run", name=name, resume=resume, overwrite=overwrite, trains=True, locks=locks
    ) as claimed:
        folder = claimed.for_training(resume=resume)
        if resume:
            folder.check_same_plan(plan)
            if COMMAND in locks:
                folder.warn_of_reuse(plan)
        yield plan, folder


def own_config(out: str | Path | None, *, resume: bool) -> Path | None:
    if not (resume and out):
        return None
    recover(path := Path(out).expanduser())
    folder = RunFolder(path).latest
    if command := folder.one_step_command:
        raise InputError(
            f"{out} is from `fairshift {command}`, which has nothing to resume. To do it again, "
            "repeat that command with --overwrite."
        )
    return folder.path / CONFIG if folder.trains else None


def flower_plan(values: Mapping[str, object], *, simulate_sites: bool) -> Plan:
    plan = resolve({**values, "engine": "flower"}, simulate_sites=simulate_sites)
    if plan.method.family != "federated":
        raise InputError(f"{plan.settings.method} pools the rows. Run it with `fairshift train`.")
    return plan
