"""The file of an audit: its people, and what the model said of each."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fairshift.errors import InputError, marking
from fairshift.runs.file_settings import AuditSettings
from fairshift.sites.cohort import Cohort, role_columns
from fairshift.sites.outputs import Outputs
from fairshift.tables.columns import Column, key, named_by
from fairshift.tables.files import read_table, tidy
from fairshift.tables.statistical import Expected
from fairshift.tables.table import Table
from fairshift.tables.written_numbers import plain_numbers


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
        named = [name for name in (settings.score, settings.prediction) if name]
        needed = role_columns(settings, needs_label=False) + named
        if key(settings.label or "") in map(key, named):
            raise InputError(
                f"'{settings.label}' is the truth. Name the column of the model's output."
            )
        if isinstance(data, Path):
            values = [*settings.positive, *settings.negative]
            decisions = {settings.prediction: values} if settings.prediction else {}
            expected = Expected([settings.score] if settings.score else [], decisions)
            text, source = read_table(data, needed, settings, expected), data
        else:
            text, source = tidy(data, needed, "the DataFrame", settings), Path("the DataFrame")
        used = text[named_by(needed, text.columns)]
        codes = [settings.prediction] if settings.prediction else []
        table = Table(plain_numbers(used, settings, source.name, codes), settings)

        score = table[settings.score] if settings.score else None
        prediction = table.banded(settings.prediction) if settings.prediction else None
        blanks = {prediction.name: prediction.blank} if prediction else {}
        if score:
            score.require_numbers(
                f"Name decisions with --prediction, or add {marking(score.name)} to mark a blank."
            )
            blanks[score.name] = np.isnan(score.numbers)[score.codes]
        cohort = Cohort.of(table, settings, blanks)
        score, prediction = (one.take(cohort.rows) if one else None for one in (score, prediction))
        outputs = Outputs.of(score, prediction, settings, cohort, settings.threshold)
        columns = cohort.label, cohort.group, cohort.site, score, prediction, cohort.weight
        return cls(cohort, outputs, [one for one in columns if one], text, source)
