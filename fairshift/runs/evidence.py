"""The last exchange of a run: what the chosen models decide, on rows seen and unseen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from fairshift.errors import RunError
from fairshift.explaining.probe import Probe
from fairshift.metrics.site_tallies import SiteTallies
from fairshift.metrics.tally import Tally
from fairshift.packing import Arrays
from fairshift.plan import Plan
from fairshift.postprocessing.fitted import FittedRules
from fairshift.protocol.answers import Answer, Engine
from fairshift.protocol.questions import Question
from fairshift.protocol.screening import describe_absences
from fairshift.results.context import Data
from fairshift.results.evidence import Evidence, NoisyTraining, Tallies, Training
from fairshift.runs.probing import probing_question
from fairshift.runs.results import Trained, decision_thresholds
from fairshift.runs.setup import Setup
from fairshift.sites.splits import Part, fit_count

HISTOGRAMS_AT_ONCE = 20_000
UNSEEN = [Part.VALIDATION, Part.TEST]


def collect(
    engine: Engine, plan: Plan, setup: Setup, models: list[Trained], *, probed: bool = False
) -> Evidence:
    """`probed` also asks what drives the last model, which is the one that is saved."""
    settings, found = plan.settings, _Answers([model.ruling for model in models if model.ruling])
    seen = [_question(plan, setup, fold, model) for fold, model in enumerate(models)]
    questions = [one for own in seen for one in found.questions(plan, setup, own)]
    if probed and (probing := probing_question(setup, seen[-1], settings.seed)):
        questions.append(probing)
    for asked in _exchanges(questions):
        for question, answer in zip(asked, engine.ask(setup.shared_encoding, asked), strict=True):
            found.missing |= answer.left_out
            if answer.sites:
                found.add(question, answer)

    held_out = set(setup.held_out)
    heard = [site for site in setup.sites if site in found.test and site not in found.missing]
    tested = found.test.of(site for site in heard if site in held_out or not held_out)
    if not tested:
        raise RunError(
            f"No site tallied the test rows: {describe_absences(found.missing)}. The model is in "
            "the checkpoint; go on with --resume."
        )
    by_site = setup.lists_sites and not settings.secure  # Otherwise a "site" is a total.
    test = Tallies.of(tested, by_site=by_site)
    validation = Tallies.of(found.validation.of(heard), by_site=by_site)
    return replace(
        of_run(plan, setup, models, test, validation),
        fitted=list(found.seen.values()),
        fitted_at=found.seen_at,
        counts=dict(zip(setup.sites, setup.counts[:, 0, : Part.TEST].sum(1), strict=True)),
        alternatives=found.alternatives,
        final_fit=found.seen.get(settings.folds) if settings.folds else None,
        importance=found.importance,
        missing=found.missing,
        too_many_sites=not setup.lists_sites,
    )


def of_run(
    plan: Plan,
    setup: Setup,
    models: Sequence[Trained],
    test: Tallies,
    validation: Tallies,
    noisy: NoisyTraining | None = None,
) -> Evidence:
    """The evidence that every run has, however it was trained."""
    settings, data = plan.settings, Data(**setup.reading.model_dump(exclude={"warnings"}))
    if len(settings.data) == len(setup.sites) > 1 and data.fingerprint:
        by_site = dict(zip(setup.sites, setup.fingerprints, strict=True))
        data.site_fingerprints = [f"{by_site[site] % 2**64:016x}" for site in setup.training_sites]
    return Evidence(
        kind="run",
        data=data,
        sensitive=settings.sensitive,
        groups=setup.shared_encoding.all_groups,
        criterion=settings.criterion,
        budget=plan.method.limit(),
        adverse=setup.adverse,
        min_group=settings.min_group,
        test=test,
        validation=validation,
        held_out=setup.held_out,
        rules=[model.ruling for model in models if model.ruling],
        method=settings.method,
        training=Training(
            chosen=[model.chosen for model in models],
            pooled_rows=plan.method.family == "central",
            folds=settings.folds,
            compiled=bool(setup.compiled),
            calibrated=settings.class_weight != "balanced" or plan.method.keeps_calibration,
            noisy=noisy,
        ),
        warnings=setup.reading.warnings,
    )


@dataclass
class _Answers:
    rulings: list[FittedRules]
    """One for each fit, or none."""
    validation: SiteTallies = field(default_factory=SiteTallies)
    test: SiteTallies = field(default_factory=SiteTallies)
    """Both are over the folds. Of too many sites to list, one holds the total of many."""
    seen: dict[int, Tally] = field(default_factory=dict)
    """By fold, the rows that its model was chosen on."""
    seen_at: dict[str, list[Tally]] = field(default_factory=dict)
    alternatives: list[Arrays] = field(default_factory=list)
    importance: tuple[Probe, Arrays] | None = None
    missing: dict[str, str] = field(default_factory=dict)

    def questions(self, plan: Plan, setup: Setup, seen: Question) -> Iterator[Question]:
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

    def add(self, question: Question, answer: Answer) -> None:
        tally = answer.tally
        if question.probe:
            self.importance = question.probe, answer.probed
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


def _question(plan: Plan, setup: Setup, fold: int, model: Trained) -> Question:
    """Asks for the model's decisions on the rows that it was chosen on."""
    ruling = model.ruling
    return Question(
        fold=fold,
        sites=setup.training_rows(fold),
        weights=model.weights,
        thresholds=decision_thresholds(plan, setup, model.thresholds),
        rule=ruling.shared.rule if ruling else None,
        site_rules=ruling.site_rules if ruling else {},
        parts=ruling.parts if ruling else [Part.TRAIN, Part.VALIDATION],
    )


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
