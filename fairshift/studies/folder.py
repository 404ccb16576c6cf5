"""A study's folder: a record for each run, and the files that sum them up."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from fairshift.errors import InputError
from fairshift.plan import STORED_SCOPE, as_stored
from fairshift.report.document import say
from fairshift.report.opening import Opening
from fairshift.report.page import write_report
from fairshift.report.study_page import curves_in
from fairshift.results.display import as_html
from fairshift.results.summary import Curve, Failure, StudyRoles, Summary, Table
from fairshift.runs.folder import LATEX, MARKDOWN, RESULTS, STUDY, STUDY_FILES, SUMMARY
from fairshift.storage import (
    DRAFT,
    discard_draft,
    publish,
    read_json,
    replacing,
    write_json,
    write_text,
)
from fairshift.studies import contenders
from fairshift.studies.definition import Study
from fairshift.studies.frame import RunFrame, heading, joined
from fairshift.studies.jobs import Job
from fairshift.studies.markup import latex, markdown
from fairshift.studies.records import RECORDS, RunRecord, stored_in
from fairshift.studies.tables import curves, tables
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

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """By their titles, with cells as they are printed. `results` has the numbers."""
        return {
            table.title: pd.DataFrame(table.rows, columns=table.columns)
            for table in map(Table.model_validate, self.summary["tables"])
        }

    def _repr_html_(self) -> str:
        return as_html(self.summary["title"], self.summary["warnings"], self.tables)


def continued(folder: Path, study: Study, *, resume: bool) -> Study:
    """The study as it goes on in a folder: in that folder's format, unless it names its own."""
    if not (path := latest(folder) / STUDY).exists():
        return study
    before = Study.of(read_json(path), {}, quick=False)
    if "format" not in study.model_fields_set:
        study = study.model_copy(update={"format": before.format})
    if not resume and _as_understood(before) != _as_understood(study):
        raise InputError(
            f"{folder} holds a study with other settings. Choose another --out, keep the runs "
            "that still apply with --resume, or start again with --overwrite."
        )
    return study


def latest(home: Path) -> Path:
    """Where the study is that was begun here last."""
    return home / DRAFT if (home / DRAFT / STUDY).exists() else home


def begin(home: Path, study: Study, *, overwrite: bool) -> Path:
    """Returns the folder to work in. That is a draft, if there are results that could be lost."""
    folder = latest(home)
    replaces = overwrite and (folder != home or any((home / name).exists() for name in _own(home)))
    if replaces or (folder == home and (home / SUMMARY).exists()):
        folder = home / DRAFT
        (folder / STUDY).unlink(missing_ok=True)
        discard_draft(home)
        (folder / RECORDS).mkdir(parents=True)
        for record in () if overwrite else stored_in(home / RECORDS):
            with replacing(folder / RECORDS / record.name) as copy:
                shutil.copy2(record, copy)  # A record of format 1 is judged by its time.
    write_json(folder / STUDY, study.model_dump(mode="json"))
    return folder


def _own(home: Path) -> list[str]:
    """The files that a study writes. Any others are the user's."""
    records = [f"{RECORDS}/{path.name}" for path in stored_in(home / RECORDS)]
    return [STUDY, *STUDY_FILES, *curves_in(home), *records]


def check_views(study: Study, jobs: list[Job]) -> None:
    """A mistake in a table is met before the runs, not after."""
    _views(study, RunFrame.of(jobs, [RunRecord(error="not yet run")] * len(jobs)))


def sum_up(
    home: Path,
    study: Study,
    kind: Literal["comparison", "study"],
    jobs: list[Job],
    warnings: list[str],
) -> StudyResult:
    folder = latest(home)
    records = [RunRecord.read(folder / RECORDS / f"{job.name}.json", job) for job in jobs]
    results = RunFrame.of(jobs, records)
    made, drawn = _views(study, results)
    if kind == "comparison":
        made += contenders.gains_by_site(jobs, records)
    finished = [record.results for record in records if record.results]
    failed = [
        Failure(
            run=joined([*job.labels.values(), f"seed {job.plan.settings.seed}"]), error=record.error
        )
        for job, record in zip(jobs, records, strict=True)
        if record.error
    ]
    if failed:
        warnings = [*warnings, f"The tables leave out {len(failed):,} runs that failed."]
    # What every run warns of belongs to the data, not to one setting.
    each = [[say(Opening(run), one) for one in run.warnings] for run in finished]
    shared = [warning for warning in next(iter(each), ()) if all(warning in own for own in each)]
    budget, figure = contenders.shared_budget(finished), contenders.compared_figure(finished)
    for curve in drawn if budget and budget.kind != "ratio" else ():
        curve.limit = budget.limit if budget and curve.x == heading(budget.figure) else None
    methods = contenders.by_method(jobs, records) if kind == "comparison" else {}
    write_csv(results.frame.round(6), folder / RESULTS)
    write_text(folder / MARKDOWN, "\n".join(map(markdown, made)))
    write_text(folder / LATEX, "\n".join(map(latex, made)))
    roles = dict.fromkeys((job.plan.settings.label, job.plan.settings.sensitive) for job in jobs)
    summary = Summary(
        kind=kind,
        title=study.title,
        description=study.description,
        definition=_runs_part(study),
        roles=[StudyRoles(label=label, sensitive=list(sensitive)) for label, sensitive in roles],
        runs=len(finished),
        failed=failed,
        tables=made,
        curves=drawn,
        warnings=[*warnings, *shared, *contenders.own_warnings(methods, shared)],
        budget=str(budget) if budget else None,
        figure=figure,
        contenders=contenders.contenders(methods, figure),
        fingerprints=sorted({run.data.fingerprint for run in finished}),
        versions=finished[0].versions if finished else {},
    )
    write_json(folder / SUMMARY, summary.model_dump())
    write_report(folder)
    if folder != home:
        publish(home, _own(home))
    return StudyResult(home, results.frame)


def _views(study: Study, results: RunFrame) -> tuple[list[Table], list[Curve]]:
    made = [table for view in study.tables for table in tables(results, view)]
    return made, [curve for view in study.curves for curve in curves(results, view)]


def _runs_part(study: Study) -> dict[str, object]:
    return study.model_dump(mode="json", include={"seeds", "grid", "settings", "overrides"})


def _as_understood(study: Study) -> dict[str, object]:
    """A comparison's older config file now brings keys that it did not bring then."""
    settings = as_stored(study.settings, study.format)
    if settings.get("gap_scope") == settings.get(STORED_SCOPE):
        settings.pop("gap_scope", None)  # A shipped study now says what that format implied.
    return _runs_part(study.model_copy(update={"settings": settings})) | {"format": study.format}
