"""What everyone may know of a table before any row is read: its columns, and what they can hold."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fairshift import limits

End = Annotated[float, Field(ge=-1e100, le=1e100)]


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    numbers: dict[str, tuple[End, End]] = {}
    """Each column's rough range. A number may lie outside it."""
    categories: dict[str, Annotated[tuple[str, ...], Field(min_length=1)]] = {}
    """Each column's values. All others count as one."""

    @property
    def names(self) -> list[str]:
        return [*self.numbers, *self.categories]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, (low, high) in self.numbers.items():
            if not low < high:
                raise ValueError(f"write the range of '{name}' as [LOW, HIGH], with LOW below HIGH")
        if len(self.names) > limits.COLUMNS:
            raise ValueError(f"it has more than {limits.COLUMNS:,} columns")
        if sum(map(len, self.categories.values())) > limits.CATEGORIES:
            raise ValueError(f"it has more than {limits.CATEGORIES:,} categories")
        return self
