"""The folder that an audit is held against, and the options that it hands on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from fairshift.encoding.profiles import InputProfile, profiles_of_encoding
from fairshift.errors import InputError
from fairshift.plan import read_yaml, validated
from fairshift.report.document import read_results
from fairshift.results.drift import InheritedLimit
from fairshift.results.results import Results
from fairshift.runs.folder import CONFIG, METRICS, MODEL
from fairshift.runs.predictions import PREDICTION, SCORE
from fairshift.runs.saved_model import SavedModel
from fairshift.settings import FORMAT_1, Roles
from fairshift.sites.labels import YES_NO_PAIRS
from fairshift.sites.outputs import Values
from fairshift.tables.columns import key, value_keys

_YES_AND_NO = Values([yes for yes, _ in YES_NO_PAIRS], [no for _, no in YES_NO_PAIRS])
"""How a column is read if nobody names its values."""


_CUTS = "threshold", "select"
"""The ways to turn scores into decisions."""
WHERE_PRESENT = "weight", "subject"
"""Roles that are inherited only if the new file has their columns."""


class ChainHead(NamedTuple):
    """The model with which a chain of audits began."""

    folder: Path
    model: SavedModel


@dataclass(frozen=True)
class Earlier:
    folder: Path
    results: Results
    config: Mapping[str, object]
    model: SavedModel | None

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not all((folder / name).is_file() for name in (METRICS, CONFIG)):
            raise InputError(
                f"{folder} lacks {METRICS} or {CONFIG}. Give --against the folder of a finished "
                "train, adapt, repair or audit."
            )
        model = SavedModel.open(folder) if (folder / MODEL).exists() else None
        return cls(folder, read_results(folder), read_yaml(folder / CONFIG), model)

    @cached_property
    def head(self) -> ChainHead | None:
        """An earlier audit's is used if it is still there. It only says how to read the inputs."""
        if self.model:
            return ChainHead(self.folder, self.model)
        run = self.results.drift and self.results.drift.run
        if run and (Path(run) / MODEL).is_file():
            return ChainHead(Path(run), SavedModel.open(Path(run)))
        return None

    @property
    def limits(self) -> list[InheritedLimit]:
        """Its own budgets, and those of other kinds that it was handed."""
        results, least = self.results, self._setting("min_group")
        handed = results.drift.limits if results.drift else []
        found = {one.parsed.kind: InheritedLimit.model_validate(one.model_dump()) for one in handed}
        for verdict in results.verdicts:
            found[verdict.criterion] = InheritedLimit(
                budget=str(verdict.budget),
                min_group=least if isinstance(least, int) else 1,
                of_rule=bool(results.rule),
                each_site=verdict.each_site,
            )
        return list(found.values())

    @property
    def capacity(self) -> float | None:
        results = self.results
        if results.kind != "audit":
            return results.capacity
        return results.drift.capacity if results.drift else None

    @cached_property
    def inputs(self) -> list[InputProfile]:
        """Of the baseline's people. An older run's encoding serves, unless it is noisy."""
        model, results = self.model, self.results
        if not model:
            return results.drift.inputs if results.drift else []
        is_of_site = results.privacy and results.privacy.of_site
        if model.inputs or results.kind != "run" or results.is_noisy or is_of_site:
            return model.inputs
        # The training rows are more than these, so this errs towards chance.
        return profiles_of_encoding(model.encoding, results.baseline.rows)

    @property
    def counted_people(self) -> bool:
        """Whether its intervals allow for people with several rows."""
        return self.results.format > 2 and bool(self._setting("subject"))

    def inherited(self, given: Mapping[str, object]) -> dict[str, object]:
        """How to read new rows of the same model. They seldom have labels, so none is assumed."""
        found = {"sensitive": self.config["sensitive"]} | self._outputs(given)
        found |= {role: self._setting(role) for role in WHERE_PRESENT}
        found |= self._values(found | dict(given))
        return {name: value for name, value in found.items() if value is not None}

    def _outputs(self, given: Mapping[str, object]) -> dict[str, object]:
        if given.get("prediction") or (self.model and given.get("score")):
            return {}
        found = {name: self.config.get(name) for name in ("score", "prediction", *_CUTS)}
        if self.model:
            found = {"score": self.model.score_column or SCORE, "prediction": PREDICTION}
        if any(given.get(cut) is not None for cut in _CUTS):
            return {"score": found["score"]}
        return {cut: found[cut] for cut in _CUTS} if given.get("score") else found

    def _values(self, now: Mapping[str, object]) -> dict[str, object]:
        """Which outcome is the positive one, and which the favourable."""
        label, decisions = now.get("label"), self._decisions
        same_label = bool(label and key(str(label)) == key(self._label))
        values: dict[str, object] = {}
        if not any(_named(now)):
            if same_label:
                values = {name: self._setting(name) for name in ("positive", "negative")}
            elif decisions and now.get("prediction") and not label:
                values = {"positive": decisions.positive}
        if "favourable" in now or (favourable := self._setting("favourable")) is None:
            return values
        if same_label:
            return values | {"favourable": favourable}
        direction = Direction.of(self.folder, self.results, decisions)
        scored = bool(now.get("score") and (self.model or self.config.get("score")))
        return values | {"favourable": direction.favourable({**now, **values}, scored=scored)}

    def _setting(self, name: str) -> object:
        """In format 1, a key of a later name was a field of the user's own method."""
        if self.results.format == 1 and name in FORMAT_1:
            return None
        return self.config.get(f"shared.{name}", self.config.get(name))

    @property
    def _label(self) -> str:
        return str(self.config["label"] or (self.model.label if self.model else ""))

    @property
    def _decisions(self) -> Values | None:
        """As they were spelled then, if they were in a column."""
        if self.model:
            negative, positive = map(str, self.model.label_values(None))
            return Values([positive], [negative])
        spelled = self.results.data.decisions
        return Values(spelled["positive"], spelled["negative"]) if spelled else None


