"""A run's progress as it happens: the history, the checkpoint, and whoever is watching."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from fairshift.aggregation.estimate import Estimate
from fairshift.aggregation.gaussian import Spending
from fairshift.aggregation.messages import SiteStates
from fairshift.errors import InputError
from fairshift.notices import Message
from fairshift.packing import pack, unpack
from fairshift.plan import Plan
from fairshift.queries.bounded import SUMS
from fairshift.runs.folder import CHECKPOINT, HISTORY
from fairshift.runs.setup import Setup
from fairshift.storage import FORMAT, check_format, write_bytes, write_text

Line = dict[str, Any]
SECONDS_BETWEEN_CHECKPOINTS = 1.0


class Watcher:
    """Hears of a run's progress, and does nothing."""

    told: Sequence[Message] = ()
    """The warnings that it has shown."""

    def understood(self, plan: Plan, setup: Setup) -> None: ...

    def starting(self, what: str) -> None: ...

    def progressed(self, line: Line) -> None: ...


class Journal:
    """Without a folder nothing is stored, as for the many small runs of a study."""

    def __init__(self, folder: Path | None, watcher: Watcher) -> None:
        self.folder, self.watcher = folder, watcher
        self.history: list[Line] = []
        self.setup: Setup | None = None
        self.state: Any = None
        """What `record` was last given, as plain dicts, lists and arrays; None in a new run."""
        self.spending: Spending | None = None
        self.site_states: SiteStates = {}
        """Whoever changes these two does so in place, and each checkpoint holds them."""
        self._latest: object = None
        self._interval, self._due = 0.0, 0.0
        self._unsaved: dict[str, object] | None = None
        if folder and (folder / CHECKPOINT).exists():
            self._restore(folder)

    def record(self, line: Line, state: object) -> None:
        """Adds a line to the history. `state` is all that is needed to go on from here."""
        self.history.append(line)
        if self.folder:
            with (self.folder / HISTORY).open("a" if self.history[1:] else "w") as file:
                file.write(json.dumps(line, allow_nan=False) + "\n")
        self._latest = state
        if time.monotonic() >= self._due:
            self.save()
        elif self.folder:
            # An interruption may come while the next round is changing the state.
            self._unsaved = self._content(deepcopy(state))
        self.watcher.progressed(line)

    @contextmanager
    def replayable(self) -> Iterator[None]:
        """For work that gives the same bytes again: checkpoints are rarer, and one ends it."""
        self._interval = SECONDS_BETWEEN_CHECKPOINTS
        try:
            yield
        finally:
            self._interval = 0.0
            if self._unsaved:
                self._write(self._unsaved)

    def save(self) -> None:
        self._write(self._content(self._latest))

    def _content(self, state: object) -> dict[str, object]:
        content = {"format": FORMAT, "setup": self.setup, "lines": len(self.history)}
        states = {"state": state, "site_states": dict(self.site_states)}
        return content | states | {"spending": self.spending}

    def _write(self, content: dict[str, object]) -> None:
        self._unsaved = None
        if not self.folder:
            return
        if self.history:
            # The checkpoint counts on these lines, also after a power cut.
            with (self.folder / HISTORY).open("a") as file:
                os.fsync(file.fileno())
        text, arrays = pack(content)
        write_bytes(self.folder / CHECKPOINT, safetensors.numpy.save(arrays, {"json": text}))
        self._due = time.monotonic() + self._interval

    def _restore(self, folder: Path) -> None:
        path = folder / CHECKPOINT
        try:
            with safetensors.safe_open(path, "np") as file:
                content = unpack(file.metadata()["json"], safetensors.numpy.load_file(path))
            check_format(content.get("format"), path)
            self.setup, self.state = Setup.model_validate(content["setup"]), content["state"]
            if isinstance(self.state, dict) and "accountant" in self.state:
                content["spending"] = _spending_in_format_2(self.state, self.setup)
            if content.get("spending"):
                self.spending = Spending.model_validate(content["spending"])
            self.site_states, self._latest = content.get("site_states", {}), self.state
            lines = int(content["lines"])
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError) as error:
            raise InputError(
                f"Cannot resume from {path} ({error}). Start again with --overwrite."
            ) from None
        self._restore_history(folder / HISTORY, lines)

    def _restore_history(self, path: Path, lines: int) -> None:
        """A line may have been written after the last checkpoint, and is dropped."""
        stored = path.read_bytes().splitlines() if path.exists() else []
        for text in stored[:lines]:
            try:
                self.history.append(dict(json.loads(text)))
            except (ValueError, TypeError):
                break
        if len(self.history) < lines:
            raise InputError(
                f"Cannot resume: line {len(self.history) + 1} of {path} is damaged or missing. "
                "Restore that file, or start again with --overwrite."
            )
        write_text(path, "".join(json.dumps(line) + "\n" for line in self.history))


def _spending_in_format_2(state: Any, setup: Setup) -> Spending:
    """That format kept it in a private run's state, from which it is taken here."""
    kept = {
        step: [Estimate(values=[{SUMS: one["values"]}], noise_std=one["spread"]) for one in answers]
        for step, answers in state.pop("kept").items()
    }
    given = sum(map(len, kept.values())) + state["round"] * len(state["descents"])
    answers = dict.fromkeys(setup.training_sites, given)
    return Spending(accountant=state.pop("accountant"), kept=kept, answers=answers)
