"""The file of an audit: its people, and what the model said of each."""

from pathlib import Path
from typing import NamedTuple, Self

import pandas as pd

from fairshift.runs.file_settings import AuditSettings
from fairshift.sites.cohort import Cohort
from fairshift.sites.outputs import Outputs
from fairshift.sites.scored import ScoredTable
from fairshift.tables.columns import Column


class Audited(NamedTuple):
    cohort: Cohort
    outputs: Outputs
    columns: list[Column]
    """Those that the figures rest on."""
    text: pd.DataFrame
    """Every column, as it was read."""
    source: Path

    @classmethod
    def read(cls, data: Path | pd.DataFrame, settings: AuditSettings) -> Self:
        table = ScoredTable.read([data], settings, settings.given)
        cohort, source = table.cohort, data if isinstance(data, Path) else Path("the DataFrame")
        outputs = Outputs.of(table.score, table.prediction, settings, cohort, settings.threshold)
        return cls(cohort, outputs, table.columns, table.texts[0], source)