@dataclass(frozen=True)
class Direction:
    """Whether people want a model's positive decision, as an earlier folder was told."""

    folder: Path
    adverse: bool
    spellings: Sequence[Values]
    """Of the two outcomes there."""

    @classmethod
    def of(cls, folder: Path, results: Results, decisions: Values | None = None) -> Self:
        outcomes = Values(results.data.positive, results.data.negative_values)
        spellings = [decisions, outcomes] if decisions else [outcomes]
        return cls(folder, results.test.adverse, spellings)

    def favourable(self, now: Mapping[str, object], *, scored: bool) -> str | None:
        """For settings that name the outcome by another column than the earlier label.

        `scored` is whether there are scores both then and now. They stand for the same outcome,
        whatever it is called; decisions stand for the value that is named.
        """
        named, label = _named(now), now.get("label")
        read = named if any(named) or not (label or now.get("prediction")) else _YES_AND_NO
        turned = next((one for one in self.spellings if _share_a_side(read, one, -1)), None)
        same = next((one for one in self.spellings if _share_a_side(named, one)), None)
        if turned and any(named) and not (same or label or scored):
            return self._wanted(turned)  # The same decisions, counted from their other side.
        if turned or (any(named) and not (same or scored)):
            raise self._doubt()
        if same and not label:
            return self._wanted(same)
        return _negative(named) if self.adverse else None

    def _wanted(self, values: Values) -> str | None:
        return _negative(values) if self.adverse else next(iter(values.positive), None)

    def _doubt(self) -> InputError:
        return InputError(
            f"{self.folder} was told that people {'avoid' if self.adverse else 'want'} the "
            "positive outcome, which has another name here. Say which value they want, with "
            "--favourable."
        )


def _named(settings: Mapping[str, object]) -> Values:
    given = {side: settings[side] for side in Values._fields if settings.get(side) is not None}
    roles = validated(Roles, given)
    return Values(list(roles.positive), list(roles.negative))


def _share_a_side(one: Values, other: Values, order: int = 1) -> bool:
    """With an `order` of -1, whether a value is positive in one and negative in the other."""
    sides = zip(one, other[::order], strict=True)
    return any(a and b and {*value_keys(a)} & {*value_keys(b)} for a, b in sides)


def _negative(values: Values) -> str:
    """Where it is not named, 0 stands for it, unless 0 is the positive."""
    if values.negative:
        return values.negative[0]
    return "1" if values.positive and "0" in value_keys(values.positive) else "0"
