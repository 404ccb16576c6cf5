"""The folder that an audit is held against, and the options that it hands on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fairshift.auditing.outputs import BITS, Values
from fairshift.errors import InputError
from fairshift.plan import read_yaml
from fairshift.runs.folder import CONFIG, METRICS, MODEL
from fairshift.runs.predictions import PREDICTION, SCORE
from fairshift.runs.saved_model import SavedModel
from fairshift.storage import read_json
from fairshift.tables.columns import key


@dataclass(frozen=True)
class Earlier:
    folder: Path
    metrics: Mapping[str, Any]
    config: Mapping[str, Any]
    model: SavedModel | None

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not all((folder / name).is_file() for name in (METRICS, CONFIG)):
            raise InputError(
                f"{folder} lacks {METRICS} or {CONFIG}. Give --against the folder of a finished "
                "train, adapt, repair or audit."
            )
        model = SavedModel.open(folder) if (folder / MODEL).exists() else None
        return cls(folder, read_json(folder / METRICS), read_yaml(folder / CONFIG), model)

    def inherited(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """How to read new rows of the same model. They seldom have labels, so none is assumed."""
        found = {"sensitive": self.config["sensitive"]} | self._outputs(given)
        if self.metrics["kind"] == "audit" and self.metrics["format"] > 1:
            found["weight"] = self.config.get("weight")
        if label := given.get("label"):
            values = self._of_label() if key(label) == key(self.config["label"] or "") else {}
        else:
            values = self._of_decisions(named=bool((found | dict(given)).get("prediction")))
        if not (given.get("positive") or given.get("negative")):
            found |= values
        return {name: value for name, value in found.items() if value is not None}

    def _outputs(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if given.get("prediction") or (self.model and given.get("score")):
            return {}
        if self.model:
            return {"score": SCORE, "prediction": PREDICTION}
        names = ["threshold"] if given.get("score") else ["score", "prediction", "threshold"]
        return {name: self.config.get(name) for name in names}

    def _of_label(self) -> dict[str, Any]:
        """In format 1, a key of a later name was a field of the user's own method."""
        names = ["positive", *["negative", "favourable"] * (self.metrics["format"] > 1)]
        return {name: self.config.get(f"shared.{name}", self.config.get(name)) for name in names}

    def _of_decisions(self, *, named: bool) -> dict[str, Any]:
        """`named` decisions are in a column, and spelled as they were then."""
        values = BITS
        if named and self.model:
            negative, positive = map(str, self.model.label_values(None))
            values = Values([positive], [negative])
        elif named:
            values = Values(
                **self.metrics["data"].get("decisions", {"positive": [], "negative": []})
            )
        adverse = self.metrics["test"].get("adverse")
        return {
            "positive": values.positive if named else None,
            "favourable": next(iter(values.negative), None) if adverse else None,
        }
