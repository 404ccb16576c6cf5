"""All that `evaluate` judges from: sums of rows, and what they were measured on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from fairshift.criteria import Budget, Criterion
from fairshift.explaining.swaps import Swap
from fairshift.metrics.compute import Outputs, Ranking
from fairshift.metrics.tally import Tally
from fairshift.models.rule import Rule
from fairshift.notices import Message
from fairshift.packing import Arrays
from fairshift.postprocessing.fitted import FittedRules
from fairshift.results.context import Data, Kind, Origin, Privacy


@dataclass(frozen=True)
class Tallies:
    """One part's rows. Under differential privacy, each tally is a `NoisyTally`."""

    total: Tally
    sites: Mapping[str, Tally] = field(default_factory=dict)
    """Empty where only the total is known."""
    ranking: Ranking | None = None
    """For the AUROC, where there is a better source than the tally's histogram, or no other."""
    site_rankings: Mapping[str, Ranking] = field(default_factory=dict)

    @classmethod
    def of(cls, sites: Mapping[str, Tally], *, by_site: bool = True) -> Self:
        return cls(Tally.sum(sites.values()), sites if by_site else {})


class NoisyTraining(NamedTuple):
    """What differentially private training learnt of its rows, from noisy sums."""

    rows: float
    """In all parts."""
    rarer_rows: float
    """The training rows of the rarer label."""
    noise_std: float
    """Of a count on which the whole privacy budget is spent."""
    at_the_ends: Sequence[str]
    """Columns that lie almost wholly at the ends of the schema's range."""


@dataclass(frozen=True)
class Training:
    """How a run's scorer was trained."""

    chosen: list[int]
    """Each fit's round or epoch."""
    pooled_rows: bool = False
    folds: int | None = None
    compiled: bool = False
    calibrated: bool = True
    noisy: NoisyTraining | None = None


@dataclass(frozen=True, kw_only=True)
class Measured:
    """The sums that the sites gave of a scorer and its rules."""

    test: Tallies
    """The rows that the metrics are of. `adapt` and `repair` give those that fitted the rule."""
    validation: Tallies | None = None
    missing: Mapping[str, str] = field(default_factory=dict)
    """The sites that did not answer, each with the reason."""
    fitted: Sequence[Tally] = ()
    """For each fit, the rows on which its rule was fitted or its model chosen."""
    fitted_at: Mapping[str, Sequence[Tally]] = field(default_factory=dict)
    """The same at each site, for the fits in which it has a rule of its own."""
    headcounts: Mapping[str, np.ndarray] = field(default_factory=dict)
    """As an `Evidence`'s `counts`, in people. They serve a rule, if subjects are named."""
    alternatives: Sequence[Arrays] = ()
    """For each tested fit, the test rows' answer to its rules' `alternatives`."""
    changes: Sequence[Arrays] = ()
    """For each tested fit, the test rows' answer to a `ChangeQuery`."""
    final_fit: Tally | None = None
    """After cross-validation, what the model that is saved decides on its own rows."""
    importance: tuple[list[Swap], Arrays] | None = None


@dataclass(frozen=True, kw_only=True)
class Evidence(Measured):
    """What a run, an audit, an adaptation or a repair measured. It holds no judgement."""

    kind: Kind
    data: Data
    sensitive: Sequence[str]
    groups: list[str]
    """In the order of every tally."""
    criterion: Criterion | None = None
    """The gap to lead with. By default, the budget's."""
    budget: Budget | None = None
    capacity: float | None = None
    """The share to select, where training fills it and no rule does."""
    other_budgets: Sequence[Budget] = ()
    """An audit may have several."""
    top: float | None = None
    """The share of the ranking that an audit takes for selected."""
    reference: str | None = None
    """The group that the impact ratios are over."""
    adverse: bool = False
    """Whether the positive label is the unfavourable one."""
    min_group: int = 1

    labelled: bool = True
    """Without labels, a row's label in a tally is its decision under no limit."""
    outputs: Outputs = "probabilities"
    """What the model gives. Scores on another scale are tallied by their rank."""
    score_masses: tuple[np.ndarray, np.ndarray] | None = None
    """The distinct scores on their own scale, and the weight at each, if they are known."""
    attributes: Mapping[str, Mapping[str, list[int]]] = field(default_factory=dict)
    """Where groups are intersections: by column and value, the groups that have that value."""
    held_out: Sequence[str] = ()
    too_many_sites: bool = False
    """For metrics of their own."""

    rules: Sequence[FittedRules] = ()
    """One for each fit, or none."""
    counts: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Each site's training and validation rows by (group, label), which decide the groups that
    are large enough to count. Without them, the test rows decide."""
    with_own_rules: Tally | None = None
    """The total of the test rows, as rules that stay at their sites decide them."""
    source_rule: Rule | None = None
    """That of the run which is adapted, for these groups. None if its sites have their own."""
    lottery: str | None = None
    """The column whose values split ties."""
    changed: float | None = None
    """The share of decisions that differ from those under no limit."""

    method: str | None = None
    training: Training | None = None
    origin: Origin | None = None
    absent_groups: Sequence[str] = ()
    """Those that an adapted model has seen, and these rows lack."""
    on_training_rows: bool = False
    """Whether a new rule was fitted on rows that trained its scorer."""
    privacy: Privacy | None = None
    warnings: Sequence[Message] = ()
    """From reading the data."""

    @property
    def select(self) -> float | None:
        """The share of people that the rule is to select."""
        return self.rules[0].goal.select if self.rules else self.capacity
