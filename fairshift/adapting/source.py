"""The model whose scores get a new rule, and the options that it hands on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from fairshift.adapting.settings import RepairSettings, RuleSettings
from fairshift.auditing.earlier import Direction
from fairshift.encoding.inputs import Encoding
from fairshift.errors import InputError
from fairshift.plan import read_yaml
from fairshift.results.context import Origin
from fairshift.runs.folder import CONFIG, METRICS, MODEL
from fairshift.runs.saved_model import SavedModel
from fairshift.settings import FORMAT_1
from fairshift.sites.cohort import Cohort
from fairshift.storage import read_json
from fairshift.tables.columns import Column, key

_SHARED_KEYS = "negative", "favourable", "site", "subject", "weight", "min_group"
_REPLACES = {
    "select": ["threshold"],
    "threshold": ["select"],
    "confidence": ["aim"],
    "aim": ["confidence"],
    "positive": ["negative"],
    "negative": ["positive"],
}
"""An option that is given puts an end to these, if they were only inherited."""


@dataclass(frozen=True)
class Source:
    model: SavedModel
    folder: Path | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    metrics: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def open(cls, folder: Path) -> Self:
        """The model's own files are enough, though they do not hold its budget."""
        if not (folder / MODEL).is_file():
            raise InputError(
                f"{folder} holds no {MODEL}. Give the folder of a finished train, adapt or repair. "
                "For the scores of your own model, use `fairshift repair`."
            )
        config = read_yaml(folder / CONFIG) if (folder / CONFIG).exists() else {}
        metrics = read_json(folder / METRICS) if (folder / METRICS).exists() else {}
        return cls(SavedModel.open(folder), folder, config, metrics)

    @classmethod
    def of_column(cls, settings: RepairSettings) -> Self:
        """A user's own model, of which only the scores are known."""
        return cls(
            SavedModel(
                method="repair",
                architecture=None,
                score_column=settings.score,
                encoding=Encoding(),
                image=None,
                missing=[],
                label="",
                positive=["1"],
                negative="0",
                sensitive=list(settings.sensitive),
                threshold=0.5,
                group_thresholds=None,
                fit_on_all_rows=False,
                reader_version=settings.reader_version,
            )
        )

    @property
    def groups(self) -> list[str]:
        """Those that it has seen."""
        return self.model.groups or list(self.metrics.get("test", {}).get("groups", ()))

    @property
    def origin(self) -> Origin:
        """Of the scores, however many rules they have had since."""
        if "origin" in self.metrics or not self.model.architecture:
            return Origin(**self.metrics.get("origin") or {})
        return Origin(
            method=self.model.method,
            data=self.config.get("data", []),
            class_weight=self.config.get("class_weight", "none"),
            private=bool((self.metrics.get("privacy") or {}).get("epsilon")),
        )

    def was_trained_on(
        self, settings: RuleSettings, cohort: Cohort, columns: Sequence[Column]
    ) -> bool:
        trained = {Path(name).resolve() for name in self.origin.data}
        return any(Path(name).resolve() in trained for name in settings.data)

    def warnings(self, settings: RuleSettings) -> list[str]:
        if self.model.sites and not settings.each_site:
            return ["This file's one rule takes the place of the sites' own rules."]
        return []

    def inherited(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Its options, less those that the `given` ones replace."""
        for name, own in self._fixed.items():
            if name in given and given[name] not in (own, *(own if name == "sensitive" else ())):
                raise InputError(
                    f"A run keeps its {name}, which is {own}. For other groups, give the output "
                    "of `fairshift predict` to `fairshift repair`."
                )
        chosen = [new for new in _REPLACES if given.get(new) or given.get(new) == 0]
        replaced = {old for new in chosen for old in _REPLACES[new]}
        if "budget" in given and not given["budget"]:
            replaced.add("confidence")
        options = self._fixed | self._roles() | self._goal()
        options = {key: value for key, value in options.items() if key not in {*given, *replaced}}
        if "favourable" in options and self._is_another_label(given.get("label")):
            direction = Direction.of(self.folder or Path(), self.metrics)
            options["favourable"] = direction.favourable({**options, **given}, scored=True)
        return options

    def _is_another_label(self, label: object) -> bool:
        return bool(label and self.metrics) and key(str(label)) != key(self.model.label)

    @property
    def _fixed(self) -> dict[str, Any]:
        return {"sensitive": self.model.sensitive, "reader_version": self.model.reader_version}

    def _roles(self) -> dict[str, Any]:
        model, config = self.model, self.config
        # In format 1, a key of a later name was a field of the user's own method.
        keys = [
            key for key in _SHARED_KEYS if self.metrics.get("format") != 1 or key not in FORMAT_1
        ]
        found = {key: config.get(f"shared.{key}", config.get(key)) for key in keys}
        found["site"] = model.site or found["site"]
        if model.label:
            found |= {"label": model.label, "positive": model.positive}
        if model.decimals is None:
            found["decimal"] = config.get("decimal")
        return {key: value for key, value in found.items() if value}

    def _goal(self) -> dict[str, Any]:
        """From the results, since a user's method may mean anything by such keys in its config."""
        budget, rule = self.metrics.get("budget"), self.metrics.get("rule") or {}
        goal = {
            "budget": budget and f"{budget['criterion']}={budget['limit']:.12f}",
            "select": rule.get("select"),
            "confidence": rule.get("confidence"),
            "aim": self.config.get("aim") if rule and not rule["confidence"] else None,
            "each_site": bool(self.model.sites and self.model.site),
        }
        if not rule.get("select"):
            trained = "origin" not in self.metrics
            goal["threshold"] = self.model.threshold if trained else self.config.get("threshold")
        return {key: value for key, value in goal.items() if value is not None}
