"""What a site's messages may hold in a secure run, for the tables of tests/support/tables.py."""

import json
import re

from fairshift.aggregation.masks import CHECK_WORDS
from tests.deploy.disclosure import AGREED

# Spelled out, so that a new field fails here until docs/privacy.md accounts for it.
NAMES = {"columns", "categories", "groups", "positive", "negative"}
OUTLINE = NAMES | {"backbone", "features"}


def masked_words(reply):
    """Fails if the reply holds anything but a refusal, or a key and names, or masked words."""
    assert set(reply.content) == {"fairshift", "arrays"}
    assert set(reply.content["fairshift"]) == {"version", "json"}
    content = json.loads(reply.content["fairshift"]["json"])
    arrays = {name: array.numpy() for name, array in reply.content["arrays"].items()}
    used = {name for name, value in content.items() if value not in (None, [], {})}
    if used in ({"error"}, {"sites"}):  # The second acknowledges the run's delivery.
        assert not arrays
        return None
    assert used == {"sites", "masked"}
    (masked,) = content["masked"].values()
    used = {name for name, value in masked.items() if value is not None}
    if used == {"words"}:
        assert list(arrays) == ["uint64"]
        assert len(arrays["uint64"]) > CHECK_WORDS
        return arrays["uint64"]
    assert (used, arrays) == ({"offer", "names"}, {})
    assert set(masked["offer"]) == {"key", "members", "maker", "signature"}
    outline = masked["names"]
    assert (set(outline), outline["backbone"], outline["features"]) == (OUTLINE, None, 0)
    assert set(re.findall(r"\w+", str([outline[name] for name in NAMES]))) <= set(AGREED.split())
    return None
