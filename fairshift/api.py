"""Training and loading, from Python. The command line calls the same functions."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairshift.datasets.presets import PRESETS
from fairshift.datasets.staging import staged
from fairshift.errors import InputError
from fairshift.importing import without_collections
from fairshift.methods import LOCAL
from fairshift.plan import DEFAULT_CLIENTS, Plan, resolve, with_config, written_by_user
from fairshift.runs.idle_settings import refuse_idle
from fairshift.runs.request import prepare
from fairshift.storage import recover

if TYPE_CHECKING:
    import pandas as pd

    from fairshift.runs.run import Run

    Data = str | Path | pd.DataFrame | Sequence[str | Path] | Mapping[str, pd.DataFrame]


def train(
    data: Data | None = None,
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = False,
    callback: Callable[[dict[str, float]], object] | None = None,
    **settings: Any,
) -> Run:
    """Trains one model, and returns its run.

    Args:
        data: A preset's name, a path, several paths or their folder (a site each), a pandas,
            polars or Arrow frame, a Hugging Face dataset, a dict of those by site, or an AIF360
            dataset.
        out: The run's folder. By default, a new one under runs/.
        config: A file of settings, such as the config.yaml of an earlier run.
        resume: Whether to continue from the checkpoint in `out`.
        overwrite: Whether to replace what is in `out`.
        progress: Whether to print what the command does. Otherwise its warnings are logged.
        callback: Gets a dict of numbers for each round: `round` or `epoch`, `loss`, and the
            `validation_…` metrics of that round's model.
        **settings: The keys of docs/settings.md, and the method's own. They win over `config`.

    Raises:
        InputError: For a mistake in the settings or in the data.
        RunError: If training cannot finish.
    """
    if callback is not None and not callable(callback):
        # A user's method may have a field of this name. Otherwise it is refused as a setting.
        settings, callback = settings | {"callback": callback}, None
    return train_with(
        data, settings, out, config, resume, overwrite, progress=progress, callback=callback
    )


def train_with(
    data: Data | None,
    settings: dict[str, object],
    out: str | Path | None,
    config: str | Path | None,
    resume: bool,
    overwrite: bool,
    *,
    progress: bool,
    callback: Callable[[dict[str, float]], object] | None = None,
) -> Run:
    """`train`, for settings whose keys came from a user and may be any text."""
    with (
        staged(data) as given,
        prepare(given | settings, config, out, resume=resume, overwrite=overwrite) as prepared,
    ):
        plan, folder = prepared
        if callback and plan.settings.method == LOCAL:
            raise InputError("local trains each site apart, and has no rounds to give a callback.")

        from fairshift.engines.launcher import head_start

        trains = not (resume and folder.finished)
        with ExitStack() as undo:
            simulation = undo.enter_context(head_start(plan)) if trains else None

            with without_collections():
                from fairshift.report.callback import CallingWatcher
                from fairshift.report.closing import print_how_to_resume, print_results
                from fairshift.report.progress import watching
                from fairshift.runs.journal import Watcher

                watcher = undo.enter_context(watching()) if progress and trains else Watcher()

                from fairshift.pipeline import train as workflow
                from fairshift.pipeline.finished import refuse_new_data

            if trains:
                told = CallingWatcher(callback, watcher) if callback else watcher
                try:
                    workflow.run(plan, folder, told, resume=resume, simulation=simulation)
                except KeyboardInterrupt:
                    if progress and folder.holds_model:
                        print_how_to_resume(folder.home)
                    raise
            else:
                refuse_new_data(plan, folder, lambda: workflow.for_a_look(plan, undo))
        workflow.conclude(folder)
        run = load(folder.home)
        metrics = run.metrics
    if progress:
        print_results(folder.home, watcher.told)
    else:
        for warning in metrics["warnings"]:
            logging.getLogger("fairshift").warning(warning)
    return run


def load(folder: str | Path) -> Run:
    """Opens the folder that `train`, `adapt` or `repair` wrote.

    Args:
        folder: The run's folder. Its model files are enough to predict.
    """
    from fairshift.runs.run import Run

    recover(Path(folder).expanduser())
    return Run(folder)


def check(data: Data | None, config: str | Path | None, settings: Mapping[str, object]) -> None:
    """Reads the data as `train` would, and prints how it was understood.

    One file that is not asked to form sites is taken for one site of a federation.
    """
    with staged(data) as given, ExitStack() as undo:
        values = with_config(config, given | dict(settings))
        plan = resolve(values)
        refuse_idle([plan], written_by_user(config) | dict(settings))
        if alone := not plan.settings.epsilon and _is_one_site(plan, values):
            plan = resolve(values, simulate_sites=False)
            plan = replace(plan, settings=plan.settings.model_copy(update={"secure": False}))

        from fairshift.pipeline import train as workflow
        from fairshift.pipeline.encoding import check_learnable
        from fairshift.report.console import print_setup, print_warnings, say

        aggregator = workflow.for_a_look(plan, undo)
        setup = (
            workflow.read(aggregator, plan, fits=1) if alone else workflow.check(aggregator, plan)
        )
    print_setup(plan, setup)
    if alone:
        say(f"Read as one site. Training on it alone deals its rows to {DEFAULT_CLIENTS} clients.")
        try:
            check_learnable(setup, plan)
        except InputError as lack:
            print_warnings([f"It can train only beside other sites. {lack}"])


def _is_one_site(plan: Plan, values: Mapping[str, object]) -> bool:
    settings = plan.settings
    simulated = settings.clients and not values.get("clients") and settings.partition == "iid"
    own_file = settings.data[0] not in PRESETS
    return bool(
        simulated and own_file and not settings.hold_out and plan.method.family == "federated"
    )
