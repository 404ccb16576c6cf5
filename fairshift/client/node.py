"""One Flower node: which sites it serves, and its answers."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import torch

from fairshift.client.host import Host
from fairshift.client.questions import Answer, Question, narrowed
from fairshift.datasets.agreement import Agreement
from fairshift.datasets.sites import load_sites
from fairshift.errors import InputError
from fairshift.plan import resolve


def answer(question: Question, node_config: Mapping[str, Any], run: int) -> Answer:
    nodes = int(node_config["num-partitions"])
    try:
        host = _simulated_hosts(question.plan, nodes, run)[int(node_config["partition-id"])]
        return _respond(host, question).model_copy(update={"nodes": nodes})
    except InputError as error:
        return Answer(sites=[], nodes=nodes, error=str(error))


@lru_cache(maxsize=1)
def _simulated_hosts(plan_text: str, nodes: int, run: int) -> list[Host]:
    """A Ray worker serves many nodes in turn, and reads the data once a run."""
    torch.set_num_threads(1)
    plan = resolve(json.loads(plan_text))
    sites = load_sites(plan.settings)
    return [Host(plan, sites[node::nodes], stack=False) for node in range(nodes)]


def _respond(host: Host, question: Question) -> Answer:
    found = Answer(sites=[site.name for site in host.sites])
    if not host.sites:
        return found
    if question.agreement is None:
        found.surveys = host.survey(question.fits)
    elif not question.orders:
        found.counts = host.count(_agreement(question.agreement))
    else:
        orders = dict(enumerate(narrowed(question.orders, found.sites)))
        if orders := {at: order for at, order in orders.items() if order.sites}:
            replies = host.worker(_agreement(question.agreement)).answer(list(orders.values()))
            found.replies = dict(zip(orders, replies, strict=True))
    return found


@lru_cache(maxsize=1)
def _agreement(text: str) -> Agreement:
    return Agreement.model_validate_json(text)
