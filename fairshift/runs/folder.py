"""The run folder: what is in it, and when it may be written."""

import itertools
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import yaml

from fairshift.errors import InputError
from fairshift.plan import Plan, read_config, resolve
from fairshift.storage import FORMAT, write_text

CONFIG = "config.yaml"
METRICS = "metrics.json"
STUDY = "study.json"
SUMMARY = "summary.json"
HISTORY = "history.jsonl"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "model.safetensors"
MODEL = "model.json"
REPORT = "report.html"
LOG = "flower.log"
TRANSLATIONS, TRANSLATED_IMAGES = EVIDENCE = "translations.json", "translations.png"
FILES = METRICS, REPORT, MODEL, WEIGHTS, CHECKPOINT, HISTORY, LOG, *EVIDENCE, CONFIG
FREE_ON_RESUME = {"data", "engine", "device", "min_sites", "round_timeout"}
"""Settings that do not shape the model. The data is checked by its fingerprint instead."""


def new_folder(name: str) -> Path:
    stem = f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{name}"
    names = itertools.chain([stem], (f"{stem}-{count}" for count in itertools.count(2)))
    return next(Path(path) for path in names if not Path(path).exists())


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def choose(cls, out: str | Path | None, name: str, *, resume: bool, overwrite: bool) -> Self:
        """Refuses a folder whose files would be lost. Writes nothing."""
        if resume and overwrite:
            raise InputError("Give --resume or --overwrite, not both.")
        if out is None:
            if resume:
                raise InputError("--resume needs --out, the folder of the run to continue.")
            out = new_folder(name.rpartition(":")[2].lower())
        folder = cls(Path(out).expanduser().absolute())
        for place in (folder.path, *folder.path.parents):
            if place.exists() and not place.is_dir():
                raise InputError(f"{place} is a file. Give --out a folder.")
        if (folder.path / STUDY).exists():
            raise InputError(f"{out} holds a study. Choose another --out.")
        taken = [name for name in FILES if (folder.path / name).exists()]
        if taken and not (overwrite or (resume and (folder.path / CONFIG).exists())):
            go_on = "" if folder.finished else "continue it with --resume, "
            raise InputError(
                f"{out} already holds {taken[0]}. Choose another --out, {go_on}or replace it with "
                "--overwrite."
            )
        return folder

    @property
    def finished(self) -> bool:
        """The metrics are written after the model."""
        return (self.path / METRICS).exists()

    @property
    def holds_model(self) -> bool:
        return (self.path / WEIGHTS).exists() or (self.path / CHECKPOINT).exists()

    def check_same_plan(self, plan: Plan) -> None:
        if not (self.path / CONFIG).exists():
            return
        before = resolve(read_config(self.path / CONFIG), simulate_sites=False).flat()
        for key, value in plan.flat().items():
            if key not in FREE_ON_RESUME and before.get(key) != value:
                raise InputError(
                    f"The run in {self.path} began with {key}={before.get(key)}, not {value}. "
                    "Resume it with the same settings, or use --overwrite."
                )

    def begin(self, plan: Plan, *, resume: bool) -> None:
        if not resume:
            self.clear()
        settings = yaml.safe_dump(plan.flat(), sort_keys=False, allow_unicode=True)
        write_text(self.path / CONFIG, f"# fairshift settings, format {FORMAT}\n{settings}")

    def clear(self) -> None:
        """Removes an earlier run's files, and no others."""
        for name in FILES:
            (self.path / name).unlink(missing_ok=True)
