"""A study's records as one tidy frame, with a row for each run."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from fairshift.criteria import GAP_KEYS
from fairshift.errors import InputError, suggest
from fairshift.studies.definition import View
from fairshift.studies.jobs import Job
from fairshift.studies.records import RunRecord
from fairshift.tables.columns import NUMBER

NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "f1": "F1",
    "cross_entropy": "cross-entropy",
    "auroc": "AUROC",
    "auprc": "AUPR",
    "gap": "gap",
    "accuracy_gap": "accuracy gap",
    "demographic_parity_gap": "DP gap",
    "equal_opportunity_gap": "TPR gap",
    "false_positive_rate_gap": "FPR gap",
    "equalized_odds_gap": "EO gap",
    "equalized_odds_max": "larger of the TPR and FPR gaps",
    "mean_distance": "MD",
    "mean_distance_opportunity": "MD of positives",
    "earth_movers_distance": "EMD",
    "earth_movers_distance_opportunity": "EMD of positives",
}
"""`gap` is that of the run's criterion."""
METRICS = (
    NAMES
    | {"worst_site_gap": "worst site's gap"}
    | {f"validation_{key}": f"validation {name}" for key, name in NAMES.items()}
)
_FACTS = "seed", "method", "criterion", "class_weight"


@dataclass(frozen=True)
class RunFrame:
    frame: pd.DataFrame
    axes: list[str]

    @classmethod
    def of(cls, jobs: Sequence[Job], records: Sequence[RunRecord]) -> Self:
        axes = list(dict.fromkeys(axis for job in jobs for axis in job.labels))
        rows = [
            dict.fromkeys(axes, "") | _row(job, record) | job.labels
            for job, record in zip(jobs, records, strict=True)
        ]
        return cls(pd.DataFrame(rows).astype(dict.fromkeys(METRICS, float)), axes)

    def check(self, view: View, axes: Sequence[str], figures: Sequence[str]) -> None:
        known = [*self.axes, *_FACTS[1:]]
        for axis in (*view.per, *view.where, *view.tune, *axes):
            if axis not in known:
                raise InputError(f"The study has no axis '{axis}'. {suggest(axis, known)}")
        for figure in figures:
            if figure not in METRICS:
                raise InputError(f"There is no figure '{figure}'. {suggest(figure, METRICS)}")

    def views(self, view: View) -> Iterator[tuple[str, pd.DataFrame]]:
        """A title and the finished runs, for each combination of the `per` axes."""
        runs = self.frame[self.frame["error"] == ""]
        for axis, values in view.where.items():
            runs = runs[runs[axis].isin(values)]
        if view.tune:
            runs = self._tuned(runs, view.tune)
        for labels, part in split(runs, view.per):
            named = [
                f"{axis} = {label}" if re.fullmatch(NUMBER, label) else label
                for axis, label in zip(view.per, labels, strict=True)
            ]
            yield ": ".join(filter(None, [view.title, joined(named)])), part

    def _tuned(self, runs: pd.DataFrame, axes: Sequence[str]) -> pd.DataFrame:
        """Of the runs that differ only on these axes, the one with the best validation AUROC.

        Each seed and held-out site chooses alone: one's validation rows are another's test rows.
        """
        others = [axis for axis in self.axes if axis not in axes]
        ranked = runs.sort_values("validation_auroc", ascending=False, kind="stable")
        best = ranked.drop_duplicates([*others, "seed"]).index
        first = runs.groupby([*others, "seed"], sort=False).ngroup()[best].sort_values().index
        return runs.loc[first].assign(**dict.fromkeys(axes, "tuned"))

    def free_axes(self, runs: pd.DataFrame, taken: Sequence[str]) -> list[str]:
        """Those that vary among these runs. Held-out sites are averaged unless they are named."""
        free = [axis for axis in self.axes if axis not in (*taken, "hold_out")]
        return [axis for axis in free if runs[axis].nunique() > 1]


def split(runs: pd.DataFrame, axes: Sequence[str]) -> list[tuple[list[str], pd.DataFrame]]:
    if not axes:
        return [([], runs)] if len(runs) else []
    groups = runs.groupby(list(axes), sort=False)
    return [(list(map(str, labels)), part) for labels, part in groups]


def by_seed(runs: pd.DataFrame) -> pd.DataFrame:
    """Each seed's figures, averaged over its held-out sites."""
    return runs.groupby("seed")[list(METRICS)].mean()


def joined(labels: Sequence[str]) -> str:
    return ", ".join(filter(None, labels))


def heading(figure: str) -> str:
    return METRICS[figure][0].upper() + METRICS[figure][1:]


def _row(job: Job, record: RunRecord) -> dict[str, object]:
    settings, results = job.plan.settings, record.results
    row: dict[str, object] = {fact: getattr(settings, fact) for fact in _FACTS}
    row |= dict.fromkeys([*METRICS, "near_constant", "budget_met", "budget_status"])
    if results:
        gap = GAP_KEYS[settings.criterion]
        for prefix, metrics in (("", results.test), ("validation_", results.validation)):
            row |= {prefix + key: metrics[gap if key == "gap" else key] for key in NAMES if metrics}
        site_gaps = [own for site in results.sites.values() if (own := site[gap]) is not None]
        row["worst_site_gap"] = max(site_gaps, default=None)
        row["near_constant"] = results.test.near_constant
        if verdict := results.budget:
            row |= {"budget_met": verdict.met, "budget_status": verdict.status}
    pooled_rows = job.plan.method.family == "central"
    return row | {"pooled_rows": pooled_rows, "run": job.name, "error": record.error}
