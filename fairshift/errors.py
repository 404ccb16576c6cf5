"""The two kinds of failure that reach a user as one plain message."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import TypeVar

MOST_MISTAKES = 12
_MOST_CHOICES = 4
Item = TypeVar("Item")
Result = TypeVar("Result")


class InputError(ValueError):
    """A mistake in data or settings. The message names the cause and the remedy.

    Values quoted from a user's rows go in `found`, which a deployed site keeps to itself.
    """

    def __init__(self, message: str, *, found: str = "") -> None:
        super().__init__(f"{message} {found}".strip())
        self.shareable = message


class Refusal(InputError):
    """A site's refusal whose text depends on no row, so that any run may send it."""


class RunError(RuntimeError):
    """A run that started and could not finish."""


def refuse_all(mistakes: Iterable[InputError]) -> None:
    """Raises them as one, a line each, so that a user mends them in one go. There may be none."""
    distinct = list({str(mistake): mistake for mistake in mistakes}.values())
    if len(distinct) == 1:
        raise distinct[0]
    if distinct:
        shown, heading = distinct[:MOST_MISTAKES], f"There are {len(distinct):,} things to mend"
        heading += f". The first {len(shown)}:" if len(shown) < len(distinct) else ":"
        together = InputError("\n- ".join([heading, *map(str, shown)]))
        together.shareable = "\n- ".join([heading, *(one.shareable for one in shown)])
        raise together


def try_each(action: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Like `map`, but it goes on after a refused item, and then refuses all of those at once."""
    results, mistakes = [], []
    for item in items:
        try:
            results.append(action(item))
        except InputError as mistake:
            mistakes.append(mistake)
    refuse_all(mistakes)
    return results


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them when none is near."""
    known = list(known)
    nearest = get_close_matches(name, known, n=1)
    if nearest:
        return f"Did you mean {_in_quotes(nearest[0])}?"
    return f"Choose from: {listing(known, 60)}."


def pasteable(*words: object) -> str:
    """Flags or a command for a message, quoted so that a shell gives back the same words.

    In a sentence, let a space follow them: a full stop or a comma would be copied along.
    """
    return shlex.join(map(str, words))


def marking(column: str, *values: str) -> str:
    """The flags that make these values blanks in a column, or else their pattern."""
    if not values:
        return pasteable("--missing", f"{column}=VALUE")
    return " ".join(f"--missing {_in_quotes(f'{column}={value}')}" for value in values)


def one_of(flag: str, values: Sequence[str]) -> str:
    """A sentence that offers the flag with each of the first few values."""
    choices = " or ".join(pasteable(flag, value) for value in values[:_MOST_CHOICES])
    return f"For example, {choices} would do."


def _in_quotes(word: str) -> str:
    """Pasteable, and in quotes even where a shell needs none, to show where it ends."""
    return f"'{word}'" if pasteable(word) == word else pasteable(word)


def listing(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def one_line(text: str) -> str:
    """For a node's words, which reach terminals and logs. Several mistakes need the room."""
    return "".join(filter(str.isprintable, " ".join(text.split())))[-400 * MOST_MISTAKES :]
