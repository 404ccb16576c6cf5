"""A query, and the request that puts some queries about one scorer to some sites."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, NonNegativeInt, field_validator

from fairshift.models.rule import Rule
from fairshift.packing import Arrays, Record, Shapes
from fairshift.sites.splits import Part

if TYPE_CHECKING:
    from fairshift.queries.stack import Stack

FEDERATION = "the federation"
"""The one site that the server sees under secure aggregation."""

Stage = Literal["counts", "inputs", "training", "prices", "rule", "figures"]
Value = TypeVar("Value")

_INSTALLED: dict[str, type[Query]] = {}


class Query(Record):
    """Something that sites compute from their rows, as arrays whose shapes are known beforehand.

    A subclass with a `kind` of its own is installed by being defined. A site runs no others.
    """

    kind: str
    l2_sensitivity: ClassVar[float | None] = None
    """How far one person can move all its arrays together. With None, a private run refuses it."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if isinstance(kind := cls.model_fields["kind"].default, str):
            _INSTALLED.setdefault(kind, cls)

    def shapes(self, request: Request) -> Shapes:
        """Of one site's arrays."""
        raise NotImplementedError

    def compute(self, stack: Stack) -> Arrays:
        """Runs beside the rows. Each array has a first dimension of the stack's sites."""
        raise NotImplementedError

    def fault(self, sums: Arrays, sites: Sequence[str]) -> str | None:
        """Why no rows of these sites could have given these sums."""
        return None

    def narrowed(self, sites: Collection[str]) -> Self:
        """Without what it says of other sites."""
        return self


def _installed(query: object) -> object:
    if not isinstance(query, dict):
        return query
    if query.get("kind") not in _INSTALLED:
        raise ValueError("no such query is installed")
    return _INSTALLED[query["kind"]].model_validate(query)


def of_sites(by_site: Mapping[str, Value], sites: Collection[str]) -> dict[str, Value]:
    return {site: by_site[site] for site in (*sites, FEDERATION) if site in by_site}


class Charge(Record):
    """What a site books in its ledger for a noisy answer."""

    run: str = Field(pattern="^[ -~]{1,64}$")
    cost: float = Field(ge=0, allow_inf_nan=False)
    """μ²: the noise of `honest_sites` sites together has the variance sensitivity² / cost."""
    position: NonNegativeInt
    """How many answers the site has given this run before. A resumed run gets those again."""


class Request(Record):
    """Queries about the rows in some `parts` of some `sites`, as one scorer sees them."""

    queries: list[Annotated[Query, BeforeValidator(_installed)]]
    sites: list[str]
    parts: list[Part] = []
    fold: NonNegativeInt = 0
    groups: NonNegativeInt = 0
    weights: Arrays = {}
    """The scorer's."""
    pseudo_labels: Rule | None = None
    """If given, a row's label counts as whether this selects it. It reads no group."""
    by_site: list[str] = []
    """The kinds of query whose arrays are wanted from each site by itself, and not added up."""

    stage: Stage = "figures"
    step: str = ""
    share: float = 0
    """With differential privacy: the share of the run's cost to spend on this step of the stage."""
    charge: Charge | None = None

    @field_validator("parts")
    @classmethod
    def _once_each(cls, parts: list[Part]) -> list[Part]:
        """A row that counted twice would move a sum by twice its sensitivity."""
        return list(dict.fromkeys(parts))

    @property
    def shapes(self) -> list[Shapes]:
        return [query.shapes(self) for query in self.queries]

    def narrowed(self, sites: list[str]) -> Self:
        """As it is put to these sites. For none, it carries no arrays."""
        queries = [query.narrowed(sites) for query in self.queries] if sites else []
        own = {"sites": sites, "queries": queries, "weights": self.weights if sites else {}}
        return self.model_copy(update=own)

    def among(self, served: Collection[str]) -> Self:
        """As it is put to a node that serves these sites."""
        asked = [site for site in self.sites if site in served]
        return self if len(asked) == len(self.sites) else self.narrowed(asked)
