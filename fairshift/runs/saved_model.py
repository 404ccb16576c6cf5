"""model.json and model.safetensors: a model with all that it needs to read raw rows."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import safetensors.numpy
from pydantic import Field, PrivateAttr, ValidationError, model_validator

from fairshift.encoding.inputs import CLIP, Encoding
from fairshift.encoding.profiles import InputProfile
from fairshift.encoding.unlabelled import Unlabelled
from fairshift.errors import InputError
from fairshift.models.architecture import Architecture
from fairshift.models.rule import Rule
from fairshift.models.trained import Trained
from fairshift.notices import Notice
from fairshift.packing import Record
from fairshift.plan import Plan, read_config, validated
from fairshift.postprocessing.fitted import FittedRules
from fairshift.runs import predictions
from fairshift.runs.folder import CONFIG, MODEL, WEIGHTS, RunFolder
from fairshift.runs.lottery import Lottery
from fairshift.runs.setup import Setup
from fairshift.scorers import Scorer, build_scorer
from fairshift.settings import Privacy, Roles
from fairshift.sites.by_schema import listed_values
from fairshift.storage import read_json, write_bytes, write_json
from fairshift.tables.columns import key, split_cuts
from fairshift.tables.table import Table

STRANGE_SHARE = 0.25
NARROW_SPREAD = 1 / 30


class _ByDevice(dict[str, Scorer]):
    """The scorers that have been built. A pickle leaves them out."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()


