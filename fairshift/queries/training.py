"""A round of local training."""

from collections.abc import Collection, Sequence
from typing import Literal, Self

from fairshift.packing import Arrays, Shapes
from fairshift.queries.query import Query, Request, of_sites
from fairshift.queries.stack import Stack

Obstacle = Literal["compiler", "method"]
OBSTACLES: tuple[Obstacle, ...] = "compiler", "method"
"""What can keep a site from compiling its step."""

CHANGE, OWN_SUM = "change/", "sum/"


class LocalUpdate(Query):
    """What the local steps do to the weights, and the sums that the method asks for.

    `loss` and each change are times the site's training `rows`, so that their totals give means.
    """

    kind: Literal["update"] = "update"
    round: int
    instructions: Arrays = {}
    compiled: bool = False
    rows: dict[str, float]
    """The training rows, at their weights, that each site counted at first."""
    sum_shapes: Shapes = {}
    run: str = ""
    state_rounds: dict[str, int] = {}
    """If the method keeps a state at each site: the last round of the `run` that counted there."""

    def shapes(self, request: Request) -> Shapes:
        shapes: Shapes = {"rows": (), "loss": (), "obstacles": (len(OBSTACLES),)}
        shapes |= {CHANGE + name: value.shape for name, value in request.weights.items()}
        return shapes | {OWN_SUM + name: shape for name, shape in self.sum_shapes.items()}

    def compute(self, stack: Stack) -> Arrays:
        assert stack.local_update, "only a network is trained at the sites"
        return stack.local_update

    def fault(self, sums: Arrays, sites: Sequence[str]) -> str | None:
        rows, counted = sums["rows"].sum(), sum(map(self.rows.__getitem__, sites))
        if rows != counted:
            return f"it reports {rows:,.0f} training rows, not {counted:,.0f}"
        return None

    def narrowed(self, sites: Collection[str]) -> Self:
        own = {name: of_sites(getattr(self, name), sites) for name in ("rows", "state_rounds")}
        return self.model_copy(update=own)


def update_in(request: Request) -> LocalUpdate | None:
    return next((query for query in request.queries if isinstance(query, LocalUpdate)), None)


def under(prefix: str, arrays: Arrays) -> Arrays:
    """Those whose names have the prefix, without it."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
