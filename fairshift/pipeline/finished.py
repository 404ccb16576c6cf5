"""--resume on a finished run trains nothing, so it takes no data but the run's own."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

from fairshift.aggregation.aggregator import Aggregator
from fairshift.datasets.presets import PRESETS
from fairshift.errors import InputError
from fairshift.plan import Plan, read_config, resolve
from fairshift.runs.folder import CONFIG, METRICS, RunFolder, rows_digest
from fairshift.sites.splits import fit_count
from fairshift.storage import read_json


def refuse_new_data(
    plan: Plan, folder: RunFolder, connect: Callable[[], Aggregator], *, deployed: bool = False
) -> None:
    """`connect` is called only if there are rows to compare."""
    before = resolve(read_config(folder.path / CONFIG), simulate_sites=False).settings.data
    given, told = plan.settings.data, "nothing was trained"
    at_hand = any(source in PRESETS or os.path.isfile(source) for source in given)
    if plan.settings.epsilon and deployed:
        same = {Path(site).name for site in given} == {Path(site).name for site in before}
        doubt, told = "Its sites were others", f"{told}, and no site's file was read"
    elif plan.settings.epsilon:
        same = set(given) == set(before) and not _touched_since(folder.path / CONFIG, given)
        doubt = (
            "These files are not those that it read, or were touched since. A private run keeps "
            "no fingerprint by which to compare their rows"
        )
    else:
        is_gone = given == before and not (at_hand or deployed)
        same = is_gone or _has_same_rows(connect(), plan, folder)
        doubt = "Its sites or their rows were not these"
    if not same:
        raise InputError(
            f"The run in {folder.home} has finished, and --resume adds no data to it. {doubt}. "
            "To train on this data, choose another --out, or give --overwrite in its place."
        )
    logging.getLogger("fairshift").warning(
        f"The run in {folder.home} had finished already, so {told}."
    )


def _touched_since(config: Path, data: tuple[str, ...]) -> bool:
    """A file that is moved or copied over another can keep its mtime, but not its ctime."""
    files = [os.stat(source) for source in data if source not in PRESETS and os.path.isfile(source)]
    return any(max(one.st_mtime, one.st_ctime) > config.stat().st_mtime for one in files)


def _has_same_rows(aggregator: Aggregator, plan: Plan, folder: RunFolder) -> bool:
    per_site = aggregator.column_statistics(fit_count(plan.settings, final_fit=True))
    fingerprints = {site: statistics.fingerprint for site, statistics in per_site.items()}
    if folder.rows_digest:
        return rows_digest(fingerprints) == folder.rows_digest
    # Formats 1 and 2 kept only the total over the sites.
    metrics = read_json(folder.path / METRICS)
    total = f"{sum(fingerprints.values()) % 2**64:016x}"
    return total == metrics["data"]["fingerprint"] and set(metrics["sites"]) <= set(fingerprints)
