"""The content of an audit's metrics.json."""

from pathlib import Path
from typing import Any

import pandas as pd

from fairshift.auditing.drift import drift
from fairshift.auditing.earlier import Earlier
from fairshift.auditing.measuring import collect
from fairshift.auditing.reading import Audited
from fairshift.auditing.settings import AuditSettings
from fairshift.results.evaluation import evaluate


def measure(
    data: Path | pd.DataFrame, settings: AuditSettings, earlier: Earlier | None = None
) -> dict[str, Any]:
    audited = Audited.read(data, settings)
    metrics = evaluate(collect(audited.cohort, audited.outputs, settings, audited.columns))
    return metrics | {"drift": earlier and drift(earlier, audited, metrics, settings)}
