"""The verdict in words, once, for the terminal, the page and metrics.json."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from fairshift.metrics.values import Metrics
from fairshift.report.commands import Command
from fairshift.report.opening import Opening
from fairshift.report.standings import Standings
from fairshift.report.wording import (
    METRICS,
    capitalized,
    counted,
    number,
    percent,
    quoted,
    sentences,
    several,
)
from fairshift.results.rules import RuleSummary
from fairshift.results.verdict import Gap, Lack, LeftOut, Verdict
from fairshift.runs.site_folders import RUNS, SITES

NEAR_CONSTANT = "model decides almost the same for everyone"
_LACKS: dict[Lack, str] = {
    "rows": "{rows}",
    "positive_rows": "positive {rows}",
    "negative_rows": "negative {rows}",
    "people": "people",
    "positive_people": "people with a positive row",
    "negative_people": "people with a negative row",
}
_UNDETECTED = "A copy of a training file is not detected"
_DETECTED = {
    "files": "A copy of a training file is detected, but a partial overlap is not.",
    "total": f"{_UNDETECTED}, since the run has only one fingerprint, of all its files together.",
    "site": "A copy of the rows of the site that got this model is detected. A copy of another "
    "site's is not, and nor is a partial overlap.",
}


class Advice(NamedTuple):
    cause: str = ""
    purpose: str = ""
    """Of the command."""
    command: Command | None = None


class Box(NamedTuple):
    """What opens a page, and closes the terminal's output."""

    heading: str
    finding: str
    warns: bool = True
    advice: Advice = Advice()
    table: list[list[str]] = []
    action: str = ""
    """What to do."""

    def __str__(self) -> str:
        return f"{self.heading}. {self.finding}"


