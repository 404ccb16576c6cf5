"""The last exchange of a run: what the chosen models decide, on rows seen and unseen."""

from dataclasses import dataclass, field
from typing import Any, Self

from fairshift.explaining.drivers import drivers
from fairshift.metrics.tally import Tally
from fairshift.packing import Arrays
from fairshift.plan import Plan
from fairshift.protocol.answers import Answer, Engine
from fairshift.protocol.questions import Question
from fairshift.runs.ruling import Ruling
from fairshift.runs.setup import Setup
from fairshift.sites.splits import Part, fit_count

HISTOGRAMS_AT_ONCE = 20_000


@dataclass
class Evidence:
    rulings: list[Ruling]
    """One for each fit, or none."""
    unseen: Tally
    """Validation and test rows as (site, part), over the folds."""
    seen: dict[int, Tally] = field(default_factory=dict)
    """By fold, the rows that its model was chosen on."""
    seen_at: dict[str, list[Tally]] = field(default_factory=dict)
    """The same at each site, for the folds in which it has a rule of its own."""
    alternatives: list[Arrays] = field(default_factory=list)
    """What other rules would decide on each fold's test rows."""
    drivers: dict[str, Any] | None = None
    missing: dict[str, str] = field(default_factory=dict)

    @classmethod
    def collect(
        cls,
        engine: Engine,
        plan: Plan,
        setup: Setup,
        seen: list[Question],
        rulings: list[Ruling],
        probing: Question | None = None,
    ) -> Self:
        """`seen` has a question for each fit, about the rows that its model was chosen on."""
        shape = len(setup.sites), 2, len(setup.agreement.all_groups)
        evidence = cls(rulings, Tally.empty(shape, histogram=True))
        questions = [one for question in seen for one in evidence._questions(plan, question)]
        questions += [probing] if probing else []
        at_once = max(1, HISTOGRAMS_AT_ONCE // evidence.unseen.rows.size)
        for start in range(0, len(questions), at_once):
            asked = questions[start : start + at_once]
            for question, answer in zip(asked, engine.ask(setup.agreement, asked), strict=True):
                evidence.missing |= answer.left_out
                if answer.sites:
                    evidence._add(question, answer, setup)
        return evidence

    def _questions(self, plan: Plan, seen: Question) -> list[Question]:
        is_tested = seen.fold < fit_count(plan.settings, final_fit=False)
        changes: list[dict[str, object]] = []
        if plan.method.limit() or not is_tested:
            changes.append({"by_site": ["tally"] if seen.site_rules else []})
        if is_tested:
            parts = [Part.VALIDATION, Part.TEST]
            changes.append({"parts": parts, "histograms": True, "by_site": ["tally"]})
        if is_tested and self.rulings:
            changes.append({"parts": [Part.TEST], "sums": [self.rulings[seen.fold].alternatives]})
        return [seen.model_copy(update=change) for change in changes]

    def _add(self, question: Question, answer: Answer, setup: Setup) -> None:
        tally = answer.tally
        if question.probe:
            self.drivers = drivers(question.probe, answer.probed, setup.agreement.all_groups)
        elif question.sums:
            self.alternatives.append(answer.sums(0))
        elif question.histograms:
            position = {site: at for at, site in enumerate(setup.sites)}
            self.unseen.add_at([position[site] for site in answer.sites], tally)
        elif question.by_site:
            self.seen[question.fold] = tally.total().total()
            for at, site in enumerate(answer.sites):
                if site in question.site_rules:
                    self.seen_at.setdefault(site, []).append(tally[at].total())
        else:
            self.seen[question.fold] = tally.total()
