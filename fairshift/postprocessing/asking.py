"""A search yields what it wants summed, so it never knows where the rows are."""

from collections.abc import Callable, Generator, Hashable, Mapping
from typing import NamedTuple, TypeVar

from fairshift.packing import Arrays
from fairshift.queries.scores import ScoreQuery

Key = TypeVar("Key", bound=Hashable)
Found = TypeVar("Found")


class Ask(NamedTuple):
    query: ScoreQuery
    step: str = ""
    share: float = 0
    """With differential privacy, as in a `Request`."""


Asking = Generator[list[Ask], list[Arrays], Found]


def together(
    searches: Mapping[Key, Asking[Found]],
    answer: Callable[[dict[Key, list[Ask]]], Mapping[Key, list[Arrays]]],
) -> dict[Key, Found]:
    """Advances the searches in step, with one call of `answer` for each exchange."""
    found: dict[Key, Found] = {}
    answers: Mapping[Key, list[Arrays]] = {}
    while True:
        wanted = {}
        for key, one in searches.items():
            if key not in found:
                try:
                    wanted[key] = one.send(answers[key]) if answers else next(one)
                except StopIteration as stop:
                    found[key] = stop.value
        if not wanted:
            return {key: found[key] for key in searches}
        answers = answer(wanted)
