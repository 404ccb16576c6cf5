"""A schema in a run without epsilon: it says which columns and values are read at all."""

import pandas as pd

from fairshift.settings import Settings
from fairshift.sites.outline import Outline, listed
from fairshift.tables.columns import Column, key
from fairshift.tables.files import CATEGORIES
from fairshift.tables.header import Header


def within_schema(frame: pd.DataFrame, settings: Settings, source: str) -> pd.DataFrame:
    """Without the columns that it lacks, and with blanks for the values that it does not list."""
    if not settings.schema:
        return frame
    columns = Outline.of(settings).columns
    Header(columns, source).find([list(frame.columns)])
    marked = [rule.partition("=")[0] for rule in settings.missing]
    named = filter(None, [*columns, *marked, *settings.drop, settings.subject, settings.weight])
    wanted = set(map(key, named))
    known = {key(name): listed(name, own).keys for name, own in settings.schema.categories.items()}
    kept = frame[[name for name in frame.columns if key(name) in wanted]].copy()
    for name in kept.columns:
        if key(name) in known:
            found = Column.parse(name, kept[name])
            kept[name] = kept[name].where(found.keys.isin(known[key(name)])[found.codes])
    kept.attrs[CATEGORIES] = list(known)
    return kept