@dataclass(frozen=True)
class VerdictWords:
    """Each reason of a verdict is worded by the method of its name: a heading, and a finding."""

    opening: Opening
    verdict: Verdict

    def headline(self) -> Box:
        verdict = self.verdict
        heading, finding = getattr(self, verdict.reason)()
        finding = sentences(finding, self._other_sites(), self._promise())
        if (privacy := self.opening.results.privacy) and privacy.rules_at_sites:
            heading = f" for the federation's shared rule{heading}"
            place = f"its own {RUNS}/" if privacy.setting == "deployment" else f"{SITES}/NAME/"
            finding = sentences(finding, f"The verdict on each site's own rule is in {place}.")
        unsure = self._rule and self._rule.confident is False
        warns = verdict.status != "met" or bool(self.missed_unclaimed or unsure)
        return Box(f"Budget {verdict.status}{heading}", finding, warns)

    def over_limit(self) -> tuple[str, str]:
        if self.opening.results.kind == "audit":
            return self._over_in_an_audit()
        if not self._is_run:
            return self._at, self._measured()
        assert self.fitted
        rows = "that fitted the rule" if self._rule else "that the model was chosen on"
        of = f" of {quoted(self.site)}" if self.site else ""
        fitted = f"On the {self.opening.rows} {rows}{of}, {self._against(self.fitted)}."
        return (
            self._at,
            f"{fitted} On the {self._part_at(self.site)} {self.opening.rows} it is "
            f"{self._shown(self.held_out)}.",
        )

    def no_better_than_chance(self) -> tuple[str, str]:
        name = min(("balanced_accuracy", "auroc"), key=lambda name: self.metrics[name] or 1)
        return (
            f": the model is no better than chance{self._at}",
            f"At telling the outcomes apart ({METRICS[name].name}) it scores "
            f"{number(self.metrics[name])}, and guessing gives 0.5. "
            f"{self._of_no_use()}",
        )

    def near_constant(self) -> tuple[str, str]:
        gap = self.fitted if self.fitted and not self.held_out.near_constant else self.held_out
        share = self.metrics.selection_rate if gap.selection_rate is None else gap.selection_rate
        where = f" at {quoted(self.site)}" if self.site else ""
        finding = f"It selects {percent(share or 0)} of the {self.opening.rows}{where}."
        return f": the {NEAR_CONSTANT}{self._at}", f"{finding} {self._of_no_use()}"

    def refuted(self) -> tuple[str, str]:
        results = self.opening.results
        where = self._at or f" on the test {self.opening.rows}"
        if results.held_out and set(self.verdict.where) <= set(results.held_out):
            named = _named(self.verdict.where or results.held_out)
            where = f" at {named}, where the model never trained"
        return where, sentences(self._measured(), self._when_fitted())

    def off_capacity(self) -> tuple[str, str]:
        select = self.opening.results.capacity
        assert select
        gap = self.fitted if self.fitted and self.fitted.off_capacity else self.held_out
        where = f" at {quoted(self.site)}" if self.site else ""
        return (
            f": the rule selects {percent(gap.selection_rate or 0)}{where}, and was to select "
            f"{percent(select)}",
            self._measured(),
        )

    def not_applied(self) -> tuple[str, str]:
        if self.verdict.each_site:
            return ": no site has a rule of its own", ""
        assert self.fitted
        return ": there was nothing to compare", f"In fitting, {self._against(self.fitted)}."

    def left_out(self) -> tuple[str, str]:
        verdict, names = self.verdict, self.opening.names
        if self.site in verdict.unjudged_sites:
            return f": it does not cover {_named(verdict.where)}", self._measured()
        own = verdict.sites[self.site].left_out if self.site else verdict.left_out
        outside = [one for one in own if not one.within]
        named = several([names.quoted(one.group) for one in outside], 3)
        lacking = {one.group for one in own}
        covered = [names.quoted(group) for group in self.metrics.groups if group not in lacking]
        where = f" at {quoted(self.site)}" if self.site else ""
        return (
            f": it does not cover {named}{where}",
            sentences(
                *map(self._lack, outside[:3]),
                f"The limit is on {several(covered)}." if len(covered) > 1 else "",
                self._measured(),
                "" if self.held_out.met else "That is not shown to be within it either.",
            ),
        )

    def undefined(self) -> tuple[str, str]:
        heading = f": the {self._rows} cannot check it{self._at}"
        if self.held_out.gap is None:
            return heading, sentences(self._measured(), self._when_fitted())
        groups = several(list(map(self.opening.names.quoted, self.held_out.unmeasured)))
        return heading, f"They give no rate for {groups}. {self._measured()}"

    def too_noisy(self) -> tuple[str, str]:
        moved = f"The privacy noise alone can move the gap by {number(self.verdict.noise)}."
        heading = ": the noise is wider than the limit"
        if (self.verdict.noise or 0) <= self.verdict.budget.gap:
            heading = ": outside the limit, perhaps by the noise alone"
        return heading, f"{moved} {self._measured()}"

    def over_by_chance(self) -> tuple[str, str]:
        return (
            f": the {self._rows} are outside the limit{self._at}, perhaps by chance",
            sentences(self._measured(), self._when_fitted(), self._would_settle()),
        )

    def too_wide(self) -> tuple[str, str]:
        return (
            f": within the limit, but on too few {self._rows} to be sure{self._at}",
            sentences(self._measured(), self._could_be(), self._would_settle()),
        )

    def not_for_new_rows(self) -> tuple[str, str]:
        rule, needed, remedy = self._rule, self.verdict.rows_needed, ""
        if rule and rule.on_training_rows:
            remedy = "That needs rows that the model has not seen."
        elif rule and needed and not rule.confidence:
            there = " there" if self.site else ""
            remedy = f"With --confidence 0.95, about {needed:,} rows{there} would show it."
        heading = ": within the limit on these rows, and not yet shown for new people"
        return heading, sentences(self._measured(), remedy)

    def within_limit(self) -> tuple[str, str]:
        heading, rule = "", self._rule
        if self.verdict.each_site:
            heading = (
                " at each site that can be judged"
                if self.verdict.unjudged_sites
                else " at each site"
            )
        elif self.missed_unclaimed:
            heading = f" over all sites, but not at {_named(self.missed_unclaimed)}"
        if rule and rule.confident is not None:
            heading += ", with" if rule.confident else ", but not with"
            heading += f" a confidence of {rule.confidence:g}"
        ends = (
            None if self.verdict.each_site or (rule and rule.confident) else self.held_out.interval
        )
        if ends and ends[1] > self.verdict.budget.gap:
            spans = "Other people may fall a little outside the limit."
            return heading, f"{self._measured()} {spans}"
        return heading, self._measured()

    @property
    def site(self) -> str | None:
        """The one that the finding is of, if it is not of all the rows."""
        return next(iter(self.verdict.where), None)

    @property
    def metrics(self) -> Metrics:
        return self.opening.sites[self.site] if self.site else self.opening.test

    @property
    def held_out(self) -> Gap:
        return self.verdict.sites[self.site].test if self.site else self.verdict.test

    @property
    def fitted(self) -> Gap | None:
        own = self.verdict.sites[self.site].selection if self.site else None
        return own or (None if self.site and self.verdict.each_site else self.verdict.selection)

    @cached_property
    def missed_unclaimed(self) -> list[str]:
        """Sites that clearly miss a limit that is claimed only over all of them."""
        sites = self._standings.listed.items()
        shared = not self.verdict.each_site
        return [name for name, site in sites if shared and site.refuted and not site.held_out]

    @property
    def _standings(self) -> Standings:
        return Standings(self.verdict)

    @property
    def _rule(self) -> RuleSummary | None:
        return self.opening.results.rule

    @property
    def _is_run(self) -> bool:
        return self.opening.results.kind == "run"

    @property
    def _rows(self) -> str:
        """If some sites are held out, the others are judged by their validation rows."""
        if not self._is_run:
            return self.opening.rows
        parts = dict.fromkeys(sorted(map(self._part_at, self.verdict.where))) or ["test"]
        return f"{' and '.join(parts)} {self.opening.rows}"

    def _part_at(self, site: str | None) -> str:
        held_out = self.opening.results.held_out
        return "validation" if site and held_out and site not in held_out else "test"

    @property
    def _at(self) -> str:
        return f" at {_named(self.verdict.where)}" if self.verdict.where else ""

    def _shown(self, gap: Gap) -> str:
        if gap.gap is None:
            return f"undefined ({self.opening.say(gap.undefined or 'too few groups have rows')})"
        return number(self._standings.value(gap.gap))

    def _against(self, gap: Gap) -> str:
        text = f"the {self._standings.plain} is {self._shown(gap)}"
        if gap.gap is None:
            return text
        if self.verdict.criterion == "ratio":
            return f"{text}, and must be at least {self.verdict.limit:g}"
        return f"{text}, against a limit of {self.verdict.limit:g}"

    def _could_be(self) -> str:
        """The worse end of the held-out gap's interval."""
        if not (ends := self.held_out.interval):
            return ""
        far = "low" if self.verdict.criterion == "ratio" else "large"
        return f"For other people it could be as {far} as {number(self._standings.value(ends[1]))}."

    def _measured(self) -> str:
        """The held-out gap, and the rates at its ends. Under the sites' own rules, the widest."""
        verdict, site, lead = self.verdict, self.site, "At"
        own = {name: one.test.gap or 0 for name, one in verdict.sites.items() if one.own_rule}
        if verdict.each_site and own and not site:
            site, lead = max(own, key=own.__getitem__), "At the least fair site,"
        gap, metrics, place = verdict.test, self.opening.test, f"On the {self._rows}"
        if site:
            gap = verdict.sites[site].test
            metrics = self.opening.sites[site]
            place = f"{lead} {quoted(site)}"
        elif not self._is_run:
            place = "On the rows that fitted the rule" if self._rule else "On these rows"
        rates = "" if gap.gap is None else self.opening.rates(metrics, verdict.budget.figure)
        return sentences(f"{place}, {self._against(gap)}.", rates)

    def _when_fitted(self) -> str:
        if not (self._is_run and self.fitted) or self.fitted.gap is None:
            return ""
        value = number(self._standings.value(self.fitted.gap))
        return f"In training, the {self._standings.plain} was {value}."

    def _would_settle(self) -> str:
        if not (needed := self.verdict.rows_needed):
            return ""
        there = " there" if self.site else ""
        unit = self.opening.unit
        unit = f"{self._part_at(self.site)} {unit}" if self._is_run else unit
        return f"About {counted(needed, unit)}{there} would settle it."

    def _of_no_use(self) -> str:
        if self.opening.results.kind == "audit" and self.verdict.met:
            return "Its gap is within the limit, so the audit passes, but that shows little."
        if self.held_out.gap is None:
            return f"{capitalized(self._against(self.held_out))}."
        return "A small gap means nothing for such a model."

    def _lack(self, group: LeftOut) -> str:
        noise = " for the noise" if self.opening.results.is_noisy else ""
        lacking = _LACKS[group.lacks].format(rows=self.opening.rows)
        text = f"{self.opening.names.quoted(group.group)} has too few {lacking}{noise}"
        if group.gap is None:
            return f"{text}, and its rate cannot be measured."
        name = self._standings.plain
        return f"{text}, and with it the {name} is {number(self._standings.value(group.gap))}."

    def _over_in_an_audit(self) -> tuple[str, str]:
        """It leads with the groups large enough to judge, though the verdict counts all."""
        verdict, names = self.verdict, self.opening.names
        if not (
            (found := verdict.breaches) and (large := found.among_large) and large.gap is not None
        ):
            return "", self._measured()
        finding = self._measured()
        if verdict.small_groups:
            finding = sentences(
                f"Among the groups large enough to judge, {self._against(large)}.",
                self.opening.rates(self.opening.test, verdict.budget.figure),
                f"With the small groups that count, it is {self._shown(verdict.test)}."
                if large.gap != verdict.test.gap
                else "",
            )
        if large.met:
            return ", but only because of groups too small to judge", finding
        if len(self.metrics.groups) < 3 or not found.pairs:
            return "", finding
        heading = f" between {several(list(map(names.quoted, found.pairs[0].groups)))}"
        if others := found.over - 1:
            heading += f", and in {counted(others, 'more pair')}"
        return heading, finding

    def _other_sites(self) -> str:
        """What the heading leaves unsaid of single sites."""
        verdict = self.verdict
        if lacking := self._standings.without_rules():
            return f"These sites get no promise: {lacking}."
        unseen = [
            name for name, site in self._standings.listed.items() if site.held_out and site.refuted
        ]
        if not (
            missed := self.missed_unclaimed
            if verdict.reason == "refuted"
            else unseen + self.missed_unclaimed
        ):
            return ""
        return (
            f"It clearly misses the limit at {_named(missed)}: "
            f"{self._shown(verdict.sites[missed[0]].test)}{' at the first' if missed[1:] else ''}."
        )

    def _promise(self) -> str:
        """How far `adapt` can tell that its rows are new to the model."""
        origin = self.opening.results.origin
        if not (origin and origin.method and self.verdict.status == "met"):
            return ""
        if origin.compared:
            unknown = _DETECTED[origin.fingerprinted]
        elif origin.fingerprints:
            unknown = f"{_UNDETECTED} if it lacks the label or a column of training, as this does."
        else:
            run = "A run with --epsilon" if origin.private else "The run"
            unknown = f"{_UNDETECTED}. {run} keeps no fingerprint by which to tell."
        return f"That holds for new people only if these rows did not train the model. {unknown}"


def _named(sites: Sequence[str]) -> str:
    return several(list(map(quoted, sites)), 3)
