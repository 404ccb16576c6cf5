"""A comparison's methods side by side: their verdicts, their warnings, and each site's gain."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

import pandas as pd

from fairshift.criteria import GAP_KEYS, Budget
from fairshift.methods import LOCAL
from fairshift.notices import Code, Notice
from fairshift.report.document import say
from fairshift.report.opening import Opening
from fairshift.results.results import Results
from fairshift.results.summary import Contender, Table
from fairshift.results.verdict import IN_WORDS
from fairshift.studies.frame import heading
from fairshift.studies.jobs import Job
from fairshift.studies.records import RunRecord
from fairshift.studies.tables import cell

FIGURES = "accuracy", "auroc"


def by_method(jobs: Sequence[Job], records: Sequence[RunRecord]) -> dict[str, list[Results]]:
    """Of the runs that finished."""
    found: dict[str, list[Results]] = {}
    for job, record in zip(jobs, records, strict=True):
        if record.results:
            found.setdefault(job.plan.settings.method, []).append(record.results)
    return found


def shared_budget(runs: Sequence[Results]) -> Budget | None:
    """The one that all have who have any, if the others measure the same gap."""
    budgets = {run.budget.budget for run in runs if run.budget}
    if len(budgets) != 1 or len({run.criterion for run in runs}) != 1:
        return None
    return budgets.pop()


def compared_figure(runs: Sequence[Results]) -> str:
    if budget := shared_budget(runs):
        return budget.figure
    return GAP_KEYS[next((run.criterion for run in runs if run.criterion), "dp")]


def contenders(methods: dict[str, list[Results]], figure: str) -> list[Contender]:
    return [
        Contender(
            method=method,
            accuracy=_mean(run.test.accuracy for run in runs),
            gap=_mean(run.test[figure] for run in runs),
            statuses=[run.budget.status for run in runs if run.budget],
            near_constant=any(run.test.near_constant for run in runs),
        )
        for method, runs in methods.items()
    ]


def own_warnings(methods: dict[str, list[Results]], shared: Sequence[str]) -> Iterator[str]:
    """Each kind once for a method, in the words of its first run that has it."""
    for method, runs in methods.items():
        found: dict[str, str] = {}
        for run in runs:
            warnings = [one for one in run.warnings if one != IN_WORDS]
            if run.rule and run.rule.group:
                code: Code = "needs_group" if run.rule.group == "known" else "estimates_group"
                warnings.append(Notice.of(code, sensitive=run.sensitive))
            for warning in warnings:
                if (text := say(Opening(run), warning)) not in shared:
                    found.setdefault(warning if isinstance(warning, str) else warning.code, text)
        yield from (f"{method}: {text}" for text in found.values())


def gains_by_site(jobs: Sequence[Job], records: Sequence[RunRecord]) -> list[Table]:
    """One table if `local` is compared. A gain is taken within a seed, on the same test rows."""
    rows = [
        {"method": job.plan.settings.method, "site": site, "seed": job.plan.settings.seed}
        | {figure: metrics[figure] for figure in FIGURES}
        for job, record in zip(jobs, records, strict=True)
        for site, metrics in (record.results.sites if record.results else {}).items()
    ]
    methods = list(dict.fromkeys(row["method"] for row in rows))
    if LOCAL not in methods or len(methods) < 2:
        return []
    methods.remove(LOCAL)
    frame = pd.DataFrame(rows).set_index(["site", "seed", "method"]).astype(float)
    columns, by_site = ["Site"], {site: [str(site)] for site in frame.index.unique("site")}
    for figure in FIGURES:
        columns.append(f"{heading(figure)} alone")
        columns += [f"Gain with {method}" for method in methods]
        by_method = frame[figure].unstack("method")
        for site, row in by_site.items():
            own = by_method.loc[site]
            row += [cell(own[LOCAL]), *(cell(own[method] - own[LOCAL]) for method in methods)]
    note = "A gain is how much better a method does than the site's own model, on its test rows."
    title = "What each site gains by joining"
    return [Table(title=title, columns=columns, keys=1, rows=list(by_site.values()), notes=[note])]


def _mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
