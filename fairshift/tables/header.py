"""Finding the header among titles and notes: it is the first row that names the needed columns."""

from collections.abc import Sequence

from fairshift.errors import InputError, listing, suggest
from fairshift.tables.columns import column_of, key

HEADER_SEARCH_LINES = 100


def find_header(candidates: Sequence[Sequence[str]], needed: Sequence[str], source: str) -> int:
    """The `needed` names may carry cut points."""
    absent = [_absent(needed, set(map(key, cells))) for cells in candidates]
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in candidates]
    if not any(widths):
        raise InputError(f"{source} is empty.")
    best = min(range(len(candidates)), key=lambda at: (len(absent[at]), -widths[at]))
    if absent[best]:
        first, *others = absent[best]
        raise InputError(
            f"{source} has no column '{first}'"
            + (f", nor {listing(repr(name) for name in others)}" if others else "")
            + ". It needs a header row that names the columns.",
            found=suggest(first, [cell.strip() for cell in candidates[best]]),
        )
    return absent.index([]) if needed else best


def _absent(needed: Sequence[str], keys: set[str]) -> list[str]:
    names = (column_of(spec, keys) for spec in needed)
    return list({key(name): name for name in names if key(name) not in keys}.values())
