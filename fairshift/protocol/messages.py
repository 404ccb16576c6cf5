"""What travels between the server and a node, in the engines that have nodes."""

import json
from functools import lru_cache
from typing import Any

import numpy as np

from fairshift.aggregation.fixed_point import Shapes
from fairshift.encoding.shared import SharedEncoding
from fairshift.encoding.statistics import SiteStatistics
from fairshift.packing import Record
from fairshift.protocol.answers import Answer
from fairshift.protocol.questions import Question
from fairshift.protocol.sealed import COUNTS, Call, Sealed
from fairshift.settings import Roles
from fairshift.sites.splits import Part


class ToNode(Record):
    """Without an agreement it asks for surveys; with one and no questions, for counts."""

    plan: str
    """Every setting, as JSON."""
    fits: int = 1
    shared_encoding: str | None = None
    """As JSON, so that a node that has seen it need not read it again."""
    questions: list[Question] = []
    call: Call | None = None
    """In a secure run."""

    @property
    def settings(self) -> dict[str, Any]:
        return dict(json.loads(self.plan))

    @property
    def agreed(self) -> SharedEncoding:
        return _agreement(self.shared_encoding or "")

    def masked_terms(self, roles: Roles) -> Shapes:
        """The shape of each term in a masked reply. It follows from the message alone."""
        if self.call and self.call.form:
            return self.call.form.shapes(roles)
        if not self.questions:
            return {COUNTS: (len(self.agreed.encodings), len(Part), len(self.agreed.all_groups), 2)}
        return {
            f"{at}/{name}": shape
            for at, question in enumerate(self.questions)
            for name, shape in question.terms.items()
        }


class FromNode(Record):
    sites: list[str]
    """All that this node serves."""
    nodes: int | None = None
    """How many nodes a simulation has."""
    error: str | None = None
    fingerprint: int | None = None
    """Of a deployed site's rows, which may change during a run."""
    per_site: dict[str, SiteStatistics] = {}
    counts: dict[str, np.ndarray] = {}
    answers: dict[int, Answer] = {}
    """By the position of their question."""
    sealed: dict[str, Sealed] = {}
    """In a secure run, this takes the place of the four fields above."""
    own_model: tuple[int, int, list[str]] | None = None
    """Where it is another app's: the widths of its inputs and representation, and its buffers."""


@lru_cache(maxsize=1)
def _agreement(text: str) -> SharedEncoding:
    return SharedEncoding.model_validate_json(text)
