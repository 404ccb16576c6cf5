"""Settings for runs with epsilon on tests/support/tables.py, and a reader of their traffic."""

import json

from fairshift.aggregation.messages import ToNode
from fairshift.aggregation.wire import from_content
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


def requests_in(message):
    return from_content(message.content, ToNode).requests


def step_of(message):
    return next(
        (f"{one.stage}/{one.step}" if one.share else "ready" for one in requests_in(message)), None
    )


def noisy_values(reply):
    """Fails if the reply holds anything but a site's name, a refusal or noisy sums."""
    assert set(reply.content) == {"fairshift", "arrays"}
    content = json.loads(reply.content["fairshift"]["json"])
    used = {name for name, value in content.items() if value not in (None, [], {})}
    assert used in ({"sites"}, {"sites", "estimates"}, {"error"})
    for answer in content["estimates"].values():
        assert list(map(list, answer["values"])) == [["sums"]]
        assert (answer["left_out"], answer["noise_std"]) == ({}, 0)
    return [value for array in reply.content["arrays"].values() for value in array.numpy()]
