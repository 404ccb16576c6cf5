"""A Flower simulation whose ServerApp passes on the messages of a server in another process.

`flwr run` would reach the same runtime through three more processes, which take a third of a
short run. Flower has deprecated `run_simulation`, and its version is pinned.
"""

import os
from collections.abc import Mapping
from multiprocessing.connection import Connection

from flwr.app import ConfigRecord, Context, Message
from flwr.serverapp import Grid, ServerApp
from flwr.simulation import run_simulation

from fairshift.aggregation.messages import FromNode, ToNode
from fairshift.client.app import app as client_app
from fairshift.client.holder import HOLDERS
from fairshift.engines.cluster import cluster_share
from fairshift.engines.holders import Holders
from fairshift.engines.simulation import FlowerEngine
from fairshift.engines.waking import Alarm
from fairshift.errors import InputError, RunError
from fairshift.plan import resolve


class ShardedEngine(FlowerEngine):
    """Its nodes' rows are with `holders`, to which Flower's workers pass each message."""

    def __init__(self, grid: Grid, timeout: float, holders: Holders) -> None:
        super().__init__(grid, timeout)
        self.holders, self.at_holder = holders, holders.at_holder

    def introduce(self, sent: ToNode) -> list[FromNode]:
        self.holders.read(sent.fits)
        return super().introduce(sent)

    def _send(self, messages: list[Message]) -> list[Message]:
        for message in messages:
            message.content[HOLDERS] = ConfigRecord({"names": self.holders.names})
        return super()._send(messages)


def simulate(
    launcher: Connection, settings: Mapping[str, object], nodes: int, *, sharded: bool
) -> None:
    """Until the launcher ends this process."""
    plan, server_app = resolve(settings), ServerApp()
    gpus = 0 if plan.settings.device == "cpu" else cluster_share()
    if plan.settings.device == "cuda" and not gpus:
        where = "the cluster at RAY_ADDRESS" if os.environ.get("RAY_ADDRESS") else "this machine"
        raise InputError(f"device=cuda, but {where} has no GPU. Use device=auto.")
    holders, timeout = Holders(plan, nodes, gpus) if sharded else None, plan.settings.round_timeout

    alarm = Alarm()
    alarm.install()

    @server_app.main()
    def relay(grid: Grid, context: Context) -> None:
        alarm.listen_to(grid)
        engine = ShardedEngine(grid, timeout, holders) if holders else FlowerEngine(grid, timeout)
        while True:
            method, *arguments = launcher.recv()
            try:
                result = getattr(engine, method)(*arguments)
            except (InputError, RunError) as error:
                result = error
            launcher.send((result, engine.failures, holders.take_warnings() if holders else []))

    resources = {"num_cpus": 1, "num_gpus": 0 if sharded else gpus}
    run_simulation(
        server_app, client_app, nodes, backend_config={"client_resources": {**resources}}
    )
