"""The content of a study's summary.json."""

from typing import Literal

from pydantic import BaseModel


class Table(BaseModel):
    title: str
    columns: list[str]
    keys: int
    """How many of the first columns are labels."""
    rows: list[list[str]]
    notes: list[str]


class CurvePoint(BaseModel):
    label: str
    x: float | None
    y: float | None
    x_spread: float | None
    y_spread: float | None
    """The standard deviations over seeds."""
    near_constant: bool


class CurveSeries(BaseModel):
    name: str
    pooled_rows: bool
    points: list[CurvePoint]


class Curve(BaseModel):
    title: str
    x: str
    y: str
    series: list[CurveSeries]


class Failure(BaseModel):
    run: str
    error: str


class Roles(BaseModel):
    """The outcome and the groups of some of a study's runs."""

    label: str | None = None
    sensitive: str | list[str] | None = None


class Summary(BaseModel):
    """What a comparison or a study found."""

    kind: Literal["comparison", "study"]
    title: str
    description: str = ""
    definition: dict[str, object]
    roles: list[Roles] = []
    runs: int
    failed: list[Failure]
    tables: list[Table]
    curves: list[Curve]
    warnings: list[str]
    fingerprints: list[str] = []
    versions: dict[str, str] = {}
