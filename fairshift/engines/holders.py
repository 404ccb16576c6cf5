"""The Ray actors that hold a simulation's site files: one for each core, on every machine."""

import json
import secrets
from collections.abc import Callable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fairshift.aggregation.messages import ToNode
from fairshift.client.holder import Finished, Holder, holder_of
from fairshift.client.host import Host
from fairshift.engines.cluster import WorkerLost
from fairshift.errors import Result, RunError, one_line
from fairshift.plan import Plan
from fairshift.sites.loading import file_names


class Holders:
    """They begin to read at once. They ask for no core, since a worker waits while one works."""

    def __init__(self, plan: Plan, nodes: int, gpus: float) -> None:
        self._plan, self._nodes, self._warnings = plan, nodes, dict[str, None]()
        machines, mark = _places(with_gpu=bool(gpus))[:nodes], secrets.token_hex(8)
        self.names = [f"fairshift-{mark}-{rank}" for rank in range(len(machines))]
        kind, text = ray.remote(Holder), json.dumps(plan.flat())
        self._actors: list[Any] = [
            kind.options(
                name=self.names[rank],
                num_cpus=0,
                num_gpus=gpus,
                scheduling_strategy=NodeAffinitySchedulingStrategy(machine, soft=False),
            ).remote(text, nodes, rank, len(machines))
            for rank, machine in enumerate(machines)
        ]

    def read(self, fits: int) -> None:
        """Tells each what all have said, until they have read. It refuses as one process would."""
        said = _results([actor.step.remote(None) for actor in self._actors])
        while not any(isinstance(one, Finished) for one in said):
            heard = ray.put(said)
            said = _results([actor.step.remote(heard) for actor in self._actors])
        finished = [one for one in said if isinstance(one, Finished)]
        self._warnings = {warning: None for one in finished for warning in one.warnings}
        for refusal in filter(None, (one.refusal for one in finished)):
            raise refusal
        assert len(finished) == len(said), "The holders have asked each other different things."
        if fits and (refused := self._refusals(fits)):
            raise refused[min(refused)]

    def at_holder(self, site: str, sent: ToNode, work: Callable[[Host], Result]) -> Result:
        node = sorted(file_names(self._plan.settings)).index(site) % self._nodes
        actor = self._actors[holder_of(node, len(self._actors))]
        result: Result = _results([actor.apply.remote(node, sent, work)])[0]
        return result

    def take_warnings(self) -> list[str]:
        warnings, self._warnings = list(self._warnings), {}
        return warnings

    def _refusals(self, fits: int) -> dict[str, Exception]:
        each = _results([actor.describe.remote(fits) for actor in self._actors])
        return {site: refusal for own in each for site, refusal in own.items()}


def _places(*, with_gpu: bool) -> list[str]:
    """A machine's id for each of its cores, with the machines taking turns."""
    usable = [
        (machine["NodeID"], int(machine["Resources"].get("CPU", 0)))
        for machine in ray.nodes()
        if machine["Alive"] and (machine["Resources"].get("GPU") or not with_gpu)
    ]
    cores = sorted((core, machine) for machine, count in usable for core in range(count))
    if not cores:
        raise RunError("The Ray cluster has no core to work on.")
    return [machine for _, machine in cores]


def _results(answers: list[Any]) -> list[Any]:
    try:
        return list(ray.get(answers))
    except ray.exceptions.RayTaskError as error:
        print(error, flush=True)
        raise RunError(
            f"A process that holds site files failed: {one_line(repr(error.cause))}."
        ) from None
    except ray.exceptions.RayError:
        raise WorkerLost from None
