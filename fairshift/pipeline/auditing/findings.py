"""The content of an audit's metrics.json."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from fairshift.pipeline.auditing.asked import as_asked
from fairshift.pipeline.auditing.drift import Comparison
from fairshift.pipeline.auditing.earlier import Earlier
from fairshift.pipeline.auditing.reading import Audited
from fairshift.pipeline.given import Given
from fairshift.report.document import as_json
from fairshift.results.evaluation import evaluate
from fairshift.runs.file_settings import AuditSettings


def measure(
    data: Path | pd.DataFrame, settings: AuditSettings, earlier: Earlier | None = None
) -> dict[str, object]:
    audited = Audited.read(data, settings)
    given = Given(audited.cohort, audited.outputs, settings, audited.columns)
    evidence = as_asked(given.evidence(), settings)
    handed = [one.parsed for one in earlier.limits] if earlier and not settings.budget else []
    if measurable := [one for one in handed if evidence.labelled or not one.needs_labels]:
        evidence = replace(evidence, criterion=measurable[0].criterion)  # Its gap then leads.
    results = evaluate(evidence)
    results.drift = None
    if earlier:
        results.drift = Comparison(earlier, audited, settings, evidence, results).drift()
    return as_json(results)
