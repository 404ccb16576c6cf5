"""`python run.py NAME FOLDER` does the work in FOLDER, and notes when each round ended."""

import json
import shutil
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
ends = []


def fairshift(folder, engine):
    """The whole product: it also tallies the validation rows and checkpoints in each round."""
    from fairshift.engines.launcher import head_start
    from fairshift.runs.journal import Watcher
    from fairshift.runs.request import prepare

    class Clock(Watcher):
        def progressed(self, line):
            ends.append(ends[-1] + line["seconds"] if ends and engine == "flower" else time.time())

    settings = json.loads((folder / "plan.json").read_text()) | {"engine": engine}
    request = prepare(settings, None, folder / "run", resume=False, overwrite=True)
    with request as (plan, run), head_start(plan) as simulation:
        from fairshift.pipeline import train as workflow

        workflow.run(plan, run, Clock(), resume=False, simulation=simulation)


def loop(folder):
    import torch
    from stock_app.plain import Network, load_work, train_client

    # Tensors this small are slower on several threads.
    torch.set_num_threads(1)
    settings, clients = load_work(folder)
    model = Network(clients[0][0].shape[1])
    total = sum(len(rows[0]) for rows in clients)
    weights = {name: value.clone() for name, value in model.state_dict().items()}
    for _ in range(settings["rounds"]):
        average = {name: torch.zeros_like(value) for name, value in weights.items()}
        for rows in clients:
            model.load_state_dict(weights)
            train_client(model, rows, settings)
            for name, value in model.state_dict().items():
                average[name].add_(value, alpha=len(rows[0]) / total)
        weights = average
        ends.append(time.time())


def stock_flower(folder):
    import tomli_w

    from fairshift.engines.processes import Processes
    from fairshift.engines.superlink import flwr_run

    components = {"serverapp": "stock:server", "clientapp": "stock:client"}
    app = {"publisher": "fairshift", "components": components, "config": {"work": str(folder)}}
    project = {"project": {"name": "stock", "version": "1.0.0"}, "tool": {"flwr": {"app": app}}}
    nodes = json.loads((folder / "settings.json").read_text())["clients"]
    with Processes() as processes, (folder / "stock.log").open("wb") as log:
        copy = Path(shutil.copytree(HERE / "stock_app", processes.home / "app"))
        (copy / "pyproject.toml").write_text(tomli_w.dumps(project))
        flwr_run(processes, copy, nodes, log).wait()
    ends.extend(map(float, (folder / "ends.txt").read_text().split()))


def pfl(folder):
    import torch
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.aggregate.weighting import WeightByDatapoints
    from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
    from pfl.callback.base import TrainingProcessCallback
    from pfl.data import FederatedDataset, get_user_sampler
    from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
    from pfl.metrics import Metrics, Weighted
    from pfl.model.pytorch import PyTorchModel
    from stock_app.plain import Network, load_work

    class Model(Network):
        def loss(self, inputs, labels):
            return torch.nn.functional.binary_cross_entropy_with_logits(self(inputs), labels)

        @torch.no_grad()
        def metrics(self, inputs, labels):
            return {"loss": Weighted(self.loss(inputs, labels).item(), 1)}

    class Clock(TrainingProcessCallback):
        def after_central_iteration(self, aggregate_metrics, model, *, central_iteration):
            ends.append(time.time())
            return False, Metrics()

    torch.set_num_threads(1)
    settings, clients = load_work(folder)
    data = {user: [inputs, labels] for user, (inputs, labels, _) in enumerate(clients)}
    users = FederatedDataset.from_slices(data, get_user_sampler("minimize_reuse", list(data)))
    network = Model(clients[0][0].shape[1])
    rounds = settings["rounds"]
    FederatedAveraging().run(
        # It evaluates in the first round only, which is not timed.
        NNAlgorithmParams(rounds, rounds + 1, train_cohort_size=len(data), val_cohort_size=0),
        SimulatedBackend(users, users, postprocessors=[WeightByDatapoints()]),
        PyTorchModel(network, torch.optim.SGD, torch.optim.SGD(network.parameters(), lr=1)),
        NNTrainHyperParams(
            local_batch_size=settings["batch_size"],
            local_num_epochs=None,
            local_num_steps=settings["local_steps"],
            local_learning_rate=settings["learning_rate"],
        ),
        NNEvalHyperParams(local_batch_size=None),
        callbacks=[Clock()],
        send_metrics_to_platform=False,
    )


CONTENDERS = {
    "fairshift, stacked": lambda folder: fairshift(folder, "stacked"),
    "fairshift, Flower": lambda folder: fairshift(folder, "flower"),
    "stock Flower and Ray": stock_flower,
    "PyTorch loop": loop,
    "pfl": pfl,
}

if __name__ == "__main__":
    work = Path(sys.argv[2])
    CONTENDERS[sys.argv[1]](work)
    (work / "ends.json").write_text(json.dumps(ends))
