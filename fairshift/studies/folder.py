"""A study's folder: a record for each run, and the files that sum them up."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from fairshift.errors import InputError
from fairshift.plan import as_stored
from fairshift.report.page import write_report
from fairshift.runs.folder import LATEX, MARKDOWN, RESULTS, STUDY, SUMMARY
from fairshift.storage import read_json, write_json, write_text
from fairshift.studies.definition import Study
from fairshift.studies.jobs import Job
from fairshift.studies.markup import latex, markdown
from fairshift.studies.records import RECORDS, stored_in
from fairshift.studies.results import Results, joined
from fairshift.studies.tables import Table, curves, tables
from fairshift.tables.files import write_csv


@dataclass(frozen=True)
class StudyResult:
    """A finished study or comparison."""

    folder: Path
    results: pd.DataFrame
    """A row for each run, as in results.csv."""

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of summary.json: tables, curves, and the runs that failed."""
        return read_json(self.folder / SUMMARY)


def continued(folder: Path, study: Study, *, resume: bool) -> Study:
    """The study as it goes on in a folder: in that folder's format, unless it names its own."""
    if not (folder / STUDY).exists():
        return study
    before = Study.of(read_json(folder / STUDY), {}, quick=False)
    if "format" not in study.model_fields_set:
        study = study.model_copy(update={"format": before.format})
    if not resume and _as_understood(before) != _as_understood(study):
        raise InputError(
            f"{folder} holds a study with other settings. Choose another --out, keep the runs "
            "that still apply with --resume, or start again with --overwrite."
        )
    return study


def begin(folder: Path, study: Study, *, overwrite: bool) -> None:
    for record in stored_in(folder / RECORDS) if overwrite else ():
        record.unlink()
    write_json(folder / STUDY, study.model_dump(mode="json"))


def check_views(study: Study, jobs: list[Job]) -> None:
    """A mistake in a table is met before the runs, not after."""
    _views(study, Results.of(jobs, [{"error": "not yet run"}] * len(jobs)))


def sum_up(
    folder: Path, study: Study, kind: str, jobs: list[Job], warnings: list[str]
) -> StudyResult:
    records = [read_json(folder / RECORDS / f"{job.name}.json") for job in jobs]
    results = Results.of(jobs, records)
    made, drawn = _views(study, results)
    finished = [record["metrics"] for record in records if "metrics" in record]
    failed = [
        {"run": joined([*job.labels.values(), f"seed {job.plan.settings.seed}"]), "error": error}
        for job, record in zip(jobs, records, strict=True)
        if (error := record.get("error"))
    ]
    warnings = warnings + [f"The tables leave out {len(failed):,} runs that failed."] * bool(failed)
    # What every run warns of belongs to the data, not to one setting.
    warnings += [
        warning
        for warning in (finished[0]["warnings"] if finished else ())
        if all(warning in metrics["warnings"] for metrics in finished)
    ]
    write_csv(results.frame.round(6), folder / RESULTS)
    write_text(folder / MARKDOWN, "\n".join(map(markdown, made)))
    write_text(folder / LATEX, "\n".join(map(latex, made)))
    roles = dict.fromkeys((job.plan.settings.label, job.plan.settings.sensitive) for job in jobs)
    summary = {
        "kind": kind,
        "title": study.title,
        "description": study.description,
        "definition": _runs_part(study),
        "roles": [{"label": label, "sensitive": list(sensitive)} for label, sensitive in roles],
        "runs": len(finished),
        "failed": failed,
        "tables": [table.model_dump() for table in made],
        "curves": drawn,
        "warnings": warnings,
        "fingerprints": sorted({metrics["data"]["fingerprint"] for metrics in finished}),
        "versions": finished[0]["versions"] if finished else {},
    }
    write_json(folder / SUMMARY, summary)
    write_report(folder)
    return StudyResult(folder, results.frame)


def _views(study: Study, results: Results) -> tuple[list[Table], list[dict[str, Any]]]:
    made = [table for view in study.tables for table in tables(results, view)]
    return made, [curve for view in study.curves for curve in curves(results, view)]


def _runs_part(study: Study) -> dict[str, Any]:
    return study.model_dump(mode="json", include={"seeds", "grid", "settings", "overrides"})


def _as_understood(study: Study) -> dict[str, Any]:
    """A comparison's older config file now brings keys that it did not bring then."""
    settings = as_stored(study.settings, study.format)
    return _runs_part(study.model_copy(update={"settings": settings})) | {"format": study.format}
