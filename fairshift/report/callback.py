"""A user's function, which is given each round's metrics."""

from collections.abc import Callable

from fairshift.plan import Plan
from fairshift.report.training import Step
from fairshift.runs.journal import Line, Watcher
from fairshift.runs.setup import Setup

Callback = Callable[[dict[str, float]], object]


class CallingWatcher(Watcher):
    """It also tells another watcher of everything.

    A round's validation metrics come with the next round, so its call waits for that.
    """

    def __init__(self, callback: Callback, other: Watcher) -> None:
        self._callback, self._other = callback, other
        self._waiting: Step | None = None

    def understood(self, plan: Plan, setup: Setup) -> None:
        self._other.understood(plan, setup)

    def starting(self, what: str) -> None:
        self._other.starting(what)

    def progressed(self, line: Line) -> None:
        self._other.progressed(line)
        step = Step.of_line(line)
        if step.unit not in ("round", "epoch"):
            return
        if self._waiting:
            self._call(self._waiting, step)
        is_complete = "validation" not in line or step.number in (*step.validated, step.of)
        self._waiting = None if is_complete else step
        if is_complete:
            self._call(step, step)

    def _call(self, step: Step, latest: Step) -> None:
        validation = latest.validated.get(step.number, {})
        metrics = {step.unit: step.number, "loss": step.loss}
        metrics |= {f"validation_{name}": value for name, value in validation.items()}
        self._callback({name: value for name, value in metrics.items() if value is not None})
