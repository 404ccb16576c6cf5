"""What an audit found, or what a rule that was fitted to one file does: for page and terminal."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairshift.criteria import GAP_KEYS
from fairshift.metrics.site_verdicts import without_rules
from fairshift.metrics.verdict import outcome
from fairshift.report import gaps
from fairshift.report.commands import Commands
from fairshift.report.drift import Drift
from fairshift.report.large_groups import among_large, set_apart, sites_among_large
from fairshift.report.names import GroupNames
from fairshift.report.opening import Opening
from fairshift.report.standings import Standings, standings
from fairshift.report.verdict import EXAMPLE_LIMIT, Box, Next, gap_box, no_own_rules
from fairshift.report.wording import counted, number, percent, quoted, several

PARITY = GAP_KEYS["dp"]


@dataclass(frozen=True)
class AuditVerdict:
    metrics: Mapping[str, Any]
    names: GroupNames
    commands: Commands

    @property
    def labelled(self) -> bool:
        return bool(self.metrics.get("labelled", True))

    @cached_property
    def figures(self) -> list[str]:
        """Those of fairness that come first."""
        leading = Opening(self.metrics, self.names).gaps
        keys = dict.fromkeys([PARITY, *leading, "impact_ratio"])
        return [key for key in keys if key in self.metrics["test"]]

    @cached_property
    def opening(self) -> Opening:
        """Of the groups that are large enough to judge."""
        test = among_large(self.metrics["test"], self.figures)
        sites = sites_among_large(self.metrics, Opening(self.metrics, self.names).gap)
        return Opening({**self.metrics, "test": test, "sites": sites}, self.names)

    def apart(self) -> str:
        return set_apart(self.metrics["test"], self.figures, self.names)

    def usefulness(self) -> str:
        if self.labelled:
            return self.opening.accuracy()
        test = self.metrics["test"]
        return (
            f"The model selects {percent(test['selection_rate'])} of {counted(test['rows'], 'row')}"
            ". With no labels, its accuracy and its error rates are unknown."
        )

    @property
    def drift(self) -> Drift | None:
        stored = self.metrics.get("drift")
        return Drift(stored, self.names) if stored else None

    def boxes(self) -> dict[str, Box]:
        """The gravest first. Drift was asked about, so only a missed budget goes before it."""
        boxes = {"verdict": self._box()}
        if not self.drift:
            return boxes
        moved = {"moved": self.drift.box()}
        return boxes | moved if self._budget and not self._budget["met"] else moved | boxes

    def _box(self) -> Box:
        limit = standings(self.metrics)
        if self.metrics["kind"] != "audit":
            return self._of_rule(limit)
        return self._of_budget(limit) if limit else self._of_gap()

    @property
    def _budget(self) -> Mapping[str, Any]:
        return self.metrics["budget"]

    def _of_gap(self) -> Box:
        box, test = gap_box(self.opening), self.opening.metrics["test"]
        if test["near_constant"]:
            return Box("The model decides almost the same for everyone", box.finding)
        ends = test["intervals"].get(self.opening.gap)
        if not ends or ends[0] <= EXAMPLE_LIMIT:
            return box
        budget = f"{self.metrics['criterion'] or 'eo'}={EXAMPLE_LIMIT}"
        return box._replace(next=self._remedy("To set a limit", budget))

    def _of_budget(self, limit: Standings) -> Box:
        whole, found = self._budget["test"], self._budget.get("breaches") or {}
        heading = f"Budget {outcome(whole).lower()}"
        if whole["gap"] is None:
            return Box(heading, f"The figure is undefined: {whole['undefined']}.")
        large = found.get("among_large")
        judged = large if large and large["gap"] is not None else whole
        among = judged is not whole and self._budget["small_groups"]
        rates = self.opening.rates(self.opening.metrics["test"], limit.budget.figure)
        finding = f"{'Among groups large enough to judge' if among else 'On these rows'}, "
        finding += f"{limit.against(judged)}. {rates}"
        if whole["met"]:
            spans = judged["interval"] and judged["interval"][1] > limit.budget.gap
            finding += " The interval spans the limit, so other rows may miss it." * bool(spans)
            return Box(heading, finding, warns=whole["near_constant"])
        if judged["met"]:
            heading += ", but only because of groups too small to judge"
            return Box(heading, finding, "chance, among few rows.", self._without_small())
        if (pairs := found.get("pairs")) and len(self.metrics["test"]["groups"]) > 2:
            heading += f" between {several(list(map(self.names.quoted, pairs[0]['groups'])))}"
            if others := found["over"] - 1:
                heading += f", and in {counted(others, 'more pair')}"
        step = self._remedy("To work to this limit", str(limit.budget))
        return Box(heading, finding, self._cause(judged, limit), step)

    def _cause(self, judged: Mapping[str, Any], limit: Standings) -> str:
        if judged["interval"] and judged["interval"][0] <= limit.budget.gap:
            return "chance, since the interval spans the limit."
        test = self.opening.metrics["test"]
        ends = gaps.widest(test, limit.budget.figure)
        if not (self.labelled and ends):
            return ""
        low, high = (test["groups"][name]["base_rate"] for name in (ends.low, ends.high))
        if high - low < ends.width / 2:
            return ""
        return (
            f"the labels differ too: {percent(high)} of {self.names.quoted(ends.high)} are "
            f"positive, and {percent(low)} of {self.names.quoted(ends.low)}."
        )

    def _without_small(self) -> Next | None:
        """--min-group counts rows, and a group may be small in one label alone."""
        rows = {name: group["rows"] for name, group in self.metrics["test"]["groups"].items()}
        least = max(rows.pop(name) for name in self._budget["small_groups"]) + 1
        if least > min(rows.values()):
            return None
        return Next("To leave them out of the verdict", self.commands.again(min_group=least))

    def _remedy(self, purpose: str, budget: str) -> Next | None:
        """A rule needs scores, and on another scale than probabilities their threshold."""
        settings, drift = self.commands.settings, self.metrics.get("drift")
        if drift and drift["kind"] != "audit":
            command = self.commands.on_these_rows("adapt", drift["against"], budget=budget)
            return Next(f"{purpose} for these people, with no more training", command)
        means = [group["mean_score"] for group in self.metrics["test"]["groups"].values()]
        if not settings["score"] or (None in means and settings["threshold"] is None):
            return None
        roles = ["score", "threshold", "sensitive", "label", "subject", "weight", "missing"]
        if self.labelled:
            roles += ["positive", "negative", "favourable"]
        own = {role: settings.get(role) for role in roles}
        if not self.labelled and self.metrics["test"].get("adverse"):
            own["favourable"] = 0
        command = self.commands.on_these_rows("repair", **own, budget=budget)
        return Next(f"{purpose} with a threshold for each group", command)

    def _of_rule(self, limit: Standings | None) -> Box:
        rule, use = self.metrics["rule"], Next("To decide by it", self.commands.predict())
        selects = f"The rule selects {percent(rule['selection_rate'])} of these rows"
        if not limit:
            finding = f"They are those with a score of at least {rule['threshold']:.4g}."
            if rule["own_rules"]:
                finding = "Each site with rows enough has a threshold of its own."
            return Box(selects, finding, next=use, warns=False)
        budget, judged = self._budget, self._budget["test"]
        result = outcome(judged, budget["no_better_than_chance"]).lower()
        finding = f"On the rows that fitted the rule, {limit.against(judged)}."
        if budget.get("each_site"):
            own = [one for one in limit.sites if one.verdict["own_rule"]]
            if not own:
                return Box("Budget not met", no_own_rules(budget))
            missed = [quoted(one.site) for one in own if not one.verdict["met"]]
            result = outcome(judged | {"met": not missed}, budget["no_better_than_chance"]).lower()
            result += f" at {several(missed, 3) or counted(len(own), 'site')}"
            finding = (
                f"{len(own):,} of {counted(len(limit.sites), 'site')} have a rule "
                "of their own, and are judged on the rows that fitted it."
            )
            if lacking := without_rules(budget["sites"]):
                finding += f" Not judged: {lacking}."
        finding += f" {self._cost()}" + f" {selects}." * bool(rule["select"])
        if not budget["met"]:
            return Box(f"Budget {result}", finding, self._why_missed(result))
        if rule["confident"] is False:
            result += f", but not with a confidence of {rule['confidence']:g}"
        elif rule["confident"]:
            result += f", with a confidence of {rule['confidence']:g} for new people like these"
        elif over := [quoted(one.site) for one in limit.sites if one.verdict["refuted"]]:
            heading = f"Budget missed at {several(over, 3)}, though met over all sites"
            step = Next("To give each site its own rule", self.commands.again(each_site=True))
            return Box(heading, finding, "one rule cannot suit sites that differ.", step)
        else:
            result += ", on the rows that fitted it"
        return Box(f"Budget {result}", finding, next=use, warns=rule["confident"] is False)

    def _cost(self) -> str:
        changed = f"The limit changes {percent(self.metrics['rule']['changed'])} of the decisions"
        if not self.labelled:
            return f"{changed}."
        cost = self._budget["cost"]
        accuracies = number(cost["unlimited_accuracy"]), number(cost["accuracy"])
        return f"{changed}, and takes accuracy from {accuracies[0]} to {accuracies[1]}."

    def _why_missed(self, result: str) -> str:
        if result.startswith("met"):
            return ""
        if self.metrics["rule"]["group"] == "estimated":
            return "the inputs tell too little of a person's group for the rule to steer by."
        return "too many rows share a score for a finer cut."
