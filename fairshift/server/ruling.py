"""After the rounds: the server fits each model's rule from sums, with all folds in one message."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairshift.packing import Arrays
from fairshift.postprocessing.fitted import FittedRules
from fairshift.postprocessing.goal import Goal
from fairshift.postprocessing.own import OwnRule
from fairshift.postprocessing.search import Searching, frontier_searches, search, together
from fairshift.postprocessing.sums import Candidates, ScoreHistogram
from fairshift.postprocessing.worth import Bins
from fairshift.protocol.answers import Answer, Engine
from fairshift.protocol.questions import Asked, Question
from fairshift.runs.results import Trained
from fairshift.runs.setup import Setup
from fairshift.server.fit import BOTH_PARTS, Fit
from fairshift.sites.splits import Part, fit_count
from fairshift.strategies.rule import DecisionRule

BY_HEART = 0.75
"""A scorer knows its training rows too well if their loss is under this share of other rows'."""
Key = tuple[int, int]
"""A fold, and 0 for its rule or a later number for a point of its frontier."""


@dataclass(frozen=True)
class _Asker:
    engine: Engine
    setup: Setup
    fits: list[Fit]
    models: list[Trained]

    def ask(self, wanted: Sequence[tuple[int, list[Part], Sequence[Asked]]]) -> list[Answer]:
        """Each item is a fold, its parts, and what to sum over them."""
        questions = [self._question(*one) for one in wanted]
        answers = self.engine.ask(self.setup.shared_encoding, questions)
        for (fold, _, _), answer in zip(wanted, answers, strict=True):
            self.fits[fold].require_enough(answer)
        return answers

    def try_rules(
        self, parts: list[list[Part]], trials: dict[Key, Candidates]
    ) -> Mapping[Key, Arrays]:
        by_fold: dict[int, list[Key]] = {}
        for key in trials:
            by_fold.setdefault(key[0], []).append(key)
        wanted = [
            (fold, parts[fold], [trials[key] for key in keys]) for fold, keys in by_fold.items()
        ]
        answers = zip(by_fold.values(), self.ask(wanted), strict=True)
        return {key: answer.sums(at) for keys, answer in answers for at, key in enumerate(keys)}

    def _question(self, fold: int, parts: list[Part], asked: Sequence[Asked]) -> Question:
        question = self.fits[fold].closing_question()
        apart = ["sums"] if isinstance(asked[0], OwnRule) else []
        own = {"weights": self.models[fold].weights, "parts": parts, "histograms": False}
        return question.model_copy(update=own | {"sums": list(asked), "by_site": apart})


def fit_rules(
    engine: Engine, setup: Setup, method: DecisionRule, fits: list[Fit], models: list[Trained]
) -> list[FittedRules]:
    """One exchange for the census, up to eight for estimated groups, and one for sites' own."""
    asker, settings = _Asker(engine, setup, fits, models), fits[0].federation.settings
    heads = len(setup.shared_encoding.groups) * method.estimates_group(settings)
    goals = [method.goal(fit.federation, setup.adverse) for fit in fits]
    bins = [Bins.fixed(goal.threshold) for goal in goals]
    wanted = [
        (fold, [part], [ScoreHistogram(edges=bins[fold].edges, criterion=goal.criterion)])
        for fold, goal in enumerate(goals)
        for part in BOTH_PARTS
    ]
    censuses = iter([answer.sums(0) for answer in asker.ask(wanted)])

    parts, searches = [], dict[Key, Searching]()
    for fold, (train, validation) in enumerate(zip(censuses, censuses, strict=True)):
        goal, census = goals[fold], {name: train[name] + validation[name] for name in train}
        unseen_only = goal.confidence or _knows_by_heart(goal, bins[fold], train, validation)
        parts.append([Part.VALIDATION] if unseen_only else BOTH_PARTS)
        if unseen_only:
            # A group that is large enough in all must not drop out for its few rows here.
            large = census["rows"] >= goal.min_group
            goal = replace(
                goal, min_group=int(validation["rows"].min(initial=goal.min_group, where=large))
            )
        known = goal, bins[fold], validation if unseen_only else census, heads
        tested = fold < fit_count(settings, final_fit=False)
        own = [search(*known), *(frontier_searches(*known) if tested else [])]
        searches |= {(fold, at): one for at, one in enumerate(own)}
    found = together(searches, lambda trials: asker.try_rules(parts, trials))

    rulings = [
        FittedRules(shared=found[fold, 0], parts=own, goal=goals[fold], each_site=method.each_site)
        for fold, own in enumerate(parts)
    ]
    for (fold, at), fitted in found.items():
        rulings[fold].frontier += [fitted] * (at > 0)
    if method.each_site:
        _add_own_rules(asker, rulings, heads)
    return rulings


def _add_own_rules(asker: _Asker, rulings: list[FittedRules], heads: int) -> None:
    asked = [OwnRule.of(replace(one.goal, fallback=one.shared.rule), heads) for one in rulings]
    answers = asker.ask([(fold, rulings[fold].parts, [own]) for fold, own in enumerate(asked)])
    for ruling, own, answer in zip(rulings, asked, answers, strict=True):
        sums = answer.sums(0)
        for at, site in enumerate(answer.sites):
            if fitted := own.read({name: sums[name][at] for name in sums}, ruling.shared):
                ruling.sites[site] = fitted


def _knows_by_heart(goal: Goal, bins: Bins, train: Arrays, validation: Arrays) -> bool:
    """Only if that is clear, and the validation rows are enough to fit a rule in their place."""
    large = train["rows"] + validation["rows"] >= goal.min_group
    if large.sum() < 2 or (validation["rows"][large] < goal.min_group).any():
        return False
    losses = -np.log(np.array([1 - bins.values, bins.values]).clip(1e-6))
    seen, unseen = (one["histogram"].sum(0) / one["histogram"].sum() for one in (train, validation))
    seen_loss, unseen_loss = (seen * losses).sum(), (unseen * losses).sum()
    error = np.sqrt((unseen * (losses - unseen_loss) ** 2).sum() / validation["rows"].sum())
    return bool(seen_loss < min(BY_HEART * unseen_loss, unseen_loss - 2 * error))
