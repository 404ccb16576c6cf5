"""What `adapt` and `repair` are asked to do, checked before any data is read."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from fairshift.rule_options import RuleOptions
from fairshift.runs.file_settings import FileSettings


class RuleSettings(RuleOptions, FileSettings):
    """The docstrings of `adapt` and `repair` explain each key."""

    min_group: PositiveInt = 30

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        refusals = {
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
