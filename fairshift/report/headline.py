"""The finding that matters most, with a budget or without, and what the budget costs."""

from fairshift.criteria import GAP_KEYS
from fairshift.report import gaps
from fairshift.report.changes import moved_share
from fairshift.report.opening import Opening
from fairshift.report.standings import Standings
from fairshift.report.verdict import NEAR_CONSTANT, Box, VerdictWords
from fairshift.report.wording import GAPS, capitalized, exactly, number, percent, sentences
from fairshift.results.gaps import is_no_better_than_chance
from fairshift.results.rules import RuleSummary

_DIRECTIONS = {
    "selection_rate": "{high} gets {positive} more often than {low}",
    "true_positive_rate": "The model misses more true {positive} for {low} than for {high}",
    "false_positive_rate": "The model wrongly says {positive} more often for {high} than for {low}",
}


def headline(opening: Opening) -> Box:
    """The finding that matters most, with a budget or without."""
    found = _finding(opening)
    return found._replace(finding=sentences(moved_share(opening), found.finding))


def _finding(opening: Opening) -> Box:
    results, test = opening.results, opening.test
    if results.budget:
        return VerdictWords(opening, results.budget).headline()
    if results.rule and results.kind != "run":
        return _of_capacity(results.rule)
    if results.kind == "run" and is_no_better_than_chance(test):
        return Box("The model is no better than chance", opening.accuracy())
    if test.near_constant and not (results.rule and results.rule.select):
        return Box(f"The {NEAR_CONSTANT}", opening.accuracy())
    finding = opening.fairness(opening.gap)
    if not gaps.widest(test, opening.gap, gaps.thin_groups(test, opening.gap)):
        return Box(f"Too few {opening.rows} to judge fairness", finding)
    if not (ends := opening.proven_ends()):
        return Box(f"No {_unproven(opening)} is proven", finding, warns=False)
    low, high = map(opening.names.quoted, (ends.low, ends.high))
    heading = _DIRECTIONS[ends.rate].format(low=low, high=high, positive=opening.positive)
    if drift := results.drift:
        # Beside "Nothing has moved", a bare gap would read as a contradiction.
        if {one.standing for one in drift.limits} == {"kept"}:
            heading = f"The earlier limit is kept, though {heading[0].lower()}{heading[1:]}"
        for move in drift.moves:
            if move.figure == opening.gap and move.finding == "steady":
                finding += f" It was {number(move.before)} before, and has not clearly changed."
    return Box(heading, finding, warns=False)


def _unproven(opening: Opening) -> str:
    """The gap that leads is named, if the table beside it proves another."""
    others = set(opening.listed_gaps) - {opening.gap}
    if not any(opening.test.intervals.get(gap, (0, 0))[0] > 0 for gap in others):
        return "gap between the groups"
    return "gap in error rates" if opening.gap == GAP_KEYS["eo"] else GAPS[opening.gap].plain


def budgets_table(opening: Opening) -> list[list[str]]:
    """Of an audit that has several, under a row of headers."""
    if len(verdicts := opening.results.budgets) < 2:
        return []
    rows = [
        [
            f"{capitalized(GAPS[one.budget.figure].plain)} ({one.budget})",
            number(Standings(one).shown(one.test).value),
            one.status,
        ]
        for one in verdicts
    ]
    return [["Budget", "Measured", "Verdict"], *rows]


def cost_table(opening: Opening) -> list[list[str]]:
    """The model with the limit, without it, and the baseline, under a row of headers."""
    verdict, rule = opening.results.budget, opening.results.rule
    if not (verdict and (cost := verdict.cost)):
        return []
    standings, unlimited = Standings(verdict), rule and rule.unlimited

    def gap(value: float | None) -> str:
        return number(None if value is None else standings.value(value))

    test = opening.test
    if opening.leads_with_precision:
        table = [
            ["The limit's cost", "Precision", "Recall", capitalized(standings.plain)],
            ["With the limit", *_found(test.precision, test.recall), gap(verdict.test.gap)],
        ]
        if unlimited:
            found = _found(unlimited.precision, unlimited.recall)
            table.append(["Without it", *found, gap(unlimited.gap)])
        table.append(["Picking at random", *_found(test.base_rate, test.selection_rate), ""])
        return [row[:-1] for row in table] if verdict.each_site else table
    by_accuracy = cost.changed is None
    own, plain = (cost.accuracy, cost.unlimited_accuracy) if by_accuracy else (cost.changed, 0)
    table = [
        [
            "The limit's cost",
            "Accuracy" if by_accuracy else "Decisions changed",
            capitalized(standings.plain),
        ],
        ["With the limit", percent(own or 0), gap(verdict.test.gap)],
    ]
    if unlimited:
        table.append(["Without it", percent(plain or 0), gap(unlimited.gap)])
    if cost.constant_accuracy is not None:
        table.append(["Majority-class baseline", percent(cost.constant_accuracy), ""])
    # The sites' own rules are not asked to limit the gap of the pooled rows.
    return [row[:2] for row in table] if verdict.each_site else table


def _found(*shares: float | None) -> list[str]:
    return [number(None) if share is None else percent(share) for share in shares]


def _of_capacity(rule: RuleSummary) -> Box:
    selected, select = rule.selection_rate or 0, rule.select or 0
    heading = f"The rule selects {percent(selected)} of these rows"
    if is_off := percent(selected) != percent(select):
        heading += f", and was to select {percent(select)}"
    if rule.own_rules:
        return Box(heading, "Each site with rows enough has a threshold of its own.", is_off)
    if lot := rule.lot:
        drawn = f"by lot {percent(lot.share)} of those at it"
        return Box(heading, f"It selects a score over {exactly(lot.score)}, and {drawn}.", is_off)
    return Box(heading, f"It selects a score of at least {exactly(rule.threshold)}.", is_off)
