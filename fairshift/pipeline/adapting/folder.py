"""The folder of a new rule: the source's scorer, and nothing else of its run."""

from dataclasses import replace

import numpy as np

from fairshift.pipeline.adapting.fitting import fit
from fairshift.pipeline.adapting.rows import FileRows, absent_groups
from fairshift.pipeline.adapting.settings import RuleSettings
from fairshift.pipeline.adapting.source import ExistingModel
from fairshift.pipeline.given import Given
from fairshift.postprocessing.fitted import FittedRules
from fairshift.report.document import as_json
from fairshift.report.page import write_report
from fairshift.results.context import Kind
from fairshift.results.evaluation import evaluate
from fairshift.runs.folder import METRICS, MODEL, WEIGHTS, RunFolder
from fairshift.runs.lottery import Lottery
from fairshift.runs.saved_model import SavedModel
from fairshift.sites.outputs import Outputs, Values, score_reading
from fairshift.storage import write_bytes, write_json


def write_folder(folder: RunFolder, kind: Kind, source: ExistingModel, rows: FileRows) -> None:
    model, metrics = refit(kind, source, rows)
    weights = source.folder and model.architecture and (source.folder / WEIGHTS).read_bytes()
    with folder.rewriting() as draft:
        rows.settings.save(draft, kind)
        if weights:
            write_bytes(draft / WEIGHTS, weights)
        write_json(draft / MODEL, model.model_dump())
        write_json(draft / METRICS, metrics)
        write_report(draft)


def refit(
    kind: Kind, source: ExistingModel, rows: FileRows
) -> tuple[SavedModel, dict[str, object]]:
    """The model with a rule for these rows, and the content of its metrics.json."""
    model, settings, cohort = source.model, rows.settings, rows.cohort
    values = Values(model.positive, [model.negative, *settings.negative])
    if cohort.labelled:
        values = Values.of(cohort.label, cohort.positive)
    scores, column = rows.scored.scores, model.score_column
    readings = {column: score_reading(scores)} if column else {}
    outputs = Outputs(scores, None, values, readings, memberships=rows.scored.memberships)
    given = Given(cohort, outputs, settings, rows.columns, rows.scored.draws, rows.decided)
    rules = fit(source, rows, given, settings.limit(values.is_adverse(settings.favourable)))
    evidence = given.evidence(rules)
    evidence = replace(
        evidence,
        kind=kind,
        method=model.method,
        origin=source.origin.model_copy(update={"compared": bool(rows.fingerprint)}),
        source_rule=source.rule_for(given.groups),
        lottery=settings.lottery,
        absent_groups=absent_groups(source, cohort),
        on_training_rows=source.was_trained_on(settings.data, rows.fingerprint),
        warnings=[*source.warnings(settings), *rows.warnings, *evidence.warnings],
    )
    sites = sorted(cohort.site.spellings) if cohort.site else []
    saved = with_rule(model, settings, rules, values, scores, rows.groups, sites)
    saved.inputs = rows.inputs
    return saved, as_json(evaluate(evidence))


def with_rule(
    model: SavedModel,
    settings: RuleSettings,
    rules: FittedRules,
    values: Values,
    scores: np.ndarray,
    groups: list[str],
    sites: list[str],
) -> SavedModel:
    rule = rules.shared.rule
    column = any(one.lots for one in (rule, *rules.site_rules.values())) and settings.lottery
    cuts = dict(zip(groups, rule.cuts, strict=False))
    changes: dict[str, object] = {
        "missing": list(dict.fromkeys([*model.missing, *settings.missing])),
        "threshold": rule.threshold,
        "group_thresholds": cuts if rule.needs_group else None,
        "fit_on_all_rows": False,
        "weighted": bool(settings.weight),
        "score_range": (scores.min(), scores.max()) if model.score_column else None,
        "groups": groups,
        "rule": rule,
        "site_rules": rules.site_rules,
        "site": settings.site if rules.each_site else None,
        "sites": sites if rules.each_site else [],
        "lottery": Lottery.of(column, settings.seed) if column else None,
        "threshold_replaces_cuts": False,
    }
    renamed = (settings.label, list(settings.positive)) != (model.label, model.positive)
    if settings.label and renamed:
        negative = values.negative[0]
        changes |= {"label": settings.label, "positive": values.positive, "negative": negative}
    return model.model_copy(update=changes)
