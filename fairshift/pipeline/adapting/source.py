"""The model whose scores get a new rule, and the options that it hands on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from fairshift import seeds
from fairshift.encoding.inputs import Encoding
from fairshift.errors import InputError
from fairshift.methods import LOCAL
from fairshift.models.rule import Rule
from fairshift.notices import Notice
from fairshift.pipeline.auditing.earlier import Direction
from fairshift.plan import read_yaml
from fairshift.results.context import Origin
from fairshift.results.results import Results
from fairshift.results.stored import load_results
from fairshift.runs.deciding import Decider
from fairshift.runs.file_settings import RepairSettings, RuleSettings
from fairshift.runs.folder import CONFIG, METRICS, MODEL
from fairshift.runs.saved_model import SavedModel
from fairshift.settings import FORMAT_1, Roles
from fairshift.sites.cohort import Cohort
from fairshift.storage import read_json
from fairshift.tables.columns import Column, column_of, key, named_by, row_hashes
from fairshift.tables.groups import positions
from fairshift.tables.table import Table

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
class ExistingModel:
    model: SavedModel
    folder: Path | None = None
    config: Mapping[str, object] = field(default_factory=dict)
    results: Results | None = None

    @classmethod
    def open(cls, folder: Path) -> Self:
        """The model's own files are enough, though they do not hold its budget."""
        if not (folder / MODEL).is_file():
            raise InputError(
                f"{folder} holds no {MODEL}. Give the folder of a finished train, adapt or repair. "
                "For the scores of your own model, use `fairshift repair`."
            )
        config = read_yaml(folder / CONFIG) if (folder / CONFIG).exists() else {}
        results = None
        if (folder / METRICS).exists():
            results = load_results(read_json(folder / METRICS), folder / METRICS)
        return cls(SavedModel.open(folder), folder, config, results)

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
        return self.model.groups or list(self.results.test.groups if self.results else ())

    @cached_property
    def origin(self) -> Origin:
        """Of the scores, however many rules they have had since."""
        results = self.results
        if results and results.origin:
            return results.origin
        if not self.model.architecture:
            return Origin()
        stored = {
            name: self.config[name] for name in ("data", "class_weight") if name in self.config
        }
        of_site = bool(results and results.privacy and results.privacy.of_site)
        # A site's own metrics carry no noise, though its scorer may.
        private = bool((results and results.is_noisy) or (of_site and self._shared("epsilon")))
        origin = Origin.model_validate({"method": self.model.method, "private": private, **stored})
        if results and (data := results.data).fingerprint:
            origin.columns = list(data.columns)
            origin.fingerprints = [data.fingerprint, *data.site_fingerprints]
            has_several_files = len(origin.data) > 1
            if of_site and not (origin.method == LOCAL and has_several_files):
                origin.fingerprinted = "site"
            elif has_several_files and not (of_site or data.site_fingerprints):
                origin.fingerprinted = "total"
        return origin

    def was_trained_on(self, files: Sequence[str], fingerprint: str | None) -> bool:
        """By the rows' summed fingerprint, and by the file's path where that cannot settle it."""
        origin = self.origin
        if fingerprint in origin.fingerprints:
            return True
        if fingerprint and origin.fingerprinted == "files":
            return False
        trained = {Path(name).resolve() for name in origin.data}
        return any(Path(name).resolve() in trained for name in files)

    def fingerprint_of(self, text: pd.DataFrame, table: Table, cohort: Cohort) -> str | None:
        """As training would have made it. None if there is none to compare, or a column is absent.

        `text` has all of the file's columns, and `table` those that the model reads.
        """
        origin = self.origin
        columns = sorted(named_by(origin.columns, text.columns), key=key)
        if not origin.fingerprints or len(columns) != len(origin.columns):
            return None
        codes = {key(category.name) for category in self.model.encoding.categorical}
        unused = Table(
            text, Roles(missing=tuple(self.model.missing), reader_version=self.model.reader_version)
        )
        read = {
            name: (table if name in table else unused).input(name, categorical=key(name) in codes)
            for name in columns
        }
        if origin.private:  # That of a `PrivateSite`.
            by_key = {key(name): column for name, column in read.items()}
            hashes = row_hashes([by_key[key(name)] for name in sorted(origin.columns)])
            return f"{int(hashes.sum()):016x}"
        if not cohort.labelled:
            return None
        inputs = [column.take(cohort.rows) for column in read.values()]
        inputs += filter(None, [cohort.weight])
        if (split := self._shared("split")) and split in unused:
            inputs.append(unused[str(split)].take(cohort.rows))
        return f"{int(row_hashes([cohort.label, cohort.group, *inputs]).sum()):016x}"

    def _shared(self, name: str) -> object:
        """A setting of training. A user's method may have a field of the same name."""
        return self.config.get(f"shared.{name}", self.config.get(name))

    def rule_for(self, groups: Sequence[str]) -> Rule | None:
        """Its rule, with known groups in this order. None if its sites have their own."""
        model, rule = self.model, self.model.rule
        if model.site_rules or not (rule and rule.needs_group):
            return None if model.site_rules else rule
        found = positions(Column.of_names("", np.arange(len(groups)), groups), model.groups)
        return Rule.of_groups([rule.of_group(at) for at in (*found.tolist(), -1)])

    def decide(
        self, text: pd.DataFrame, table: Table, scores: np.ndarray, memberships: np.ndarray | None
    ) -> np.ndarray:
        """As `predict` would. Rows that lack a site get the shared rule, and a draw is made up."""
        model, draws = self.model, None
        lacks_site = model.sites and column_of(model.site or "", table) not in table
        decider = Decider(model, site="" if lacks_site else None)
        if lottery := decider.lottery:
            draws = seeds.stream(0, "lottery").random(table.rows)
            if named_by([lottery.column], text.columns):
                draws = lottery.draws(text, np.zeros(table.rows, bool), model.missing)
        return decider.decide(table, scores, memberships, draws)

    def warnings(self, settings: RuleSettings) -> list[Notice]:
        replaces = self.model.sites and not settings.each_site
        return [Notice.of("replaces_site_rules")] if replaces else []

    def inherited(self, given: Mapping[str, object]) -> dict[str, object]:
        """Its options, less those that the `given` ones replace."""
        for name, own in self._fixed.items():
            if name in given and given[name] not in (own, *(own if isinstance(own, list) else ())):
                raise InputError(
                    f"A run keeps its {name}, which is {own}. For other groups, give the output "
                    "of `fairshift predict` to `fairshift repair`."
                )
        chosen = [new for new in _REPLACES if given.get(new) or given.get(new) == 0]
        replaced = {old for new in chosen for old in _REPLACES[new]}
        if "budget" in given and not given["budget"]:
            replaced.add("confidence")
        if "lottery" in given and not given["lottery"]:
            replaced.add("seed")
        options = self._fixed | self._roles() | self._goal()
        options = {key: value for key, value in options.items() if key not in {*given, *replaced}}
        label = given.get("label")
        if (
            "favourable" in options
            and self.results
            and label
            and key(str(label)) != key(self.model.label)
        ):
            direction = Direction.of(self.folder or Path(), self.results)
            options["favourable"] = direction.favourable({**options, **given}, scored=True)
        return options

    @property
    def _fixed(self) -> dict[str, object]:
        return {"sensitive": self.model.sensitive, "reader_version": self.model.reader_version}

    def _roles(self) -> dict[str, object]:
        model, config = self.model, self.config
        # In format 1, a key of a later name was a field of the user's own method.
        is_format_1 = self.results and self.results.format == 1
        keys = [key for key in _SHARED_KEYS if not (is_format_1 and key in FORMAT_1)]
        found = {key: self._shared(key) for key in keys}
        found["site"] = model.site or found["site"]
        if model.label:
            found |= {"label": model.label, "positive": model.positive}
        if model.decimals is None:
            found["decimal"] = config.get("decimal")
        return {key: value for key, value in found.items() if value}

    def _goal(self) -> dict[str, object]:
        """From the results, since a user's method may mean anything by such keys in its config."""
        results = self.results
        goal: dict[str, object] = {"each_site": bool(self.model.sites and self.model.site)}
        if results and (verdict := results.budget):
            goal["budget"] = str(verdict.budget)
        goal["select"] = results.capacity if results else None
        if results and (rule := results.rule):
            goal["confidence"] = rule.confidence
            goal["aim"] = None if rule.confidence else self.config.get("aim")
        if results and results.origin and self.config.get("lottery"):
            goal |= {name: self.config.get(name) for name in ("lottery", "seed")}
        if not goal.get("select"):
            is_refitted = results and results.origin
            goal["threshold"] = (
                self.config.get("threshold") if is_refitted else self.model.threshold
            )
        return {key: value for key, value in goal.items() if value is not None}
