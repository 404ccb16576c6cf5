"""The settings that every method shares. A method's own settings live in its file."""

import json
import math
import warnings
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    field_validator,
    model_validator,
)

from fairshift import limits
from fairshift.criteria import Budget, Criterion
from fairshift.schema import Schema
from fairshift.scorers import MODELS

Given = dict[str, Any]
"""Settings by their keys as a user wrote them, before they are checked."""

FORMAT_1: Given = {
    "negative": (),
    "weight": None,
    "reader_version": 1,
    "backbone": None,
    "favourable": None,
    "min_group": 1,
    "set_aside": 0.0,
    "bins": 0,
    "server_optimizer": "average",
    "server_learning_rate": None,
    "secure": False,
    "compile": False,
    "schema": None,
    "epsilon": None,
    "delta": 1e-6,
    "honest_sites": 1,
}
"""The shared settings that format 1 lacks, each with the value that gives its behaviour."""
FORMAT_2: dict[str, Any] = {"reader_version": 2, "backbone_version": 1}
"""The same for format 2, with the settings whose defaults have changed since."""
FATDM_2 = {"invariance_layer": "representation", "invariance_weight": 0.1, "translator": "gan"}
"""FATDM's own settings, as formats 1 and 2 meant them."""
STORED_DEFAULTS = {1: FORMAT_2 | FORMAT_1, 2: FORMAT_2}
LATER_SETTINGS = STORED_DEFAULTS[1].keys()
"""Those that came after the first release."""


def _as_names(value: Any) -> Any:
    """One value stands for a list of one. Flower's run config can carry a list only as JSON."""
    if isinstance(value, str) and value.startswith('["'):
        value = json.loads(value)
    return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]


def _as_numbers(value: Any) -> Any:
    if isinstance(value, str):
        return [part for part in value.strip("[]").split(",") if part.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _as_budget(text: str) -> str:
    return str(Budget.parse(text))


def _refuse_ratio(text: str) -> str:
    if Budget.parse(text).kind == "ratio":
        raise ValueError("this method limits dp, eopp or eo; for a ratio, use --method rule")
    return text


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]
Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=8192)], ...], BeforeValidator(_as_numbers)]
AnyBudgetText = Annotated[str, AfterValidator(_as_budget)]
BudgetText = Annotated[AnyBudgetText, AfterValidator(_refuse_ratio)]


class Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class FileFormat(Options):
    """What a file cannot say about itself."""

    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None


class Roles(FileFormat):
    """Which columns mean what."""

    label: str | None = None
    positive: Names = ()
    negative: Names = ()
    favourable: Annotated[str, BeforeValidator(str)] | None = None
    sensitive: Names = ()
    site: str | None = None
    subject: str | None = None
    weight: str | None = None
    missing: Names = ()
    reader_version: int = Field(3, ge=1, le=3)

    @field_validator("missing")
    @classmethod
    def _check_missing(cls, rules: tuple[str, ...]) -> tuple[str, ...]:
        if not all("=" in rule for rule in rules):
            raise ValueError("write it as COLUMN=VALUE, as in chol=0")
        return rules


Epsilon = Annotated[float, Field(ge=0.01, le=limits.EPSILON)]
Delta = Annotated[float, Field(ge=1e-15, le=0.01)]

# pydantic has a deprecated method called `schema`.
with warnings.catch_warnings(action="ignore"):

    class Privacy(Options):
        schema: Schema | None = None  # type: ignore[assignment]
        epsilon: Epsilon | None = None
        delta: Delta = 1e-6
        honest_sites: PositiveInt = 1


