"""What travels between the server and a node, in the engines that have nodes."""

import json
from typing import Any

import numpy as np

from fairshift.encoding.survey import Survey
from fairshift.packing import Record
from fairshift.protocol.answers import Answer
from fairshift.protocol.questions import Question


class ToNode(Record):
    """Without an agreement it asks for surveys; with one and no questions, for counts."""

    plan: str
    """Every setting, as JSON."""
    fits: int = 1
    agreement: str | None = None
    """As JSON, so that a node that has seen it need not read it again."""
    questions: list[Question] = []

    @property
    def settings(self) -> dict[str, Any]:
        return dict(json.loads(self.plan))


class FromNode(Record):
    sites: list[str]
    """All that this node serves."""
    nodes: int | None = None
    """How many nodes a simulation has."""
    error: str | None = None
    fingerprint: int | None = None
    """Of a deployed site's rows, which may change during a run."""
    surveys: dict[str, Survey] = {}
    counts: dict[str, np.ndarray] = {}
    answers: dict[int, Answer] = {}
    """By the position of their question."""
    own_model: tuple[int, int, list[str]] | None = None
    """Where it is another app's: the widths of its inputs and representation, and its buffers."""
