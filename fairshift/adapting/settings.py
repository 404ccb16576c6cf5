"""What `adapt` and `repair` are asked to do, checked before any data is read."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from fairshift.auditing.settings import FileSettings


class RuleSettings(FileSettings):
    """The docstrings of `adapt` and `repair` explain each key."""

    min_group: PositiveInt = 30
    select: float | None = Field(None, gt=0, lt=1)
    confidence: float | None = Field(None, ge=0.5, le=0.999)
    aim: float = Field(0.8, ge=0, le=1)
    each_site: bool = False

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        refusals = {
            "--confidence tightens a budget; give --budget too": (
                self.confidence and not self.budget
            ),
            "--confidence replaces the aim; give one": (
                self.confidence and self.aim != RuleSettings.model_fields["aim"].default
            ),
            "--select finds the threshold that fills it; leave out --threshold": (
                self.select and self.threshold is not None
            ),
            "--each-site needs --site, the column of the sites": self.each_site and not self.site,
        }
        for reason, refused in refusals.items():
            if refused:
                raise ValueError(reason)
        return self


class AdaptSettings(RuleSettings):
    run: str
    """The folder of the source."""


class RepairSettings(RuleSettings):
    score: str = Field(description="--score COL, the column of the model's scores")
