"""`Decider.decide`, in the graph: each row's group and site, and the rule that they select."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from fairshift.exporting.columns import Columns
from fairshift.exporting.graph import WHOLE, Value
from fairshift.models.rule import Rule
from fairshift.tables.columns import band_names, key, split_cuts
from fairshift.tables.groups import AND, UNNAMED_GROUP, unquoted


@dataclass(frozen=True)
class Attribute:
    """A column whose values, or bands of whose numbers, form groups or sites."""

    column: str
    cuts: list[float]

    @classmethod
    def of(cls, spec: str, names: Sequence[str]) -> "Attribute":
        """A column may itself be called q:1. Only bands among the `names` tell that it was cut."""
        column, cuts = split_cuts(spec)
        parts = {part for name in names for part in name.split(AND)}
        return cls(column, cuts) if cuts and parts & set(band_names(cuts)) else cls(spec, [])

    def positions(self, columns: Columns, values: Sequence[str]) -> Value:
        """Of each row's value among these. Any other, and a blank, comes after them."""
        graph, places = columns.graph, {value: at for at, value in enumerate(values)}
        if not self.cuts:
            return columns.look_up(self.column, places, len(values))
        numbers = columns.numbers(self.column)
        passed = graph("GreaterOrEqual", graph.column(numbers), np.array(self.cuts))
        bands = graph.row_sums(graph("Cast", passed, to=WHOLE))
        of_bands = np.array([places.get(name, len(values)) for name in band_names(self.cuts)])
        return graph(
            "Where", graph("IsNaN", numbers), len(values), graph("Gather", of_bands, bands)
        )


def group_positions(columns: Columns, attributes: list[Attribute], groups: list[str]) -> Value:
    """Of each row's group among `groups`. An unknown one comes after them."""
    graph = columns.graph
    known = {
        values: at for at, name in enumerate(groups) for values in _readings(name, len(attributes))
    }
    # A row's values are read as the digits of one number, and so are each group's.
    of_rows, of_groups = None, np.zeros(len(known), np.int64)
    for place, attribute in enumerate(attributes):
        spellings = {key(values[place]): values[place] for values in known}
        digits = attribute.positions(columns, list(spellings.values()))
        base = len(spellings) + 1
        of_rows = graph("Add", graph("Mul", of_rows, base), digits) if of_rows else digits
        of_groups *= base
        of_groups += [list(spellings).index(key(one[place])) for one in known]
    assert of_rows
    return graph(
        "LabelEncoder",
        of_rows,
        keys_int64s=of_groups.tolist(),
        values_int64s=list(known.values()),
        default_int64=len(groups),
    )


def margins(
    columns: Columns,
    rules: list[Rule],
    owners: Value | None,
    scores: Value,
    groups: Value | None,
    memberships: Value | None,
) -> Value:
    """A row is selected if its margin is 0 or more. `owners` are positions in `rules`."""
    graph, width = columns.graph, len(columns.model.groups) + 1
    owner = owners or 0
    thresholds = np.array([[rule.threshold] * width for rule in rules])
    for row, rule in zip(thresholds, rules, strict=True):
        if rule.needs_group:
            row[: len(rule.cuts)] = rule.cuts
    place = graph("Add", graph("Mul", owner, width), groups or width - 1)
    known = graph("Sub", scores, graph("Gather", thresholds.ravel(), place))
    if memberships is None:
        return known

    estimated = max(len(rule.slopes) for rule in rules)

    def expected(by_rule: list[list[float]]) -> Value:
        table = np.array([row if len(row) == estimated else [0.0] * estimated for row in by_rule])
        return graph.row_sums(graph("Mul", memberships, graph("Gather", table, owner)))

    slope, cut = expected([rule.slopes for rule in rules]), expected([rule.cuts for rule in rules])
    estimates = graph("Gather", np.array([rule.estimates_group for rule in rules]), owner)
    return graph("Where", estimates, graph("Sub", graph("Mul", scores, slope), cut), known)


def _readings(name: str, attributes: int) -> Iterator[tuple[str, ...]]:
    """The values that a group's name joins. Format 1 may leave an & in one of them unquoted."""
    if name == UNNAMED_GROUP:
        return
    if attributes == 1:
        yield (name[1:-1] if key(name) == f'"{UNNAMED_GROUP}"' else name,)
        return
    pieces = name.split(AND)
    for ends in combinations(range(1, len(pieces)), attributes - 1):
        parts = [AND.join(pieces[start:end]) for start, end in pairwise([0, *ends, len(pieces)])]
        if all(part.count('"') % 2 == 0 for part in parts if part.startswith('"')):
            yield tuple(map(unquoted, parts))
