"""fairshift's methods inside another Flower app, with that app's own model and rows."""

import json
import os
from collections.abc import Iterable
from logging import INFO, WARNING
from typing import Any

import numpy as np
import torch
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, MetricRecord
from flwr.common import log
from flwr.serverapp import Grid, strategy

from fairshift.aggregation.estimate import Estimate, describe_absences
from fairshift.aggregation.messages import ToNode
from fairshift.aggregation.plain import totals
from fairshift.aggregation.wire import from_content, to_content
from fairshift.client.array_site import ArraySite
from fairshift.client.site_states import States
from fairshift.encoding.inputs import Encoding
from fairshift.engines.simulation import FlowerEngine
from fairshift.errors import InputError
from fairshift.metrics.compute import headline
from fairshift.plan import SHARED, resolve
from fairshift.queries.query import Request
from fairshift.server.fit import Fit
from fairshift.settings import Roles
from fairshift.sites.splits import SEEN_PARTS
from fairshift.strategies.fedavg import FedAvg
from fairshift.strategies.federation import Federation
from fairshift.strategies.needs import Needs

__all__ = ["Strategy", "train_site"]
_STATE = "fairshift"
_OF_WHOLE_RUNS = {
    *Roles.model_fields,
    *("drop", "categorical", "bins", "backbone", "folds", "hold_out", "secure", "epsilon"),
}
"""The app reads, splits and sends its own rows."""


class Strategy(strategy.Strategy):
    """A federated method as a Flower strategy.

    Each round's train metrics are of the model that went out, over the sites' rows. The last
    model is returned, with one threshold.

    Args:
        sites: How many nodes to wait for.
        groups: How many groups there are.
        **settings: The training keys of docs/settings.md, and the method's own.
    """

    def __init__(self, *, sites: int, groups: int = 2, **settings: Any) -> None:
        # The model is the app's own, like a user's encoder, and its inputs are encoded already.
        own = {"encoder": "own", "shared.bins": 0}
        self._sites, self._groups, self._settings = sites, groups, own | settings
        self._plan = resolve(self._settings | {"data": os.devnull})
        method = self._plan.method
        if self._plan.rule or not isinstance(method, FedAvg) or Needs.of(method).histograms:
            what = "A decision rule" if self._plan.rule else self._plan.settings.method
            raise InputError(f"{what} runs only with `fairshift train`.")
        shared = settings.keys() - type(method).model_fields.keys()
        if idle := [
            key for key in shared if key.removeprefix(SHARED) in _OF_WHOLE_RUNS and settings[key]
        ]:
            raise InputError(f"{idle[0]} works only with `fairshift train` and `fairshift deploy`.")

    def start(  # type: ignore[override]
        self, grid: Grid, initial_arrays: ArrayRecord, num_rounds: int = 3, **options: Any
    ) -> strategy.Result:
        """Waits for the sites, then trains for `num_rounds`, as any Flower strategy does."""
        self._plan = resolve(self._settings | {"data": os.devnull, "rounds": num_rounds})
        self._engine = FlowerEngine(grid, self._plan.settings.round_timeout)
        self._greeting = ToNode(plan=json.dumps(self._plan.flat()))
        self._fit = self._meet_sites()
        self._fit.open(self._total)
        for warning in self._fit.warnings:
            log(WARNING, warning)
        return super().start(grid, initial_arrays, num_rounds, **options)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self._fit.progress.weights = {name: array.numpy() for name, array in arrays.items()}
        self._request = self._fit.training_request()
        self._request.parts = SEEN_PARTS
        sent = self._greeting.model_copy(update={"requests": [self._request]})
        return self._engine.messages(sent, "train")

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        (answer,) = totals([self._request], self._engine.read(replies), self._engine.failures)
        if answer.left_out:
            log(WARNING, "Left out: %s", describe_absences(answer.left_out))
        figures = headline(self._fit.absorb(answer).train)
        weights = {name: torch.tensor(value) for name, value in self._fit.progress.weights.items()}
        defined = {name: value for name, value in figures.items() if value is not None}
        return ArrayRecord(weights), MetricRecord({**defined})

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return []

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        return None

    def summary(self) -> None:
        log(INFO, "\t└──> %r", self._plan.method)

    def _total(self, request: Request) -> Estimate:
        sent = self._greeting.model_copy(update={"requests": [request]})
        replies = self._engine.replies_to(self._engine.messages(sent, "train"))
        return totals([request], replies, self._engine.failures)[0]

    def _meet_sites(self) -> Fit:
        answers = self._engine.greet(self._greeting, "train", nodes=self._sites)
        by_site = {one.sites[0]: one.own_model[-1] for one in answers if one.own_model}
        if len(by_site) < len(answers):
            raise InputError("Two nodes have the same site name. Give each its own.")
        if max(map(len, by_site.values())) > self._groups:
            raise InputError(f"A site has more than {self._groups} groups. Raise `groups`.")
        counts = [np.pad(own, [(0, self._groups - len(own)), (0, 0)]) for own in by_site.values()]
        assert answers[0].own_model and isinstance(self._plan.method, FedAvg)
        inputs, representation, buffers, _ = answers[0].own_model
        federation = Federation(
            settings=self._plan.settings,
            sites=sorted(by_site),
            groups=[str(group) for group in range(self._groups)],
            counts=np.array(counts)[np.argsort(list(by_site))],
            encoding=Encoding.standard(inputs),
            representation_width=representation,
        )
        return Fit(self._plan.method, federation, {}, buffers, deployed=True)


def train_site(
    message: Message,
    model: torch.nn.Module,
    *,
    site: str,
    inputs: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    context: Context | None = None,
) -> Message:
    """The reply to a `Strategy`'s message, for a ClientApp's train function to return.

    Args:
        message: What that function was given.
        model: It has two modules, `encoder` and `head`, and the head gives one logit a row.
        site: This site's name, which no other may have.
        inputs: Standardised numbers, as (row, column).
        labels: 0 or 1 for each row.
        groups: Each row's group. They count from 0, alike at every site.
        context: The ClientApp's, for a method that keeps a state at each site.
    """
    rows = ArraySite(site, np.asarray(inputs), np.asarray(labels), np.asarray(groups))
    key = f"0/{site}"
    kept = context.state.array_records.get(_STATE, ArrayRecord()) if context else ArrayRecord()
    states = States({key: {name: array.numpy() for name, array in kept.items()}})
    answer = rows.answer(from_content(message.content, ToNode), model, states)
    if states.changed:
        if not context:
            raise InputError("This method keeps a state at each site. Give train_site the context.")
        arrays = states.changed[key].items()
        context.state[_STATE] = ArrayRecord({name: Array(array) for name, array in arrays})
    return Message(to_content(answer), reply_to=message)
