"""What `adapt` and `repair` are asked to do, checked before any data is read."""

from collections.abc import Mapping
from typing import Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from fairshift.errors import InputError
from fairshift.rule_options import RuleOptions
from fairshift.runs.file_settings import AcrossSites, FileSettings

GIVE_A_GOAL = "Give --budget KIND=GAP, as in --budget dp=0.05, or --select SHARE."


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
    run: str
    """The folder of the source."""


class RepairSettings(RuleSettings, AcrossSites):
    score: str = Field(description="--score COL, the column of the model's scores")

    @classmethod
    def of(cls, values: Mapping[str, object]) -> Self:
        settings = cls.checked(values, "repair")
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
