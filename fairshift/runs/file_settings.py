"""What `audit`, `adapt` and `repair` are asked to do, checked before any data is read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Self, cast

import yaml
from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from fairshift.criteria import Budget
from fairshift.datasets.folders import site_files
from fairshift.datasets.staging import staged
from fairshift.errors import InputError, suggest
from fairshift.methods import GIVEN, GivenScores
from fairshift.plan import Plan, read_schema, resolve, validated
from fairshift.rule_options import RuleOptions
from fairshift.runs.folder import CONFIG, RunFolder
from fairshift.runs.out_folder import COMMAND, WRITER, Kind, claim
from fairshift.settings import BudgetText, Names, Privacy, Roles
from fairshift.storage import FORMAT, write_text

GIVE_A_GOAL = "Give --budget KIND=GAP, as in --budget dp=0.05, or --select SHARE."
NEEDS_NO_LABELS = "or limit dp or ratio, which need no labels"
_OF_THE_AUDITOR = "budget", "select", "reference"

if TYPE_CHECKING:
    import pandas as pd

    Data = str | Path | pd.DataFrame | Sequence[str | Path] | Mapping[str, pd.DataFrame]


@contextmanager
def located(data: object, values: Mapping[str, object]) -> Iterator[dict[str, object]]:
    """Yields the setting `data`. Frames that stand for sites become files."""
    is_private = any(values.get(key) for key in ("secure", "epsilon", "schema"))
    if data is None:
        stored = validated(FileSettings, {"data": values.get("data")}).data
        yield {"data": site_files(stored)} if stored else {}
    elif is_private or isinstance(data, str | Path | list | tuple | Mapping):
        with staged(data) as found:
            files = cast(list[str], found.get("data", []))
            yield {"data": site_files(str(Path(file).expanduser().absolute()) for file in files)}
    else:
        yield {"data": []}


class FileSettings(Roles):
    """What audit, adapt and repair share. docs/audit.md explains each key."""

    command: ClassVar[Literal["audit", "adapt", "repair"]]

    data: Names = ()
    """The files; empty for a DataFrame."""
    threshold: float | None = None
    budget: BudgetText | None = None
    min_group: PositiveInt = 1

    @classmethod
    def checked(cls, values: Mapping[str, object]) -> Self:
        for key in values:
            if key not in cls.model_fields:
                raise InputError(
                    f"`{cls.command}` has no setting '{key}'. {suggest(key, cls.model_fields)}"
                )
        return validated(cls, values)

    @property
    def needs_labels(self) -> bool:
        return any(one.needs_labels for one in self.budgets)

    @property
    def budgets(self) -> list[Budget]:
        texts = [self.budget] if isinstance(self.budget, str) else self.budget or ()
        return list(map(Budget.parse, texts))

    def require_label(self, remedy: str = "Name their column with --label") -> None:
        if self.needs_labels and not self.label:
            budget = next(one for one in self.budgets if one.needs_labels)
            raise InputError(
                f"The budget {budget} compares error rates, so it needs the true labels. "
                f"{remedy}, {NEEDS_NO_LABELS}."
            )

    def refuse_values_without_label(self) -> None:
        if not self.label and (self.positive or self.negative):
            raise InputError(
                "--positive and --negative name values of a label. Give --label, or leave them "
                "out: a high score is then the positive."
            )

    def limit(self, adverse: bool) -> Budget | None:
        return self.budgets[0].turned(adverse) if self.budget else None

    def claim(
        self, out: str | Path | None, *, overwrite: bool, locks: Sequence[str] = (COMMAND, WRITER)
    ) -> AbstractContextManager[RunFolder]:
        kind: Kind = "audit" if self.command == "audit" else "run"
        return claim(out, kind, name=self.command, overwrite=overwrite, locks=locks)

    def save(self, folder: Path) -> None:
        text = yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
        write_text(folder / CONFIG, f"# fairshift {self.command}, format {FORMAT}\n{text}")


class AcrossSites(Privacy, FileSettings):
    """What audit and repair share: their rows may lie at several sites."""

    score: str | None = None
    secure: bool = False
    round_timeout: float = Field(600.0, gt=0)

    @classmethod
    def checked(cls, values: Mapping[str, object]) -> Self:
        settings = super().checked({**values, "schema": read_schema(values.get("schema"))})
        truth = (settings.label or "").strip().casefold()
        if truth in [name.strip().casefold() for name in settings.given.columns]:
            raise InputError(
                f"'{settings.label}' is the truth. Name the column of the model's output."
            )
        return settings

    @property
    def given(self) -> GivenScores:
        return GivenScores(score=self.score, cut=self.threshold)

    def require_local(self) -> None:
        if self.round_timeout != AcrossSites.model_fields["round_timeout"].default:
            raise InputError(
                f"round_timeout would have no effect: only `deploy {self.command}` waits for sites."
            )

    @property
    def is_across_sites(self) -> bool:
        """Otherwise its rows are at hand, and its figures need no bins."""
        privacy = self.model_dump(include=set(Privacy.model_fields), exclude_defaults=True)
        return bool(len(self.data) > 1 or self.secure or privacy)

    def plan(self) -> Plan:
        """What the sites are told. A budget is part of it only if a rule is to meet it."""
        values = self.model_dump(mode="json", exclude={"threshold", "against", "lottery", "seed"})
        if not isinstance(self, RuleOptions):
            values = {key: values[key] for key in values if key not in _OF_THE_AUDITOR}
        if not self.data:
            raise InputError("Give the files, with the groups and the model's output.")
        if len(self.data) > 1 and self.site:
            raise InputError("Several files are sites already. Leave out --site, or give one file.")
        return resolve(values | self.given.model_dump() | {"method": GIVEN})


class AuditSettings(AcrossSites):
    command = "audit"

    prediction: str | None = None
    against: str | None = None
    budget: str | tuple[str, ...] | None = None  # type: ignore[assignment]
    """One or several, all of which must hold."""
    select: float | None = Field(None, gt=0, lt=1)
    reference: str | None = None

    @field_validator("budget", mode="before")
    @classmethod
    def _as_budgets(cls, given: object) -> str | tuple[str, ...] | None:
        listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
        budgets = [Budget.parse(str(one)) for one in listed]
        if len({one.kind for one in budgets}) < len(budgets):
            raise ValueError("give one limit of each kind")
        texts = tuple(map(str, budgets))
        return texts if texts[1:] else next(iter(texts), None)

    @property
    def given(self) -> GivenScores:
        return GivenScores(score=self.score, prediction=self.prediction, cut=self.threshold)

    @classmethod
    def of(cls, values: Mapping[str, object]) -> Self:
        settings = cls.checked(values)
        if not (settings.score or settings.prediction):
            raise InputError(
                "Name the column of the model's scores with --score, or that of its decisions "
                "with --prediction."
            )
        settings.require_label()
        if not settings.prediction:
            settings.refuse_values_without_label()
        return settings

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.prediction and self.threshold is not None:
            raise ValueError("--prediction holds the decisions already; leave out --threshold")
        if self.select and self.prediction:
            raise ValueError("--prediction holds the decisions already; leave out --select")
        if self.select and self.threshold is not None:
            raise ValueError("--select finds the threshold that fills it; leave out --threshold")
        if self.select and self.epsilon:
            raise ValueError("with --epsilon the ranking is not known; give --threshold instead")
        if self.against and self.is_across_sites:
            raise ValueError("--against compares the rows of one file, without privacy settings")
        return self


class RuleSettings(RuleOptions, FileSettings):
    """The docstrings of `adapt` and `repair` explain each key."""

    min_group: PositiveInt = 30
    lottery: str | None = None
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        refusals = {
            "--select finds the threshold that fills it; leave out --threshold": (
                self.select and self.threshold is not None
            ),
            "--each-site needs --site, the column of the sites": self.each_site
            and not self.site
            and len(self.data) < 2,
            "--seed keys the lottery, and nothing else is drawn; give --lottery COL too": (
                self.seed and not self.lottery
            ),
        }
        for reason, refused in refusals.items():
            if refused:
                raise ValueError(reason)
        return self


class AdaptSettings(RuleSettings):
    command = "adapt"

    run: str
    """The folder of the source."""


class RepairSettings(RuleSettings, AcrossSites):
    command = "repair"

    score: str = Field(description="--score COL, the column of the model's scores")

    @classmethod
    def of(cls, values: Mapping[str, object]) -> Self:
        settings = cls.checked(values)
        settings.refuse_values_without_label()
        if not settings.has_goal:
            raise InputError(GIVE_A_GOAL)
        if settings.is_across_sites and settings.lottery:
            raise InputError(
                "--lottery needs the rows of one file, without privacy settings. Repair without "
                "it, and then let each site run `fairshift adapt --lottery COL` on its own file."
            )
        if settings.is_across_sites:
            settings.require_label()
        return settings


DEPLOYABLE: Mapping[str, type[AuditSettings | RepairSettings]] = {
    "audit": AuditSettings,
    "repair": RepairSettings,
}
"""By the name under which a federation is asked for one."""
