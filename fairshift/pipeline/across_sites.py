"""An audit or a repair across sites: several files, or a federation."""

from dataclasses import replace
from pathlib import Path

from fairshift.aggregation.aggregator import Engine
from fairshift.client.private_scores import scale_of
from fairshift.engines.stacked import StackedEngine
from fairshift.models.rule import Rule
from fairshift.pipeline.adapting.fitting import goal_of
from fairshift.pipeline.adapting.folder import save_repair
from fairshift.pipeline.adapting.source import ExistingModel
from fairshift.pipeline.auditing.findings import audit_evidence, reference_among
from fairshift.pipeline.delivering import deliver, without_own_rules
from fairshift.pipeline.given import GivenScoring
from fairshift.pipeline.given_across import score_across
from fairshift.pipeline.postprocessing import add_own_rules, fit_rules
from fairshift.pipeline.scoring import aggregator_over
from fairshift.plan import Plan
from fairshift.postprocessing.fitted import FittedRules
from fairshift.report.document import as_json
from fairshift.report.page import write_report
from fairshift.results.evaluation import evaluate
from fairshift.results.evidence import Evidence
from fairshift.runs import privacy
from fairshift.runs.file_settings import AcrossSites, AuditSettings, RepairSettings
from fairshift.runs.folder import METRICS, RunFolder
from fairshift.sites.outline import Outline
from fairshift.sites.score_scale import ScoreScale
from fairshift.storage import write_json


def run(settings: AcrossSites, folder: RunFolder, engine: Engine | None = None) -> None:
    """Without an engine, the files are read in this process."""
    plan = settings.plan()
    if isinstance(settings, AuditSettings) and settings.epsilon and settings.reference:
        reference_among(Outline.of(plan.settings).groups, settings)  # Before any site spends.
    aggregator = aggregator_over(engine or StackedEngine.simulating(plan), plan)
    given = score_across(aggregator, plan, settings)
    scale = scale_of(plan) if plan.settings.epsilon else None
    with folder.rewriting() as draft:
        if isinstance(settings, RepairSettings):
            evidence = _repair(given, plan, settings, scale, draft)
        else:
            assert isinstance(settings, AuditSettings)
            evidence = audit_evidence(given, settings, scale)
        accountant = given.scoring.private[0].accountant if given.scoring.private else None
        told = privacy.describe(
            plan, aggregator.members, accountant, one_source=aggregator.one_source
        )
        settings.save(draft)
        write_json(draft / METRICS, as_json(evaluate(replace(evidence, privacy=told))))
        write_report(draft)


def _repair(
    given: GivenScoring, plan: Plan, settings: RepairSettings, scale: ScoreScale | None, draft: Path
) -> Evidence:
    """With noise, the rule is fitted and measured on the `scale`, and saved on the scores' own."""
    assert given.typical is not None
    scoring, budget = given.scoring, settings.limit(given.adverse)
    goal = goal_of(ExistingModel.of_column(settings), settings, given.typical, budget)
    asked = replace(goal, threshold=scale.unit_threshold(goal.threshold)) if scale else goal
    (rules,) = fit_rules(scoring, [asked], heads=0)
    if settings.each_site and not plan.keeps_rules_at_sites:
        add_own_rules(scoring, [rules], heads=0)
    evidence = without_own_rules(scoring, plan, given.evidence(rules))
    if scale:
        rules = _on_own_scale(rules, scale, {asked.threshold: goal.threshold})
    save_repair(draft, given, settings, rules)
    return deliver(scoring, plan, replace(evidence, rules=[rules]), [goal], draft)


def _on_own_scale(rules: FittedRules, scale: ScoreScale, known: dict[float, float]) -> FittedRules:
    """`known` has the numbers that must come back exactly."""

    def moved(rule: Rule) -> Rule:
        threshold, *cuts = (
            known.get(cut, scale.from_unit(cut)) for cut in (rule.threshold, *rule.cuts)
        )
        return Rule(threshold=threshold, cuts=cuts)

    shared = rules.shared
    own = {"rule": moved(shared.rule), "unlimited": moved(shared.unlimited)}
    return rules.model_copy(update={"shared": shared.model_copy(update=own)})
