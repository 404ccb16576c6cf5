"""The private process of a simulation. It starts Ray, and relays the launcher's messages."""

import logging
import os
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from multiprocessing.connection import Connection

import ray

from fairshift.engines.cluster import wait_for_verdicts
from fairshift.engines.processes import usable_cores
from fairshift.errors import InputError, RunError
from fairshift.importing import without_collections


def drive(launcher: Connection) -> None:
    # Starting Ray is mostly waiting, and it must be done in the main thread.
    relay = ThreadPoolExecutor(1).submit(import_module, "fairshift.engines.relay")
    settings, nodes, sharded = launcher.recv()
    try:
        with without_collections():
            _start_ray(nodes)
            simulate = relay.result().simulate
        simulate(launcher, settings, nodes, sharded=sharded)
    except (InputError, RunError) as error:
        launcher.send((error, {}, []))


def _start_ray(nodes: int) -> None:
    if not (address := os.environ.get("RAY_ADDRESS")):
        cores = min(nodes, usable_cores())
        ray.init("local", num_cpus=cores, include_dashboard=False, logging_level=logging.WARNING)
        return
    try:
        # A cluster's workers were not started from this environment.
        variables = {"PYTHONPATH": os.pathsep.join(sys.path)}
        ray.init(runtime_env={"env_vars": variables}, logging_level=logging.WARNING)
        wait_for_verdicts()
    except Exception:
        traceback.print_exc()
        raise RunError(f"Cannot use the Ray cluster at RAY_ADDRESS={address}.") from None


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    try:
        drive(Connection(int(sys.argv[1])))
    except BaseException:
        traceback.print_exc()
    os._exit(1)  # The launcher waits for the pipe to close, and Flower's threads may never end.
