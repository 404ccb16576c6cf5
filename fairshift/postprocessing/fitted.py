"""The rules that one fit returns."""

from fairshift.models.rule import Rule
from fairshift.packing import Record
from fairshift.postprocessing.goal import Goal
from fairshift.postprocessing.search import FittedRule
from fairshift.queries.scores import Candidates
from fairshift.sites.splits import Part


class FittedRules(Record):
    shared: FittedRule
    parts: list[Part] = [Part.TRAIN, Part.VALIDATION]
    """The rows that it was fitted on."""
    goal: Goal
    each_site: bool
    sites: dict[str, FittedRule] = {}
    """Of the sites that have a rule of their own."""
    frontier: list[FittedRule] = []

    @property
    def site_rules(self) -> dict[str, Rule]:
        return {site: fitted.rule for site, fitted in self.sites.items()}

    @property
    def limiting(self) -> dict[str, FittedRule]:
        """The sites' own rules that have groups to compare, or else the shared one, under ""."""
        own = {site: fitted for site, fitted in self.sites.items() if fitted.steering}
        return own or ({"": self.shared} if self.shared.steering else {})

    @property
    def is_limited(self) -> bool:
        """Whether more is asked than one threshold that fills a capacity."""
        return bool(self.goal.budget or self.each_site)

    @property
    def before(self) -> Rule:
        """What its decisions are compared with."""
        return self.shared.unlimited if self.is_limited else Rule(threshold=self.goal.threshold)

    @property
    def alternatives(self) -> Candidates:
        """What the frontier's rules would decide, and last the scorer with no limit."""
        return Candidates(rules=[*(point.rule for point in self.frontier), self.shared.unlimited])
