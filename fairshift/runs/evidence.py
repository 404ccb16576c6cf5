"""The last exchange of a run: what the chosen models decide, on rows seen and unseen."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from fairshift.explaining.drivers import drivers
from fairshift.metrics.site_tallies import SiteTallies
from fairshift.metrics.tally import Tally
from fairshift.packing import Arrays
from fairshift.plan import Plan
from fairshift.protocol.answers import Answer, Engine
from fairshift.protocol.questions import Question
from fairshift.runs.rules import FittedRules
from fairshift.runs.setup import Setup
from fairshift.sites.splits import Part, fit_count

HISTOGRAMS_AT_ONCE = 20_000
UNSEEN = [Part.VALIDATION, Part.TEST]


@dataclass
class Evidence:
    rulings: list[FittedRules]
    """One for each fit, or none."""
    validation: SiteTallies = field(default_factory=SiteTallies)
    test: SiteTallies = field(default_factory=SiteTallies)
    """Both are over the folds. Of too many sites to list, one holds the total of many."""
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
        rulings: list[FittedRules],
        probing: Question | None = None,
    ) -> Self:
        """`seen` has a question for each fit, about the rows that its model was chosen on."""
        evidence = cls(rulings)
        questions = [one for own in seen for one in evidence._questions(plan, setup, own)]
        for asked in _exchanges(questions + ([probing] if probing else [])):
            for question, answer in zip(
                asked, engine.ask(setup.shared_encoding, asked), strict=True
            ):
                evidence.missing |= answer.left_out
                if answer.sites:
                    evidence._add(question, answer, setup)
        return evidence

    def _questions(self, plan: Plan, setup: Setup, seen: Question) -> Iterator[Question]:
        is_tested = seen.fold < fit_count(plan.settings, final_fit=False)
        if plan.method.limit() or not is_tested:
            yield seen.model_copy(update={"by_site": ["tally"] if seen.site_rules else []})
        if not is_tested:
            return
        unseen = seen.model_copy(update={"parts": UNSEEN, "histograms": True})
        if setup.lists_sites:
            unseen.by_site, at_once = ["tally"], max(1, HISTOGRAMS_AT_ONCE // _cells(unseen))
            for start in range(0, len(setup.sites), at_once):
                yield unseen.narrowed(setup.sites[start : start + at_once])
        else:
            yield from map(unseen.narrowed, filter(None, [setup.training_sites, setup.held_out]))
        if self.rulings:
            alternatives = self.rulings[seen.fold].alternatives
            yield seen.model_copy(update={"parts": [Part.TEST], "sums": [alternatives]})

    def _add(self, question: Question, answer: Answer, setup: Setup) -> None:
        tally = answer.tally
        if question.probe:
            self.drivers = drivers(question.probe, answer.probed, setup.shared_encoding.all_groups)
        elif question.sums:
            self.alternatives.append(answer.sums(0))
        elif question.histograms:
            each = tally if question.by_site else tally[None]
            for at, site in enumerate(answer.sites if question.by_site else answer.sites[:1]):
                self.validation.add(site, each[at, 0])
                self.test.add(site, each[at, 1])
        elif question.by_site:
            self.seen[question.fold] = tally.total().total()
            for at, site in enumerate(answer.sites):
                if site in question.site_rules:
                    self.seen_at.setdefault(site, []).append(tally[at].total())
        else:
            self.seen[question.fold] = tally.total()


def _cells(question: Question) -> int:
    return len(question.parts) * len(question.thresholds) * 2


def _exchanges(questions: list[Question]) -> Iterator[list[Question]]:
    """As few as keep the histograms of one within bounds."""
    asked, size = list[Question](), 0
    for question in questions:
        own = question.histograms * _cells(question) * len(question.sites)
        if asked and size + own > HISTOGRAMS_AT_ONCE:
            yield asked
            asked, size = [], 0
        asked, size = [*asked, question], size + own
    yield asked
