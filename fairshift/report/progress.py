"""A run as it goes: a bar in a terminal, and about ten lines in a log."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress

from fairshift.aggregation.estimate import describe_absences
from fairshift.criteria import GAP_KEYS
from fairshift.metrics.compute import Values
from fairshift.plan import Plan
from fairshift.report.console import print_setup, say, terminal
from fairshift.report.training import Step
from fairshift.report.wording import GAPS, number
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
        progress.TextColumn("{task.fields[metrics]}", markup=False),
    )
    bar = progress.Progress(*columns, console=console, transient=True, redirect_stdout=False)
    with bar:
        yield BarWatcher(bar)


class LogWatcher(Watcher):
    """A round's line waits for its model's validation metrics, which come with the next round.

    A change in which sites take part is told at once without them.
    """

    def __init__(self) -> None:
        self._gap, self._absent = GAP_KEYS["dp"], ""
        self._waiting: Step | None = None

    def understood(self, plan: Plan, setup: Setup) -> None:
        self._gap = GAP_KEYS[plan.settings.criterion]
        print_setup(plan, setup)
        self.told = list(setup.reading.warnings)

    def starting(self, what: str) -> None:
        say(f"Starting {what} ...")

    def progressed(self, line: Line) -> None:
        self._advance(Step.of_line(line))

    def _advance(self, line: Step) -> None:
        validated = line.validated
        if self._waiting:
            self._complete(_judged_by(self._waiting, validated))
        waits = "validation" in line.model_fields_set and line.number not in validated
        line = _judged_by(line, validated)
        self._waiting = line if waits else None
        before, self._absent = self._absent, _absences(line)
        if self._absent != before:
            self._tell(line, self._absent or "every site is back")
        elif not waits:
            self._complete(line)

    def _complete(self, line: Step) -> None:
        if self._is_due(line):
            self._tell(line, _absences(line))

    def _is_due(self, line: Step) -> bool:
        """The first step, and the first of each further tenth."""
        step = line.number
        tenths = {LINES_IN_A_LOG * one // line.of for one in (step - 1, step)}
        return step == 1 or len(tenths) > 1

    def _tell(self, line: Step, news: str) -> None:
        say("  ".join(filter(None, [_position(line), self._metrics(line), news])))

    def _metrics(self, line: Step, *, briefly: bool = False) -> str:
        found = [] if line.loss is None else [f"loss {line.loss:.4f}"]
        if checked := line.validation:
            part, gap = ("", "gap") if briefly else ("validation ", GAPS[self._gap].plain)
            found.append(f"{part}accuracy {number(checked['accuracy'])}")
            found.append(f"{gap} {number(checked[self._gap])}")
        return ", ".join(found)


class BarWatcher(LogWatcher):
    """One bar for the stage at hand. It pulses where the length of the work is unknown."""

    def __init__(self, bar: progress.Progress) -> None:
        super().__init__()
        self._bar, self._stage = bar, ""
        self._latest: Step | None = None
        self._show("Reading the data")

    def understood(self, plan: Plan, setup: Setup) -> None:
        with self._aside():
            super().understood(plan, setup)
        self._show("Training")

    def starting(self, what: str) -> None:
        self._show(f"Starting {what}")

    def _advance(self, line: Step) -> None:
        super()._advance(line)
        unit, step = line.unit, line.number
        if step == line.of:
            self._show("Finishing" if unit in ("round", "epoch") else "Training")
            return
        if unit != self._stage:
            self._show(unit, line.of)
        shown = self._latest or _judged_by(line, {})
        metrics = self._metrics(shown, briefly=True)
        (task,) = self._bar.task_ids
        self._bar.update(task, completed=step, description=_position(shown), metrics=metrics)

    def _complete(self, line: Step) -> None:
        super()._complete(line)
        self._latest = line

    def _is_due(self, line: Step) -> bool:
        return line.number == line.of

    def _tell(self, line: Step, news: str) -> None:
        with self._aside():
            super()._tell(line, news)

    def _show(self, stage: str, steps: int | None = None) -> None:
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
        self._stage = stage
        self._bar.add_task(stage, total=steps, metrics="")

    @contextmanager
    def _aside(self) -> Iterator[None]:
        """Whatever is printed meanwhile stays above the bar."""
        self._bar.stop()
        yield
        self._bar.start()


def _judged_by(line: Step, validated: dict[int, Values]) -> Step:
    """With the validation metrics of its own model, if they are among these."""
    return line.model_copy(update={"validation": validated.get(line.number)})


def _absences(line: Step) -> str:
    absent = describe_absences(line.left_out)
    return f"left out: {absent}" if absent else ""


def _position(line: Step) -> str:
    return f"{line.unit} {line.number:>{len(str(line.of))}}/{line.of}"
