"""The content of an audit's metrics.json."""

from pathlib import Path
from typing import Any

import pandas as pd

from fairshift.auditing import pairs
from fairshift.auditing.drift import drift
from fairshift.auditing.earlier import Earlier
from fairshift.auditing.measuring import Measured
from fairshift.auditing.reading import Audited
from fairshift.auditing.settings import AuditSettings


def measure(
    data: Path | pd.DataFrame, settings: AuditSettings, earlier: Earlier | None = None
) -> dict[str, Any]:
    audited = Audited.read(data, settings)
    # With no labels to say how rare the outcome is, only a constant model is called near constant.
    decisions = audited.outputs.decisions
    constant = decisions.all() or not decisions.any()
    measured = Measured(audited.cohort, audited.outputs, settings, decisions ^ constant)
    metrics: dict[str, Any] = {"kind": "audit"}
    metrics |= measured.metrics(audited.columns)
    if judge := measured.judge:
        verdict = metrics["budget"] = judge.audit(measured.total, metrics["test"])
        verdict["breaches"] = pairs.breaches(judge, measured.total, verdict)
        verdict["summary"] = pairs.summary(judge, verdict)
        metrics["warnings"] += [] if verdict["met"] else [verdict["summary"]]
    return metrics | {"drift": earlier and drift(earlier, audited, metrics, settings)}
