"""The two kinds of failure that reach a user as one plain message."""

import shlex
from collections.abc import Iterable
from difflib import get_close_matches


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


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them when none is near."""
    known = list(known)
    nearest = get_close_matches(name, known, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {listing(known, 60)}."


def pasteable(*words: object) -> str:
    """Flags or a command for a message, quoted so that a shell gives back the same words."""
    return shlex.join(map(str, words))


def listing(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def one_line(text: str) -> str:
    """For a node's words, which reach terminals and logs."""
    return "".join(filter(str.isprintable, " ".join(text.split())))[-400:]
