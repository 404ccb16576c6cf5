"""What every method has in common, and the table that finds one by name."""

import os
import pkgutil
import sys
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from fairshift.criteria import Budget
from fairshift.errors import InputError, listing, suggest
from fairshift.settings import Options, Settings

FEDERATED = {
    "fedavg": "fairshift.strategies.fedavg:FedAvg",
    "fedprox": "fairshift.strategies.fedprox:FedProx",
    "wfds": "fairshift.strategies.wfds:Wfds",
    "constrained": "fairshift.strategies.constrained:Constrained",
    "rule": "fairshift.strategies.rule:FedAvgWithRule",
    "thresholds": "fairshift.strategies.thresholds:Thresholds",
    "reweighing": "fairshift.strategies.reweighing:Reweighing",
    "fairfed": "fairshift.strategies.fairfed:FairFed",
    "fed-fatdm": "fairshift.strategies.fed_fatdm:FedFatdm",
    "fedfb": "fairshift.strategies.fedfb:FedFB",
}
CENTRAL = {
    "erm": "fairshift.central.erm:Erm",
    "dann": "fairshift.central.dann:Dann",
    "cdann": "fairshift.central.dann:Cdann",
    "g2dm": "fairshift.central.g2dm:G2dm",
    "coral": "fairshift.central.coral:Coral",
    "groupdro": "fairshift.central.groupdro:GroupDro",
    "irm": "fairshift.central.irm:Irm",
    "fatdm": "fairshift.central.fatdm:Fatdm",
    "fatdm-cyclegan": "fairshift.central.fatdm:FatdmCycleGan",
}
REGISTERED = FEDERATED | CENTRAL
LOCAL = "local"
_BY_NAME = REGISTERED | {LOCAL: "fairshift.strategies.local:Local"}
"""With the baseline for simulations, which gives no one model."""
GIVEN = "fairshift.methods:GivenScores"


class Method(Options):
    """A way to train. Its fields are its own settings."""

    family: ClassVar[Literal["federated", "central", "given"]]
    """Whether it trains across sites, on pooled rows, or not at all."""
    keeps_calibration: ClassVar[bool] = False
    """Whether `class_weight` moves only its decisions, and leaves its scores alone."""
    rounds_under_adam: ClassVar[int] = 60
    """The default of `rounds`, for the default model."""

    @classmethod
    def defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        """This method's values for settings that neither the user nor a preset gives."""
        return {}

    @classmethod
    def has_backbone(cls, given: dict[str, Any]) -> bool:
        """Whether these settings name a pretrained backbone, and not a field of that name."""
        return bool(given.get("shared.backbone" if "backbone" in cls.model_fields else "backbone"))

    @classmethod
    def takes_own_step(cls) -> bool:
        """Whether it overrides the server's update, and so defaults to no server optimizer."""
        return False

    def check(
        self, settings: Settings, *, sites: Sequence[str], groups: Sequence[str], numbers: int
    ) -> list[str]:
        """Refuses, before training, data that it cannot handle. Returns warnings.

        `sites` and `groups` are those that train; `numbers` counts the numeric inputs.
        """
        return []

    def idle(self, settings: Settings) -> dict[str, str]:
        """The keys that have no effect as it is set, and why. Changing one is refused."""
        return {}

    def limit(self) -> Budget | None:
        """The budget that this method meets by itself, if it takes one. It then gets no rule."""
        return None

    def share_to_select(self) -> float | None:
        """The share of people that it selects by itself, with one threshold for everyone."""
        return None

    def estimates_group(self, settings: Settings) -> bool:
        """Whether a rule for a budget decides by an estimate of the group, and not by the group."""
        return not settings.use_sensitive

    def gives_probabilities(self, settings: Settings) -> bool:
        """Whether its scores are calibrated. If not, a decision rule relies on the labels."""
        return False


class GivenScores(Method):
    """Stands for training in an audit or a repair: the model's outputs are columns."""

    family = "given"

    score: str | None = None
    prediction: str | None = None
    cut: float | None = None
    """The threshold, on the scores' own scale."""

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.score, self.prediction) if name]

    def estimates_group(self, settings: Settings) -> bool:
        return False


def how_to_go_on(settings: Settings) -> str:
    """After a fault. An audit or a repair has no checkpoint."""
    return "repeat the command" if settings.method == GIVEN else "go on with --resume"


def require_two_groups(method: str, groups: Sequence[str]) -> None:
    if len(groups) != 2:
        raise InputError(
            f"{method} is defined for two groups, and the data has {len(groups)}: "
            f"{listing(groups)}. Merge groups, or use --method constrained."
        )


def find_method(name: str) -> type[Method]:
    """A registered method by name, or anyone's by `module:Class`."""
    path = name if ":" in name else _BY_NAME.get(name)
    if path is None:
        raise InputError(f"There is no method '{name}'. {suggest(name, _BY_NAME)}")
    found = import_object(path)
    if not (isinstance(found, type) and issubclass(found, Method)):
        raise InputError(
            f"'{name}' is not a method. Make it a subclass of fairshift.FedAvg or fairshift.Erm."
        )
    return found


def import_object(path: str) -> Any:
    """Imports `module:name` from the installed packages or the current folder."""
    if not path.startswith("fairshift.") and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import '{path}' ({error}). Write module:name, for a module that is "
            "installed or in the current folder."
        ) from None
