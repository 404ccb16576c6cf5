"""Spreads runs over Ray, on this machine or on the cluster that RAY_ADDRESS names.

Records come back to this process, so a cluster needs no folder in common with it.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import ray

from fairshift.engines.cluster import cluster_share
from fairshift.storage import write_json
from fairshift.studies.execution import attempt, is_full_disk


def spread(runs: dict[str, tuple[dict[str, Any], int]], workers: int) -> None:
    """By a record's path, `runs` holds its start, with its settings, and its plan's `repeats`."""
    if os.environ.get("RAY_ADDRESS"):
        ray.init()
    else:
        ray.init("local", num_cpus=workers, include_dashboard=False, object_store_memory=1 << 27)
    share = cluster_share()
    task = ray.remote(num_cpus=1, max_retries=1, max_calls=0)(attempt)
    pending = {}
    for path, (run, repeats) in runs.items():
        gpus = 0 if run["settings"]["device"] == "cpu" else share
        pending[task.options(num_gpus=gpus).remote(run["settings"], repeats)] = path
    while pending:
        (ready,), _ = ray.wait(list(pending))
        path = pending.pop(ready)
        try:
            record = ray.get(ready)
        except ray.exceptions.RayError as error:
            if is_full_disk(getattr(error, "cause", error)):
                raise
            record = {"error": str(error)}
        write_json(Path(path), runs[path][0] | record)


if __name__ == "__main__":
    spread(json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2]))
