"""What has moved since an earlier folder, and what that calls for."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from fairshift.criteria import Budget
from fairshift.encoding.profiles import InputProfile
from fairshift.metrics.moves import JudgedMove
from fairshift.metrics.values import Interval
from fairshift.notices import Message, Notice
from fairshift.results.context import Kind
from fairshift.results.verdict import Gap

LARGE_MOVE = 0.5
"""In standard deviations. An input that has moved so far may have left what the model knows."""
RANKING = "auroc", "balanced_accuracy"

Action = Literal["nothing", "adapt", "train"]
Standing = Literal["kept", "unclear", "broken", "unjudged"]
"""A limit is `unclear` if the gap is over it, perhaps by chance."""


class ScoreDrift(BaseModel):
    """The shares of the scores in the earlier folder's bands."""

    cuts: list[float]
    before: list[float]
    now: list[float]
    stability_index: float


class InheritedLimit(BaseModel):
    """A budget that an earlier folder had, with the terms on which it was judged."""

    budget: str
    min_group: int = 1
    of_rule: bool = False
    each_site: bool = False

    @property
    def parsed(self) -> Budget:
        return Budget.parse(self.budget)


class WatchedLimit(InheritedLimit):
    """The same, on the new rows."""

    standing: Standing
    now: Gap
    site: str | None = None
    """The least fair, where each site has to keep the limit."""


class Figure(BaseModel):
    value: float
    interval: Interval | None = None


class Checkup(BaseModel):
    """The headline metrics of one folder in a chain of audits."""

    name: str | None
    """The folder's. The last is this audit, and has none."""
    rows: int
    metrics: dict[str, Figure]
    """A gap that a budget limits is as that budget judged it."""


class Drift(BaseModel):
    """What has moved since an earlier folder."""

    against: str
    kind: Kind
    rows: int
    held_out: list[str]
    """These three are the earlier folder's."""
    part: Literal["test", "validation"] = "test"
    """Which of its rows are the baseline."""
    moved: bool
    action: Action | None = None
    """None in format 2."""
    limits: list[WatchedLimit] = []
    moves: list[JudgedMove]
    scores: ScoreDrift | None
    notes: list[Message]
    """What was not compared, or not on equal terms."""
    series: list[Checkup] = []
    run: str | None = None
    """The folder of the model at the head of the chain."""
    lacking: list[str] = []
    """Its inputs that the file lacks."""
    capacity: float | None = None
    """The share that its rule is to select."""
    inputs: list[InputProfile] = []
    """Over this audit's rows, for the next."""

    @property
    def model(self) -> str | None:
        """The folder of the `run`, which format 2 did not name apart."""
        return self.run or (None if self.kind == "audit" else self.against)

    @property
    def broken(self) -> list[WatchedLimit]:
        return [one for one in self.limits if one.standing == "broken"]

    @property
    def changed(self) -> list[JudgedMove]:
        return [move for move in self.moves if move.finding == "moved"]

    @property
    def ranks_worse(self) -> bool:
        return any(move.figure in RANKING and move.now < move.before for move in self.changed)

    @property
    def far_inputs(self) -> list[str]:
        inputs = [move for move in self.changed if move.figure.startswith("input_")]
        return list(dict.fromkeys(str(move.of) for move in inputs if move.size >= LARGE_MOVE))

    @property
    def stuck(self) -> list[Notice]:
        """Of the numbers that have moved far, and now have one value."""
        return [
            Notice.of("stuck_input", column=one.name, value=one.mean)
            for one in self.inputs
            if one.name in self.far_inputs and one.mean is not None and not one.cuts
        ]

    @property
    def is_less_fair(self) -> bool:
        """A gap may widen as it likes while the limits that were chosen are kept."""
        if self.limits and all(one.standing == "kept" for one in self.limits):
            return False
        return bool(self.broken or _widened(self.changed))

    @property
    def is_off_capacity(self) -> bool:
        return bool(self.capacity) and any(one.figure == "selection_rate" for one in self.changed)

    def called_for(self) -> Action:
        """A new rule moves decisions, and cannot mend scores that have stopped fitting."""
        is_checked = any(move.figure in RANKING for move in self.moves)
        if self.ranks_worse or (self.far_inputs and not is_checked):
            return "train"
        return "adapt" if self.is_less_fair or self.is_off_capacity else "nothing"


def _widened(moves: Sequence[JudgedMove]) -> bool:
    return any(
        move.now < move.before if move.figure == "impact_ratio" else move.now > move.before
        for move in moves
        if move.figure == "impact_ratio" or move.figure.endswith("_gap")
    )
