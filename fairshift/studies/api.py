"""Studies and comparisons, from Python. The command line calls the same functions."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fairshift.datasets.staging import staged
from fairshift.errors import InputError
from fairshift.methods import find_method
from fairshift.plan import for_method, method_name, resolve, with_config
from fairshift.runs.out_folder import claim
from fairshift.studies.definition import Study, read_study

if TYPE_CHECKING:
    from fairshift.api import Data
    from fairshift.studies.folder import StudyResult

COMPARED = ["accuracy", "balanced_accuracy", "auroc", "demographic_parity_gap"]
COMPARED += ["equalized_odds_gap", "worst_site_gap"]
AT_EACH_SITE: dict[str, object] = {
    "title": "At each held-out site",
    "rows": ["hold_out", "method"],
    "figures": COMPARED[:-1],
}


def study(
    name: str | Path,
    data: Data | None = None,
    *,
    out: str | Path | None = None,
    quick: bool = False,
    jobs: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = False,
    **settings: Any,
) -> StudyResult:
    """Runs a shipped study, or one from a YAML file. Runs that `out` already holds are skipped.

    A run that fails is listed in the result, and stops no other.

    Args:
        name: A shipped study's name, or a file's path.
        data: As for `train`. It replaces the study's own.
        out: The study's folder. By default, runs/NAME.
        quick: Whether to run the study's small version.
        jobs: How many runs go at a time; by default, one for each core. 1 needs no Ray.
        resume: Whether to keep the finished runs in `out` even though the grid has changed.
        overwrite: Whether to keep none of them.
        progress: Whether to print what the command does. Otherwise its warnings are logged.
        **settings: Keys of docs/settings.md or of a study. They win over the file's.
    """
    with staged(data) as given:
        definition = Study.of(read_study(name), given | settings, quick=quick)
        folder = Path(out or f"runs/{Path(name).stem}{'-quick' if quick else ''}")
        return _conduct(definition, "study", folder, jobs, resume, overwrite, progress)


def compare(
    data: Data | None = None,
    *,
    methods: Sequence[str],
    seeds: int = 3,
    out: str | Path | None = None,
    config: str | Path | None = None,
    jobs: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = False,
    **settings: Any,
) -> StudyResult:
    """Runs several methods on the same splits and seeds.

    Args:
        data: As for `train`.
        methods: Their names, or "module:Class" for your own.
        seeds: How many. They count up from the setting `seed`.
        out: The comparison's folder. By default, a new one under runs/.
        config: A file of settings, such as the config.yaml of a run.
        jobs: How many runs go at a time; by default, one for each core. 1 needs no Ray.
        resume: Whether to keep the finished runs in `out` even though the grid has changed.
        overwrite: Whether to keep none of them.
        progress: Whether to print what the command does. Otherwise its warnings are logged.
        **settings: As for `train`. One that only some of the methods have goes to those.
    """
    names = [method_name({"method": name.strip()}) for name in methods if name.strip()]
    if not names or seeds < 1:
        raise InputError("A comparison needs at least one method and one seed.")
    own = {key for name in names for key in find_method(name).model_fields}
    with staged(data) as given:
        stored = with_config(config, {})
        if "method" in stored:
            unused = set(find_method(str(stored.pop("method"))).model_fields) - own
            stored = {key: v for key, v in stored.items() if key not in (*unused, "engine")}
        values = {"data": "adult"} | stored | given | settings
        if not values.get("budget"):
            values["criterion"] = resolve(for_method(values, names[0])).settings.criterion
        first = Study.of({"seed": values.pop("seed", 0)}, {}, quick=False).seeds[0]
        tables: list[dict[str, object]] = [{"rows": ["method"], "figures": COMPARED}]
        if values.get("hold_out") in ("each", ["each"], ("each",)):
            tables.append(AT_EACH_SITE)
        content = {
            "title": f"Comparison of {', '.join(names)}",
            "seeds": range(first, first + seeds),
            "grid": {"method": names},
            "tables": tables,
        }
        definition = Study.of(values | content, {}, quick=False)
        return _conduct(definition, "comparison", out or None, jobs, resume, overwrite, progress)


def _conduct(
    definition: Study,
    kind: Literal["comparison", "study"],
    out: str | Path | None,
    workers: int | None,
    resume: bool,
    overwrite: bool,
    progress: bool,
) -> StudyResult:
    from rich.progress import MofNCompleteColumn, Progress

    from fairshift.report.closing import print_box
    from fairshift.report.comparison import comparison_box
    from fairshift.report.console import print_summary, say, terminal
    from fairshift.report.page import read_summary
    from fairshift.studies import execution, records
    from fairshift.studies.folder import begin, check_views, continued, latest, sum_up
    from fairshift.studies.jobs import expand
    from fairshift.studies.levelling import unlike_settings

    goes_on = out is not None and not overwrite
    with claim(out, "study", name="compare", resume=goes_on, overwrite=overwrite) as claimed:
        folder, stored = claimed.path, latest(claimed.path) / records.RECORDS
        definition = continued(folder, definition, resume=resume) if goes_on else definition
        jobs, skipped = expand(definition)
        execution.check_platform(jobs, workers)
        check_views(definition, jobs)
        unlike = unlike_settings(definition, jobs) if kind == "comparison" else []
        jobs = records.with_stored_names(jobs, stored) if goes_on else jobs
        review = records.review(jobs, stored, overwrite=overwrite)
        execution.check_data(review.left)
        stored = begin(folder, definition, overwrite=overwrite) / records.RECORDS
        warnings = unlike + review.warnings
        for note in review.notes + ([] if progress else warnings):
            (say if progress else logging.getLogger("fairshift").warning)(note)

        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=terminal(), disable=not progress) as bar:
            total = len({job.name for job in jobs})
            done = total - len(review.left)
            task = bar.add_task("Runs", total=total, completed=done)
            execution.execute(
                review, stored, workers, lambda count: bar.update(task, completed=done + count)
            )
        if skipped:
            warnings.insert(0, f"{skipped:,} runs were skipped: they need data that was not given.")
        result = sum_up(folder, definition, kind, jobs, warnings)
        summary = read_summary(folder)
    if progress:
        print_summary(summary, folder)
        if box := comparison_box(summary):
            print_box(box)
    return result
