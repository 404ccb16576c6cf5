"""A study's records, one for each run, and which of them still hold."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from fairshift.errors import InputError, listing
from fairshift.plan import Plan, as_stored, resolve
from fairshift.results.results import Results
from fairshift.results.stored import load_results
from fairshift.runs.provenance import Provenance, Stamp, release
from fairshift.storage import read_json
from fairshift.studies.jobs import Job, job_name

RECORDS = "records"


class RunRecord(BaseModel):
    """One run of a study: its results, or else its error."""

    results: Results | None = None
    error: str = ""

    @classmethod
    def read(cls, path: Path, job: Job) -> Self:
        record = read_json(path)
        if "metrics" not in record:
            return cls(error=record["error"])
        return cls(results=load_results(record["metrics"], path, job.plan.settings.sensitive))


@dataclass(frozen=True)
class Review:
    left: dict[str, Job]
    """Runs that are new, or failed, or whose code or files have changed."""
    marks: dict[str, dict[str, object]]
    """What each of those adds to its record, for the next review."""
    notes: list[str]
    warnings: list[str]


def stored_in(records: Path) -> list[Path]:
    return sorted(records.glob("[0-9a-f]" * 16 + ".json"))


def with_stored_names(jobs: list[Job], records: Path) -> list[Job]:
    """A name hashes every setting, so a release that had other settings gave a run another."""
    names, former = {job.name for job in jobs}, dict[str, list[tuple[str, dict[str, object]]]]()
    for path in stored_in(records):
        if path.stem not in names:
            with suppress(InputError):
                record = read_json(path)
                values = record["settings"]
                plan = resolve(as_stored(values, record["format"]))
                former.setdefault(_apart_from_data(plan), []).append((path.stem, values))

    def stored_name(job: Job) -> str:
        same = former.get(_apart_from_data(job.plan), ())
        return next((name for name, own in same if job_name(own, job.data) == name), job.name)

    return [replace(job, name=stored_name(job)) for job in jobs] if former else jobs


def review(jobs: list[Job], records: Path, *, overwrite: bool) -> Review:
    every = {job.name: job for job in jobs}
    provenance, left, marks = Provenance(), {}, dict[str, dict[str, object]]()
    changes: list[list[str]] = []
    from_other_releases = 0
    for name, job in every.items():
        path, stamps = records / f"{name}.json", provenance.stamps(job.plan)
        record = read_json(path) if path.exists() and not overwrite else {}
        if "metrics" in record:
            if not (changed := _changed(stamps, record.get("digests"), path)):
                from_other_releases += record.get("release") != release()
                continue
            changes.append(changed)
        left[name] = job
        marks[name] = {"release": release(), "digests": provenance.digests(job.plan)}

    notes, warnings, total = [], [], f"of the {len(every):,} runs"
    if reused := len(every) - len(left):
        notes.append(f"Reusing {reused:,} {total}, from {records}.")
    if changes:
        keys = listing(sorted({key for changed in changes for key in changed}))
        notes.append(f"Repeating {len(changes):,} {total}, because this has changed: {keys}.")
    if from_other_releases:
        warnings.append(
            f"Another release of fairshift, or its code before an edit, made "
            f"{from_other_releases:,} {total}. They were reused; --overwrite repeats them."
        )
    return Review(left, marks, notes, warnings)


def _changed(stamps: dict[str, Stamp], digests: dict[str, str] | None, path: Path) -> list[str]:
    if digests is not None:
        return [key for key, now in stamps.items() if digests.get(key) != now.digest]
    # Format 1 kept no digests, so the files' times must tell.
    return [key for key, now in stamps.items() if now.modified > path.stat().st_mtime]


def _apart_from_data(plan: Plan) -> str:
    return json.dumps(plan.flat() | {"data": None}, sort_keys=True)
