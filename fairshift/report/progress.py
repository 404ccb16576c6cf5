"""A run as it goes: a bar in a terminal, and about ten lines in a log."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress

from fairshift.criteria import GAP_KEYS
from fairshift.plan import Plan
from fairshift.protocol.screening import describe_absences
from fairshift.report.console import PER_SITE, print_setup, say, terminal
from fairshift.report.training import validated_steps
from fairshift.report.wording import number
from fairshift.runs.journal import Line, Watcher
from fairshift.runs.setup import Setup

LINES_IN_A_LOG = 10


@contextmanager
def watching() -> Iterator[Watcher]:
    console = terminal()
    if not console.is_interactive:
        yield LogWatcher()
        return
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(20),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(compact=True),
        progress.TextColumn("{task.fields[figures]}", markup=False),
    )
    bar = progress.Progress(*columns, console=console, transient=True, redirect_stdout=False)
    with bar:
        yield BarWatcher(bar)


class LogWatcher(Watcher):
    """A round's line waits for its model's validation figures, which come with the next round.

    A change in which sites take part is told at once without them.
    """

    def __init__(self) -> None:
        self._gap, self._absent = GAP_KEYS["dp"], ""
        self._waiting: Line | None = None

    def understood(self, plan: Plan, setup: Setup) -> None:
        self._gap = GAP_KEYS[plan.settings.criterion]
        print_setup(plan, setup)

    def starting(self, what: str) -> None:
        say(f"Starting {what} ...")

    def progressed(self, line: Line) -> None:
        validated, step = validated_steps(line), _step(line)
        if self._waiting:
            self._complete(self._waiting | {"validation": validated.get(_step(self._waiting))})
        waits = "validation" in line and step not in validated
        line = line | {"validation": validated.get(step)}
        self._waiting = line if waits else None
        before, self._absent = self._absent, _absences(line)
        if self._absent != before:
            self._tell(line, self._absent or "every site is back")
        elif not waits:
            self._complete(line)

    def _complete(self, line: Line) -> None:
        if self._is_due(line):
            self._tell(line, _absences(line))

    def _is_due(self, line: Line) -> bool:
        """The first step, and the first of each further tenth."""
        step = _step(line)
        tenths = {LINES_IN_A_LOG * one // line["of"] for one in (step - 1, step)}
        return step == 1 or len(tenths) > 1

    def _tell(self, line: Line, news: str) -> None:
        say("  ".join(filter(None, [_position(line), self._figures(line), news])))

    def _figures(self, line: Line) -> str:
        found = [] if line["loss"] is None else [f"loss {line['loss']:.4f}"]
        if checked := line.get("validation"):
            found.append(f"validation accuracy {number(checked['accuracy'])}")
            found.append(f"{PER_SITE[self._gap]} {number(checked[self._gap])}")
        return ", ".join(found)


class BarWatcher(LogWatcher):
    """One bar for the stage at hand. It pulses where the length of the work is unknown."""

    def __init__(self, bar: progress.Progress) -> None:
        super().__init__()
        self._bar, self._stage = bar, ""
        self._latest: Line | None = None
        self._show("Reading the data")

    def understood(self, plan: Plan, setup: Setup) -> None:
        with self._aside():
            super().understood(plan, setup)
        self._show("Training")

    def starting(self, what: str) -> None:
        self._show(f"Starting {what}")

    def progressed(self, line: Line) -> None:
        super().progressed(line)
        (unit, step), *_ = line.items()
        if step == line["of"]:
            self._show("Finishing" if unit in ("round", "epoch") else "Training")
            return
        if unit != self._stage:
            self._show(unit, line["of"])
        shown = self._latest or line | {"validation": None}
        figures = self._figures(shown).replace("validation ", "")
        (task,) = self._bar.task_ids
        self._bar.update(task, completed=step, description=_position(shown), figures=figures)

    def _complete(self, line: Line) -> None:
        super()._complete(line)
        self._latest = line

    def _is_due(self, line: Line) -> bool:
        return bool(_step(line) == line["of"])

    def _tell(self, line: Line, news: str) -> None:
        with self._aside():
            super()._tell(line, news)

    def _show(self, stage: str, steps: int | None = None) -> None:
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
        self._stage = stage
        self._bar.add_task(stage, total=steps, figures="")

    @contextmanager
    def _aside(self) -> Iterator[None]:
        """Whatever is printed meanwhile stays above the bar."""
        self._bar.stop()
        yield
        self._bar.start()


def _step(line: Line) -> int:
    return int(next(iter(line.values())))


def _absences(line: Line) -> str:
    absent = describe_absences(line.get("left_out") or {})
    return f"left out: {absent}" if absent else ""


def _position(line: Line) -> str:
    (unit, step), *_ = line.items()
    return f"{unit} {step:>{len(str(line['of']))}}/{line['of']}"
