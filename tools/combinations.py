"""Puts a combination of features to the product, on a small made-up table."""

import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image

import fairshift
from fairshift.deploy import creation, submission
from fairshift.deploy.layout import Layout
from fairshift.methods import find_method
from fairshift.pipeline import train as workflow
from fairshift.plan import method_name
from fairshift.runs.file_settings import AdaptSettings, AuditSettings, FileSettings, RepairSettings
from fairshift.runs.request import prepare

SITES = "a", "b", "c", "d", "e"
"""Five, which is the fewest that every method takes under secure aggregation."""
ROWS_PER_SITE = 120
OPTIONS: dict[str, object] = {
    "budget": "dp=0.1",
    "select": 0.3,
    "each_site": True,
    "confidence": 0.8,
    "secure": True,
    "epsilon": 20,
    "folds": 2,
    "hold_out": "e",
    "split": "part",
    "weight": "hours",
    "subject": "person",
    "image": "path",
    "lottery": "ticket",
}
"""The value with which each is tried."""
DEPLOY, EXPORT = "deploy", "export"
_SETTINGS: dict[str, type[FileSettings]] = {
    "adapt": AdaptSettings,
    "repair": RepairSettings,
    "audit": AuditSettings,
}
_NAME_COLUMNS = "split", "weight", "subject", "image", "lottery", "score", "site"
_ROLES = {"label": "hired", "positive": "yes", "sensitive": "sex"}


@dataclass(frozen=True)
class Combination:
    command: str = "train"
    method: str | None = None
    """With None, the options select it."""
    features: frozenset[str] = field(default_factory=frozenset)
    """Keys of `OPTIONS`, `DEPLOY` or `EXPORT`."""
    one_file: bool = False
    """Whether the sites are a column of one file, and not a file each."""

    def plus(self, *features: str) -> "Combination":
        return Combination(self.command, self.method, self.features | {*features}, self.one_file)

    @property
    def exists(self) -> bool:
        """Whether the command has all these features, so that one can ask for them together."""
        if self.command == "train":
            return True
        steps = {"adapt": {EXPORT}, "repair": {DEPLOY, EXPORT}, "audit": {DEPLOY}}[self.command]
        return self.features <= _SETTINGS[self.command].model_fields.keys() | steps

    @property
    def options(self) -> dict[str, object]:
        """Those that it names, and a budget where something else cannot do without one."""
        keys = self.features & OPTIONS.keys()
        fits_rule = "each_site" in keys or self.method == "rule"
        fits_rule |= self.command in ("adapt", "repair")
        own = find_method(self.method).model_fields.get("budget") if self.method else None
        needs_budget = "confidence" in keys or (own and own.is_required())
        if needs_budget or (fits_rule and "select" not in keys):
            keys |= {"budget"}
        chosen = {key: value for key, value in OPTIONS.items() if key in keys}
        return chosen | ({"method": self.method} if self.method else {})


