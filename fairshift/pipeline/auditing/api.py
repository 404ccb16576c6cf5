"""An audit, from what the user asks for to its folder."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairshift.errors import InputError
from fairshift.plan import read_yaml
from fairshift.runs.file_settings import AuditSettings, located
from fairshift.runs.folder import METRICS, RunFolder
from fairshift.storage import FORMAT, read_json, recover, write_json

if TYPE_CHECKING:
    import pandas as pd

    from fairshift.pipeline.auditing.earlier import Earlier
    from fairshift.results.results import Results
    from fairshift.runs.file_settings import Data


@dataclass(frozen=True)
class Audit:
    """A finished audit."""

    folder: Path
    metrics: dict[str, Any] = field(repr=False)
    """The content of metrics.json."""
    settings: dict[str, Any] = field(repr=False)
    """The content of config.yaml."""

    @property
    def passed(self) -> bool:
        """False if any budget's gap is over its limit, or undefined."""
        return bool(self.metrics["budget"] is None or self.metrics["budget"]["met"])

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The metrics as DataFrames: `overall`, `groups` and `sites`."""
        from fairshift.results.display import tables_of

        return tables_of(self._results())

    def _repr_html_(self) -> str:
        from fairshift.results.display import results_as_html

        return results_as_html(f"Audit({str(self.folder)!r})", self._results(), self.metrics)

    def _results(self) -> Results:
        from fairshift.results.stored import load_results

        return load_results(self.metrics, self.folder / METRICS)


def audit(
    data: Data | None = None,
    *,
    out: str | Path | None = None,
    config: str | Path | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Audit:
    """Measures any model's fairness from its scores or decisions, and writes a report.

    Args:
        data: A path, or a pandas, polars or Arrow frame. Several paths, or a dict of frames,
            are sites, of which only sums are taken.
        out: The folder to write. By default, a new one under runs/.
        config: A file of settings, such as the config.yaml of an earlier audit.
        overwrite: Whether to replace what is in `out`.
        **settings: The keys of docs/audit.md: `sensitive`, and `score` or `prediction`, at least.
            `label` adds accuracy and error rates. `budget` is one limit or a list, `select`
            audits the top of the ranking, and `reference` names the ratios' denominator.
            `against`, a run, an audit or the folder of one, adds what has moved since. `secure`,
            `epsilon` and `schema` are as in `train`.

    Raises:
        InputError: For a mistake in the settings or in the data.
    """
    values = (read_yaml(Path(config)) if config else {}) | settings
    with located(data, values) as files:
        return _audit_files(data, values | files, out, overwrite)


def _audit_files(
    data: object, values: dict[str, object], out: str | Path | None, overwrite: bool
) -> Audit:
    earlier, optional = None, set[str]()
    if against := values.get("against"):
        from fairshift.pipeline.auditing.earlier import WHERE_PRESENT, Earlier

        folder = Path(str(getattr(against, "folder", against))).expanduser().absolute()
        if out is not None and Path(out).expanduser().resolve() == folder.resolve():
            raise InputError(f"{out} is the folder to compare with. Choose another --out.")
        recover(folder)
        earlier = Earlier.open(folder)
        optional = set(WHERE_PRESENT) - values.keys()
        values = earlier.inherited(values) | values | {"against": str(folder)}
    checked = AuditSettings.of(values)
    checked.require_local()
    with checked.claim(out, overwrite=overwrite) as claimed:
        if not checked.is_across_sites:
            return _audit(data, checked, earlier, optional, claimed)

        from fairshift.pipeline import across_sites

        across_sites.run(checked, claimed)
        metrics = read_json(claimed.path / METRICS)
        return Audit(claimed.path, metrics, checked.model_dump(mode="json"))


def _audit(
    data: object,
    checked: AuditSettings,
    earlier: Earlier | None,
    optional: set[str],
    folder: RunFolder,
) -> Audit:
    """The file may lack the columns of the `optional` roles, which nobody asked for."""
    from fairshift.pipeline.auditing.findings import measure, without_absent
    from fairshift.report.page import write_report
    from fairshift.tables.frames import as_pandas, type_name

    frame = as_pandas(data)
    if frame is None and len(checked.data) != 1:
        found = "" if data is None else f" The data is of type {type_name(data)}."
        raise InputError(
            "Give one file, or one pandas, polars or Arrow frame, with the groups and the model's "
            f"output.{found}"
        )
    rows = Path(checked.data[0]) if frame is None else frame
    checked = without_absent(checked, optional, rows)
    metrics = measure(rows, checked, earlier)
    with folder.rewriting() as draft:
        checked.save(draft)
        write_json(draft / METRICS, metrics)
        write_report(draft)
    return Audit(folder.path, {"format": FORMAT, **metrics}, checked.model_dump(mode="json"))
