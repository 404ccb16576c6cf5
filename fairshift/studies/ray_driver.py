"""Spreads runs over Ray, on this machine or on the cluster that RAY_ADDRESS names.

Records come back to this process, so a cluster needs no folder in common with it.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import ray

from fairshift.storage import write_json
from fairshift.studies.execution import attempt


def spread(runs: dict[str, dict[str, Any]], workers: int) -> None:
    if os.environ.get("RAY_ADDRESS"):
        ray.init()
    else:
        ray.init("local", num_cpus=workers, include_dashboard=False, object_store_memory=1 << 27)
    gpus = ray.cluster_resources().get("GPU", 0)
    share = min(1, 100 * gpus // ray.cluster_resources()["CPU"] / 100)
    task = ray.remote(num_cpus=1, num_gpus=share, max_retries=1, max_calls=0)(attempt)
    pending = {task.remote(settings): path for path, settings in runs.items()}
    while pending:
        (ready,), _ = ray.wait(list(pending))
        path = pending.pop(ready)
        try:
            record = ray.get(ready)
        except ray.exceptions.RayError as error:
            record = {"settings": runs[path], "error": str(error)}
        write_json(Path(path), record)


if __name__ == "__main__":
    spread(json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2]))
