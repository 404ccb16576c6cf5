"""A Flower grid in this process, which runs an unchanged ServerApp and ClientApp."""

import copy
import itertools
import json
import random

from flwr.app import Context, Error, Message, RecordDict
from flwr.serverapp import Grid
from flwr.supercore.task_identity import TaskIdentity

from fairshift.aggregation.messages import ToNode
from fairshift.aggregation.wire import from_content
from fairshift.app import app as server_app
from fairshift.client.app import app as client_app
from fairshift.queries.training import update_in

_run_ids = itertools.count(1)


def round_of(message):
    """The round that a message asks to train, or None."""
    requests = from_content(message.content, ToNode).requests
    return update.round if requests and (update := update_in(requests[0])) else None


def history(out):
    return [json.loads(line) for line in (out / "history.jsonl").read_text().splitlines()]


def model_bytes(out):
    return (out / "model.safetensors").read_bytes()


class LocalGrid(Grid):
    """Node ids and the order of replies are random, as in Flower.

    `tamper(node_config, message, reply)` returns the reply to deliver, or None to lose it.
    Deployed sites whose names are in `offline` are not listed.
    """

    def __init__(self, node_configs, client=client_app, tamper=None):
        self.run_id, self.client, self.tamper = next(_run_ids), client, tamper
        self.nodes = {random.randrange(2, 2**62): config for config in node_configs}
        self.sent, self.received, self.offline = [], [], set()
        self.states = {node: RecordDict() for node in self.nodes}
        self.members = {own["site"]: node for node, own in self.nodes.items() if "site" in own}
        TaskIdentity.task_id, TaskIdentity.run_id, TaskIdentity.node_id = 1, self.run_id, 1

    @classmethod
    def simulating(cls, nodes, **options):
        return cls(
            [{"partition-id": at, "num-partitions": nodes} for at in range(nodes)], **options
        )

    @classmethod
    def deployed(cls, files, tamper=None, **policy):
        """A node for each file. `policy` is what every site's owner has set."""
        configs = [{"site": file.stem, "data": str(file), **policy} for file in files]
        return cls(configs, tamper=tamper)

    def get_node_ids(self):
        return [node for node, own in self.nodes.items() if own.get("site") not in self.offline]

    def send_and_receive(self, messages, *, timeout=None):
        replies = [reply for message in messages if (reply := self._deliver(message))]
        random.shuffle(replies)
        self.received += replies
        return replies

    def serve(self, settings, out, server=server_app, **run_config):
        if self.members:
            settings = {"data": [f"/nowhere/{site}" for site in self.members]} | settings
            run_config["nodes"] = json.dumps(self.members)
        run_config |= {"settings": json.dumps(settings), "out": str(out)}
        server(self, Context(self.run_id, 1, {}, RecordDict(), run_config))

    def _deliver(self, message):
        self.sent.append(message)
        node = message.metadata.dst_node_id
        context = Context(self.run_id, node, self.nodes[node], self.states[node], {})
        try:
            reply = self.client(copy.deepcopy(message), context)
        except Exception as error:
            reply = Message(Error(0, str(error)), reply_to=message)
        return self.tamper(self.nodes[node], message, reply) if self.tamper else reply

    set_run = run = create_message = get_nodes = push_messages = pull_messages = None
