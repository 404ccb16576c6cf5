"""One site's run folder: the pipeline's last stages, over that site's rows alone."""

from dataclasses import replace
from typing import Literal

from fairshift.aggregation.delivery import Delivery
from fairshift.client.host import Host
from fairshift.notices import Notice
from fairshift.pipeline.adapting.folder import save_repair
from fairshift.pipeline.given_across import describe
from fairshift.pipeline.postprocessing import add_own_rules, heads_of
from fairshift.pipeline.run_evidence import run_evidence
from fairshift.pipeline.scoring import Scoring
from fairshift.plan import Plan, validated
from fairshift.postprocessing.fitted import FittedRules
from fairshift.report.document import as_json
from fairshift.report.page import write_report
from fairshift.results.context import Privacy
from fairshift.results.evaluation import evaluate
from fairshift.results.evidence import Evidence
from fairshift.runs.file_settings import RepairSettings
from fairshift.runs.folder import METRICS, RunFolder
from fairshift.runs.saved_model import SavedModel
from fairshift.storage import write_json

Setting = Literal["simulation", "deployment"]


def write_site_folder(
    folder: RunFolder, host: Host, site: str, delivery: Delivery, setting: Setting
) -> None:
    """Its model has one rule, the site's own if it has one, so `predict` needs no site."""
    plan, scoring = host.plan, _scoring(host, site, delivery)
    fitted = _rules(scoring, plan, delivery)
    rules = [_as_only_rule(one, site) for one in fitted]
    if plan.given:
        evidence = _write_repair(folder, scoring, plan, rules[0])
    else:
        evidence = run_evidence(scoring, plan, rules, explained=True)
        folder.begin(plan, {}, resume=True)
        last = rules[-1] if rules else None
        SavedModel.save(folder.path, plan, scoring.setup, scoring.models[-1], last)
    warnings = [*evidence.warnings, Notice.of("raw_rows", site=site)]
    if fitted and not fitted[-1].sites:
        warnings.append(Notice.of("federations_rule"))
    evidence = replace(evidence, privacy=_privacy(plan, site, setting), warnings=warnings)
    write_json(folder.path / METRICS, as_json(evaluate(evidence)))
    write_report(folder.path)


def _write_repair(folder: RunFolder, scoring: Scoring, plan: Plan, rules: FittedRules) -> Evidence:
    assert plan.given
    flat = plan.flat() | {"threshold": plan.given.cut, "each_site": False}
    settings = validated(RepairSettings, flat)
    given = describe(scoring, plan, settings)
    settings.save(folder.path)
    save_repair(folder.path, given, settings, rules)
    return given.evidence(rules)


def _as_only_rule(rules: FittedRules, site: str) -> FittedRules:
    """The site's own rule takes the shared one's place. The federation's gives it no confidence."""
    goal = rules.goal if site in rules.sites else replace(rules.goal, confidence=None)
    fitted = rules.sites.get(site, rules.shared)
    return FittedRules(shared=fitted, parts=rules.parts, goal=goal, each_site=False)


def _privacy(plan: Plan, site: str, setting: Setting) -> Privacy:
    return Privacy(
        setting=setting,
        secure=plan.settings.secure,
        keys={},
        no_figures_by_site=None,
        epsilon=None,
        delta=None,
        unit=None,
        spent={},
        of_site=site,
    )


def _scoring(host: Host, site: str, delivery: Delivery) -> Scoring:
    reading = delivery.reading.model_copy(
        update={"fingerprint": f"{host.fingerprint_of(site):016x}"}
    )
    scoring = Scoring.at_hand(host.exact(), [site], reading, delivery.models)
    scoring.setup.adverse = delivery.adverse
    return scoring


def _rules(scoring: Scoring, plan: Plan, delivery: Delivery) -> list[FittedRules]:
    rules = [
        FittedRules(shared=one.fitted, parts=one.parts, goal=one.asked.whole_goal, each_site=False)
        for one in delivery.rules
    ]
    if plan.rule and plan.rule.each_site:
        add_own_rules(scoring, rules, heads_of(scoring, plan))
    return rules
