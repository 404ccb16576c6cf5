"""The folder of a new rule: the source's scorer, and nothing else of its run."""

from dataclasses import replace
from pathlib import Path

from fairshift.pipeline.adapting.fitting import fit
from fairshift.pipeline.adapting.rows import FileRows, absent_groups
from fairshift.pipeline.adapting.source import ExistingModel
from fairshift.pipeline.given import GivenScoring
from fairshift.postprocessing.fitted import FittedRules
from fairshift.report.document import as_json
from fairshift.report.page import write_report
from fairshift.results.evaluation import evaluate
from fairshift.runs.file_settings import RepairSettings, RuleSettings
from fairshift.runs.folder import METRICS, MODEL, WEIGHTS, RunFolder
from fairshift.runs.lottery import Lottery
from fairshift.runs.saved_model import SavedModel
from fairshift.sites.outputs import BITS
from fairshift.storage import write_bytes, write_json


def write_folder(folder: RunFolder, source: ExistingModel, rows: FileRows) -> None:
    model, metrics = refit(source, rows)
    weights = source.folder and model.architecture and (source.folder / WEIGHTS).read_bytes()
    with folder.rewriting() as draft:
        rows.settings.save(draft)
        if weights:
            write_bytes(draft / WEIGHTS, weights)
        write_json(draft / MODEL, model.model_dump())
        write_json(draft / METRICS, metrics)
        write_report(draft)


def refit(source: ExistingModel, rows: FileRows) -> tuple[SavedModel, dict[str, object]]:
    """The model with a rule for these rows, and the content of its metrics.json."""
    settings, given = rows.settings, rows.described()
    rules = fit(source, rows, settings.limit(given.adverse))
    evidence = given.evidence(rules)
    evidence = replace(
        evidence,
        method=source.model.method,
        origin=source.origin.model_copy(update={"compared": bool(rows.fingerprint)}),
        source_rule=source.rule_for(rows.groups),
        lottery=settings.lottery,
        absent_groups=absent_groups(source, rows.cohort),
        on_training_rows=source.was_trained_on(settings.data, rows.fingerprint),
        warnings=[*source.warnings(settings), *rows.warnings, *evidence.warnings],
    )
    saved = _with_rule(source.model, given, settings, rules, rows.rule_groups)
    saved.inputs = rows.inputs
    return saved, as_json(evaluate(evidence))


def save_repair(
    folder: Path, given: GivenScoring, settings: RepairSettings, rules: FittedRules
) -> None:
    """Of scores that lie at several sites. `rules` are on the scores' own scale."""
    model, setup = ExistingModel.of_column(settings).model, given.scoring.setup
    model = _with_rule(model, given, settings, rules, setup.shared_encoding.all_groups)
    write_json(folder / MODEL, model.model_dump())


def _with_rule(
    model: SavedModel,
    given: GivenScoring,
    settings: RuleSettings,
    rules: FittedRules,
    groups: list[str],
) -> SavedModel:
    scores, values = given.typical, given.values
    assert scores is not None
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
        "sites": given.scoring.setup.sites if rules.each_site else [],
        "lottery": Lottery.of(column, settings.seed) if column else None,
        "threshold_replaces_cuts": False,
    }
    renamed = (settings.label, list(settings.positive)) != (model.label, model.positive)
    if settings.label and renamed:
        negative = (values.negative or BITS.negative)[0]
        changes |= {"label": settings.label, "positive": values.positive, "negative": negative}
    return model.model_copy(update=changes)
