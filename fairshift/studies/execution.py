"""Doing a study's runs, here or as Ray tasks. Each leaves one file, so none is done twice."""

import errno
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from fairshift.engines import launcher
from fairshift.engines.processes import Processes, on_windows, refuse_windows, usable_cores
from fairshift.errors import InputError, RunError
from fairshift.plan import resolve
from fairshift.runs.folder import METRICS, RunFolder
from fairshift.sites.loading import load_sites
from fairshift.storage import read_json, write_json
from fairshift.studies.jobs import Job
from fairshift.studies.records import Review

RAY_LOG = "ray.log"


def attempt(settings: dict[str, object], repeats: int) -> dict[str, object]:
    """One run's record. A failure is a record too, so that the study goes on."""
    from fairshift.pipeline import train as workflow
    from fairshift.runs.journal import Watcher

    try:
        plan = replace(resolve(settings), repeats=repeats)
        if not plan.through_flower:
            return {"settings": settings, "metrics": workflow.results_of(plan)}
        with tempfile.TemporaryDirectory() as folder:
            workflow.run(plan, RunFolder(Path(folder)), Watcher(), resume=False)
            return {"settings": settings, "metrics": read_json(Path(folder) / METRICS)}
    except (InputError, RunError) as error:
        return {"settings": settings, "error": str(error)}
    except Exception as error:
        if is_full_disk(error):
            raise
        return {"settings": settings, "error": f"{type(error).__name__}: {error}"}


def is_full_disk(error: Exception) -> bool:
    """That is no fault of one run, and tables without it must not replace earlier ones."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def check_data(jobs: dict[str, Job]) -> None:
    """Refuses a study none of whose data can be read, before Ray starts."""
    refusals = []
    if any(launcher.is_sharded(job.plan) for job in jobs.values()):
        return  # Their rows may be too many for this process.
    for settings in {job.plan.settings.data: job.plan.settings for job in jobs.values()}.values():
        try:
            load_sites(settings)
            return
        except InputError as refusal:
            refusals.append(refusal)
    if refusals:
        raise refusals[0]


def check_platform(jobs: list[Job], workers: int | None) -> None:
    for job in jobs:
        launcher.check_platform(job.plan)
    if (workers or 1) > 1 or os.environ.get("RAY_ADDRESS"):
        refuse_windows("Ray", ", or give --jobs 1 and leave RAY_ADDRESS unset")


def execute(
    review: Review, records: Path, workers: int | None, on_done: Callable[[int], None]
) -> None:
    """`on_done` hears how many of the jobs have ended."""
    jobs = review.left
    for name in jobs:
        (records / f"{name}.json").unlink(missing_ok=True)
    workers = min(workers or (1 if on_windows() else usable_cores()), len(jobs))
    # A run through Flower starts its own Ray, and uses the cores itself.
    through_flower = any(job.plan.settings.engine == "flower" for job in jobs.values())
    spread = workers > 1 or (workers and os.environ.get("RAY_ADDRESS"))
    if spread and not through_flower and find_spec("ray"):
        _on_ray(review, records, workers, on_done)
        return
    for count, (name, job) in enumerate(jobs.items(), 1):
        record = attempt(job.plan.flat(), job.plan.repeats)
        write_json(records / f"{name}.json", record | review.marks[name])
        on_done(count)


def _on_ray(review: Review, records: Path, workers: int, on_done: Callable[[int], None]) -> None:
    """Ray's driver gets its own process, whose private environment keeps it from calling out."""
    wanted = {f"{name}.json" for name in review.left}
    records.mkdir(parents=True, exist_ok=True)
    with Processes() as processes, (records.parent / RAY_LOG).open("wb") as log:
        orders = processes.home / "runs.json"
        runs = {
            str(records / f"{name}.json"): (
                {"settings": job.plan.flat(), **review.marks[name]},
                job.plan.repeats,
            )
            for name, job in review.left.items()
        }
        orders.write_text(json.dumps(runs))
        command = [sys.executable, "-m", "fairshift.studies.ray_driver", str(orders), str(workers)]
        driver = processes.start(command, log)
        while driver.poll() is None:
            time.sleep(0.25)
            on_done(len(wanted.intersection(os.listdir(records))))
    if driver.returncode:
        raise RunError(f"Ray stopped before the study had finished. Its log is {log.name}.")
