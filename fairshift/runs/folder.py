"""The run folder: what is in it, and how a run begins or goes on there."""

import hashlib
import json
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from fairshift.errors import InputError
from fairshift.plan import Plan, read_config, read_yaml, resolve
from fairshift.runs.provenance import Provenance
from fairshift.runs.site_folders import replacing_sites
from fairshift.storage import DRAFT, FORMAT, discard_draft, publish, replacing_together, write_text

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
RESULTS, MARKDOWN, LATEX = "results.csv", "tables.md", "tables.tex"
STUDY_FILES = RESULTS, MARKDOWN, LATEX, SUMMARY, REPORT
FREE_ON_RESUME = {"data", "engine", "device", "min_sites", "round_timeout"}
"""Settings that do not shape the model. The data is checked by its fingerprint instead."""


def rows_digest(fingerprints: Mapping[str, int]) -> str:
    """Of which rows each site holds, wherever their files lie."""
    return hashlib.sha256(json.dumps(fingerprints, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class RunFolder:
    path: Path
    replaces: Path | None = None
    """If this is a draft, the folder whose files stay as they are until it is published."""

    @property
    def home(self) -> Path:
        """Where the user looks for the result."""
        return self.replaces or self.path

    @property
    def draft(self) -> "RunFolder":
        return RunFolder(self.path / DRAFT, self.path)

    @property
    def latest(self) -> "RunFolder":
        """Where the run is that was begun here last."""
        return self.draft if self.draft.trains else self

    def for_training(self, *, resume: bool) -> "RunFolder":
        taken = not resume and any((self.path / name).exists() for name in FILES)
        return self.draft if taken else self.latest

    @property
    def one_step_command(self) -> str | None:
        """The command that wrote here, if it is one that has nothing to resume."""
        found = re.match(r"# fairshift (adapt|repair|audit)\b", self._config_text())
        return found[1] if found else None

    @property
    def trains(self) -> bool:
        """Whether a training has begun here. It may have finished too."""
        return (self.path / CONFIG).exists() and not self.one_step_command

    @property
    def finished(self) -> bool:
        """The metrics are written after the model."""
        return (self.path / METRICS).exists()

    @property
    def holds_model(self) -> bool:
        return any((self.path / name).exists() for name in (MODEL, WEIGHTS, CHECKPOINT))

    @property
    def device(self) -> str:
        """For predicting. A model from a GPU must also run where there is none."""
        with suppress(InputError):
            return "cpu" if read_yaml(self.path / CONFIG).get("device") == "cpu" else "auto"
        return "auto"

    def check_same_plan(self, plan: Plan) -> None:
        if not (self.path / CONFIG).exists():
            return
        before = resolve(read_config(self.path / CONFIG), simulate_sites=False).flat()
        for key, value in plan.flat().items():
            if key not in FREE_ON_RESUME and before.get(key) != value:
                raise InputError(
                    f"The run in {self.home} began with {key}={before.get(key)}, not {value}. "
                    "Resume it with the same settings, or use --overwrite."
                )

    @property
    def rows_digest(self) -> str | None:
        found = re.search(r"^# digest of the rows: (\w+)$", self._config_text(), re.MULTILINE)
        return found[1] if found else None

    def begin(self, plan: Plan, fingerprints: Mapping[str, int], *, resume: bool) -> None:
        if self.replaces and not resume:
            self._discard_draft()
        (self.path / REPORT).unlink(missing_ok=True)  # It is the mark of a run's end.
        digests = self._digests() or Provenance().digests(plan)
        if fingerprints:
            digests["the rows"] = rows_digest(fingerprints)
        lines = [f"# fairshift settings, format {FORMAT}"]
        lines += [f"# digest of {key}: {digest}" for key, digest in digests.items()]
        lines += [yaml.safe_dump(plan.flat(), sort_keys=False, allow_unicode=True)]
        write_text(self.path / CONFIG, "\n".join(lines))

    def warn_of_reuse(self, plan: Plan) -> None:
        """On resuming. An edit is no reason to refuse, since it may mend what stopped the run."""
        log, before = logging.getLogger("fairshift"), self._digests()
        now = Provenance().digests(plan) if before else {}
        if changed := [key for key in before if now.get(key) != before[key]]:
            log.warning(
                f"This has changed since the run began: {', '.join(changed)}. What was trained "
                "before the change is kept; --overwrite starts again."
            )

    def _digests(self) -> dict[str, str]:
        """Of the user's code and files, as they were when the run began."""
        return dict(re.findall(r"^# digest of (\S+): (\w+)$", self._config_text(), re.MULTILINE))

    def _config_text(self) -> str:
        path = self.path / CONFIG
        return path.read_text("utf-8", "replace") if path.is_file() else ""

    def publish(self) -> None:
        """A finished draft takes the place of the earlier run's files, and of no others."""
        if self.replaces:
            with replacing_sites(self.home, FILES) as of_sites:
                publish(self.replaces, [*FILES, *of_sites])

    @contextmanager
    def rewriting(self) -> Iterator[Path]:
        """For a result that is made in one step. Yields the folder in which to write it."""
        self._discard_draft()
        with (
            replacing_sites(self.home, FILES) as of_sites,
            replacing_together(self.path, [*FILES, *of_sites]) as draft,
        ):
            yield draft

    def _discard_draft(self) -> None:
        """Its settings go first, so that a half-removed run is never resumed."""
        (self.home / DRAFT / CONFIG).unlink(missing_ok=True)
        discard_draft(self.home)