class SavedModel(Record):
    method: str
    architecture: Architecture | None
    score_column: str | None = None
    """Where a user's own model has put its scores. There is then no architecture."""
    encoding: Encoding
    image: str | None
    missing: list[str]
    label: str
    positive: list[str]
    negative: str
    sensitive: list[str]
    threshold: float
    group_thresholds: dict[str, float] | None
    """The rule's cuts, where it is a threshold for each group. Format 1 has nothing else."""
    fit_on_all_rows: bool
    """After cross-validation, so that no figure in metrics.json was measured on this very fit."""
    reader_version: int = 1
    decimals: dict[str, str] | None = None
    """By a column's key, the decimal mark with which training read it."""
    text_label: bool = False
    weighted: bool = False
    listed: dict[str, list[str]] = {}
    row_by_row: bool = False
    """These two are as in `Unlabelled`."""
    score_range: tuple[float, float] | None = None
    """Of the `score_column`, in the rows that fitted the rule."""
    groups: list[str] = []
    """In the order of the rules' cuts, and of the estimated groups."""
    rule: Rule | None = None
    site_rules: dict[str, Rule] = {}
    site: str | None = None
    """The column that names a row's site, with any cut points."""
    sites: list[str] = []
    """With `each_site`, all that trained. Those with no rule of their own use the shared one."""
    lottery: Lottery | None = None
    """Only if a rule has lots."""
    threshold_replaces_cuts: bool = False
    """What `predict --threshold` does. Otherwise it moves them."""
    inputs: list[InputProfile] = []
    """Over the training rows, or those that it was adapted to. A site's own folder has none."""
    weights: bytes = Field(b"", exclude=True, repr=False)
    """The content of model.safetensors, so that the model outlives its folder."""
    device: str = Field("auto", exclude=True)
    _scorers: _ByDevice = PrivateAttr(default_factory=_ByDevice)

    @model_validator(mode="after")
    def _fill_in_rule(self) -> Self:
        if self.rule is None:
            cuts = self.group_thresholds or {}
            self.groups, self.threshold_replaces_cuts = self.groups or list(cuts), True
            self.rule = Rule(threshold=self.threshold, cuts=list(cuts.values()))
        if (self.architecture is None) == (self.score_column is None):
            raise ValueError("the scores come from a network or from a column")
        for rule in (self.rule, *self.site_rules.values()):
            estimated = 0, self.architecture.estimated_groups if self.architecture else 0
            if len(rule.cuts) > len(self.groups) or len(rule.slopes) not in estimated:
                raise ValueError("a rule does not fit the groups")
            if rule.lots and not self.lottery:
                raise ValueError("a rule has lots, and no lottery")
        return self

    @classmethod
    def save(
        cls, folder: Path, plan: Plan, setup: Setup, model: Trained, rules: FittedRules | None
    ) -> None:
        settings, groups = plan.settings, setup.shared_encoding.all_groups
        reading = setup.reading
        rule = rules.shared.rule if rules else model.rule(settings.threshold)
        by_thresholds = not rules or settings.method == "thresholds"
        if by_thresholds and rule.cuts and not (rules and rules.goal.select):
            rule = rule.model_copy(update={"threshold": settings.threshold})
        each_site = bool(rules and rules.each_site)
        columns = [*reading.columns, *(split_cuts(spec)[0] for spec in settings.sensitive)]
        told = {key(name): settings.decimal for name in columns if settings.decimal}
        description = cls(
            method=settings.method,
            architecture=Architecture.for_run(plan, setup.shared_encoding),
            encoding=setup.shared_encoding.encodings[-1],
            image=settings.image,
            missing=list(settings.missing),
            label=settings.label or "",
            positive=reading.positive,
            negative=next(iter(reading.negatives), reading.negative),
            sensitive=list(settings.sensitive),
            threshold=rule.threshold,
            group_thresholds=dict(zip(groups, rule.cuts, strict=False))
            if rule.needs_group
            else None,
            fit_on_all_rows=bool(settings.folds),
            reader_version=3 if settings.epsilon else settings.reader_version,
            listed={} if settings.epsilon else listed_values(settings),
            row_by_row=bool(settings.epsilon),
            decimals=told | reading.decimals,
            text_label=reading.text_label,
            weighted=bool(settings.weight),
            groups=groups,
            rule=rule,
            site_rules=rules.site_rules if rules else {},
            threshold_replaces_cuts=by_thresholds,
            inputs=model.profile.inputs if model.profile else reading.inputs,
            site=settings.site if each_site else None,
            sites=setup.training_sites if each_site else [],
        )
        write_bytes(folder / WEIGHTS, safetensors.numpy.save(model.weights))
        write_json(folder / MODEL, description.model_dump())

    @classmethod
    def open(cls, folder: Path) -> Self:
        content = read_json(folder / MODEL)
        if content.pop("format") == 2:
            content |= _reading_in_format_2(folder)
        if content.get("architecture"):
            try:
                content["weights"] = (folder / WEIGHTS).read_bytes()
            except OSError as error:
                raise InputError(f"{folder / WEIGHTS} does not hold this model: {error}") from None
            content["device"] = RunFolder(folder).device
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"])) or "rule"
            raise InputError(
                f"{folder / MODEL} is damaged at '{place}'. Restore it, or train again."
            ) from None

    def reader(self, form: Roles, groups: list[str]) -> Unlabelled:
        """`groups` are the sensitive columns, if they are to be read."""
        learnt = {
            "missing": (*self.missing, *form.missing),
            "sensitive": tuple(groups),
            "reader_version": self.reader_version,
        }
        roles, also = form.model_copy(update=learnt), [*groups, *filter(None, [self.score_column])]
        size = self.architecture.image_size if self.architecture else None
        return Unlabelled(
            self.encoding,
            roles,
            self.image,
            size,
            also,
            self.decimals,
            listed=self.listed,
            row_by_row=self.row_by_row,
            score_column=self.score_column,
        )

    @property
    def reads_score(self) -> bool:
        """Whether its scores are in the very column that `predict` writes them to."""
        return key(self.score_column or "") == predictions.SCORE

    def table(self, reader: Unlabelled, text: pd.DataFrame, source: Path) -> Table:
        given = text if self.reads_score else predictions.as_first_given(text, reader.needed)
        return reader.table(given, source)

    def score(
        self, folder: Path, reader: Unlabelled, table: Table, *, estimate_group: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Scores; and each group's probability, if that is asked for and the model has it."""
        if self.architecture is None:
            column = table[self.score_column or ""]
            column.require_numbers()
            return column.numbers[column.codes], None

        scorer = self.scorer(folder)
        features = reader.features(table)
        rows = np.arange(table.rows)
        memberships = scorer.memberships(features, rows) if estimate_group else None
        return scorer.scores(features, rows), memberships

    def scorer(self, folder: Path) -> Scorer:
        assert self.architecture
        if self.device in self._scorers:
            return self._scorers[self.device]
        scorer = build_scorer(self.architecture, device=self.device)
        try:
            scorer.assign(safetensors.numpy.load(self.weights))
        except (KeyError, RuntimeError, safetensors.SafetensorError) as error:
            raise InputError(f"{folder / WEIGHTS} does not hold this model: {error}") from None
        # Other networks may switch their batch norms to score, so threads cannot share them.
        if not (self.architecture.encoder or self.architecture.image_size):
            self._scorers[self.device] = scorer
        return scorer

    @property
    def label_names(self) -> list[str]:
        """The negative and the positive; 0 and 1 if several are positive."""
        return [self.negative, *self.positive] if len(self.positive) == 1 else ["0", "1"]

    def label_values(self, frame: pd.DataFrame | None) -> pd.Series:
        """The `label_names`, typed as in the frame."""
        if len(self.positive) != 1:
            return pd.Series([0, 1])
        names = self.label_names
        own = None if frame is None else predictions.as_in_frame(names, frame, self.label)
        if own is not None:
            return own
        return pd.Series(names) if self.text_label else predictions.typed(names)

    def warnings(self, table: Table, scores: np.ndarray) -> Iterator[Notice]:
        """How the rows that it has scored are unlike any that it has met."""
        if self.architecture is None:
            yield from self._strange_scores(scores[np.isfinite(scores)])
        else:
            yield from self._strange_categories(table)
            yield from self._strange_numbers(table)

    def _strange_scores(self, scores: np.ndarray) -> Iterator[Notice]:
        """A change of unit, as from shares to percentages, shows in any number of rows."""
        if not (self.score_range and len(scores)):
            return
        low, high = self.score_range
        outside = abs(scores - scores.clip(low, high)) > (high - low) / 4
        squeezed = len(np.unique(scores)) >= 10 and np.ptp(scores) < NARROW_SPREAD * (high - low)
        if outside.mean() > STRANGE_SHARE or squeezed:
            ranges = {"now": [float(scores.min()), float(scores.max())], "before": [low, high]}
            yield Notice.of("other_score_range", column=self.score_column, **ranges)

    def _strange_categories(self, table: Table) -> Iterator[Notice]:
        """Where training met rare categories, a few are normal. Many mean another coding."""
        for category in self.encoding.categorical:
            column = table.input(category.name, categorical=True)
            unseen = np.flatnonzero(column.positions_in(category.categories)[column.codes] < 0)
            rare = category.shares[-1]
            if len(unseen) > (STRANGE_SHARE + rare if rare else 0) * table.rows:
                found = {"count": len(unseen), "values": column.take(unseen).counted()}
                yield Notice.of("unseen_values", column=category.name, total=table.rows, **found)

    def _strange_numbers(self, table: Table) -> Iterator[Notice]:
        for number in self.encoding.numeric:
            column = table[number.name]
            values = column.numbers[column.codes]
            about = {"column": number.name, "total": table.rows, "mean": number.mean}
            if number.blank_share is None and (blanks := int(np.isnan(values).sum())):
                yield Notice.of("unseen_blanks", count=blanks, **about)
            far = int((abs(values - number.mean) > CLIP * number.spread).sum())
            if far > STRANGE_SHARE * table.rows:
                yield Notice.of("far_from_training", count=far, **about)
            elif len(column.keys) >= 20 and np.nanstd(values) < NARROW_SPREAD * number.spread:
                spread = float(np.nanstd(values))
                yield Notice.of("varies_less", column=number.name, now=spread, before=number.spread)


def _reading_in_format_2(folder: Path) -> dict[str, object]:
    """That format kept in config.yaml alone how a schema had its rows read."""
    with suppress(InputError):
        config = read_config(folder / CONFIG)
        keys = "schema", "epsilon"
        shared = {key: config.get(f"shared.{key}", config.get(key)) for key in keys}
        privacy = validated(Privacy, shared)
        if privacy.epsilon:
            return {"row_by_row": True, "reader_version": 3}
        return {"listed": listed_values(privacy)}
    return {}
