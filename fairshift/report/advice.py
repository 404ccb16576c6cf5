"""What follows a verdict: its likely cause, and a command to run next."""

from dataclasses import dataclass

from fairshift.criteria import Budget
from fairshift.notices import Notice
from fairshift.report import gaps
from fairshift.report.commands import Commands
from fairshift.report.headline import budgets_table, cost_table, headline
from fairshift.report.notices import RARE_OUTCOME
from fairshift.report.opening import Opening
from fairshift.report.verdict import Advice, Box, VerdictWords
from fairshift.report.wording import number, percent, quoted
from fairshift.results.gaps import NEAR_CHANCE, is_no_better_than_chance
from fairshift.results.results import Results

EXAMPLE_LIMIT = 0.05
FOR_NEW_ROWS = {"confidence": 0.9, "set_aside": 0.3}
FOLDS = 5
_NOISE = "the rows are too few for the privacy noise of this epsilon."
_TIES = "too many rows share a score for a finer cut."


def verdict_box(opening: Opening, commands: Commands) -> Box:
    advice, results = Adviser(opening, commands).advice(), opening.results
    if results.kind == "audit" and (told := results.privacy):
        # The command for a repair would read the files, and without this audit's protection.
        is_protected = told.secure or told.epsilon or told.setting == "deployment"
        advice = Advice(advice.cause) if is_protected else advice
    table = budgets_table(opening) or cost_table(opening)
    return headline(opening)._replace(advice=advice, table=table)


