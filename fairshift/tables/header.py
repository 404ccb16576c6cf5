"""Finding the header among titles and notes: it is the first row that names the needed columns."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairshift.errors import MOST_MISTAKES, InputError, listing, suggest
from fairshift.tables.columns import column_of, key

HEADER_SEARCH_LINES = 100


@dataclass(frozen=True)
class Header:
    needed: Sequence[str]
    """Names, which may carry cut points."""
    source: str
    fixed: bool = False
    """Only the first line with two or more cells can be it. A deployed site insists on that:
    a run could otherwise give a row's values as names, and be sent the rest of that row."""

    def find(self, rows: Sequence[Sequence[str]], lines: Sequence[int] = ()) -> int:
        """Its position. `lines` numbers the rows, if several are readings of one line."""
        widths = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
        if not any(widths):
            raise InputError(f"{self.source} is empty.")
        eligible: Sequence[int] = range(len(rows))
        if self.fixed:
            lines = lines or eligible
            first = next((lines[at] for at in eligible if widths[at] > 1), lines[0])
            eligible = [at for at in eligible if lines[at] == first]
        if not self.needed:
            return max(eligible, key=lambda at: widths[at])
        absent = {}
        for at in eligible:
            absent[at] = self._absent(rows[at])
            if not absent[at]:
                return at
        best = min(eligible, key=lambda at: (len(absent[at]), -widths[at]))
        raise self._refusal(absent[best], rows[best])

    def _absent(self, cells: Sequence[str]) -> list[str]:
        keys = set(map(key, cells))
        names = (column_of(spec, keys) for spec in self.needed)
        return list({key(name): name for name in names if key(name) not in keys}.values())

    def _refusal(self, absent: list[str], cells: Sequence[str]) -> InputError:
        first, *others = absent
        names = f"'{first}'" + (f", nor {listing(map(repr, others))}" if others else "")
        message = (
            f"{self.source} has no column {names}. It needs a header row that names the columns."
        )
        if self.fixed:
            message = (
                f"Its file has no column {names} in its header, which is the first line with two "
                "or more cells. Add the column there, or change the run's settings."
            )
        known = [cell.strip() for cell in cells]
        hints = dict.fromkeys(suggest(name, known) for name in absent[:MOST_MISTAKES])
        return InputError(message, found=" ".join(hints))
