"""The box that opens a page: the finding that matters most, where, why, and what to run next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fairshift.metrics.figures import RARE_OUTCOME, Figures, overall
from fairshift.metrics.site_verdicts import without_rules
from fairshift.metrics.verdict import NEAR_CHANCE, Judged, headline, is_no_better_than_chance
from fairshift.report import gaps
from fairshift.report.commands import Command, Commands
from fairshift.report.opening import Opening
from fairshift.report.standings import Standing, Standings
from fairshift.report.wording import counted, number, percent, quoted, several
from fairshift.results.rules import DOUBTS

EXAMPLE_LIMIT = 0.05
_NOISE = "the rows are too few for the noise of this epsilon."
_RULE = {"method": "rule"}
FOR_NEW_ROWS = {"confidence": 0.9, "set_aside": 0.3}
_DIRECTIONS = {
    "selection_rate": "{high} gets {positive} more often than {low}",
    "true_positive_rate": "The model misses more true {positive} for {low} than for {high}",
    "false_positive_rate": "The model wrongly says {positive} more often for {high} than for {low}",
}


class Next(NamedTuple):
    purpose: str
    command: Command


class Box(NamedTuple):
    heading: str
    finding: str
    cause: str = ""
    next: Next | None = None
    warns: bool = True


@dataclass(frozen=True)
class Verdicts:
    """The cases of a run, of which the gravest that applies fills the box."""

    opening: Opening
    standings: Standings | None
    commands: Commands

    def box(self) -> Box:
        if useless := self._of_no_use():
            return useless
        if not self.standings:
            return self._without_budget()
        if not self._budget["met"]:
            return self._with_held_out(self._not_met())
        return (
            self._at_held_out_sites()
            or self._refuted()
            or self._at_single_sites()
            or self._untested()
            or self._over_by_chance()
            or self._met()
        )

    @property
    def _metrics(self) -> Mapping[str, Any]:
        return self.opening.metrics

    @property
    def _budget(self) -> Mapping[str, Any]:
        return self._metrics["budget"]

    @property
    def _sites(self) -> list[Standing]:
        return self.standings.sites if self.standings else []

    @property
    def _noisy(self) -> bool:
        return bool((self._metrics.get("privacy") or {}).get("epsilon"))

    def _with_a_rule(self, purpose: str, **changes: Any) -> Next:
        method = {} if self._metrics.get("rule") else _RULE
        return Next(purpose, self.commands.again(**method, **changes))

    def _without_budget(self) -> Box:
        box = gap_box(self.opening)
        if (
            not _proven_ends(self.opening)
            or self._metrics["test"][self.opening.gap] <= EXAMPLE_LIMIT
        ):
            return box
        command = self.commands.adapt(budget=f"{self._metrics['criterion']}={EXAMPLE_LIMIT}")
        purpose = "To set a limit with no more training, by a threshold for each group"
        return box._replace(next=Next(purpose, command))

    def _of_no_use(self) -> Box | None:
        test, rule = self._metrics["test"], self._metrics.get("rule") or {}
        chosen = self._budget["selection"] if self.standings else test
        lead = "Budget not met: the" if self.standings and not self._budget["met"] else "The"
        accuracy = self.opening.accuracy()
        if is_no_better_than_chance(test):
            cause = "the inputs say little about the outcome, or the rows are too few to learn it."
            if self.standings:
                lost = "the inputs tell the outcome mainly through the group, so the budget takes"
                ranks = (test["auroc"] or 0) >= NEAR_CHANCE
                cause = f"{lost} their use." if ranks else f"{cause[:-1]}; or {lost} their use."
            cause = _NOISE if self._noisy else cause
            return Box(f"{lead} model is no better than chance", accuracy, cause)
        if not chosen["near_constant"] or rule.get("select"):
            return None
        heading, share = (
            f"{lead} model decides almost the same for everyone",
            overall(test, "base_rate") or 0,
        )
        settings = self.commands.settings
        if min(share, 1 - share) < RARE_OUTCOME and settings.get("class_weight") != "balanced":
            cause = f"{percent(share)} of the rows are positive, so few scores pass the threshold."
            command = self.commands.again(class_weight="balanced")
            return Box(heading, accuracy, cause, Next("To weigh both outcomes alike", command))
        if self.standings and not rule:
            cause = "training met the limit by flattening the scores."
            step = self._with_a_rule("To keep the scores, and move only the decisions")
            return Box(heading, accuracy, cause, step)
        return Box(heading, accuracy, "nearly all scores lie on one side of the threshold.")

    def _not_met(self) -> Box:
        rule, chosen = self._metrics.get("rule"), self._budget["selection"]
        heading, rows = "Budget not met", "On the rows that the model was chosen on"
        if self._budget.get("each_site"):
            own = [one for one in self._sites if one.verdict["own_rule"]]
            if not (missed := [one for one in own if not one.verdict["met"]]):
                return Box(heading, no_own_rules(self._budget))
            heading, chosen = f"{heading} at {_named(missed)}", missed[0].verdict["selection"]
            rows = f"On the rows that fitted the rule of {quoted(missed[0].site)}"
        if chosen["gap"] is None:
            why = chosen.get("undefined") or "too few groups have rows"
            return Box(heading, f"{rows}, the figure is undefined: {why}.")
        finding = f"{rows}, {self._against_limit(chosen)}."
        if self._noisy:
            return Box(heading, finding, _NOISE)
        if not rule:
            cause = "no round of training came within the limit."
            step = self._with_a_rule("To meet it with a decision rule")
        elif rule["group"] == "estimated":
            cause = "the inputs tell too little of a person's group for the rule to steer by."
            step = self._with_a_rule("To let the rule read the group", use_sensitive=True)
        else:
            return Box(heading, finding, "too many rows share a score for a finer cut.")
        return Box(heading, finding, cause, step)

    def _with_held_out(self, box: Box) -> Box:
        far = [one for one in self._sites if one.verdict["held_out"] and one.verdict["refuted"]]
        if not far:
            return box
        where = f"At the held-out {quoted(far[0].site)}"
        finding = f"{box.finding} {where} {self._against_limit(far[0].verdict['test'])}."
        return box._replace(finding=finding)

    def _at_held_out_sites(self) -> Box | None:
        over = [one for one in self._sites if one.verdict["held_out"] and one.is_over]
        clearly = [one for one in over if one.verdict["refuted"]]
        if not clearly and (not over or self._budget["test"]["met"]):
            return None
        site, where = over[0], f"{_named(clearly or over)}, where the model never trained"
        refuted = clearly or self._budget.get("refuted")
        heading = f"Budget {'refuted' if refuted else 'exceeded'} at {where}"
        cause = self._how_it_differs(site) if refuted else _chance(site.figures)
        step = Next(f"To fit a rule for {quoted(site.site)}", self.commands.adapt(site.site))
        return Box(heading, self._at(site), cause, step)

    def _refuted(self) -> Box | None:
        if not self._budget.get("refuted"):
            return None
        heading, finding = (
            "Budget refuted by the test rows",
            self._on_test_rows() + self._in_training(),
        )
        if self._budget.get("each_site"):
            clearly = [one for one in self._sites if one.verdict["refuted"]]
            heading, finding = f"{heading} of {_named(clearly)}", self._at(clearly[0])
        cause = "the limit was fitted to chance patterns in the training rows."
        return Box(heading, finding, cause, self._for_new_rows())

    def _at_single_sites(self) -> Box | None:
        if not (clearly := [one for one in self._sites if one.verdict["refuted"]]):
            return None
        site = clearly[0]
        return Box(
            f"Budget missed at {_named(clearly)}, though met over all sites",
            self._at(site),
            self._how_it_differs(site),
            Next(f"To fit a rule for {quoted(site.site)}", self.commands.adapt(site.site))
            if self._noisy
            else self._with_a_rule("To give each site its own rule", each_site=True),
        )

    def _untested(self) -> Box | None:
        if self._budget["test"]["gap"] is not None or self._budget.get("each_site"):
            return None
        why = self._budget["test"].get("undefined") or "too few groups have rows"
        finding = f"The test rows cannot check it: {why}.{self._in_training()}"
        return Box("Budget untested, though met in training", finding)

    def _over_by_chance(self) -> Box | None:
        if self._budget["test"]["met"] or self._budget.get("each_site"):
            return None
        finding = self._on_test_rows() + self._in_training()
        cause = _chance(self._metrics["test"])
        return Box(f"Budget {headline(self._budget)}", finding, cause, self._for_new_rows())

    def _met(self) -> Box:
        heading, finding = f"Budget {headline(self._budget)}", self._on_test_rows()
        over = [one for one in self._sites if one.is_over]
        if self._budget.get("each_site"):
            finding = "Each site's own rule meets the limit on the rows that fitted it."
            if lacking := without_rules(self._budget["sites"]):
                finding += f" Not judged: {lacking}."
        if over and len(self._sites) > 1:
            finding += f" Test rows miss the limit at {_named(over)}, "
            finding += "which among this many sites may be chance."
        if (unlimited := self._budget.get("cost", {}).get("unlimited_accuracy")) is not None:
            finding += (
                f" Accuracy is {percent(self._budget['cost']['accuracy'])}, and would be "
                f"{percent(unlimited)} with no limit."
            )
        if (rule := self._metrics.get("rule") or {}).get("confident") is False:
            heading += f", but not with a confidence of {rule['confidence']:g}"
            if cause := DOUBTS.get(rule.get("doubt", "")):
                return Box(heading, finding, f"{cause}; see the warnings.")
            return Box(heading, f"{finding} The warnings say why.")
        return Box(heading, finding, warns=False)

    def _for_new_rows(self) -> Next | None:
        if (self._metrics.get("rule") or {}).get("confidence"):
            return None
        # The error of the rows that it would set aside, a third of all, must fit in the limit.
        tested = self._budget["test"]
        if self.standings and tested["interval"]:
            reach = (tested["interval"][1] - tested["gap"]) * (
                1.5 if self._metrics["folds"] else 0.7
            )
            if reach > self.standings.budget.gap:
                return None
        return self._with_a_rule("To leave room for chance", **FOR_NEW_ROWS)

    def _against_limit(self, judged: Judged) -> str:
        assert self.standings
        return self.standings.against(judged)

    def _on_test_rows(self) -> str:
        return f"On the test rows {self._against_limit(self._budget['test'])}."

    def _at(self, site: Standing) -> str:
        assert self.standings
        rates = self.opening.rates(site.figures, self.standings.budget.figure, judged_only=True)
        found = f"At {quoted(site.site)} {self._against_limit(site.verdict['test'])}."
        return f"{found}{self._in_training()} {rates}"

    def _in_training(self) -> str:
        gap = self._budget["selection"]["gap"]
        if gap is None or not self.standings or self._budget.get("each_site"):
            return ""
        return f" In training it was {number(self.standings.shown(gap))}."

    def _how_it_differs(self, site: Standing) -> str:
        """Outcomes explain a selection gap only if they differ between the same two groups."""
        assert self.standings
        if self.commands.settings.get("clients"):
            return "chance, since each group's rows were dealt to the sites at random."
        figure, elsewhere = self.standings.budget.figure, self._metrics["validation"]["groups"]
        ends = gaps.widest(site.figures, figure, gaps.thin_groups(site.figures, figure))
        if ends and ends.rate == "selection_rate" and site.gap is not None:
            here, usual = (
                (groups[ends.high]["base_rate"] or 0) - (groups[ends.low]["base_rate"] or 0)
                for groups in (site.figures["groups"], elsewhere)
            )
            if here - usual > (site.gap - self.standings.budget.gap) / 4:
                return (
                    f"these groups' true outcomes differ more there, by {number(here)} against "
                    f"{number(usual)} over the training sites."
                )
        return "its people differ from the other sites', and one rule cannot suit them all."


def gap_box(opening: Opening) -> Box:
    """With no limit to judge by: whether there is a gap, and who is at its ends."""
    test, gap = opening.metrics["test"], opening.gap
    finding = opening.fairness(gap)
    if not gaps.widest(test, gap, gaps.thin_groups(test, gap)):
        return Box("Too few rows to judge fairness", finding)
    if not (ends := _proven_ends(opening)):
        return Box("No gap between the groups is proven", finding, warns=False)
    low, high = map(opening.names.quoted, (ends.low, ends.high))
    heading = _DIRECTIONS[ends.rate].format(low=low, high=high, positive=opening.positive)
    return Box(heading, finding, warns=False)


def no_own_rules(budget: Mapping[str, Any]) -> str:
    return f"No site has a rule of its own: {without_rules(budget['sites'])}."


def _proven_ends(opening: Opening) -> gaps.Ends | None:
    test, gap = opening.metrics["test"], opening.gap
    ends = gaps.widest(test, gap, gaps.thin_groups(test, gap))
    return ends if ends and opening.is_proven(ends) else None


def _chance(figures: Figures) -> str:
    return f"chance, since the interval from {counted(figures['rows'], 'row')} spans the limit."


def _named(sites: Sequence[Standing]) -> str:
    return several([quoted(one.site) for one in sites], 3)
