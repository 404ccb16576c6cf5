"""What an audit is asked to do, checked before any data is read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import yaml
from pydantic import PositiveInt, model_validator

from fairshift.criteria import Budget
from fairshift.errors import InputError, suggest
from fairshift.plan import validated
from fairshift.runs.folder import CONFIG
from fairshift.settings import AnyBudgetText, Names, Roles
from fairshift.storage import FORMAT, write_text

NEEDS_NO_LABELS = "or limit dp or ratio, which need no labels"


class FileSettings(Roles):
    """What audit, adapt and repair share. docs/audit.md explains each key."""

    data: Names = ()
    """The file; empty for a DataFrame."""
    threshold: float | None = None
    budget: AnyBudgetText | None = None
    min_group: PositiveInt = 1

    @classmethod
    def checked(cls, values: Mapping[str, object], command: str) -> Self:
        for key in values:
            if key not in cls.model_fields:
                raise InputError(
                    f"`{command}` has no setting '{key}'. {suggest(key, cls.model_fields)}"
                )
        return validated(cls, values)

    @property
    def needs_labels(self) -> bool:
        return self.budget is not None and Budget.parse(self.budget).criterion != "dp"

    def require_label(self, remedy: str = "Name their column with --label") -> None:
        if self.needs_labels and not self.label:
            raise InputError(
                f"The budget {self.budget} compares error rates, so it needs the true labels. "
                f"{remedy}, {NEEDS_NO_LABELS}."
            )

    def refuse_values_without_label(self) -> None:
        if not self.label and (self.positive or self.negative):
            raise InputError(
                "--positive and --negative name values of a label. Give --label, or leave them "
                "out: a high score is then the positive."
            )

    def limit(self, adverse: bool) -> Budget | None:
        return Budget.parse(self.budget).turned(adverse) if self.budget else None

    def save(self, folder: Path, command: str) -> None:
        text = yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
        write_text(folder / CONFIG, f"# fairshift {command}, format {FORMAT}\n{text}")


class AuditSettings(FileSettings):
    score: str | None = None
    prediction: str | None = None
    against: str | None = None

    @classmethod
    def of(cls, values: Mapping[str, object]) -> Self:
        settings = cls.checked(values, "audit")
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
        return self
