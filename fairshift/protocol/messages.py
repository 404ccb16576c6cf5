"""The engine's three questions as values, for engines that send them to other processes."""

import json
from typing import Any

import numpy as np

from fairshift.encoding.survey import Survey
from fairshift.packing import Record
from fairshift.protocol.questions import Order, Replies


class Question(Record):
    """Without an agreement it asks for surveys; with one and no orders, for counts."""

    plan: str
    """Every setting, as JSON."""
    fits: int = 1
    agreement: str | None = None
    """As JSON, so that a node that has seen it need not read it again."""
    orders: list[Order] = []

    @property
    def settings(self) -> dict[str, Any]:
        return dict(json.loads(self.plan))


class Answer(Record):
    sites: list[str]
    """All that this node serves."""
    nodes: int | None = None
    """How many nodes a simulation has."""
    error: str | None = None
    fingerprint: int | None = None
    """Of a deployed site's rows, which may change during a run."""
    surveys: dict[str, Survey] = {}
    counts: dict[str, np.ndarray] = {}
    replies: dict[int, Replies] = {}
    """By the position of their order."""
    widths: tuple[int, int] = (0, 0)
    """Of the inputs and the representation, where the model is another app's own."""


def narrowed(orders: list[Order], sites: list[str]) -> list[Order]:
    """The orders as they apply to these sites. One that names none of them has no weights."""
    own = set(sites)
    kept = [[site for site in order.sites if site in own] for order in orders]
    return [
        order.model_copy(update={"sites": named} | ({} if named else _NOTHING))
        for order, named in zip(orders, kept, strict=True)
    ]


_NOTHING: dict[str, Any] = {"weights": {}, "instructions": {}}
