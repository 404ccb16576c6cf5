"""The round loop."""

import pkgutil
import time
from typing import Protocol

from fairshift.aggregation.aggregator import Aggregator
from fairshift.aggregation.estimate import DIVERGED, Estimate, describe_absences
from fairshift.errors import RunError
from fairshift.methods import how_to_go_on
from fairshift.models.architecture import Architecture
from fairshift.models.trained import Trained
from fairshift.plan import Plan
from fairshift.queries.query import Request
from fairshift.runs.journal import Journal, Line
from fairshift.runs.setup import Setup
from fairshift.scorers import KINDS
from fairshift.settings import Settings


class Trainer(Protocol):
    """The server's side of training one kind of scorer, for every fit of a run."""

    def __init__(self, aggregator: Aggregator, plan: Plan, setup: Setup) -> None:
        """Asks nothing yet, but meets whatever would stop the first round."""

    def begin(self, stored: object) -> int:
        """Goes on from a stored `progress`, or else from None. Returns the rounds that are done."""

    @property
    def progress(self) -> object:
        """All that a checkpoint needs."""

    def requests(self) -> list[Request]:
        """Those of the next round."""

    def absorb(self, estimates: list[Estimate]) -> Line:
        """Ends the round. Returns its `loss`, and whatever else the history is to say of it."""

    def models(self) -> list[Trained]:
        """One for each fit."""


def trainer_for(aggregator: Aggregator, plan: Plan, setup: Setup) -> Trainer:
    kind = KINDS[Architecture.for_run(plan, setup.shared_encoding).kind]
    return pkgutil.resolve_name(kind.trainer)(aggregator, plan, setup)


def train_federated(
    aggregator: Aggregator, plan: Plan, setup: Setup, journal: Journal
) -> list[Trained]:
    trainer, rounds = trainer_for(aggregator, plan, setup), plan.settings.rounds
    for round_number in range(trainer.begin(journal.state) + 1, rounds + 1):
        began = time.perf_counter()
        estimates = aggregator.sum(trainer.requests())
        line: Line = {"round": round_number, "of": rounds} | trainer.absorb(estimates)
        line.setdefault("sites", len(estimates[0].sites))
        line["left_out"] = {site: why for one in estimates for site, why in one.left_out.items()}
        line["seconds"] = round(time.perf_counter() - began, 6)
        journal.record(line, trainer.progress)
    return trainer.models()


def require_enough(estimate: Estimate, settings: Settings, rounds_done: int) -> None:
    asked = len(estimate.sites) + len(estimate.left_out)
    needed = min(settings.min_sites or asked // 2 + 1, asked)
    if len(estimate.sites) < needed:
        diverged = DIVERGED in estimate.left_out.values()
        raise RunError(
            f"After round {rounds_done}, {len(estimate.sites)} of {asked} sites gave "
            f"a usable reply, and min_sites is {needed}. Left out: "
            f"{describe_absences(estimate.left_out)}. "
            + (
                "Try a lower learning_rate."
                if diverged
                else f"{how_to_go_on(settings).capitalize()}."
            )
        )
