"""The content of metrics.json. A field with a default is written only where it was set."""

from pydantic import BaseModel

from fairshift.criteria import Criterion
from fairshift.explaining.drivers import Drivers
from fairshift.metrics.histograms import CalibrationBand, ScoreBands
from fairshift.metrics.shift import Shift
from fairshift.metrics.values import Metrics
from fairshift.notices import Message
from fairshift.results.context import Data, Kind, Origin, Privacy
from fairshift.results.drift import Drift
from fairshift.results.rules import RuleSummary
from fairshift.results.verdict import Verdict
from fairshift.storage import FORMAT


class Results(BaseModel):
    """What a run, an audit, an adaptation or a repair found."""

    format: int = FORMAT
    """That of the file that it was read from."""
    kind: Kind
    test: Metrics
    """For any command but `train`, of all the file's rows."""
    sites: dict[str, Metrics]
    validation: Metrics | None = None
    validation_sites: dict[str, Metrics] = {}
    """Of the sites that trained while others were held out."""
    with_own_rules: Metrics | None = None
    """Of all test rows, as rules that stay at their sites decide them."""
    attributes: dict[str, Metrics] = {}
    """By each sensitive column alone, where the groups are their intersections."""
    calibration: dict[str, list[CalibrationBand]] | None = None
    score_bands: ScoreBands | None = None
    validation_score_bands: ScoreBands | None = None
    """Where sites were held out."""
    shift: Shift | None = None
    drivers: Drivers | None = None
    drift: Drift | None = None
    budget: Verdict | None = None
    budgets: list[Verdict] = []
    """All of an audit's. Its `budget` is the first of those with the gravest verdict."""
    top: float | None = None
    """The share of the ranking that an audit took for selected."""
    select: float | None = None
    """The share to select, where training filled it and no rule did."""
    rule: RuleSummary | None = None
    warnings: list[Message]

    sensitive: list[str] = []
    criterion: Criterion | None = None
    labelled: bool = True
    held_out: list[str] = []
    missing_sites: dict[str, str] = {}
    method: str | None = None
    pooled_rows: bool = False
    folds: int | None = None
    compiled: bool = False
    chosen: list[int] = []
    """Each fit's round or epoch."""
    origin: Origin | None = None
    privacy: Privacy | None = None
    data: Data
    versions: dict[str, str]

    @property
    def every_site(self) -> dict[str, Metrics]:
        return self.sites | self.validation_sites

    @property
    def baseline(self) -> Metrics:
        """Those of rows like the ones that made the model, which a held-out site's are not."""
        return (self.validation if self.held_out else None) or self.test

    @property
    def verdicts(self) -> list[Verdict]:
        return self.budgets or ([self.budget] if self.budget else [])

    @property
    def capacity(self) -> float | None:
        """The share of people that was to be selected."""
        return self.rule.select if self.rule else self.select or self.top

    def site(self, name: str) -> Metrics:
        return self.sites.get(name) or self.validation_sites[name]

    @property
    def is_noisy(self) -> bool:
        """Whether the metrics carry the noise of differential privacy."""
        return bool(self.privacy and self.privacy.epsilon)

    @property
    def counts_people(self) -> bool:
        """Whether every count is of people, however many rows each has."""
        return bool(self.privacy and self.privacy.unit == "person")
