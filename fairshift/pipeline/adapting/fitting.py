"""A file's rule, its frontier, and a rule for each of its sites; or what the file lacks for one."""

from dataclasses import replace

import numpy as np

from fairshift.criteria import Budget, by_rate, can_steer, labels_apart
from fairshift.errors import InputError, listing, pasteable
from fairshift.models.rule import Rule, Scored
from fairshift.pipeline.adapting.rows import FileRows, absent_groups
from fairshift.pipeline.adapting.source import ExistingModel
from fairshift.pipeline.postprocessing import add_own_rules, fit_rules
from fairshift.postprocessing.fitted import FittedRules
from fairshift.postprocessing.goal import Goal
from fairshift.queries.scores import people_behind
from fairshift.runs.file_settings import RuleSettings
from fairshift.sites.cohort import rows_left_out
from fairshift.sites.outputs import are_probabilities, decision_threshold


def fit(source: ExistingModel, rows: FileRows, budget: Budget | None) -> FittedRules:
    settings, scored = rows.settings, rows.scored
    goal = goal_of(source, settings, scored.scores, budget)
    goal = replace(goal, today=_today(source, rows))
    _require_rows(source, rows, budget)
    heads = 0 if scored.memberships is None else scored.memberships.shape[1]
    (rules,) = fit_rules(rows.scoring(rows.rule_groups, by_site=False), [goal], heads)
    shared = rules.shared
    if shared.rows_needed:
        sizes = np.sort(_behind(scored, goal)[shared.steering])
        smallest = ""
        if len(sizes) > 2 and sizes[0] < sizes[-2]:
            smallest = (
                f", give {pasteable('--min-group', sizes[0] + 1)} to leave the smallest group out"
            )
        raise InputError(
            f"{len(scored):,} rows are too few for {budget} to hold with a confidence of "
            f"{goal.confidence:g}. About {shared.rows_needed:,} like them would do. Or loosen the "
            f"budget{smallest}, or give --set confidence=null in place of --confidence."
        )
    if settings.each_site:
        add_own_rules(rows.scoring(rows.rule_groups, by_site=True), [rules], heads)
    return rules


def goal_of(
    source: ExistingModel, settings: RuleSettings, scores: np.ndarray, budget: Budget | None
) -> Goal:
    """A trained model's threshold is a cost, unless its classes were weighted. For a user's own
    scores it is where they decide today, whatever the chance is there."""
    column = source.model.score_column
    if settings.select and not are_probabilities(scores):
        threshold = float(np.median(scores))
    else:
        threshold = decision_threshold(column or "score", scores, settings.threshold)
    return Goal(
        budget=budget,
        threshold=threshold,
        select=settings.select,
        confidence=settings.confidence,
        aim=settings.aim,
        min_group=settings.min_group,
        lottery=bool(settings.lottery),
        calibrate=bool(settings.label),
        cost=None if column or source.origin.class_weight == "balanced" else threshold,
    )


def _today(source: ExistingModel, rows: FileRows) -> Rule | None:
    """The rule of the run that is adapted, if it could stay. It need not fill a capacity."""
    rule = source.rule_for(rows.rule_groups) if source.folder and not rows.settings.select else None
    if rule is None or (rule.lots and source.model.lottery != rows.lottery):
        return None
    if rule.estimates_group:
        return None if rows.scored.memberships is None else rule
    return rule if not rule.cuts or rows.rule_groups == rows.groups else None


def _require_rows(source: ExistingModel, rows: FileRows, budget: Budget | None) -> None:
    settings, scored, group = rows.settings, rows.scored, rows.cohort.group
    least = settings.min_group
    if settings.select:
        needed = max(least, round(1 / min(settings.select, 1 - settings.select)))
        if len(scored) < needed:
            raise InputError(
                f"{len(scored):,} rows are too few to find the threshold that selects "
                f"{settings.select:g} of people. At least {needed:,} would do."
            )
    if budget is None:
        return
    people = people_behind(scored, "dp").sum(1)
    large, unit = people >= least, "people" if settings.subject else "rows"
    if large.sum() < 2:
        absent = absent_groups(source, rows.cohort)
        lower = _lower_min_group(people)
        raise InputError(
            f"A budget needs two groups in '{group.name}' with at least {least} {unit} each. Add "
            f"rows{f' of {listing(absent)}' if absent else ''}{lower}.",
            found=f"Found: {group.counted()}. {rows_left_out(rows.cohort.left_out)}",
        )
    cells = people_behind(scored, budget.criterion)
    steering = cells[can_steer(cells, budget.criterion, least)]
    if (np.count_nonzero(by_rate(steering, budget.criterion), axis=1) < 2).any():
        second = np.sort(cells[large], axis=0)[-2]
        rarer = min(labels_apart(budget.criterion), key=second.__getitem__)
        kind, lower = "positive" if rarer else "negative", ""
        if second[rarer]:
            lower = _lower_min_group(by_rate(cells, budget.criterion).min(0))
        have = f"{least} people with one" if settings.subject else f"{least} of them"
        raise InputError(
            f"The budget {budget} compares the groups' {kind} rows, and fewer than two groups in "
            f"'{group.name}' have {have}. Add rows{lower}. Or limit dp or ratio."
        )


def _behind(rows: Scored, goal: Goal) -> np.ndarray:
    """What `min_group` counts in each group: the people behind its thinnest rate."""
    behind = by_rate(people_behind(rows, goal.criterion), goal.criterion)
    return np.where(behind > 0, behind, behind.max(0)).min(0).astype(int)


def _lower_min_group(sizes: np.ndarray) -> str:
    """The end of a sentence, if two groups have any."""
    second = int(np.sort([0, *sizes])[-2])
    return f", or lower --min-group: {pasteable('--min-group', second)} would do" if second else ""
