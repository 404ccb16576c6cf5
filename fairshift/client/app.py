"""The ClientApp, for simulation and deployment alike."""

from functools import cache
from logging import ERROR, INFO
from typing import Any, cast

from flwr.app import ConfigRecord, Context, Error, Message
from flwr.clientapp import ClientApp
from flwr.common import log

from fairshift.aggregation.masks import Memory
from fairshift.aggregation.messages import FromNode, ToNode
from fairshift.aggregation.wire import from_content, to_content
from fairshift.client import node
from fairshift.client.holder import HOLDER_LOST, HOLDERS, holder_of
from fairshift.client.inbox import Inbox
from fairshift.client.policy import Policy
from fairshift.errors import InputError

app = ClientApp()


@app.query()
@app.train()
@app.evaluate()
def reply(message: Message, context: Context) -> Message:
    """For Flower's own executors, which give a node no time after its reply."""
    answered = answer(message, context)
    if "data" in context.node_config:
        tidy_up(context.node_config)
    return answered


def tidy_up(config: node.NodeConfig) -> None:
    """Makes a folder of each run that was delivered. The server hears nothing of how that goes."""
    try:
        policy = Policy.read(config)
    except InputError:
        return  # The reply has said so.
    inbox = Inbox(policy.home, policy.site)
    for path in inbox.waiting():
        try:
            from fairshift.pipeline.delivering import receive

            with inbox.taking(path) as (sent, holdings):
                log(INFO, "This site's run folder is %s", receive(policy, sent, holdings))
        except Exception as error:
            log(ERROR, "No run folder: %s", error, exc_info=not isinstance(error, InputError))


def answer(message: Message, context: Context) -> Message:
    config = context.node_config
    # Flower keeps a node's state at the node, also where each message gets a new process.
    memory = cast(Memory, context.state.config_records.setdefault("masks", ConfigRecord()))
    if "num-partitions" in config and "data" not in config:
        return _answer_simulated(message, context, memory)
    try:
        content = to_content(
            node.answer_as_site(from_content(message.content, ToNode), config, memory)
        )
    except Exception as error:
        # Flower would send an exception's text to the server, and that text may quote rows.
        refused = isinstance(error, InputError)
        log(ERROR, "%s", error, exc_info=not refused)
        reason = error.shareable if isinstance(error, InputError) else "It failed; see its own log."
        content = to_content(FromNode(sites=[], error=reason))
    return Message(content, reply_to=message)


def _answer_simulated(message: Message, context: Context, memory: Memory) -> Message:
    sent, config = from_content(message.content, ToNode), context.node_config
    own, nodes = int(config["partition-id"]), int(config["num-partitions"])
    if HOLDERS not in message.content:
        reply = node.answer_in_simulation(
            sent, lambda: node.nodes_of_run(sent.plan, nodes, context.run_id)[own], nodes, memory
        )
        return Message(to_content(reply), reply_to=message)

    import ray

    names = cast(list[str], message.content[HOLDERS]["names"])
    try:
        holder = _actor(names[holder_of(own, len(names))])
        reply, remembered = ray.get(holder.answer.remote(sent, own, dict(memory)))
    except ray.exceptions.RayTaskError:
        raise
    except (ray.exceptions.RayError, ValueError):  # A dead actor's name is unknown.
        return Message(Error(0, HOLDER_LOST), reply_to=message)
    memory.clear()
    memory.update(remembered)
    return Message(to_content(reply), reply_to=message)


@cache
def _actor(name: str) -> Any:
    import ray

    return ray.get_actor(name)
