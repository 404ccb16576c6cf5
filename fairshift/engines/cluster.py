"""What is known of a Ray cluster."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress

from fairshift.errors import RunError

WORKER_LOST = "One of Ray's workers was lost, with its machine or for want of memory."
SHARES_IN_A_GPU = 10_000
"""Ray counts no finer."""


class WorkerLost(RunError):
    """Flower goes on giving work to a dead worker, so a simulation must begin again."""

    def __init__(self, message: str = f"{WORKER_LOST} Go on with --resume.") -> None:
        super().__init__(message)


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


def wait_for_verdicts() -> None:
    """Until each machine has answered or is known to be dead. Flower would count on a dead one."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    ping = ray.remote(num_cpus=0, max_retries=0)(lambda: None)
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in ray.nodes()]
    for answer in [ping.options(scheduling_strategy=place).remote() for place in places]:
        with suppress(ray.exceptions.RayError):
            ray.get(answer)
