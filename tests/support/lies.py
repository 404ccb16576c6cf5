"""Ways in which a server can break the protocol of secure sums, and how each must end."""

import json
from contextlib import contextmanager
from unittest import mock

import numpy as np

from fairshift.aggregation.identity import Keyring
from fairshift.aggregation.masks import Masker
from fairshift.engines.simulation import FlowerEngine
from fairshift.models.rule import Rule
from fairshift.protocol.messages import ToNode
from fairshift.protocol.wire import from_content, to_content


def swap_a_key(sent, site):
    forger = Masker(Keyring.simulated("oslo", list(sent.call.offers)), {})
    sent.call.offers["oslo"] = forger.offer(sent.call.run)


def shorten_the_members(sent, site):
    del sent.call.offers["tromso"]


def repeat_with_other_weights(sent, site):
    sent.call.sequence -= 1


def send_one_site_other_weights(sent, site):
    (question,) = sent.questions
    if site == "oslo":
        question.weights = {name: np.nextafter(one, 9) for name, one in question.weights.items()}


def give_one_site_a_rule(sent, site):
    sent.questions[0].site_rules = {"oslo": Rule(threshold=1)}


def ask_for_no_masks(sent, site):
    sent.call = None


def turn_secure_off(sent, site):
    sent.call, sent.plan = None, json.dumps(sent.settings | {"secure": False})


LIES = {
    swap_a_key: "the key of oslo is not signed as it has pinned",
    shorten_the_members: "the members are not those that it has pinned",
    repeat_with_other_weights: "and answers each once",
    send_one_site_other_weights: "The masks did not cancel",
    give_one_site_a_rule: "is put to every site, and names none",
    ask_for_no_masks: "this question asks for no masks",
    turn_secure_off: "It sets require_secure",
}


@contextmanager
def lying(lie):
    """The server is honest until its second round."""
    honest = FlowerEngine.messages

    def messages(engine, sent, kind):
        made = honest(engine, sent, kind)
        for message in made if sent.questions and sent.questions[0].round == 2 else ():
            own = from_content(message.content, ToNode)
            lie(own, *engine._served[message.metadata.dst_node_id])
            message.content = to_content(own)
        return made

    with mock.patch.object(FlowerEngine, "messages", messages):
        yield
