"""What a schema does to a frame: it says which columns and values are read at all."""

from collections.abc import Mapping, Sequence

import pandas as pd

from fairshift.errors import InputError, refuse_all
from fairshift.schema import Schema
from fairshift.settings import Privacy, Settings
from fairshift.sites.outline import Outline, input_names, listed
from fairshift.tables.columns import TEXT, Column, MissingRule, key, named_by
from fairshift.tables.files import CATEGORIES
from fairshift.tables.header import Header
from fairshift.tables.statistical import Expected


def within_schema(frame: pd.DataFrame, settings: Settings, source: str) -> pd.DataFrame:
    """Without the columns that it lacks, and with blanks for the values that it does not list."""
    if not settings.schema:
        return frame
    columns = Outline.of(settings).columns
    Header(columns, source).find([list(frame.columns)])
    marked = named_by(map(MissingRule, settings.missing), frame.columns)
    roles = settings.subject, settings.weight, settings.split
    named = filter(None, [*columns, *marked, *settings.drop, *roles])
    wanted = set(map(key, named))
    known = listed_values(settings)
    kept = blank_unlisted(frame[[name for name in frame.columns if key(name) in wanted]], known)
    kept.attrs[CATEGORIES] = list(known)
    return kept


def narrowed_to(settings: Settings, outputs: Sequence[str]) -> Settings:
    """With a schema of only the roles' columns, and those of a model's outputs."""
    schema, roles = settings.schema, [settings.label, *settings.sensitive, settings.site]
    assert schema
    inputs = set(map(key, input_names(settings, schema.names)))
    refuse_all(
        InputError(f"The schema must have the column '{name}', and it can have no other role.")
        for name in outputs
        if key(name) not in inputs
    )
    used = set(map(key, [*named_by(filter(None, roles), schema.names), *outputs]))
    numbers = {name: own for name, own in schema.numbers.items() if key(name) in used}
    values = {name: own for name, own in schema.categories.items() if key(name) in used}
    return settings.model_copy(update={"schema": Schema(numbers=numbers, categories=values)})


def listed_values(settings: Privacy) -> dict[str, list[str]]:
    """By a column's key, the keys of the values that the schema lists."""
    categories = settings.schema.categories if settings.schema else {}
    return {key(name): list(listed(name, own).keys) for name, own in categories.items()}


def blank_unlisted(frame: pd.DataFrame, known: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    if not known:
        return frame
    kept = frame.copy()
    for name in frame.columns:
        if key(name) in known:
            found = Column.parse(name, frame[name])
            blank = "" if frame[name].dtype == TEXT else None
            kept[name] = frame[name].where(found.among(known[key(name)])[found.codes] >= 0, blank)
    return kept


def expected_columns(settings: Settings) -> Expected:
    categories = dict.fromkeys(settings.categorical, tuple[str, ...]())
    if not (schema := settings.schema):
        return Expected(categories=categories)
    return Expected(schema.numbers, categories | schema.categories)
