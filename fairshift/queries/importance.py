"""What drives a model: how its scores answer a swap of each input."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from fairshift.encoding.inputs import TableFeatures
from fairshift.explaining.swaps import Swap
from fairshift.packing import Arrays, Shapes
from fairshift.queries.query import Query, Request
from fairshift.queries.stack import Stack, stacked

FEWEST_ROWS = 20
"""A site tries at least this many of its rows, so that its sums do not describe a single one."""


class Importance(Query):
    kind: Literal["importance"] = "importance"
    swaps: list[Swap]
    share: float
    """Of its rows, a site tries the swaps on this share."""

    def shapes(self, request: Request) -> Shapes:
        groups = request.groups
        return {
            "tried": (groups,),
            "mass": (groups,),
            "moved": (len(self.swaps),),
            "pushed": (groups, len(self.swaps)),
            "scores": (sum(len(swap.levels) for swap in self.swaps),),
            "bands": (groups, sum(swap.band_count for swap in self.swaps)),
        }

    def compute(self, stack: Stack) -> Arrays:
        return stacked([self._at_site(stack, own) for own in stack.by_site()])

    def _at_site(self, stack: Stack, own: slice) -> Arrays:
        """`bands` counts all the site's rows.

        The others are sums over the rows that were tried, each standing for its share of the site:
        of the inputs' parts in the score, with and without their signs, and of the levels' scores.
        """
        features, score = stack.holdings.rows.features, stack.scorer.scores
        assert isinstance(features, TableFeatures)
        rows, groups, group_count = stack.rows[own], stack.cells[own] // 2, stack.request.groups
        if not len(rows):
            return {name: np.zeros(shape) for name, shape in self.shapes(stack.request).items()}
        size = min(len(rows), max(FEWEST_ROWS, math.ceil(self.share * len(rows))))
        tried = (2 * np.arange(size) + 1) * len(rows) // (2 * size)
        mass = np.ones(size) if stack.weights is None else stack.weights[own][tried]
        mass = mass * len(rows) / size
        some, in_group = (
            TableFeatures(*features.take(rows[tried])),
            np.eye(group_count)[groups[tried]],
        )
        swapped = [swap.scores(score, some) for swap in self.swaps]
        usual = np.array(list(map(Swap.usual_score, self.swaps, swapped)))
        parts = (score(some, np.arange(size)) - usual) * mass
        bands = [
            np.bincount(
                swap.bands(features, rows) * group_count + groups,
                minlength=swap.band_count * group_count,
            )
            for swap in self.swaps
        ]
        return {
            "tried": in_group.sum(0),
            "mass": mass @ in_group,
            "moved": abs(parts).sum(1),
            "pushed": (parts @ in_group).T,
            "scores": np.concatenate(swapped) @ mass,
            "bands": np.concatenate(bands).reshape(-1, group_count).T.astype(float),
        }

    def fault(self, sums: Arrays, sites: Sequence[str]) -> str | None:
        """No score, and no change of one, is larger than 1."""
        most = sums["mass"].sum() * (1 + 1e-6) + 1e-6
        never_negative = all((sums[name] >= 0).all() for name in sums.keys() - {"pushed"})
        bounded = all((abs(sums[name]) <= most).all() for name in ("moved", "pushed", "scores"))
        if never_negative and bounded:
            return None
        return "its sums for the inputs' importance do not add up"
