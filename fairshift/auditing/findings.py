"""The content of an audit's metrics.json."""

from pathlib import Path
from typing import Any

import pandas as pd

from fairshift.auditing.measuring import Measured
from fairshift.auditing.reading import Audited
from fairshift.auditing.settings import AuditSettings


def measure(data: Path | pd.DataFrame, settings: AuditSettings) -> dict[str, Any]:
    audited = Audited.read(data, settings)
    # With no labels to say how rare the outcome is, only a constant model is called near constant.
    decisions = audited.outputs.decisions
    constant = decisions.all() or not decisions.any()
    measured = Measured(audited.cohort, audited.outputs, settings, decisions ^ constant)
    metrics = {"kind": "audit"} | measured.metrics(audited.columns)
    if measured.judge:
        verdict = metrics["budget"] = measured.judge.audit(measured.total, metrics["test"])
        metrics["warnings"] += [] if verdict["met"] else [verdict["summary"]]
    return metrics
