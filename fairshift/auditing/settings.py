"""What an audit is asked to do, checked before any data is read."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import PositiveInt, model_validator

from fairshift.errors import InputError, suggest
from fairshift.plan import validated
from fairshift.settings import AnyBudgetText, Names, Roles


class AuditSettings(Roles):
    """docs/audit.md explains each key."""

    data: Names = ()
    """The file; empty for a DataFrame."""
    score: str | None = None
    prediction: str | None = None
    threshold: float | None = None
    budget: AnyBudgetText | None = None
    min_group: PositiveInt = 1

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        for key in values:
            if key not in cls.model_fields:
                raise InputError(
                    f"An audit has no setting '{key}'. {suggest(key, cls.model_fields)}"
                )
        settings = validated(cls, values)
        if not (settings.score or settings.prediction):
            raise InputError(
                "Name the column of the model's scores with --score, or that of its decisions "
                "with --prediction."
            )
        return settings

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.prediction and self.threshold is not None:
            raise ValueError("--prediction holds the decisions already; leave out --threshold")
        return self
