"""What only an audit can be asked: several budgets, the top of a ranking, a reference group."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairshift.errors import InputError, listing
from fairshift.results.evidence import Evidence
from fairshift.runs.file_settings import AuditSettings
from fairshift.tables.columns import Column
from fairshift.tables.groups import positions, values_of


def as_asked(evidence: Evidence, settings: AuditSettings) -> Evidence:
    reference = reference_among(evidence.groups, settings)
    others = settings.budgets[1:]
    return replace(evidence, other_budgets=others, top=settings.select, reference=reference)


def reference_among(groups: Sequence[str], settings: AuditSettings) -> str | None:
    """As the data spells it. Among intersections, it may be one attribute's value."""
    if settings.reference is None:
        return None
    values = [one for group in groups if settings.sensitive[1:] for one in values_of(group)]
    known = list(dict.fromkeys([*values, *groups]))
    (at,) = positions(Column.of_names("", np.zeros(1, int), [settings.reference]), known)
    if at < 0:
        raise InputError(
            f"--reference names '{settings.reference}', which is no group.",
            found=f"Found: {listing(known)}.",
        )
    return known[int(at)]
