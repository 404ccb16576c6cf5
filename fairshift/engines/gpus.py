"""How much of a GPU each of Ray's workers asks for. Run as a program, it asks a cluster."""

import math
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

SHARES_IN_A_GPU = 10_000
"""Ray counts no finer."""


def gpu_share(machines: Iterable[Mapping[str, float]]) -> float:
    """So that each core of a machine with GPUs can have a worker, which never spans two GPUs."""
    workers_on_one = [
        math.ceil(own["CPU"] / own["GPU"]) for own in machines if own.get("GPU") and own.get("CPU")
    ]
    if not workers_on_one:
        return 0
    return max(1, SHARES_IN_A_GPU // max(workers_on_one)) / SHARES_IN_A_GPU


def cluster_share() -> float:
    """Of the cluster to which this process is connected."""
    import ray

    return gpu_share(node["Resources"] for node in ray.nodes())


if __name__ == "__main__":
    import ray

    ray.init()
    Path(sys.argv[1]).write_text(str(cluster_share()))
