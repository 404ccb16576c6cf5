"""A file, read and scored for a rule. It needs the groups, and what else it has is used."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from fairshift.encoding.profiles import InputProfile, profiles_of_table
from fairshift.errors import InputError
from fairshift.models.rule import Scored
from fairshift.notices import Notice
from fairshift.pipeline.adapting.source import ExistingModel
from fairshift.pipeline.given import Given
from fairshift.report.notices import log_warnings
from fairshift.runs import predictions
from fairshift.runs.file_settings import NEEDS_NO_LABELS, RuleSettings
from fairshift.runs.lottery import Lottery
from fairshift.sites.cohort import Cohort, role_columns
from fairshift.sites.outputs import Outputs, Values, score_reading
from fairshift.tables.columns import key, named_by
from fairshift.tables.groups import UNNAMED_GROUP, positions
from fairshift.tables.table import Table

OPTIONAL_ROLES = "label", "weight", "subject", "site"
MOST_WITH_ONE_DRAW = 0.05
MOST_UNLABELLED = 0.02
"""Labels are often known only for those who were selected. If more than this share lacks one, the
others would misstate the selection rates."""


@dataclass(frozen=True, kw_only=True)
class FileRows(Given):
    settings: RuleSettings
    """Without the inherited roles that this file cannot fill."""
    rule_groups: list[str]
    """In a rule's order: any that the model estimates, and then the file's others."""
    warnings: list[Notice]
    fingerprint: str | None
    """None if it cannot be compared with those of the rows that trained the model."""
    lottery: Lottery | None
    inputs: list[InputProfile]

    @cached_property
    def scored(self) -> Scored:
        cohort, outputs = self.cohort, self.outputs
        assert outputs.scores is not None
        cells = 2 * positions(cohort.group, self.rule_groups) + cohort.labels
        subjects = cohort.subject.codes.astype(np.int64) if cohort.subject else None
        rows = outputs.memberships, cohort.weights, subjects, self.draws
        return Scored(outputs.scores, cells, len(self.rule_groups), *rows)

    @classmethod
    def read(
        cls, source: ExistingModel, data: object, asked: RuleSettings, optional: Collection[str]
    ) -> Self:
        """The file may lack the columns of the `optional` roles, which nobody asked for."""
        model, optional = source.model, [role for role in OPTIONAL_ROLES if role in optional]
        reader = model.reader(asked, model.sensitive)
        required = role_columns(_without(asked, optional), needs_label=False)
        if model.score_column and key(model.score_column) == key(asked.label or ""):
            raise InputError(f"'{asked.label}' is the truth. Name the column of the scores.")
        at_least = replace(reader, also_needed=[*required, *reader.also_needed])
        _, text, path = predictions.read_rows(at_least.also(asked.lottery), data)

        absent = [role for role in optional if not named_by([getattr(asked, role)], text.columns)]
        settings = _without(asked, absent)
        needed = [*reader.also_needed, *role_columns(settings, needs_label=False)]
        reader = replace(reader, also_needed=needed)
        table = model.table(reader, text, path)
        warnings = []
        if "weight" in absent:
            warnings.append(Notice.of("no_weights", column=asked.weight))
        if doubt := _doubt_of_labels(table, settings, asked, path):
            settings = _without(settings, ["label"])
            warnings.append(Notice.of("labels_unused", why=doubt))

        scores, memberships = model.score(
            source.folder or Path(), reader, table, estimate_group=True
        )
        log_warnings(*model.warnings(table, scores))
        blanks = {model.score_column: np.isnan(scores)} if model.score_column else {}
        cohort = Cohort.of(table, settings, blanks)
        if not cohort.site or len(cohort.site.keys) < 2:
            settings = settings.model_copy(update={"each_site": False})
        decided = None
        if source.folder:
            decided = source.decide(text, table, scores, memberships)[cohort.rows]
        lottery, draws = _lottery(settings, model.score_column, text), None
        if lottery:
            draws = lottery.draws(text, cohort.rows, reader.roles.missing)[cohort.rows]
            warnings += _doubt_of_draws(lottery, draws)
            memberships = None  # A tie is split at a group's threshold, so the group must be known.
        groups, memberships = _groups(source, cohort, memberships, settings.min_group)
        scores = scores[cohort.rows]
        values = Values(model.positive, [model.negative, *settings.negative])
        outputs = Outputs(
            scores,
            None,
            Values.of(cohort.label, cohort.positive) if cohort.labelled else values,
            {model.score_column: score_reading(scores)} if model.score_column else {},
            memberships=None if memberships is None else memberships[cohort.rows],
        )
        return cls(
            cohort=cohort,
            outputs=outputs,
            settings=settings,
            columns=[table[name] for name in named_by(reader.needed, text.columns)],
            draws=draws,
            earlier=decided,
            rule_groups=groups,
            warnings=warnings,
            fingerprint=source.fingerprint_of(text, table, cohort),
            lottery=lottery,
            inputs=profiles_of_table(model.encoding, table, cohort.rows),
        )


def _without(settings: RuleSettings, roles: Collection[str]) -> RuleSettings:
    nothing: dict[str, object] = dict.fromkeys(roles)
    return settings.model_copy(update=nothing)


def _lottery(settings: RuleSettings, score: str | None, text: pd.DataFrame) -> Lottery | None:
    if not settings.lottery:
        return None
    roles = filter(
        None, [score, settings.label, *settings.sensitive, settings.site, settings.weight]
    )
    if named_by([settings.lottery], named_by(roles, text.columns)):
        raise InputError(
            f"'{settings.lottery}' has another role already, so it would not draw by chance. Give "
            "--lottery a column that only tells people apart, such as their number."
        )
    return Lottery.of(settings.lottery, settings.seed)


def _doubt_of_draws(lottery: Lottery, draws: np.ndarray) -> list[Notice]:
    most = np.unique(draws, return_counts=True)[1].max()
    if most <= max(MOST_WITH_ONE_DRAW * len(draws), 1):
        return []
    return [Notice.of("coarse_lottery", column=lottery.column, share=float(most / len(draws)))]


def _doubt_of_labels(
    table: Table, settings: RuleSettings, asked: RuleSettings, path: Path
) -> str | None:
    """Why the file's labels are better not used. Raises if the budget cannot do without them."""
    if not settings.label:
        if asked.label:
            settings.require_label(f"Add the column '{asked.label}' to {path.name}")
        settings.require_label()
        return None
    label = table.banded(settings.label)
    blank = label.blank
    outcomes = np.count_nonzero(np.bincount(label.codes[~blank], minlength=1))
    lack = f"'{label.name}' " + ("holds one value only" if outcomes else "is blank")
    if settings.needs_labels and outcomes < 2:
        raise InputError(
            f"The budget {settings.budget} needs rows of both outcomes, and {lack}. Fill it in, "
            f"{NEEDS_NO_LABELS}."
        )
    if outcomes < 2:
        return lack
    if not settings.needs_labels and blank.mean() > MOST_UNLABELLED:
        return f"'{label.name}' is blank in {blank.sum():,} rows, whose decisions count too"
    return None


def _groups(
    source: ExistingModel, cohort: Cohort, memberships: np.ndarray | None, min_group: int
) -> tuple[list[str], np.ndarray | None]:
    """An estimate is of no use where the file's groups are not the ones that were learnt."""
    estimated = source.model.groups[: 0 if memberships is None else memberships.shape[1]]
    found = positions(cohort.group, estimated)
    others = cohort.group.take(np.flatnonzero(found < 0))
    learnt = np.count_nonzero(np.bincount(found[found >= 0]) >= min_group)
    if learnt < 2:
        return list(cohort.group.spellings[cohort.group.keys.argsort()]), None
    return [*estimated, *others.spellings[others.keys.argsort()]], memberships


def absent_groups(source: ExistingModel, cohort: Cohort) -> list[str]:
    """Those that the model has seen, and the file lacks."""
    present = set(np.unique(positions(cohort.group, source.groups)).tolist())
    return [
        name for at, name in enumerate(source.groups) if at not in present and name != UNNAMED_GROUP
    ]
