"""How many rows each site has in each cell."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from fairshift.encoding.rows import count
from fairshift.packing import Arrays, Shapes
from fairshift.queries.fixed_point import RAW
from fairshift.queries.query import Query, Request
from fairshift.queries.stack import Stack
from fairshift.sites.splits import Part

COUNTS = RAW + "counts"


class CellCounts(Query):
    """Rows by (fit, part, group, label)."""

    kind: Literal["counts"] = "counts"
    fits: int
    in_ticks: bool = False
    """Asks for the rows' lengths on the line of weights, in place of their number."""

    def shapes(self, request: Request) -> Shapes:
        return {COUNTS: (self.fits, len(Part), request.groups, 2)}

    def compute(self, stack: Stack) -> Arrays:
        sites = [stack.holdings.sites[name] for name in stack.sites]
        shared = stack.holdings.shared_encoding
        counts = [count(sites, shared, fold, in_ticks=self.in_ticks) for fold in range(self.fits)]
        return {COUNTS: np.stack(counts, 1).astype(np.uint64)}

    def fault(self, sums: Arrays, sites: Sequence[str]) -> str | None:
        is_sound = sums[COUNTS].dtype == np.uint64 and (sums[COUNTS] < 2**62).all()
        return None if is_sound else "it sent no sound counts"
