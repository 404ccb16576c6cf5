"""Training and loading, from Python. The command line calls the same functions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairshift.datasets.staging import staged
from fairshift.plan import resolve, with_config
from fairshift.runs.request import prepare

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
    **settings: Any,
) -> Run:
    """Trains one model, and returns its run.

    `data` is a preset's name, a path, several paths (a site each), a DataFrame, a dict of
    DataFrames by site, or an AIF360 dataset. `settings` are the keys of docs/settings.md.
    Raises `InputError` for a mistake in either, and `RunError` if training cannot finish.
    """
    return train_with(data, settings, out, config, resume, overwrite, progress=progress)


def train_with(
    data: Data | None,
    settings: dict[str, Any],
    out: str | Path | None,
    config: str | Path | None,
    resume: bool,
    overwrite: bool,
    *,
    progress: bool,
) -> Run:
    """`train`, for settings whose keys came from a user and may be any text."""
    with staged(data) as given:
        plan, folder = prepare(given | settings, config, out, resume=resume, overwrite=overwrite)

        from fairshift import running
        from fairshift.report.console import LineWatcher, print_metrics
        from fairshift.runs.journal import Watcher

        if not (resume and folder.finished):
            running.run(plan, folder, LineWatcher() if progress else Watcher(), resume=resume)
    run = load(folder.path)
    if progress:
        print_metrics(run.metrics, folder.path)
    return run


def load(folder: str | Path) -> Run:
    """Opens a finished run. Its two model files are enough to predict."""
    from fairshift.runs.run import Run

    return Run(folder)


def check(data: Data | None, config: str | Path | None, settings: Mapping[str, Any]) -> None:
    """Reads the data as `train` would, and prints how it was understood."""
    with staged(data) as given:
        plan = resolve(with_config(config, given | dict(settings)))

        from fairshift import running
        from fairshift.client.host import Host
        from fairshift.datasets.sites import load_sites
        from fairshift.report.console import print_setup

        print_setup(plan, running.check(Host(plan, load_sites(plan.settings)), plan))
