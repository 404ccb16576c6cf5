"""The evidence on trained scorers and their rules, at the server or at one site."""

from dataclasses import replace

from fairshift.pipeline.evaluation import deciding_by, measure
from fairshift.pipeline.scoring import Scoring
from fairshift.plan import Plan
from fairshift.postprocessing.fitted import FittedRules
from fairshift.queries.tallies import TallyQuery
from fairshift.results.context import Data
from fairshift.results.evidence import Evidence, NoisyTraining, Training
from fairshift.runs import privacy
from fairshift.sites.splits import Part


def run_evidence(
    scoring: Scoring, plan: Plan, rules: list[FittedRules], *, explained: bool = False
) -> Evidence:
    settings, setup, aggregator = plan.settings, scoring.setup, scoring.aggregator
    deciding = list(map(deciding_by, rules)) or [
        TallyQuery(rule=model.rule(settings.threshold), histograms=True) for model in scoring.models
    ]
    # Where sites are held out, one site by itself has test rows or others, and so no verdict.
    rows = setup.counts.sum((0, 1, 3, 4))
    is_whole = bool(scoring.private or (rows[Part.TEST] and rows[: Part.TEST].any()))
    budget = plan.budget if is_whole else None
    measured = measure(
        scoring, deciding, rules, seen=bool(budget), explained=explained and is_whole
    )
    measured = measured if is_whole else replace(measured, alternatives=[])
    data = Data(**setup.reading.model_dump(exclude={"warnings", "inputs"}))
    if len(settings.data) == len(setup.sites) > 1 and data.fingerprint:
        by_site = dict(zip(setup.sites, setup.fingerprints, strict=True))
        data.site_fingerprints = [f"{by_site[site] % 2**64:016x}" for site in setup.training_sites]
    accountant = scoring.private[0].accountant if scoring.private else None
    evidence = Evidence(
        **vars(measured),
        kind="run",
        data=data,
        sensitive=settings.sensitive,
        groups=setup.shared_encoding.all_groups,
        criterion=settings.criterion,
        budget=budget,
        capacity=plan.method.share_to_select(),
        adverse=setup.adverse,
        min_group=settings.min_group,
        held_out=setup.held_out,
        rules=rules,
        method=settings.method,
        training=Training(
            chosen=[model.chosen for model in scoring.models],
            pooled_rows=plan.method.family == "central",
            folds=settings.folds,
            compiled=bool(setup.compiled),
            calibrated=settings.class_weight != "balanced" or plan.method.keeps_calibration,
            noisy=_noisy_training(scoring),
        ),
        privacy=privacy.describe(
            plan, aggregator.members, accountant, one_source=aggregator.one_source
        ),
        warnings=setup.reading.warnings,
    )
    if scoring.private:
        return evidence
    counts = dict(zip(setup.sites, setup.counts[:, 0, : Part.TEST].sum(1), strict=True))
    return replace(evidence, counts=counts, too_many_sites=not setup.lists_sites)


def _noisy_training(scoring: Scoring) -> NoisyTraining | None:
    if not scoring.private:
        return None
    aggregator, profile = scoring.private
    return NoisyTraining(
        rows=profile.counts.sum() / scoring.part_shares()[Part.TRAIN],
        rarer_rows=profile.counts.sum(0).min(),
        noise_std=aggregator.noise_std(1, len(scoring.setup.training_sites)),
        at_the_ends=profile.outside_range,
    )
