"""How a model stands to its fairness budget, as `budget` in metrics.json holds it."""

from typing import Literal, get_args

from pydantic import BaseModel

from fairshift.criteria import Budget
from fairshift.metrics.values import Interval
from fairshift.notices import Message, Notice

Status = Literal["met", "inconclusive", "partial", "missed"]
STATUSES: tuple[Status, ...] = get_args(Status)
"""From the mildest to the gravest."""
Reason = Literal[
    "over_limit",
    "no_better_than_chance",
    "near_constant",
    "refuted",
    "off_capacity",
    "not_applied",
    "left_out",
    "undefined",
    "too_noisy",
    "over_by_chance",
    "not_for_new_rows",
    "too_wide",
    "within_limit",
]
Cause = Literal[
    "one_group",
    "one_label",
    "small_groups",
    "no_negatives",
    "no_positives",
    "fitting_rows",
    "test_rows",
    "noise",
]
"""Why a site has no verdict, or no rule of its own."""
Lack = Literal[
    "rows", "positive_rows", "negative_rows", "people", "positive_people", "negative_people"
]
"""What a group has too few of. People are counted where subjects are named."""
IN_WORDS = Notice.of("verdict")
"""Stands for the verdict's own sentences, in its `summary` and among the warnings."""


class Gap(BaseModel):
    """The budget's gap on some rows. That of a ratio is 1 less the ratio."""

    gap: float | None
    interval: Interval | None
    met: bool
    """An undefined gap does not meet a budget."""
    ratio: float | None = None
    undefined: Message | None = None
    rows: int | None = None
    selection_rate: float | None = None
    near_constant: bool = False
    """Never with a capacity, which excuses a model that selects few."""
    off_capacity: bool = False
    unmeasured: list[str] = []
    """Groups that the limit covers, and for which these rows give no rate."""


class LeftOut(BaseModel):
    """A group that the limit does not cover."""

    group: str
    lacks: Lack
    counted: bool
    """Whether it counts in the gap even so, by the rates that it has."""
    gap: float | None
    """With this group too. None if its rate cannot be measured."""
    within: bool
    """Whether its measured rate lies within the limit all the same. Never so under noise."""


class SiteVerdict(BaseModel):
    own_rule: bool
    held_out: bool
    met: bool | None
    """On the rows behind its own rule, or else on its test rows. None if it cannot be judged."""
    refuted: bool
    selection: Gap | None
    test: Gap
    """On its validation rows, if other sites are held out."""
    cause: Cause | None = None
    no_better_than_chance: bool = False
    left_out: list[LeftOut] = []


class Pair(Gap):
    groups: tuple[str, str]
    refuted: bool = False


class Breaches(BaseModel):
    """Which groups make the gap."""

    among_large: Gap | None
    compared: int
    over: int
    """How many pairs of large groups were compared, and miss the limit."""
    pairs: list[Pair]
    """The widest of those."""
    small: list[Pair]
    """Each small group, with the one that it differs from most."""


class Cost(BaseModel):
    """What the limit costs. Without labels, only the share of decisions that it changes."""

    accuracy: float | None = None
    unlimited_accuracy: float | None = None
    constant_accuracy: float | None = None
    """That of the majority-class baseline."""
    changed: float | None = None


class Findings(BaseModel):
    """All that was measured against a budget."""

    criterion: str
    limit: float
    test: Gap
    selection: Gap | None = None
    """On the rows that fitted the rule or chose the model. An audit has none."""
    no_better_than_chance: bool = False
    small_groups: list[str]
    left_out_groups: list[str] = []
    """Those under `min_group`."""
    left_out: list[LeftOut] = []
    each_site: bool = False
    sites: dict[str, SiteVerdict] = {}
    unjudged_sites: list[str] = []
    """Under `each_site`, those that trained and have no rule of their own."""
    noise: float | None = None
    """How far privacy noise alone moves the gap on the fitting rows, or on an audit's."""
    breaches: Breaches | None = None
    cost: Cost | None = None

    @property
    def budget(self) -> Budget:
        return Budget.parse(f"{self.criterion}={self.limit:.12f}")


class Verdict(Findings):
    """The findings, and what follows from them."""

    status: Status
    reason: Reason
    where: list[str]
    """The sites to which the reason applies, the gravest first. Empty if it is all the rows."""
    rows_needed: int | None
    """About how many rows would settle an inconclusive verdict, at the first of those. For `adapt`
    and `repair`, it is with a confidence, and None if these rows would do."""
    met: bool
    """Whether the limit holds on the rows that fitted the rule, by decisions that are of use."""
    refuted: bool = False
    """Whether it holds there, and held-out rows clearly miss it."""
    summary: Message

    @property
    def gravity(self) -> tuple[bool, int]:
        return not self.met, STATUSES.index(self.status)
