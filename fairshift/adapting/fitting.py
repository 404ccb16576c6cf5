"""A file's rule, its frontier, and a rule for each of its sites; or what the file lacks for one."""

from dataclasses import replace

import numpy as np

from fairshift.adapting.rows import Rows
from fairshift.adapting.source import Source
from fairshift.auditing.outputs import are_probabilities, decision_threshold
from fairshift.criteria import Budget, by_rate
from fairshift.errors import InputError, listing, pasteable
from fairshift.models.rule import decide_by_site
from fairshift.postprocessing.fitted import FittedRules
from fairshift.postprocessing.goal import Goal
from fairshift.postprocessing.own import OwnRule
from fairshift.postprocessing.search import fit_frontier, fit_rule
from fairshift.sites.cohort import rows_left_out
from fairshift.tables.columns import Column


def fit(source: Source, rows: Rows, budget: Budget | None) -> FittedRules:
    settings, scored, goal = rows.settings, rows.scored, _goal(source, rows, budget)
    _require_rows(rows, budget)
    shared = fit_rule(scored, goal)
    if shared.rows_needed:
        sizes = np.sort(np.bincount(scored.groups)[shared.steering])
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
    ruling = FittedRules(shared=shared, parts=[], goal=goal, each_site=settings.each_site)
    ruling.frontier = fit_frontier(scored, goal)
    if settings.each_site and (site := rows.cohort.site):
        heads = 0 if scored.memberships is None else scored.memberships.shape[1]
        asked = OwnRule.of(replace(goal, fallback=shared.rule), heads)
        for name, own in zip(site.spellings, _rows_by_value(site), strict=True):
            if fitted := asked.read(asked.answer(scored[own]), shared):
                ruling.sites[name] = fitted
    return ruling


def decide(rows: Rows, ruling: FittedRules) -> np.ndarray:
    scored, site, shared = rows.scored, rows.cohort.site, ruling.shared.rule
    if not (site and ruling.each_site):
        return scored.decided(shared)
    own = ruling.site_rules
    rules = [own.get(name, shared) for name in site.spellings]
    return decide_by_site(rules, site.codes, scored.scores, scored.groups, scored.memberships)


def _goal(source: Source, rows: Rows, budget: Budget | None) -> Goal:
    """A trained model's threshold is a cost, unless its classes were weighted. For a user's own
    scores it is where they decide today, whatever the chance is there."""
    settings, scores, column = rows.settings, rows.scored.scores, source.model.score_column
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
        calibrate=rows.cohort.labelled,
        cost=None if column or source.origin.class_weight == "balanced" else threshold,
    )


def _require_rows(rows: Rows, budget: Budget | None) -> None:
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
    cells = scored.by_cell(np.ones(len(scored)))
    large = cells.sum(1) >= least
    if large.sum() < 2:
        absent = [name for name, count in zip(rows.groups, cells.sum(1), strict=True) if not count]
        second = int(np.sort([0, *cells.sum(1)])[-2])
        lower = (
            f", or lower --min-group: {pasteable('--min-group', second)} would do" if second else ""
        )
        raise InputError(
            f"A budget needs two groups in '{group.name}' with at least {least} rows each. Add "
            f"rows{f' of {listing(absent)}' if absent else ''}{lower}.",
            found=f"Found: {group.counted()}. {rows_left_out(rows.cohort.left_out)}",
        )
    if (np.count_nonzero(by_rate(cells[large], budget.criterion), axis=1) < 2).any():
        kind = "positive" if np.count_nonzero(cells[large, 1]) < 2 else "negative"
        among = "" if large[cells.any(1)].all() else f", of those with {least} rows or more"
        raise InputError(
            f"The budget {budget} compares the groups' {kind} rows, and fewer than two groups in "
            f"'{group.name}' have any{among}. About {least} in each would do. Or limit dp or ratio."
        )


def _rows_by_value(column: Column) -> list[np.ndarray]:
    order = column.codes.argsort(kind="stable")
    return np.split(order, np.bincount(column.codes).cumsum()[:-1])
