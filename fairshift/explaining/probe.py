"""What the server asks of sites to learn what drives a model. Every answer is a sum."""

import math

import numpy as np

from fairshift.encoding.inputs import TableFeatures
from fairshift.explaining.swaps import Scorer, Swap
from fairshift.packing import Arrays, Record

FEWEST_ROWS = 20
"""A site tries at least this many of its rows, so that its sums do not describe a single one."""


class Probe(Record):
    swaps: list[Swap]
    share: float
    """Of its rows, a site tries the swaps on this share."""

    def shapes(self, groups: int) -> dict[str, tuple[int, ...]]:
        return {
            "tried": (groups,),
            "mass": (groups,),
            "moved": (len(self.swaps),),
            "pushed": (groups, len(self.swaps)),
            "scores": (sum(len(swap.levels) for swap in self.swaps),),
            "bands": (groups, sum(swap.band_count for swap in self.swaps)),
        }

    def answer(
        self,
        score: Scorer,
        features: TableFeatures,
        rows: np.ndarray,
        groups: np.ndarray,
        group_count: int,
        weights: np.ndarray | None = None,
    ) -> Arrays:
        """`groups` and `weights` are those of one site's `rows`. `bands` counts them all.

        The others are sums over the rows that were tried, each standing for its share of the site:
        of the inputs' parts in the score, with and without their signs, and of the levels' scores.
        """
        if not len(rows):
            return {name: np.zeros(shape) for name, shape in self.shapes(group_count).items()}
        size = min(len(rows), max(FEWEST_ROWS, math.ceil(self.share * len(rows))))
        tried = (2 * np.arange(size) + 1) * len(rows) // (2 * size)
        mass = (np.ones(size) if weights is None else weights[tried]) * len(rows) / size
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

    def is_possible(self, sums: Arrays) -> bool:
        """No score, and no change of one, is larger than 1."""
        most = sums["mass"].sum() * (1 + 1e-6) + 1e-6
        never_negative = all((sums[name] >= 0).all() for name in sums.keys() - {"pushed"})
        bounded = all((abs(sums[name]) <= most).all() for name in ("moved", "pushed", "scores"))
        return never_negative and bounded
