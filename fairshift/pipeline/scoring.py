"""What the scoring stage hands on: scorers, and the way to ask the sites about them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairshift.aggregation.aggregator import Aggregator
from fairshift.aggregation.gaussian import GaussianSum
from fairshift.models.rule import Rule
from fairshift.models.trained import NoisyProfile, Trained
from fairshift.queries.query import Query, Request
from fairshift.runs.setup import Setup
from fairshift.settings import Settings
from fairshift.sites.splits import Part, assign_parts, fit_count


@dataclass(frozen=True)
class Scoring:
    aggregator: Aggregator
    setup: Setup
    models: Sequence[Trained]
    """One for each fit."""
    given_scores: np.ndarray | None = None
    """If nothing was trained: every row's, or typical ones. All rows are then test rows."""
    pseudo_labels: Rule | None = None
    """As in a `Request`, for rows that have no labels."""

    @property
    def settings(self) -> Settings:
        return self.aggregator.connection.settings

    @property
    def tested_fits(self) -> int:
        """After cross-validation, one more fit is of all rows."""
        return fit_count(self.settings, final_fit=False)

    @property
    def private(self) -> tuple[GaussianSum, NoisyProfile] | None:
        if isinstance(self.aggregator, GaussianSum) and (profile := self.models[0].profile):
            return self.aggregator, profile
        return None

    def request(
        self, fold: int, parts: list[Part], *queries: Query, sites: list[str] | None = None
    ) -> Request:
        """By default, to the sites that can have rows in the first of these parts."""
        model = self.models[fold]
        return Request(
            queries=list(queries),
            sites=self.setup.sites_with(parts[0]) if sites is None else sites,
            parts=parts,
            fold=fold,
            groups=len(self.setup.shared_encoding.all_groups),
            weights=model.profile.effects if model.profile else model.weights,
            pseudo_labels=self.pseudo_labels,
        )

    def part_shares(self) -> np.ndarray:
        """Of a training site's rows, on average."""
        parts = assign_parts(np.arange(4000), self.settings, 0)
        return np.bincount(parts, minlength=len(Part)) / len(parts)
