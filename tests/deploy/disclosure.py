"""What a site's messages may hold, for the tables of tests/support/grid.py."""

import json
import re

import pandas as pd

from fairshift.aggregation.messages import FromNode
from fairshift.aggregation.wire import from_content
from fairshift.encoding.histogram import MOST_BUCKETS
from fairshift.metrics.tally import BINS, SUMS

SMALLEST_COUNT = 10
PERSON = "Ingrid Quisthaven"
ANYONE = re.compile(rb"ingrid|quisthaven|patient \w\d", re.I)

# Spelled out, so that a new field fails here until docs/privacy.md accounts for it.
FIELDS = """sites nodes error fingerprint statistics estimates masked site_states own_model
    rows held_out groups positive negative left_out shared_with_held_out subjects_repeat fits
    name kinds numbers total squared_deviations serial_numbers categories histogram level buckets
    backbone categorical decimals text_label suspects weight_total .
    values noise_std sums loss obstacles raw/counts 0 1 2 3 4
    $Array float32 float64 int32 int64 uint64"""
IMPORTANCE = "tried", "mass", "moved", "pushed", "scores", "bands"
MOST_LEVELS = 13 + 13 + 5
AGREED = "bergen oslo tromso  skill years degree name  none college master  f m  yes no"


def name_everyone(file):
    rows = pd.read_csv(file, dtype=str, keep_default_na=False)
    rows["name"] = [f"Patient {file.stem[0]}{at}" for at in range(len(rows))]
    rows.to_csv(file, index=False)


def plant(file, column, rows=1):
    table = pd.read_csv(file, dtype=str, keep_default_na=False)
    table.loc[: rows - 1, column] = PERSON
    table.to_csv(file, index=False)


def assert_only_sums_and_model(reply, model, groups, rule_sums=()):
    """No word but those agreed, no shape that depends on the rows, and no array beyond these.

    `rule_sums` has the shapes that each sum for a decision rule may have, by its name.
    """
    assert set(reply.content) == {"fairshift", "arrays"}
    assert set(reply.content["fairshift"]) == {"version", "json"}
    content = json.loads(reply.content["fairshift"]["json"])
    unknown = _words_in(content) - {
        *FIELDS.split(),
        *AGREED.split(),
        *(f"change/{name}" for name in model),
        *IMPORTANCE,
        *rule_sums,
    }
    assert not unknown, unknown
    assert _longest_list(content) <= 5

    answer = from_content(reply.content, FromNode)
    shapes = []
    for sums in (sums for statistics in answer.statistics.values() for sums in statistics.fits[0]):
        if sums.histogram:
            assert sums.histogram.rows.min() >= SMALLEST_COUNT
            shapes.append(
                (sums.histogram.buckets, (min(len(sums.histogram.buckets), MOST_BUCKETS), 3))
            )
    for values in (values for own in answer.estimates.values() for values in own.values):
        shapes += [
            (array, _allowed(name, values, model, groups, rule_sums))
            for name, array in values.items()
        ]
    assert [array.shape for array, _ in shapes] == [shape for _, shape in shapes]
    carried = sum(array.numpy().size for array in reply.content["arrays"].values())
    assert carried == sum(array.size for array, _ in shapes)


def _allowed(name, values, model, groups, rule_sums):
    """The shape that one of a query's arrays may have."""
    array = values[name]
    if "sums" in values:
        leading = (1, min(array.shape[1], 2)) if array.ndim == 5 else (min(len(array), 2),)
        return (*leading, groups, 2, {"sums": SUMS, "histogram": BINS}[name])
    if "loss" in values:
        changes = {f"change/{name}": value.shape for name, value in model.items()}
        return ({"rows": (), "loss": (), "obstacles": (2,)} | changes)[name]
    if "tried" in values:
        levels = min(array.shape[-1], MOST_LEVELS)
        by_group = dict.fromkeys(["tried", "mass"], (groups,))
        by_input = {"moved": (3,), "pushed": (groups, 3), "scores": (levels,)}
        return (by_group | by_input | {"bands": (groups, levels)})[name]
    if name == "raw/counts":
        return 1, 1, 3, 3, 2
    return array.shape if array.shape in rule_sums[name] else None


def _words_in(value):
    if isinstance(value, dict):
        return set().union(value, *map(_words_in, value.values()))
    if isinstance(value, list):
        return set().union(*map(_words_in, value))
    return {value} if isinstance(value, str) else set()


def _longest_list(value):
    if isinstance(value, dict):
        return max(map(_longest_list, value.values()), default=0)
    return max([len(value), *map(_longest_list, value)]) if isinstance(value, list) else 0
