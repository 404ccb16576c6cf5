"""Ways in which a server can break the protocol of secure aggregation, and how each must end."""

import json
from contextlib import contextmanager
from unittest import mock

import numpy as np

from fairshift.aggregation.identity import Keyring
from fairshift.aggregation.masks import Masker
from fairshift.aggregation.messages import ToNode
from fairshift.aggregation.wire import from_content, to_content
from fairshift.engines.simulation import FlowerEngine
from fairshift.models.rule import Rule
from tests.support.grid import round_of


def swap_a_key(sent, site):
    forger = Masker(Keyring.simulated("oslo", list(sent.masking.offers)), {})
    sent.masking.offers["oslo"] = forger.offer(sent.masking.run)


def shorten_the_members(sent, site):
    del sent.masking.offers["tromso"]


def repeat_with_other_weights(sent, site):
    sent.masking.sequence -= 1


def send_one_site_other_weights(sent, site):
    (request,) = sent.requests
    if site == "oslo":
        request.weights = {name: np.nextafter(one, 9) for name, one in request.weights.items()}


def give_one_site_a_rule(sent, site):
    sent.requests[0].queries[0].site_rules = {"oslo": Rule(threshold=1)}


def ask_for_no_masks(sent, site):
    sent.masking = None


def turn_secure_off(sent, site):
    sent.masking, sent.plan = None, json.dumps(sent.settings | {"secure": False})


LIES = {
    swap_a_key: "the key of oslo is not signed as it has pinned",
    shorten_the_members: "the members are not those that it has pinned",
    repeat_with_other_weights: "and answers each once",
    send_one_site_other_weights: "The masks did not cancel",
    give_one_site_a_rule: "is put to every site, and names none",
    ask_for_no_masks: "this request asks for no masks",
    turn_secure_off: "It sets require_secure",
}


@contextmanager
def lying(lie):
    """The server is honest until its second round."""
    honest = FlowerEngine.messages

    def messages(engine, sent, kind):
        made = honest(engine, sent, kind)
        for message in made if made and round_of(made[0]) == 2 else ():
            own = from_content(message.content, ToNode)
            lie(own, *engine._served[message.metadata.dst_node_id])
            message.content = to_content(own)
        return made

    with mock.patch.object(FlowerEngine, "messages", messages):
        yield
