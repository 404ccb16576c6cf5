"""What travels between the server and a node."""

import json
import pkgutil
from collections.abc import Collection
from importlib import import_module
from typing import Self

import numpy as np

import fairshift.postprocessing.own
import fairshift.queries
from fairshift.aggregation.delivery import Delivery
from fairshift.aggregation.estimate import Estimate
from fairshift.aggregation.masks import Offer
from fairshift.encoding.statistics import SiteStatistics
from fairshift.packing import Arrays, Record, Shapes
from fairshift.queries.columns import SiteNames
from fairshift.queries.query import Request, Value

# Importing a query installs it. Those for a site's own rule live with the rule fitter, above.
for module in pkgutil.iter_modules(fairshift.queries.__path__, "fairshift.queries."):
    import_module(module.name)

SiteStates = dict[str, Arrays]
"""What a method keeps at the sites, by "fold/site"."""


class Masking(Record):
    """What secure aggregation adds to a message."""

    run: str
    sequence: int = 0
    """At 0 it asks for an offer. Each later one is masked, and answered once."""
    offers: dict[str, Offer] = {}


class Masked(Record):
    """At first an offer, with names if there are to be column statistics. After that, words."""

    offer: Offer | None = None
    names: SiteNames | None = None
    words: np.ndarray | None = None
    refusal: str | None = None
    """Why there are no words."""


class ToNode(Record):
    """Without requests it asks who is there, and for their column statistics for so many `fits`."""

    plan: str
    """Every setting, as JSON."""
    fits: int = 0
    shared_encoding: str | None = None
    """As JSON, so that a node that has seen it need not read it again."""
    requests: list[Request] = []
    masking: Masking | None = None
    site_states: SiteStates = {}
    """A simulated site has no folder, so its state travels."""
    delivery: Delivery | None = None

    @property
    def settings(self) -> dict[str, object]:
        return dict(json.loads(self.plan))

    @property
    def masked_shapes(self) -> Shapes:
        """Of the arrays in a masked reply. They follow from the message alone."""
        return flattened([request.shapes for request in self.requests])

    def among(self, served: Collection[str]) -> Self:
        """As it goes to a node that serves these sites. Masks need every node to hear the same."""
        requests = self.requests if self.masking else [one.among(served) for one in self.requests]
        states = {key: own for key, own in self.site_states.items() if site_of(key) in served}
        return self.model_copy(update={"requests": requests, "site_states": states})


class FromNode(Record):
    sites: list[str]
    """All that this node serves."""
    nodes: int | None = None
    """How many nodes a simulation has."""
    error: str | None = None
    fingerprint: int | None = None
    """Of a deployed site's rows, which may change during a run."""
    statistics: dict[str, SiteStatistics] = {}
    estimates: dict[int, Estimate] = {}
    """By the position of their request."""
    masked: dict[str, Masked] = {}
    """Under secure aggregation, this takes the place of the three fields above."""
    site_states: SiteStates = {}
    own_model: tuple[int, int, list[str], np.ndarray] | None = None
    """Where it is another app's: its widths of inputs and representation, buffers and counts."""


def site_of(state_key: str) -> str:
    return state_key.partition("/")[2]


def flattened(by_request: list[list[dict[str, Value]]]) -> dict[str, Value]:
    """Under names that also tell the request and the query."""
    return {
        f"{request}/{query}/{name}": value
        for request, by_query in enumerate(by_request)
        for query, values in enumerate(by_query)
        for name, value in values.items()
    }