class Bench:
    """The files for every combination, in a folder of their own."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.out = folder, folder / "out"
        self._rows = _made_up_rows(folder)

    def refusal(self, combination: Combination) -> str | None:
        """The product's reason. Training stops before its first round, unless it is exported."""
        try:
            if DEPLOY in combination.features:
                self._submit(combination)
            if combination.command == "train" and EXPORT not in combination.features:
                self._check(self.settings(combination))
            else:
                self.run(combination)
        except fairshift.InputError as error:
            return str(error)
        return None

    def run(self, combination: Combination) -> fairshift.Run | fairshift.Audit:
        """All of it, in this process."""
        given = self.settings(combination) | (
            {"run": self._model} if combination.command == "adapt" else {}
        )
        shutil.rmtree(self.out, ignore_errors=True)
        result = getattr(fairshift, combination.command)(out=self.out, **given)
        if EXPORT in combination.features:
            fairshift.export(result, self.out / "model.onnx")
        return result

    def settings(self, combination: Combination) -> dict[str, object]:
        values = _ROLES | combination.options
        if combination.command == "train":
            values |= _briefly(values)
        elif combination.command != "adapt":
            values["score"] = "score"
        if combination.one_file and DEPLOY not in combination.features:
            values["site"] = "city"
        if "epsilon" in values:
            values["schema"] = _schema(values)
        named = [str(values[key]) for key in _NAME_COLUMNS if key in values]
        return values | {"data": self._files(named)}

    def _files(self, named: Collection[str]) -> str | list[str]:
        """With no column that nothing names, since it would be an input."""
        folder = self.folder / "-".join(["rows", *named])
        columns = ["skill", "years", "sex", "hired", *named]
        by_site = {"all": self._rows} if "city" in named else dict(list(self._rows.groupby("city")))
        files = [folder / f"{site!s}.csv" for site in by_site]
        if not folder.exists():
            folder.mkdir()
            for file, rows in zip(files, by_site.values(), strict=True):
                rows[columns].to_csv(file, index=False)
        return list(map(str, files)) if files[1:] else str(files[0])

    def _check(self, values: Mapping[str, object]) -> None:
        with prepare(values, None, self.folder / "unused", resume=False, overwrite=True) as (
            plan,
            _,
        ):
            workflow.check(workflow.in_this_process(plan), plan)

    def _submit(self, combination: Combination) -> None:
        """As `fairshift deploy` does, up to the point where it would call its server."""
        values, out = self.settings(combination), self.folder / "unused"
        values = {key: value for key, value in values.items() if key not in ("data", "engine")}
        with mock.patch.object(submission, "_run"):
            if combination.command == "train":
                submission.submit(self._federation, values, None, out, resume=False, overwrite=True)
            else:
                command = combination.command
                submission.submit_given(
                    self._federation, command, values, None, out, overwrite=True
                )

    @cached_property
    def _federation(self) -> Layout:
        layout = Layout(self.folder / "federation", host=None, port=9093)
        creation.create(layout, SITES, {})
        return layout

    @cached_property
    def _model(self) -> Path:
        """The run that is adapted."""
        fairshift.train(out=self.folder / "model", **self.settings(Combination(method="fedavg")))  # type: ignore[arg-type]
        return self.folder / "model"


def _briefly(values: Mapping[str, object]) -> dict[str, object]:
    """Settings that make training short, and that nothing refuses."""
    kind = find_method(method_name(values))
    brief: dict[str, object] = {"image_size": 16} if "image" in values else {}
    if kind.family == "federated":
        brief |= {"engine": "stacked", "rounds": 4}
        return brief if "epsilon" in values else brief | {"local_steps": 1}
    if "translator_steps" in kind.model_fields:
        brief |= {"translator_steps": 1, "translator_width": 8}
    return brief | {"epochs": 1}


def _schema(values: Mapping[str, object]) -> dict[str, object]:
    numbers = {"skill": [-3, 3], "years": [0, 20]} | (
        {"score": [0, 1]} if "score" in values else {}
    )
    categories = {"sex": ["f", "m"], "hired": ["no", "yes"]}
    return {
        "numbers": numbers,
        "categories": categories | ({"city": SITES} if "site" in values else {}),
    }


def _made_up_rows(folder: Path) -> pd.DataFrame:
    """`years` stands in for sex, so a plain model of `hired` is unfair.

    A person has two rows. Numbers are coarse, so that a lottery has ties to break.
    """
    random, count = np.random.default_rng(0), len(SITES) * ROWS_PER_SITE
    person = np.arange(count) // 2
    skill, years = random.normal(size=count), 8 + 4 * (person % 2) + random.normal(size=count)
    score = 1 / (1 + np.exp(-2 * skill - 0.4 * (years - 10)))
    hired = random.random(count) < score
    images = [folder / f"{shade}.png" for shade in range(8)]
    for shade, path in enumerate(images):
        Image.fromarray(random.integers(30, size=(16, 16), dtype=np.uint8) + 30 * shade).save(path)
    return pd.DataFrame(
        {
            "skill": skill.round(),
            "years": 4 * (years / 4).round(),
            "sex": np.take(["f", "m"], person % 2),
            "hired": np.where(hired, "yes", "no"),
            "city": np.repeat(SITES, ROWS_PER_SITE),
            "part": np.take(["train", "train", "train", "validation", "test"], person % 5),
            "hours": random.integers(1, 4, count),
            "person": [f"p{number}" for number in person],
            "ticket": [f"t{number}" for number in range(count)],
            "path": [str(images[int(len(images) * one)]) for one in score],
            "score": score.round(1),
        }
    )
