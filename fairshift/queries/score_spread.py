"""Where given scores lie, on whatever scale they have."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from fairshift.models.rule import Scored
from fairshift.packing import Arrays, Shapes
from fairshift.queries.query import Query, Request
from fairshift.queries.stack import Stack, stacked
from fairshift.sites.loading import SMALLEST_COUNT


class ScoreSpread(Query):
    """A histogram of the scores by label, and their mean in each bin."""

    kind: Literal["spread"] = "spread"
    edges: np.ndarray
    """Bin k holds the scores from edges[k] up to edges[k + 1]."""

    def shapes(self, request: Request) -> Shapes:
        bins = len(self.edges) - 1
        return {"histogram": (2, bins), "offsets": (2, bins), "squares": (2,)}

    def compute(self, stack: Stack) -> Arrays:
        floors = (site.source.floor for site in stack.holdings.sites.values())
        floor = max([SMALLEST_COUNT, *floors])
        return stacked([self._at_site(stack.scored[own], floor) for own in stack.by_site()])

    def _at_site(self, rows: Scored, floor: int) -> Arrays:
        """`offsets` sums shares of a bin's width, which can be masked at any scale, and then the
        weights behind them. Fewer than `floor` people add none, lest it give their scores.

        `squares` sums each person's squared weight, for the effective size.
        """
        bins, labels = len(self.edges) - 1, rows.cells % 2
        places = self.edges[1:-1].searchsorted(rows.scores, "right")
        offsets = ((rows.scores - self.edges[places]) / np.diff(self.edges)[places]).clip(0, 1)
        masses, owners, of_people = rows.mass, labels, places
        if rows.subjects is not None:
            people, person = np.unique(2 * rows.subjects + labels, return_inverse=True)
            masses, owners = np.bincount(person, masses), people % 2
            of_people = np.unique(rows.subjects * bins + places) % bins
        told = rows.mass * (np.bincount(of_people, minlength=bins) >= floor)[places]
        sums = {
            "histogram": np.bincount(labels * bins + places, rows.mass, 2 * bins).reshape(2, bins),
            "offsets": np.array([np.bincount(places, one, bins) for one in (told * offsets, told)]),
            "squares": np.bincount(owners, masses**2, 2),
        }
        return {name: values.astype(float) for name, values in sums.items()}

    def fault(self, sums: Arrays, sites: Sequence[str]) -> str | None:
        is_sound = all((values >= 0).all() for values in sums.values()) and sums["squares"].any()
        return None if is_sound else "its histogram of scores does not add up"
