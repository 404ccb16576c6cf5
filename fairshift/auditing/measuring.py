"""From a table of labels, groups and a model's outputs to the content of metrics.json."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairshift import limits
from fairshift.auditing.outputs import Outputs
from fairshift.auditing.settings import AuditSettings
from fairshift.auditing.withholding import withhold
from fairshift.criteria import Budget
from fairshift.encoding.group_warnings import doubtful_groups
from fairshift.encoding.warnings import REPEATED_SUBJECTS
from fairshift.errors import InputError
from fairshift.metrics.histograms import by_rank
from fairshift.metrics.summary import summarize
from fairshift.metrics.tally import Tally
from fairshift.metrics.verdict import Judge
from fairshift.runs.results import versions
from fairshift.sites.cohort import Cohort, blank_warnings, role_columns
from fairshift.sites.labels import is_adverse
from fairshift.tables.columns import key, named_by, row_hashes
from fairshift.tables.files import read_table, tidy
from fairshift.tables.table import Table
from fairshift.tables.written_numbers import plain_numbers

ONLY_SITE = "all"


def measure(data: Path | pd.DataFrame, settings: AuditSettings) -> dict[str, Any]:
    table = _read(data, settings)
    score = table[settings.score] if settings.score else None
    prediction = table.banded(settings.prediction) if settings.prediction else None
    blanks = {prediction.name: prediction.blank} if prediction else {}
    if score:
        score.require_numbers(
            f"Name decisions with --prediction, or mark a blank with --missing {score.name}=VALUE."
        )
        blanks[score.name] = np.isnan(score.numbers)[score.codes]
    cohort = Cohort.of(table, settings, blanks)
    score, prediction = (one.take(cohort.rows) if one else None for one in (score, prediction))
    outputs = Outputs.of(score, prediction, settings.threshold, cohort)

    groups = list(cohort.group.spellings[cohort.group.keys.argsort()])
    positive, values = cohort.label.keys.isin(cohort.positive), cohort.label.spellings
    adverse = is_adverse(settings.favourable, cohort.positive, list(values[~positive]))
    budget = Budget.parse(settings.budget).turned(adverse) if settings.budget else None
    sites, criterion = _tally_sites(cohort, outputs), budget.criterion if budget else None
    summary = summarize(
        sites, groups, criterion or "eo", adverse=adverse, min_group=settings.min_group
    )
    if not outputs.probabilities:
        withhold(summary, ranked=score is not None)
    warnings = _warnings(cohort, settings, summary["test"]) + summary["test"]["notes"]
    judged = None
    if budget:
        total = Tally(sums=np.sum([site.sums for site in sites.values()], 0))
        judged = Judge(budget, groups, settings.min_group).audit(total, summary["test"])
        warnings += [] if judged["met"] else [judged["summary"]]
    used = cohort.label, cohort.group, cohort.site, score, prediction, cohort.weight
    columns = [one for one in used if one]
    return {
        "kind": "audit",
        "criterion": criterion,
        **summary,
        "budget": judged,
        "warnings": warnings,
        "data": {
            "positive": list(values[positive]) or cohort.positive,
            "negative": " or ".join(values[~positive]) or "any other value",
            "columns": outputs.readings,
            "fingerprint": f"{int(row_hashes(columns).sum()):016x}",
        },
        "versions": versions(),
    }


def _read(data: Path | pd.DataFrame, settings: AuditSettings) -> Table:
    outputs = [name for name in (settings.score, settings.prediction) if name]
    needed = role_columns(settings) + outputs
    if key(settings.label or "") in map(key, outputs):
        raise InputError(f"'{settings.label}' is the truth. Name the column of the model's output.")
    if isinstance(data, Path):
        frame, source = read_table(data, needed, settings), data.name
    else:
        frame, source = tidy(data, needed, "the DataFrame"), "the DataFrame"
    used = frame[named_by(needed, frame.columns)]
    codes = [settings.prediction] if settings.prediction else []
    return Table(plain_numbers(used, settings, source, codes), settings)


def _tally_sites(cohort: Cohort, outputs: Outputs) -> dict[str, Tally]:
    sites, groups = list(cohort.site.spellings) if cohort.site else [ONLY_SITE], cohort.group.keys
    limits.enforce_sites(len(sites), len(groups))
    owners = cohort.site.codes.astype(np.int64) if cohort.site else 0
    cells = 2 * (owners * len(groups) + cohort.group_ranks) + cohort.labels
    if outputs.scores is None:
        scores = outputs.decisions.astype(float)
    else:
        scores = outputs.scores if outputs.probabilities else by_rank(outputs.scores)
    shape = len(sites), len(groups)
    weights = None if cohort.weights is None else cohort.weights / cohort.weights.mean()
    tally = Tally.of(
        scores,
        outputs.decisions,
        cells,
        shape,
        histogram=outputs.scores is not None,
        weights=weights,
    )
    return {site: tally[at] for site, at in sorted(zip(sites, range(len(sites)), strict=True))}


def _warnings(cohort: Cohort, settings: AuditSettings, figures: dict[str, Any]) -> list[str]:
    rows = dict(zip(cohort.group.spellings, np.bincount(cohort.group.codes).tolist(), strict=True))
    warnings = blank_warnings(cohort.left_out) + doubtful_groups(rows, settings.sensitive)
    if len(cohort.group.keys) < 2:
        warnings.append(f"'{cohort.group.name}' has one group only, so every gap is undefined.")
    if figures["intervals"].get("auroc", [0, 1])[1] < 0.5:
        warnings.append(
            "Negative rows score higher than positive ones. A higher score must stand for the "
            "value given as --positive."
        )
    elif figures["intervals"].get("balanced_accuracy", [0, 1])[1] < 0.5:
        warnings.append(
            "Negative rows get more positive decisions than positive ones. A positive decision "
            "must stand for the value given as --positive."
        )
    return warnings + [REPEATED_SUBJECTS] * cohort.subjects_repeat