class Settings(Privacy, Roles):
    """docs/settings.md explains each key."""

    data: Names = ("adult",)
    use_sensitive: bool = False
    drop: Names = ()
    categorical: Names = ()
    min_category_count: PositiveInt | None = None
    bins: int = Field(64, ge=0, le=256)
    image: str | None = None
    image_size: int = Field(64, ge=16, le=limits.IMAGE_SIZE)
    rotate: Annotated[tuple[int, ...], BeforeValidator(_as_numbers)] = ()
    backbone: str | None = None
    backbone_version: int = Field(2, ge=1, le=2)

    clients: int | None = Field(None, ge=1, le=limits.SITES)
    partition: str = "iid"
    hold_out: Names = ()
    folds: int | None = Field(None, ge=2, le=20)
    seed: int = Field(0, ge=0)
    set_aside: float = Field(0.0, ge=0, le=0.9)

    model: str = "mlp"
    hidden: Widths = Field((32, 16), min_length=1)
    encoder: str | None = None
    threshold: float = Field(0.5, gt=0, lt=1)

    method: str = "wfds"
    criterion: Criterion = "dp"
    min_group: PositiveInt = 30
    class_weight: Literal["none", "balanced"] = "none"
    batch_size: int = Field(128, ge=2, le=8192)
    learning_rate: float = Field(0.5, gt=0)
    weight_decay: float = Field(0.0, ge=0)

    rounds: PositiveInt = 40
    local_steps: int = Field(10, ge=1, le=10_000)
    batches: Literal["uniform", "even_cells"] = "uniform"
    fraction: float = Field(1.0, gt=0, le=1)
    server_optimizer: Literal["average", "adam"] = "adam"
    server_learning_rate: float | None = Field(None, gt=0)
    selection: Literal["auto", "last", "validation"] = "auto"

    secure: bool = False

    engine: Literal["flower", "stacked"] = "flower"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["float32", "float64"] = "float32"
    compile: Literal["auto"] | bool = "auto"
    min_sites: PositiveInt | None = None
    round_timeout: float = Field(600.0, gt=0)

    @property
    def pixels(self) -> bool:
        """Whether the model's inputs are an image's pixels, and not a row of numbers."""
        return bool(self.image) and not self.backbone

    @property
    def stackable(self) -> bool:
        """Whether the model is one of those for tables, which train many sites at once."""
        return not (self.pixels or self.encoder)

    @property
    def shrunk(self) -> bool:
        """Whether the model is that of models/shrunk.py."""
        plain = not self.bins and self.server_optimizer == "average"
        return not (plain or self.pixels or self.encoder or self.epsilon)

    def local_rate(self, round_number: int) -> float:
        """It falls on a cosine, unless the server's own rate does."""
        falls = self.server_optimizer == "average"
        return self.learning_rate * (cosine(round_number, self.rounds) if falls else 1)

    @field_validator("model")
    @classmethod
    def _check_model(cls, name: str) -> str:
        if name not in MODELS:
            raise ValueError(f"choose from {', '.join(MODELS)}")
        return name

    @field_validator("partition")
    @classmethod
    def _check_partition(cls, text: str) -> str:
        kind, _, alpha = text.lower().partition(":")
        positive = alpha.replace(".", "", 1).isdigit() and float(alpha) > 0
        if text.lower() != "iid" and not (kind == "dirichlet" and positive):
            raise ValueError("write iid, or dirichlet:ALPHA with ALPHA above 0")
        return text.lower()

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        ways = [key for key in ("site", "clients", "rotate") if getattr(self, key)]
        refusals = {
            f"{' and '.join(f'--{way}' for way in ways)} each form the sites; give one": (
                len(ways) > 1
            ),
            "several files are already sites; leave out --clients, or give one file": (
                len(self.data) > 1 and self.clients
            ),
            "--partition shapes simulated sites; give --clients too": (
                self.partition != "iid" and not self.clients
            ),
            "a held-out site is the test set; leave out --folds or --hold-out": (
                self.folds and self.hold_out
            ),
            "--secure asks every site in every round; leave out fraction and min_sites": (
                self.secure and (self.fraction < 1 or self.min_sites)
            ),
            "--hold-out needs one site's figures, which --secure hides; give one": (
                self.secure and self.hold_out
            ),
            "delta and honest_sites qualify --epsilon; give it too": (
                not self.epsilon and (self.delta, self.honest_sites) != (FORMAT_1["delta"], 1)
            ),
            "sites can share the noise only behind masks; with honest_sites, give --secure": (
                self.honest_sites > 1 and not self.secure
            ),
            "--schema describes a table's inputs; leave it out for --image": (
                self.schema and self.image
            ),
            "--rotate turns images; give --image too": self.rotate and not self.image,
            "--backbone reads images; give --image too": self.backbone and not self.image,
            "bins are for a table's numbers; leave them out with --image": self.image and self.bins,
            "an image model sees pixels alone; leave out --use-sensitive": (
                self.image and self.use_sensitive
            ),
            "images need model=cnn or resnet18, and tables or a backbone model=mlp or logistic": (
                self.pixels != (self.model in ("cnn", "resnet18"))
            ),
        }
        for reason, refused in refusals.items():
            if refused:
                raise ValueError(reason)
        return self


def cosine(round_number: int, rounds: int) -> float:
    """The share of a learning rate that a round uses. Rounds count from 1."""
    return (1 + math.cos(math.pi * (round_number - 1) / rounds)) / 2


def earliness(round_number: int, rounds: int) -> float:
    """The total log loss by which a round must beat the last, lest few rows choose it by luck."""
    return 2 * (1 - round_number / rounds)
