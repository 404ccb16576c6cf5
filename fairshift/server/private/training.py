"""The course of a private run, and how it shares out its epsilon."""

import time
from dataclasses import dataclass

import numpy as np

from fairshift.aggregation.accountant import Accountant, cost_of, epsilon_of
from fairshift.metrics.noisy import NoisyTally, without_negatives
from fairshift.models.architecture import Architecture
from fairshift.models.effects import Effects
from fairshift.plan import Plan
from fairshift.protocol.answers import Engine
from fairshift.protocol.releases import Scorer, Scores
from fairshift.runs.journal import Journal, Line
from fairshift.runs.results import Trained
from fairshift.runs.setup import Setup
from fairshift.server.private.asker import Ask, Asker, Progress
from fairshift.server.private.inputs import Inputs, affordable_bins, read_spread, spread_question
from fairshift.server.private.ruling import RuleFitter
from fairshift.server.private.scorer import Learner, Reach
from fairshift.sites.splits import Part, assign_parts
from fairshift.strategies.federation import Federation
from fairshift.strategies.rule import DecisionRule

COUNTS, INPUTS, RULE = 0.02, 0.08, 0.2
"""Shares of the cost that epsilon allows. Training gets what they leave."""
GROUP_HEAD = 0.2
"""The share of training's cost that goes to estimating the group, where a rule needs that."""
SET_ASIDE_FOR_RULE = 0.8
"""With a confidence, the rule's share. Its rows do not train, so their cost is their own."""
TRAIN = [Part.TRAIN]


@dataclass(frozen=True)
class Outcome:
    asker: Asker
    model: Trained
    scorer: Scorer
    reach: Reach
    counts: np.ndarray
    """Of the training rows, by (group, label), with noise."""
    checked: NoisyTally | None
    """What a rule decides on the rows that fitted it."""
    at_the_ends: list[str]


def train_privately(engine: Engine, plan: Plan, setup: Setup, journal: Journal) -> Outcome:
    settings, method = plan.settings, plan.method
    assert settings.epsilon
    progress = Progress(accountant=Accountant(allowed=cost_of(settings.epsilon, settings.delta)))
    progress = Progress.model_validate(journal.state or progress)
    asker = Asker(engine, settings, setup, setup.shared_encoding, progress, journal)
    asker.check_ready()
    # The run's name must outlive a kill, or the ledgers would take the rest for another run.
    journal.save(progress)

    confident = isinstance(method, DecisionRule) and method.confidence
    training = 1 - COUNTS - INPUTS - RULE * (isinstance(method, DecisionRule) and not confident)
    counts, inputs = _statistics(asker, training)
    asker.shared_encoding = setup.shared_encoding.model_copy(
        update={"encodings": [inputs.encoding]}
    )
    scorer = _train_scorer(asker, plan, inputs, counts, training)
    if settings.class_weight == "balanced" and not method.keeps_calibration:
        scorer.label[0] -= np.diff(np.log(counts.sum(0)))
    reach, shape = Reach.of(scorer.label, inputs), Architecture.for_run(plan, asker.shared_encoding)
    weights = Effects(inputs.encoding).as_weights(scorer.label, scorer.group, shape)
    model, checked = Trained(weights=weights, chosen=settings.rounds), None
    if isinstance(method, DecisionRule):
        groups = setup.shared_encoding.groups
        federation = Federation(settings, setup.sites, groups, counts[None], inputs.encoding, 1)
        parts = [Part.VALIDATION] if confident else [Part.TRAIN, Part.VALIDATION]
        rows = counts * part_shares(asker)[parts].sum() / part_shares(asker)[Part.TRAIN]
        goal, share = (
            method.goal(federation, setup.adverse),
            SET_ASIDE_FOR_RULE if confident else RULE,
        )
        model.ruling, checked = RuleFitter(asker, goal, scorer, reach, rows, parts, share).fit()
    return Outcome(asker, model, scorer, reach, counts, checked, inputs.at_the_ends)


def part_shares(asker: Asker) -> np.ndarray:
    """Of a training site's rows, on average."""
    parts = assign_parts(np.arange(4000), asker.settings, 0)
    return np.bincount(parts, minlength=len(Part)) / len(parts)


def _statistics(asker: Asker, training: float) -> tuple[np.ndarray, Inputs]:
    """The training rows by (group, label), and how their inputs are spread."""
    (grid,), groups = asker.shared_encoding.encodings, len(asker.shared_encoding.groups)
    nothing = Scorer(label=np.zeros((len(Effects(grid)), 1)))

    def census(groups: int) -> Ask:
        wanted = Scores(scorer=nothing, cells=(groups, 2), edges=np.zeros((groups, 0)))
        return Ask(wanted, TRAIN, COUNTS / 2)

    by_label, by_cell = asker.once("counts", "cells", census(1), census(groups))
    (spread,) = asker.once("inputs", "spread", Ask(spread_question(grid), TRAIN, INPUTS))
    # Both tell each label's rows, and are weighed by their precision.
    labels = (groups * by_label.values.ravel() + by_cell.values.sum((0, 2))) / (groups + 1)
    labels = labels.clip(max(by_label.spread, 1))
    counts = np.column_stack(list(map(without_negatives, by_cell.values[..., 0].T, labels)))
    rows = labels.sum()
    bins = affordable_bins(asker.settings.bins, rows, asker.spread(training), len(grid.names))
    return counts.clip(0.5), read_spread(grid, spread.values, spread.spread, rows, bins)


def _train_scorer(
    asker: Asker, plan: Plan, inputs: Inputs, counts: np.ndarray, share: float
) -> Scorer:
    settings, progress = plan.settings, asker.progress
    for_group = share * GROUP_HEAD * plan.method.estimates_group(settings)
    shares = {"label": share - for_group} | ({"group": for_group} if for_group else {})
    learners = [Learner("label", inputs, counts.sum(0), asker.spread(shares["label"]))]
    if for_group:
        learners.append(Learner("group", inputs, counts.sum(1), asker.spread(for_group)))
    descents = progress.descents = progress.descents or [one.start for one in learners]
    while progress.round < settings.rounds:
        began = time.perf_counter()
        asks = [
            Ask(one.question(own.weights), TRAIN, shares[one.of] / settings.rounds)
            for one, own in zip(learners, descents, strict=True)
        ]
        answers = asker.ask("training", str(progress.round + 1), *asks)
        progress.round += 1
        descents[:] = [
            own.stepped(one.change(own.weights, answer.values), progress.round)
            for one, own, answer in zip(learners, descents, answers, strict=True)
        ]
        line: Line = {
            "round": progress.round,
            "of": settings.rounds,
            "loss": None,
            "epsilon": epsilon_of(progress.accountant.cost, settings.delta),
            "sites": asker.setup.members or len(asker.sites(TRAIN)),
            "left_out": {},
            "seconds": round(time.perf_counter() - began, 6),
        }
        asker.journal.record(line, progress)
    label, *group = (one.effects(own.mean) for one, own in zip(learners, descents, strict=True))
    return Scorer(label=label, group=next(iter(group), None))
