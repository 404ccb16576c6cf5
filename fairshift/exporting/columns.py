"""The graph's inputs: a user's raw columns, with blanks marked and values looked up."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from pydantic import BaseModel

from fairshift.exporting.graph import WHOLE, Graph, Value
from fairshift.runs.predictions import ADDED, PREFIX
from fairshift.runs.saved_model import SavedModel
from fairshift.tables.columns import LARGEST, key, marked_missing, value_keys

CLEANING = (
    "The graph applies the run's --missing rules to numbers and to the values that it lists, and "
    "ignores the case of A to Z. All other cleaning of text is the caller's. Parse numbers, with "
    "their decimal marks, thousands, currencies, percentages and durations, and give NaN for a "
    "blank or a placeholder such as ? or NA. Give strings without stray spaces, with other letters "
    "in lower case and in Unicode's form NFKC, with codes and dates spelled as they are listed, "
    "and as the empty string for a blank. Any other string counts as an unseen value."
)
"""What stays outside the graph."""
_WHOLE = re.compile("-?[0-9]+")


class Input(BaseModel):
    """One of the graph's inputs, as the file's metadata lists it."""

    name: str
    column: str
    """The name in the user's table."""
    type: Literal["double", "string"]
    values: list[str] = []
    """The strings that the model knows."""


@dataclass
class Columns:
    """Each column's values in the graph, by its name in any letter case."""

    model: SavedModel
    inputs: dict[str, Input]
    graph: Graph
    unreadable: list[Value] = field(default_factory=list)
    """For each column of numbers, the rows with a value for which `predict` refuses a table."""
    _read: dict[str, Value] = field(default_factory=dict)

    @classmethod
    def of(cls, model: SavedModel, numbers: Iterable[str], words: Iterable[str]) -> "Columns":
        """A column that is among both is given as numbers."""
        inputs = {key(name): Input(name=name, column=name, type="string") for name in words}
        inputs |= {key(name): Input(name=name, column=name, type="double") for name in numbers}
        for added in filter(inputs.get, ADDED):
            while key(inputs[added].name) in inputs:
                inputs[added].name = PREFIX + inputs[added].name
        return cls(model, inputs, Graph(one.name for one in inputs.values()))

    def numbers(self, name: str) -> Value:
        """With NaN for a blank, and for a value that is no ordinary number."""
        if key(name) not in self._read:
            graph, raw = self.graph, self.inputs[key(name)].name
            for value in _as_numbers(marked_missing(self.model.missing, name)).values():
                raw = graph("Where", graph("Equal", raw, value), np.nan, raw)
            endless = graph("GreaterOrEqual", graph("Abs", raw), LARGEST)
            if not self.model.row_by_row:
                self.unreadable.append(endless)
            self._read[key(name)] = graph("Where", endless, np.nan, raw)
        return self._read[key(name)]

    def look_up(self, name: str, places: Mapping[str, int], otherwise: int) -> Value:
        """Each row's place, by its value. The empty string stands for a blank."""
        graph, given = self.graph, self.inputs[key(name)]
        blank = places.get("", otherwise)
        if given.type == "double":
            values = self.numbers(name)
            known = {number: places[text] for text, number in _as_numbers(places).items()}
            equal = graph("Equal", graph.column(values), np.array([*known, np.nan]))
            steps = np.array([*known.values(), otherwise]) - otherwise
            found = graph.row_sums(graph("Mul", graph("Cast", equal, to=WHOLE), steps))
            return graph("Where", graph("IsNaN", values), blank, graph("Add", found, otherwise))

        given.values = list(dict.fromkeys([*given.values, *filter(None, places)]))
        table = {"": blank}
        for text, place in places.items():
            table |= dict.fromkeys(_spellings(text), place)
        marked = marked_missing(self.model.missing, name)
        table |= dict.fromkeys([*map(key, marked), *value_keys(marked)], blank)
        # Many programs write a whole number with a point.
        table = {f"{text}.0": table[text] for text in table if _WHOLE.fullmatch(text)} | table
        if key(name) not in self._read:
            # The locale C exists on every machine, and knows the letters A to Z alone.
            self._read[key(name)] = graph(
                "StringNormalizer", given.name, case_change_action="LOWER", locale="C"
            )
        return graph(
            "LabelEncoder",
            self._read[key(name)],
            keys_strings=list(table),
            values_int64s=list(table.values()),
            default_int64=otherwise,
        )


def _spellings(text: str) -> list[str]:
    """Its usual letter cases, as they are once the graph has lowered A to Z."""
    cases = [key(text), text, text.capitalize(), text.title(), text.upper()]
    return [one.encode().lower().decode() for one in cases if key(one) == key(text)]


def _as_numbers(texts: Iterable[str]) -> dict[str, float]:
    numbers = {}
    for text in texts:
        with suppress(ValueError):
            numbers[text] = float(text)
    return numbers
