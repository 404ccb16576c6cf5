"""The file of an audit: its people, and what the model said of each."""

from pathlib import Path
from typing import NamedTuple, Self

import pandas as pd

from fairshift.runs.file_settings import AuditSettings
from fairshift.sites.cohort import Cohort, role_columns
from fairshift.sites.outputs import Outputs
from fairshift.sites.scored import ScoredTable, read_text
from fairshift.tables.columns import Column, named_by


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
        cut = settings.threshold, settings.select
        outputs = Outputs.of(table.score, table.prediction, settings, cohort, *cut)
        return cls(cohort, outputs, table.columns, table.texts[0], source)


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
