"""Settings for runs with epsilon on tests/support/tables.py, and a reader of their traffic."""

import json

from fairshift.protocol.messages import ToNode
from fairshift.protocol.wire import from_content
from tests.support.tables import ROLES

SCHEMA = {
    "numbers": {"skill": [-3, 3], "years": [4, 20]},
    "categories": {
        "degree": ["none", "college", "master"],
        "sex": ["f", "m"],
        "hired": ["no", "yes"],
    },
}
PRIVATE = ROLES | {"schema": SCHEMA, "epsilon": 1, "rounds": 3}


def questions_in(message):
    return from_content(message.content, ToNode).questions


def step_of(message):
    return next((question.release.step for question in questions_in(message)), None)


def noisy_values(reply):
    """Fails if the reply holds anything but a site's name, a refusal or noisy sums."""
    assert set(reply.content) == {"fairshift", "arrays"}
    content = json.loads(reply.content["fairshift"]["json"])
    used = {name for name, value in content.items() if value not in (None, [], {})}
    assert used in ({"sites"}, {"sites", "answers"}, {"error"})
    for answer in content["answers"].values():
        assert [*answer["total"], *answer["by_site"]] == ["noisy"]
        assert (answer["left_out"], answer["uncompiled"]) == ({}, None)
    return [value for array in reply.content["arrays"].values() for value in array.numpy()]
