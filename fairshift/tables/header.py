"""Finding the header among titles and notes: it is the first row that names the needed columns."""

from collections.abc import Sequence

from fairshift.errors import InputError, listing, suggest
from fairshift.tables.columns import key

HEADER_SEARCH_LINES = 100


def find_header(candidates: Sequence[Sequence[str]], needed: Sequence[str], source: str) -> int:
    wanted = {key(name): name for name in needed}
    absent = [wanted.keys() - set(map(key, cells)) for cells in candidates]
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in candidates]
    if not any(widths):
        raise InputError(f"{source} is empty.")
    best = min(range(len(candidates)), key=lambda at: (len(absent[at]), -widths[at]))
    if absent[best]:
        first, *others = [name for each, name in wanted.items() if each in absent[best]]
        raise InputError(
            f"{source} has no column '{first}'"
            + (f", nor {listing(repr(name) for name in others)}" if others else "")
            + ". It needs a header row that names the columns.",
            found=suggest(first, [cell.strip() for cell in candidates[best]]),
        )
    return absent.index(set()) if wanted else best
