"""What an audit finds: the evidence of any sites, and the metrics.json of one file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fairshift.errors import InputError, listing
from fairshift.models.rule import Rule
from fairshift.pipeline.auditing.drift import Comparison
from fairshift.pipeline.auditing.earlier import Earlier
from fairshift.pipeline.given import Given, GivenScoring
from fairshift.report.document import as_json
from fairshift.results.evaluation import evaluate
from fairshift.results.evidence import Evidence
from fairshift.runs.file_settings import AuditSettings
from fairshift.sites.cohort import role_columns
from fairshift.sites.outputs import Outputs, decision_threshold
from fairshift.sites.score_scale import ScoreScale
from fairshift.sites.scored import ScoredTable, read_text
from fairshift.tables.columns import Column, named_by
from fairshift.tables.groups import positions, values_of


def measure(
    data: Path | pd.DataFrame, settings: AuditSettings, earlier: Earlier | None = None
) -> dict[str, object]:
    table = ScoredTable.read([data], settings, settings.given)
    outputs = Outputs.of(table.score, table.prediction, settings, table.cohort)
    given = Given(table.cohort, outputs, settings, table.columns)
    evidence = audit_evidence(given.described(), settings)
    handed = [one.parsed for one in earlier.limits] if earlier and not settings.budget else []
    if measurable := [one for one in handed if evidence.labelled or not one.needs_labels]:
        evidence = replace(evidence, criterion=measurable[0].criterion)  # Its gap then leads.
    results = evaluate(evidence)
    results.drift = None
    if earlier:
        file = table.texts[0], data if isinstance(data, Path) else Path("the DataFrame")
        results.drift = Comparison(earlier, given, settings, *file, evidence, results).drift()
    return as_json(results)


def audit_evidence(
    given: GivenScoring, settings: AuditSettings, scale: ScoreScale | None = None
) -> Evidence:
    """Without decisions, the scores are cut. With noise, the sites count them on the `scale`."""
    rule = None
    if not settings.prediction:
        assert given.typical is not None
        score, *_ = given.readings
        if settings.select and given.spread:
            cut = _cut_for(settings.select, given.spread.starts, given.spread.masses)
        else:
            cut = decision_threshold(score, given.typical, settings.threshold)
        given.readings[score] += f"; {repr(cut).removesuffix('.0')} or more is a positive decision"
        rule = Rule(threshold=scale.unit_threshold(cut) if scale else cut)
    evidence = given.evidence(rule=rule)
    reference, others = reference_among(evidence.groups, settings), settings.budgets[1:]
    return replace(evidence, other_budgets=others, top=settings.select, reference=reference)


def reference_among(groups: Sequence[str], settings: AuditSettings) -> str | None:
    """As the data spells it. Among intersections, it may be one attribute's value."""
    if settings.reference is None:
        return None
    values = [one for group in groups if settings.sensitive[1:] for one in values_of(group)]
    known = list(dict.fromkeys([*values, *groups]))
    (at,) = positions(Column.of_names("", np.zeros(1, int), [settings.reference]), known)
    if at < 0:
        raise InputError(
            f"--reference names '{settings.reference}', which is no group.",
            found=f"Found: {listing(known)}.",
        )
    return known[int(at)]


def without_absent(
    settings: AuditSettings, optional: set[str], data: Path | pd.DataFrame
) -> AuditSettings:
    """Without those of the `optional` roles whose columns the file lacks."""
    if not (named := {role: name for role in optional if (name := getattr(settings, role))}):
        return settings
    bare = settings.model_copy(update=dict.fromkeys(named))
    needed = role_columns(bare, needs_label=False) + bare.given.columns
    columns = read_text(data, needed, bare, bare.given, deployed=False).columns
    absent = [role for role, name in named.items() if not named_by([name], columns)]
    return settings.model_copy(update=dict.fromkeys(absent))


def _cut_for(share: float, scores: np.ndarray, masses: np.ndarray) -> float:
    """The one of some ascending scores from which the nearest to that share is selected."""
    scores, masses = scores[masses > 0], masses[masses > 0]
    selected = masses[::-1].cumsum()[::-1] / masses.sum()
    return float(scores[abs(selected - share).argmin()])