@dataclass(frozen=True)
class Adviser:
    opening: Opening
    commands: Commands

    def advice(self) -> Advice:
        if self._results.privacy and self._results.privacy.of_site:
            return self._predict()  # A site cannot repeat the run.
        if not (verdict := self._results.budget):
            return self._without_budget()
        words = VerdictWords(self.opening, verdict)
        if verdict.status != "missed" and words.missed_unclaimed:
            return self._for_single_sites(words.missed_unclaimed[0])
        match verdict.reason:
            case "over_limit":
                return self._over_limit() if words.fitted else self._over_in_an_audit(words)
            case "no_better_than_chance":
                return self._at_chance()
            case "near_constant":
                return self._near_constant(overall=not words.site)
            case "off_capacity" if words.fitted and words.fitted.off_capacity:
                return Advice(_NOISE if self._results.is_noisy else self._ties())
            case "refuted" | "over_by_chance" | "off_capacity":
                return self._on_new_rows(words)
            case "not_applied" | "too_noisy" | "left_out" if self._results.is_noisy:
                return Advice(f"{_NOISE} Raise epsilon, or add rows.")
            case "too_wide":
                return self._with_more_test_rows(words)
            case "not_for_new_rows" | "within_limit" if self._results.origin:
                return self._with_confidence(words)
        return Advice()

    @property
    def _results(self) -> Results:
        return self.opening.results

    def _without_budget(self) -> Advice:
        results, test, gap = self._results, self.opening.test, self.opening.gap
        if results.origin:
            return self._predict()
        if results.drift and (results.drift.limits or results.drift.action in ("adapt", "train")):
            return Advice()  # What to do is said of the drift.
        budget = f"{results.criterion or 'eo'}={EXAMPLE_LIMIT}"
        if results.kind == "audit":
            is_wide = test.intervals.get(gap, (0, 0))[0] > EXAMPLE_LIMIT and not test.near_constant
            return self.new_rule("To set a limit", budget) if is_wide else Advice()
        if is_no_better_than_chance(test):
            return self._at_chance()
        if test.near_constant and not results.capacity:
            return self._near_constant(overall=True)
        if not self.opening.proven_ends() or (test[gap] or 0) <= EXAMPLE_LIMIT:
            return Advice()
        purpose = "To set a limit with no more training, by a threshold for each group"
        return Advice("", purpose, self.commands.adapt(budget=budget))

    def _over_limit(self) -> Advice:
        rule = self._results.rule
        if self._results.is_noisy:
            return Advice(_NOISE)
        if not rule:
            cause = "no round of training came within the limit."
            return self._with_a_rule(cause, "To meet it with a decision rule")
        if rule.group != "estimated":
            return Advice(self._ties())
        cause = "the inputs tell too little of a person's group for the rule to steer by."
        if self._results.origin:
            return Advice(cause)
        return self._with_a_rule(cause, "To let the rule read the group", use_sensitive=True)

    def _ties(self) -> str:
        """With the remedy, unless a warning has given it."""
        results = self._results
        if self.commands.settings.get("lottery") and results.origin:
            return "too few people, or too few values in the lottery, for a finer cut."
        if any(isinstance(one, Notice) and one.code == "costly_ties" for one in results.warnings):
            return _TIES
        command = "adapt" if results.kind == "run" else results.kind
        return f"{_TIES} On one file, `fairshift {command} --lottery COL` splits ties."

    def _over_in_an_audit(self, words: VerdictWords) -> Advice:
        verdict, test, cause = words.verdict, self.opening.test, ""
        large = verdict.breaches and verdict.breaches.among_large
        gap = large if large and large.gap is not None else verdict.test
        if gap.met:
            return self._without_small_groups(verdict.small_groups)
        pairs = verdict.breaches.pairs if verdict.breaches else []
        is_proven = any(pair.refuted for pair in pairs)
        if gap.interval and gap.interval[0] <= verdict.budget.gap and not is_proven:
            cause = "chance, since other rows could fall within the limit."
        elif self._results.labelled and (ends := gaps.widest(test, verdict.budget.figure)):
            low, high = (test.groups[name].base_rate or 0 for name in (ends.low, ends.high))
            if high - low >= ends.width / 2:
                named = self.opening.names.quoted
                cause = (
                    f"the true outcomes differ too: {percent(high)} of {named(ends.high)} are "
                    f"positive, and {percent(low)} of {named(ends.low)}."
                )
        return self.new_rule("To work to this limit", str(verdict.budget))._replace(cause=cause)

    def _without_small_groups(self, small: list[str]) -> Advice:
        """--min-group counts rows, and a group may be small in one label alone."""
        rows = {name: group.rows for name, group in self.opening.test.groups.items()}
        least, cause = max(rows.pop(name) for name in small) + 1, "chance, among few rows."
        if least > min(rows.values()):
            return Advice(cause)
        return Advice(
            cause, "To leave them out of the verdict", self.commands.again(min_group=least)
        )

    def _at_chance(self) -> Advice:
        results = self._results
        if results.is_noisy:
            return Advice(_NOISE)
        if results.kind == "audit":
            return Advice()
        if results.budget and (results.test.auroc or 0) >= NEAR_CHANCE:
            return Advice(
                "the scores tell the outcome mainly by the group, so the budget takes their use."
            )
        return Advice(
            "the inputs say little about the outcome, or the rows are too few to learn it."
        )

    def _near_constant(self, *, overall: bool) -> Advice:
        results, share = self._results, self._results.test.base_rate or 0
        if results.kind == "run" and overall:
            is_rare = min(share, 1 - share) < RARE_OUTCOME
            if is_rare and self.commands.settings.get("class_weight") != "balanced":
                cause = (
                    f"{percent(share)} of the rows are positive, so few scores pass the threshold."
                )
                command = self.commands.again(class_weight="balanced")
                return Advice(cause, "To weigh both outcomes alike", command)
            if results.budget and not results.rule:
                cause = "training met the limit by flattening the scores."
                return self._with_a_rule(cause, "To keep the scores, and move only the decisions")
        return Advice("nearly all scores lie on one side of the threshold.")

    def _for_single_sites(self, site: str) -> Advice:
        cause, purpose = self._how_it_differs(site), "To give each site its own rule"
        if self._results.is_noisy:
            return self._rule_for(site, cause)
        return self._with_a_rule(cause, purpose, each_site=True)

    def _rule_for(self, site: str, cause: str) -> Advice:
        others = ", and for each other site" if self.commands.has_sites_in_one_table else ""
        return Advice(cause, f"To fit a rule for {quoted(site)}{others}", self.commands.adapt(site))

    def _on_new_rows(self, words: VerdictWords) -> Advice:
        """Rows that fitted nothing miss the limit or the capacity, clearly or not."""
        results, verdict = self._results, words.verdict
        site, clearly = words.site or next(iter(results.held_out), None), verdict.status == "missed"
        cause = "" if clearly else f"chance, among so few {self.opening.rows}."
        if site and site in results.held_out:
            if verdict.reason == "refuted" and site in verdict.sites:
                cause = self._how_it_differs(site)
            return self._rule_for(site, cause)
        cause = cause or "the rule was fitted to chance patterns in the training rows."
        gap = words.held_out
        if verdict.reason == "off_capacity" or (results.rule and results.rule.confidence):
            return Advice(cause)
        # The error of the rows that it would set aside, a third of all, must fit in the limit.
        reach = (gap.interval[1] - (gap.gap or 0)) if gap.interval else 0
        if reach * (1.5 if results.folds else 0.7) > verdict.budget.gap:
            return Advice(cause)
        return self._with_a_rule(cause, "To leave room for chance", **FOR_NEW_ROWS)

    def _with_more_test_rows(self, words: VerdictWords) -> Advice:
        results, needed = self._results, words.verdict.rows_needed
        can_fold = results.kind == "run" and not (
            results.folds or results.held_out or results.is_noisy
        )
        if not (can_fold and needed and needed <= FOLDS * words.metrics.rows):
            return Advice()
        return Advice("", "To test on every row", self.commands.again(folds=FOLDS))

    def _with_confidence(self, words: VerdictWords) -> Advice:
        """For `adapt` and `repair`. The sampling error must leave the rule some of the limit."""
        rule, verdict = self._results.rule, words.verdict
        has_room = verdict.budget.gap and not verdict.rows_needed
        if (
            not rule
            or rule.confidence
            or rule.on_training_rows
            or verdict.status == "met"
            or not has_room
        ):
            return self._predict()
        purpose = "To leave room for new people to differ"
        return Advice("", purpose, self.commands.again(confidence=0.95))

    def _predict(self) -> Advice:
        return Advice("", "To decide by it", self.commands.predict())

    def _with_a_rule(self, cause: str, purpose: str, **changes: object) -> Advice:
        method = {} if self._results.rule else {"method": "rule"}
        return Advice(cause, purpose, self.commands.again(**method, **changes))

    def new_rule(self, purpose: str, budget: str | None) -> Advice:
        """For an audit. A rule needs scores, and on a scale of their own their threshold."""
        results, settings = self._results, self.commands.settings
        if budget and Budget.parse(budget).kind == "ppv":
            return Advice()  # No rule can aim at it.
        outcome = ["label", "positive", "negative", "favourable"]
        if (drift := results.drift) and drift.model and not drift.lacking:
            needed = outcome if budget and Budget.parse(budget).needs_labels else []
            own = {role: settings.get(role) for role in [*needed, "select"]}
            command = self.commands.on_these_rows("adapt", drift.model, **own, budget=budget)
            return Advice("", f"{purpose} for these people, with no more training", command)
        are_probabilities = results.test.mean_over_groups("mean_score") is not None
        has_cut = are_probabilities or results.top or settings["threshold"] is not None
        if not (budget and settings["score"] and has_cut):
            return Advice()
        roles = ["score", "threshold", "select", "sensitive", "label", "subject", "weight"]
        roles += ["missing"]
        if results.labelled:
            roles += ["positive", "negative", "favourable"]
        own = {role: settings.get(role) for role in roles}
        if not results.labelled and results.test.adverse:
            own["favourable"] = 0
        command = self.commands.on_these_rows("repair", **own, budget=budget)
        return Advice("", f"{purpose} with a threshold for each group", command)

    def _how_it_differs(self, site: str) -> str:
        """Outcomes explain a selection gap only if they differ between the same two groups."""
        results, metrics = self._results, self.opening.sites[site]
        assert results.budget
        if self.commands.settings.get("clients"):
            return "chance, since each group's rows were dealt to the sites at random."
        budget, gap = results.budget.budget, results.budget.sites[site].test.gap
        ends = gaps.widest(metrics, budget.figure, gaps.thin_groups(metrics, budget.figure))
        if ends and ends.rate == "selection_rate" and gap is not None and results.validation:
            here, usual = (
                (groups[ends.high].base_rate or 0) - (groups[ends.low].base_rate or 0)
                for groups in (metrics.groups, results.validation.groups)
            )
            if here - usual > (gap - budget.gap) / 4:
                return (
                    f"these groups' true outcomes differ more there, by {number(here)} against "
                    f"{number(usual)} over the training sites."
                )
        return "its people differ from the other sites', and one rule cannot suit them all."
