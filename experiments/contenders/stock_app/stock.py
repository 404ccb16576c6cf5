"""A stock Flower app: Flower's FedAvg, one message a round, and the data cached in each worker."""

import time
from pathlib import Path

from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from plain import Network, load_work, train_client

server = ServerApp()
client = ClientApp()


@server.main()
def main(grid, context):
    folder = context.run_config["work"]
    settings, clients = load_work(folder)
    ends = []
    FedAvg(
        fraction_evaluate=0, min_available_nodes=len(clients), min_train_nodes=len(clients)
    ).start(
        grid,
        ArrayRecord(Network(clients[0][0].shape[1]).state_dict()),
        num_rounds=settings["rounds"],
        evaluate_fn=lambda round_number, arrays: ends.append(time.time()),
    )
    (Path(folder) / "ends.txt").write_text(" ".join(map(str, ends[1:])))


@client.train()
def train(message, context):
    settings, clients = load_work(context.run_config["work"])
    rows = clients[context.node_config["partition-id"]]
    model = Network(rows[0].shape[1])
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    train_client(model, rows, settings)
    size = MetricRecord({"num-examples": len(rows[0])})
    content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": size})
    return Message(content, reply_to=message)
