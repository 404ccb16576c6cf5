"""A run's progress as it happens: the history, the checkpoint, and whoever is watching."""

import json
import os
from collections.abc import Sequence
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
        if folder and (folder / CHECKPOINT).exists():
            self._restore(folder)

    def record(self, line: Line, state: object) -> None:
        """Adds a line to the history. `state` is all that is needed to go on from here."""
        self.history.append(line)
        if self.folder:
            with (self.folder / HISTORY).open("a" if self.history[1:] else "w") as file:
                file.write(json.dumps(line, allow_nan=False) + "\n")
                # The checkpoint counts on this line, also after a power cut.
                file.flush()
                os.fsync(file.fileno())
        self._latest = state
        self.save()
        self.watcher.progressed(line)

    def save(self) -> None:
        if self.folder:
            content = {"setup": self.setup, "lines": len(self.history), "state": self._latest}
            content |= {"spending": self.spending, "site_states": self.site_states}
            text, arrays = pack({"format": FORMAT} | content)
            write_bytes(self.folder / CHECKPOINT, safetensors.numpy.save(arrays, {"json": text}))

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
