"""The ServerApp, for `flwr run` and for a deployment.

Its run config takes every setting by its key, with "" for one that is not given, and also `out`,
`resume`, `overwrite`, `config` (a YAML file) and `settings` (the same as JSON text). A deployment
adds `nodes`, the node id of each site as JSON text, and for an audit or a repair the `command`.
"""

import json
from collections.abc import Mapping
from typing import Any

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    # `flwr run` imports this file to check it, and should not wait for torch.
    from fairshift.engines.superlink import INPUT_FAILURE, RUN_FAILURE
    from fairshift.errors import InputError, RunError

    try:
        # A user's method may have a setting of that name, so it is only read beside `nodes`.
        is_given = context.run_config.get("nodes") and "command" in context.run_config
        (_serve_given if is_given else _serve)(grid, context.run_config)
    except (InputError, RunError, OSError) as error:
        mark = INPUT_FAILURE if isinstance(error, InputError) else RUN_FAILURE
        print("\n" + mark + " ".join(str(error).split()), flush=True)
        raise


def _serve(grid: Grid, run_config: Mapping[str, Any]) -> None:
    from fairshift.engines.deployed import DeployedEngine
    from fairshift.engines.simulation import FlowerEngine
    from fairshift.pipeline import train as workflow
    from fairshift.pipeline.finished import refuse_new_data
    from fairshift.pipeline.scoring import aggregator_over
    from fairshift.report.closing import print_results
    from fairshift.report.progress import LogWatcher
    from fairshift.runs.journal import Journal, Watcher
    from fairshift.runs.out_folder import COMMAND, WRITER
    from fairshift.runs.request import prepare

    given = {key.replace("-", "_"): value for key, value in run_config.items() if value != ""}
    resume, overwrite = (given.pop(key, False) is True for key in ("resume", "overwrite"))
    out, config = given.pop("out", None), given.pop("config", None)
    nodes = json.loads(given.pop("nodes", "{}"))
    given = json.loads(given.pop("settings", "{}")) | given
    locks = [WRITER] if nodes else [COMMAND, WRITER]
    how: dict[str, Any] = {"flower": True, "simulate_sites": not nodes, "locks": locks}
    with prepare(given, config, out, resume=resume, overwrite=overwrite, **how) as (plan, folder):
        finished, watcher = resume and folder.finished, LogWatcher()
        goes_on = resume and nodes and not finished
        begun = Journal(folder.path, Watcher()).setup if goes_on else None
        timeout = plan.settings.round_timeout
        engine = DeployedEngine(grid, plan, nodes, begun) if nodes else FlowerEngine(grid, timeout)
        aggregator = aggregator_over(engine, plan)
        if finished:
            refuse_new_data(plan, folder, lambda: aggregator, deployed=bool(nodes))
        else:
            setup, journal = workflow.begin(aggregator, plan, folder, watcher, resume=resume)
            workflow.finish(aggregator, plan, setup, journal, folder)
        workflow.conclude(folder)
        print_results(folder.home, watcher.told)


def _serve_given(grid: Grid, run_config: Mapping[str, Any]) -> None:
    from fairshift.engines.deployed import DeployedEngine
    from fairshift.pipeline import across_sites
    from fairshift.report.closing import print_results
    from fairshift.runs.file_settings import DEPLOYABLE
    from fairshift.runs.out_folder import WRITER

    command, out, overwrite = run_config["command"], run_config["out"], run_config.get("overwrite")
    settings = DEPLOYABLE[command].of(json.loads(run_config["settings"]))
    engine = DeployedEngine(grid, settings.plan(), json.loads(run_config["nodes"]), None)
    with settings.claim(out, overwrite=bool(overwrite), locks=[WRITER]) as folder:
        across_sites.run(settings, folder, engine)
        print_results(folder.path)
