"""What the scoring stage hands on: scorers, and the way to ask the sites about them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fairshift.aggregation.aggregator import Aggregator, Connection, Engine
from fairshift.aggregation.gaussian import GaussianSum
from fairshift.aggregation.plain import PlainSum
from fairshift.aggregation.secure import SecureSum
from fairshift.client.host import Host
from fairshift.client.node import Node
from fairshift.encoding.shared import Reading
from fairshift.engines.stacked import StackedEngine
from fairshift.models.rule import Rule
from fairshift.models.trained import NoisyProfile, Trained
from fairshift.plan import Plan
from fairshift.queries.query import Query, Request
from fairshift.runs.privacy import refuse_unmaskable
from fairshift.runs.setup import Setup
from fairshift.settings import Settings
from fairshift.sites.splits import Part, assign_parts, fit_count


def aggregator_over(engine: Engine, plan: Plan) -> Aggregator:
    refuse_unmaskable(plan)
    connection = Connection(engine, plan)
    total = SecureSum(connection) if plan.settings.secure else PlainSum(connection)
    return GaussianSum(total) if plan.settings.epsilon else total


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

    @classmethod
    def at_hand(
        cls, host: Host, sites: list[str], reading: Reading, models: Sequence[Trained]
    ) -> Self:
        """For sites whose rows are in this process. Nothing leaves, so no sum is protected."""
        setup = Setup(
            shared_encoding=host.shared_encoding,
            reading=reading,
            sites=sites,
            held_out=[],
            fingerprints=[],
            counts=host.rows.counts.swapaxes(0, 1)[[host.rows.sites[site] for site in sites]],
        )
        return cls(PlainSum(Connection(StackedEngine(Node(host)), host.plan)), setup, models)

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
