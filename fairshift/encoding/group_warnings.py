"""Groups that are probably none: another spelling of a group, or a stand-in for a blank."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from fairshift.errors import listing
from fairshift.tables.columns import PLACEHOLDERS, key, split_cuts
from fairshift.tables.groups import AND, UNNAMED_GROUP

_LIKE_A_BLANK = {*PLACEHOLDERS, "??", "n.a.", "missing", "(blank)", "-9", "-99", "-999"} - {"none"}
_DECORATION = re.compile(r"[\s\u0300-\u036f'\"*_!]|(?<![0-9])[.,;:]|[.,;:](?![0-9])|-(?=[a-z])")
_TYPO_SHARE = 0.1
"""Ireland and Iceland are a letter apart too, so a typo must also be rare beside its twin."""


def doubtful_groups(rows: Mapping[str, int], sensitive: Sequence[str]) -> list[str]:
    """`rows` counts the rows of each group."""
    values = [Counter[str]() for _ in sensitive]
    for group, count in rows.items():
        parts = group.split(AND) if len(sensitive) > 1 else [group]
        if len(parts) == len(sensitive) and group != UNNAMED_GROUP:
            for counted, part in zip(values, parts, strict=True):
                counted[part] += count
    return [
        warning
        for spec, counted in zip(sensitive, values, strict=True)
        if not split_cuts(spec)[1]
        for warning in _warnings(spec, counted)
    ]


def _warnings(column: str, rows: Counter[str]) -> Iterator[str]:
    for name in rows:
        if key(name) in _LIKE_A_BLANK:
            yield (
                f"'{name}' in '{column}' counts as a group ({rows[name]:,} of the rows). If it "
                f"stands for a blank, leave those rows out with --missing '{column}={name}'."
            )
    by_size = [name for name, _ in rows.most_common() if key(name) not in _LIKE_A_BLANK]
    twins = [
        f"'{rare}' ({rows[rare]:,}) beside '{usual}' ({rows[usual]:,})"
        for usual, rare in combinations(by_size, 2)
        if _are_twins(_bare(usual), _bare(rare), rows[rare] < _TYPO_SHARE * rows[usual])
    ]
    if twins:
        yield (
            f"'{column}' has groups that look alike, and are judged apart: {listing(twins, 5)}. "
            "If they mean the same, give them one spelling in the file."
        )


def _bare(name: str) -> str:
    return _DECORATION.sub("", unicodedata.normalize("NFKD", key(name)))


def _are_twins(one: str, other: str, rare: bool) -> bool:
    short, long = sorted((one, other), key=len)
    if one == other or (short, long) in (("f", "female"), ("m", "male")):
        return True
    # A last letter that differs tells "ward a" from "ward b".
    if not rare or len(short) < 4 or not (one + other).isalpha() or one[:-1] == other[:-1]:
        return False
    return not _less_a_letter(one).isdisjoint(_less_a_letter(other))


def _less_a_letter(word: str) -> set[str]:
    """Two words share one of these if a letter was added, dropped, changed or moved."""
    return {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}
