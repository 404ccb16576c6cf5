"""`adapt` and `repair`, from what the user asks for to a folder that `predict` takes."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairshift.datasets.presets import PRESETS
from fairshift.errors import InputError
from fairshift.plan import read_yaml
from fairshift.runs.file_settings import (
    GIVE_A_GOAL,
    AdaptSettings,
    RepairSettings,
    RuleSettings,
    located,
)
from fairshift.storage import recover

if TYPE_CHECKING:
    import pandas as pd

    from fairshift.pipeline.adapting.source import ExistingModel
    from fairshift.runs.file_settings import Data as SitesData
    from fairshift.runs.run import Run

    Data = str | Path | pd.DataFrame


def adapt(
    run: Run | str | Path | None = None,
    data: Data | None = None,
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Run:
    """Fits a new decision rule to a finished run's model, on new rows. Nothing is retrained.

    Args:
        run: A run, or the folder of a `train`, `adapt` or `repair`. It is never changed.
        data: A path, or a pandas, polars or Arrow frame, with the model's inputs and the groups.
            Labels are used if they are there; only `eopp`, `fpr` and `eo` need them.
        out: The new folder. By default, one under runs/.
        config: A file of settings, such as the config.yaml of an earlier `adapt`.
        overwrite: Whether to replace what is in `out`.
        progress: Whether to print what the command does. Otherwise its warnings are logged.
        **settings: Those of `repair`, except `score` and `sensitive`. Each is the run's own unless
            it is given, and None switches it off. The file's format is not inherited.

    Returns:
        The new run. Its metrics are measured on the rows that fitted the rule.

    Raises:
        InputError: For a mistake in the settings, or rows that do not suffice for them.
    """
    from fairshift.pipeline.adapting.source import ExistingModel
    from fairshift.runs.run import Run

    given = _given(data, config, settings)
    folder = run.folder if isinstance(run, Run) else run or given.get("run")
    if not folder:
        raise InputError("Give the folder of the run to adapt, and then the file.")
    folder = Path(str(folder)).expanduser().absolute()
    recover(folder)
    source = ExistingModel.open(folder)
    _require_outside(out, folder)
    inherited = source.inherited(given)
    optional = inherited.keys() - ({"site"} if given.get("each_site") else set())
    checked = AdaptSettings.checked(inherited | given | {"run": str(folder)})
    return _finish(_write(source, data, checked, optional, out, overwrite), progress)


def repair(
    data: SitesData | None = None,
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Run:
    """Post-processes your own model's scores: fits a threshold for each group. Needs no torch.

    Args:
        data: A path, or a pandas, polars or Arrow frame, with the scores and the groups.
            Several paths, or a dict of frames, are sites, of which only sums are taken.
        out: The new folder. By default, one under runs/.
        config: A file of settings, such as the config.yaml of an earlier `repair`.
        overwrite: Whether to replace what is in `out`.
        progress: Whether to print what the command does. Otherwise its warnings are logged.
        **settings: `score`, `sensitive`, and `budget` or `select` at least.

    Keyword Args:
        score: The column of scores, on any scale. Higher stands for the positive label.
        sensitive: The column of groups, or several to intersect; "age:25,60" cuts numbers.
        budget: The largest dp, eopp, fpr or eo gap, as in "dp=0.05", or the least "ratio=0.8".
        select: The share of people to select. It replaces the threshold.
        threshold: The decision threshold without a budget; 0.5 for probabilities.
        confidence: The probability with which the budget is to hold for new people.
        aim: The share of the budget to aim for if there is no `confidence`; 0.8 by default.
        min_group: A group with fewer people is left out of the rule and the verdict; 30.
        lottery: A column that identifies people. Its hash breaks ties at a threshold.
        seed: The key of that hash; 0 by default.
        each_site: Whether every value of `site` gets a rule of its own.
        label, positive, negative: The true outcome's column, and its values.
        favourable: The outcome that people want, if it is the negative; 0 without a label.
        site, subject, weight: The columns of a row's site, person and weight.
        missing: Rules such as "score=-1", for values that stand for a blank.
        encoding, decimal, sheet: A file's character encoding, decimal mark and sheet.
        secure, epsilon, delta, honest_sites, schema: As in `train`.

    Returns:
        A run whose `predict` reads the score and the group, and leaves the score as it is.

    Raises:
        InputError: For a mistake in the settings, or rows that do not suffice for them.
    """
    values = _given(None, config, settings)
    with located(data, values) as files:
        files = {"data": data} if isinstance(data, str) and data in PRESETS else files
        checked = RepairSettings.of(values | files)
        checked.require_local()

        from fairshift.pipeline.adapting.source import ExistingModel

        if not checked.is_across_sites:
            source = ExistingModel.of_column(checked)
            return _finish(_write(source, data, checked, (), out, overwrite), progress)

        from fairshift.pipeline import across_sites
        from fairshift.runs.run import Run

        with checked.claim(out, overwrite=overwrite) as folder:
            across_sites.run(checked, folder)
            return _finish(Run(folder.path), progress)


def _given(
    data: object, config: str | Path | None, settings: Mapping[str, object]
) -> dict[str, object]:
    values = (read_yaml(Path(config)) if config else {}) | dict(settings)
    if isinstance(data, str | Path):
        values["data"] = data if data in PRESETS else str(Path(data).expanduser().absolute())
    elif data is not None:
        values["data"] = []
    return values


def _require_outside(out: str | Path | None, source: Path) -> None:
    target = Path("runs" if out is None else out).expanduser().resolve()
    if any(place.exists() and place.samefile(source) for place in (target, *target.parents)):
        raise InputError(
            f"{source} is the run to adapt, and is never changed. Give an --out outside it."
        )


def _write(
    source: ExistingModel,
    data: object,
    settings: RuleSettings,
    optional: Collection[str],
    out: str | Path | None,
    overwrite: bool,
) -> Run:
    if not (settings.budget or settings.select):
        raise InputError(f"The run has no budget to keep. {GIVE_A_GOAL}")
    if data is None and len(settings.data) != 1:
        raise InputError("Give one file, or one frame, with the rows to fit the rule to.")

    from fairshift.pipeline.adapting.folder import write_folder
    from fairshift.pipeline.adapting.rows import FileRows
    from fairshift.runs.run import Run

    with settings.claim(out, overwrite=overwrite) as folder:
        rows = FileRows.read(
            source, settings.data[0] if settings.data else data, settings, optional
        )
        write_folder(folder, source, rows)
        return Run(folder.path)


def _finish(run: Run, progress: bool) -> Run:
    if progress:
        from fairshift.report.closing import print_results

        print_results(run.folder)
    else:
        for warning in run.metrics["warnings"]:
            logging.getLogger("fairshift").warning(warning)
    return run
