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

FORMAT_1: dict[str, object] = {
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
FORMAT_2: dict[str, object] = {"reader_version": 2, "backbone_version": 1, "split": None}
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
    if (budget := Budget.parse(text)).kind == "ppv":
        raise ValueError("only an audit takes ppv; to meet a limit, give dp, eopp, fpr or eo")
    return str(budget)


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]
Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=8192)], ...], BeforeValidator(_as_numbers)]
BudgetText = Annotated[str, AfterValidator(_as_budget)]


class Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class FileFormat(Options):
    """What a file cannot say about itself."""

    encoding: str = "utf-8"
    """The character encoding of a text file."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for a file whose numbers do not show which it is."""
    sheet: str | None = None
    """Which sheet of a workbook to read."""


class Roles(FileFormat):
    """Which columns mean what."""

    label: str | None = None
    """The column of the outcome. "grade:10" makes two classes by cutting a number at 10."""
    positive: Names = ()
    """The label's values that count as 1."""
    negative: Names = ()
    """The label's values that count as 0."""
    favourable: Annotated[str, BeforeValidator(str)] | None = None
    """The label's value that is good for the person. By default, the positive one."""
    sensitive: Names = ()
    """The sensitive attributes, which form the groups. "age:25,60" cuts a number into ranges."""
    site: str | None = None
    """The column that forms the sites, with any cut points."""
    subject: str | None = None
    """The column that identifies a person, whose rows stay together in every split."""
    weight: str | None = None
    """The column of row weights."""
    missing: Names = ()
    """Values that mean "missing", each written as in "chol=0"."""
    reader_version: int = Field(3, ge=1, le=3)
    """The version of the rules for parsing cells. A stored run keeps the one it began with."""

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
        """The public columns and values of the table: a file, or a preset's name."""
        epsilon: Epsilon | None = None
        """The privacy budget of differential privacy, for all that leaves a site."""
        delta: Delta = 1e-6
        """The δ of (ε, δ)-differential privacy."""
        honest_sites: PositiveInt = 1
        """With `secure` and `epsilon`, how many sites are trusted to add their noise."""


class Settings(Privacy, Roles):
    """The settings that every method shares. A method's own are its fields."""

    data: Names = ("adult",)
    """A preset, a file, or several files or their folder, each file a site."""
    use_sensitive: bool = False
    """Whether the model also gets the sensitive columns."""
    drop: Names = ()
    """Columns to leave out."""
    categorical: Names = ()
    """Columns of numbers to treat as categories."""
    min_category_count: PositiveInt | None = None
    """A site reports a category to the server only if it has at least this many rows of it."""
    bins: int = Field(64, ge=0, le=256)
    """The most bins in a numeric column's piecewise-linear effect. 1 is linear, and 0 is off."""
    image: str | None = None
    """The column of image paths."""
    image_size: int = Field(64, ge=16, le=limits.IMAGE_SIZE)
    """The side of an image, in pixels."""
    rotate: Annotated[tuple[int, ...], BeforeValidator(_as_numbers)] = ()
    """Angles in degrees, each of which forms a site of rotated images."""
    backbone: str | None = None
    """The pretrained network that turns images into features."""
    backbone_version: int = Field(2, ge=1, le=2)
    """The version of the scaling of its features. A stored run keeps the one it began with."""

    clients: int | None = Field(None, ge=1, le=limits.SITES)
    """How many sites to simulate, if nothing else forms them."""
    partition: str = "iid"
    """How rows are dealt to simulated sites: "iid", or "dirichlet:ALPHA" to skew the groups."""
    hold_out: Names = ()
    """Sites that are never trained or selected on, and form the test set."""
    folds: int | None = Field(None, ge=2, le=20)
    """The number of cross-validation folds. Every row is then scored once as a test row."""
    split: str | None = None
    """The column that says of each row whether it is for train, validation or test."""
    seed: int = Field(0, ge=0)
    """The random seed of simulated sites, splits, initial weights and batches."""
    set_aside: float = Field(0.0, ge=0, le=0.9)
    """The share of the training rows that become validation rows."""

    model: str = "mlp"
    """The architecture: "mlp" or "logistic"; for images, "cnn" or "resnet18"."""
    hidden: Widths = Field((32, 16), min_length=1)
    """The widths of the hidden layers."""
    encoder: str | None = None
    """Your own encoder, as "module:function"."""
    threshold: float = Field(0.5, gt=0, lt=1)
    """The decision threshold: a score at or above it gives the positive decision."""

    method: str = "wfds"
    """A method's name, or "module:Class"."""
    criterion: Criterion = "dp"
    """The gap to close: demographic parity, equal opportunity, FPR parity or equalized odds."""
    min_group: PositiveInt = 30
    """A group with fewer rows than this is left out of the decision rule and the verdict."""
    class_weight: Literal["none", "balanced"] = "none"
    """With "balanced" the two labels weigh the same, and scores are not calibrated."""
    batch_size: int = Field(128, ge=2, le=8192)
    """The rows in one training step."""
    learning_rate: float = Field(0.5, gt=0)
    """The learning rate of a site's local steps, or of a centralized method."""
    weight_decay: float = Field(0.0, ge=0)
    """Weight decay: each step shrinks a weight by this share, times the learning rate."""

    rounds: PositiveInt = 40
    """The number of federated rounds."""
    local_steps: int = Field(10, ge=1, le=10_000)
    """A site's gradient steps in each round."""
    batches: Literal["uniform", "even_cells"] = "uniform"
    """How rows are sampled. "even_cells" draws each (group, label) equally, and reweighs."""
    fraction: float = Field(1.0, gt=0, le=1)
    """The share of the sites that are sampled in a round."""
    server_optimizer: Literal["average", "adam"] = "adam"
    """How the server applies the sites' mean update: as it is, or through Adam."""
    server_learning_rate: float | None = Field(None, gt=0)
    """The server optimizer's learning rate. By default, it depends on the optimizer and model."""
    selection: Literal["auto", "last", "validation"] = "auto"
    """Which round's or epoch's model is kept. With "auto", the method chooses."""

    secure: bool = False
    """Secure aggregation: the server learns only totals over the sites."""

    engine: Literal["flower", "stacked"] = "flower"
    """Whether to simulate through Flower and Ray, or in this process."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """The device on which torch computes."""
    precision: Literal["float32", "float64"] = "float32"
    """The floating-point type of the model's weights."""
    compile: Literal["auto"] | bool = "auto"
    """Whether to compile the local step. "auto" does so for long runs."""
    min_sites: PositiveInt | None = None
    """The run stops if fewer sites give a valid reply in a round. By default, a majority."""
    round_timeout: float = Field(600.0, gt=0)
    """Seconds to wait for a site."""

    @property
    def has_site_tables(self) -> bool:
        """Whether each site is a file that its own process can read. Earlier readers need all."""
        return len(self.data) > 1 and not (self.site or self.image) and self.reader_version > 2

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
            "--split names the test rows already; leave out --folds and --hold-out": (
                self.split and (self.folds or self.hold_out)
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
