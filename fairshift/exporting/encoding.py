"""`Encoding.encode`, in the graph."""

import numpy as np

from fairshift.encoding.inputs import CLIP, LINEAR_RANGE, CategoryInput, NumberInput
from fairshift.exporting.columns import Columns
from fairshift.exporting.graph import WHOLE, Graph, Value
from fairshift.tables.columns import key


def encode(columns: Columns) -> dict[str, Value]:
    """The rows' `values` and `codes`. Either is left out if the model has none."""
    graph, encoding = columns.graph, columns.model.encoding
    features, raw, codes = {}, [], []
    for number in encoding.numeric:
        values = columns.numbers(number.name)
        flag = graph("Cast", graph("IsNaN", values), to=WHOLE)
        if number.flag_shares:
            for at, (sentinel, _) in enumerate(number.stand_ins, 2):
                flag = graph("Where", graph("Equal", values, sentinel), at, flag)
            codes.append(flag)
        raw.append(graph("Where", graph("Equal", flag, 0), values, number.mean))
    if raw:
        features["values"] = _standardised(graph, graph.side_by_side(raw), encoding.numeric)
    codes += [_slots(columns, category) for category in encoding.categorical]
    if codes:
        starts = np.cumsum([0, *map(len, encoding.slot_shares)])[:-1]
        features["codes"] = graph("Add", graph.side_by_side(codes), starts)
    return features


def _standardised(graph: Graph, raw: Value, numbers: list[NumberInput]) -> Value:
    means, spreads = np.transpose([(number.mean, number.spread) for number in numbers])
    values = graph("Div", graph("Sub", raw, means), spreads)
    # A number without log tails is linear all the way.
    reach = np.array([LINEAR_RANGE if number.log_tails else np.inf for number in numbers])
    linear = graph("Min", graph("Max", values, -reach), reach)
    tail = graph("Log", graph("Add", graph("Abs", graph("Sub", values, linear)), 1.0))
    values = graph("Add", linear, graph("Mul", graph("Sign", values), tail))
    return graph("Clip", values, -CLIP, CLIP)


def _slots(columns: Columns, category: CategoryInput) -> Value:
    """A value that the schema does not list is a blank, and any other unseen one is rare."""
    rare = len(category.categories)
    slots = {name: slot for slot, name in enumerate(category.categories)}
    if (listed := columns.model.listed.get(key(category.name))) is None:
        return columns.look_up(category.name, slots, rare)
    return columns.look_up(category.name, dict.fromkeys(listed, rare) | slots, slots.get("", rare))
