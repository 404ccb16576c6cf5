"""What each site gains by joining, in a comparison that includes `local`."""

from collections.abc import Sequence

import pandas as pd

from fairshift.methods import LOCAL
from fairshift.results.summary import Table
from fairshift.studies.frame import heading
from fairshift.studies.jobs import Job
from fairshift.studies.records import RunRecord
from fairshift.studies.tables import cell

FIGURES = "accuracy", "auroc"


def gains_by_site(jobs: Sequence[Job], records: Sequence[RunRecord]) -> list[Table]:
    """One table, or none. A gain is taken within a seed, on the same test rows."""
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
    note = "A gain is the method's figure less that of the site's own model, on its test rows."
    title = "What each site gains by joining"
    return [Table(title=title, columns=columns, keys=1, rows=list(by_site.values()), notes=[note])]
