"""Tallies a new rule on the rows that fitted it."""

from dataclasses import replace

import numpy as np

from fairshift.adapting.fitting import decide
from fairshift.adapting.rows import Rows
from fairshift.adapting.source import Source
from fairshift.auditing import measuring
from fairshift.auditing.outputs import Outputs, Values, score_reading
from fairshift.packing import Arrays
from fairshift.postprocessing.fitted import FittedRules
from fairshift.results.context import Kind
from fairshift.results.evidence import Evidence


def collect(kind: Kind, source: Source, rows: Rows, rules: FittedRules, values: Values) -> Evidence:
    scored, column = rows.scored, source.model.score_column
    decisions, unlimited = decide(rows, rules), scored.decided(rules.shared.unlimited)
    readings = {column: score_reading(scored.scores)} if column else {}
    outputs = Outputs(scored.scores, decisions, values, readings)
    evidence = measuring.collect(rows.cohort, outputs, rows.settings, rows.columns, unlimited)
    return replace(
        evidence,
        kind=kind,
        rules=[rules],
        fitted=[evidence.test.total],
        fitted_at={site: [evidence.test.sites[site]] for site in rules.sites},
        alternatives=[_alternatives(rows, rules, unlimited)],
        changed=float(np.average(decisions != unlimited, weights=scored.weights)),
        method=source.model.method,
        origin=source.origin,
        on_training_rows=rows.trained_the_model,
        warnings=[*source.warnings(rows.settings), *rows.warnings, *evidence.warnings],
    )


def _alternatives(rows: Rows, rules: FittedRules, unlimited: np.ndarray) -> Arrays:
    """With the groups in the tallies' order, which is not the rule's."""
    scored = rows.scored
    if not rows.cohort.labelled:
        scored = replace(scored, cells=scored.cells + unlimited)
    sums = rules.alternatives.answer(scored)
    order = scored.groups[np.unique(rows.cohort.group_ranks, return_index=True)[1]]
    return {"cells": sums["cells"][order], "selected": sums["selected"][:, order]}
