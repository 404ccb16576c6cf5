"""The content of a study's summary.json."""

from typing import Literal

from pydantic import BaseModel

from fairshift.results.verdict import Status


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
    limit: float | None = None
    """The budget's, if it is one for all the runs and x is its gap."""


class Failure(BaseModel):
    run: str
    error: str


class StudyRoles(BaseModel):
    """The outcome and the groups of some of a study's runs."""

    label: str | None = None
    sensitive: str | list[str] | None = None


class Contender(BaseModel):
    """One method of a comparison. Its metrics are means over its runs."""

    method: str
    accuracy: float | None
    gap: float | None
    """For a ratio's budget, the ratio."""
    statuses: list[Status]
    """Of those runs that have a verdict."""
    near_constant: bool


class Summary(BaseModel):
    """What a comparison or a study found."""

    kind: Literal["comparison", "study"]
    title: str
    description: str = ""
    definition: dict[str, object]
    roles: list[StudyRoles] = []
    runs: int
    failed: list[Failure]
    tables: list[Table]
    curves: list[Curve]
    warnings: list[str]
    budget: str | None = None
    figure: str | None = None
    """The key of the contenders' gap."""
    contenders: list[Contender] = []
    fingerprints: list[str] = []
    versions: dict[str, str] = {}
