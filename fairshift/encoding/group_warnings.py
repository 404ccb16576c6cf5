"""Groups that are probably none: another spelling of a group, or a stand-in for a blank."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations

from fairshift.notices import Notice
from fairshift.tables.columns import band_names, key, split_cuts
from fairshift.tables.groups import AND, UNNAMED_GROUP

_LIKE_A_BLANK = re.compile(
    r"[-?*._/#\u2013\u2014]+|\\n|-9+|#[a-z/0]+[!?]|#n/a|[(<\[]?(n[./]?a\.?|na[nt]|null|blank|empty"
    r"|missing|undefined|unknown|unspecified|not (available|recorded|reported|specified|stated))"
    r"[)>\]]?"
)
_DECORATION = re.compile(
    r"[\s\u0300-\u036f'\"*_!?()\[\]]|(?<![0-9])[.,;:/]|[.,;:/](?![0-9])|-(?=[a-z])"
)
_LETTERED = re.compile(r".*([\W_]\w|[a-z][A-Z])")
"""Ward A and WardB."""
_TYPO_SHARE = 0.1
"""Ireland and Iceland are a letter apart too, so a typo must also be rare beside its twin."""


def doubtful_groups(rows: Mapping[str, int], sensitive: Sequence[str]) -> list[Notice]:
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
        if not ((cuts := split_cuts(spec)[1]) and counted.keys() <= set(band_names(cuts)))
        for warning in _warnings(spec, counted)
    ]


def _warnings(column: str, rows: Counter[str]) -> Iterator[Notice]:
    blanks = [name for name in rows if _is_like_a_blank(name, rows.keys() - {name})]
    for name in blanks:
        yield Notice.of("blank_group", column=column, value=name, count=rows[name])
    by_size = [name for name, _ in rows.most_common() if name not in blanks]
    twins = [
        [rare, rows[rare], usual, rows[usual]]
        for usual, rare in combinations(by_size, 2)
        if _are_twins(usual, rare, rows[rare] < _TYPO_SHARE * rows[usual])
    ]
    if twins:
        yield Notice.of("twin_groups", column=column, twins=twins)


def _is_like_a_blank(name: str, others: set[str]) -> bool:
    """-1 and 99 are so only where they stand apart from two or more other groups."""
    if name == "-1" or re.fullmatch("99+", name):
        alike = (
            r"-[0-9].*"
            if name == "-1"
            else f"[5-9][0-9]{{{len(name) - 1}}}|[0-9]{{{len(name) + 1},}}"
        )
        return len(others) > 1 and not any(re.fullmatch(alike, other) for other in others)
    return bool(_LIKE_A_BLANK.fullmatch(key(name)))


def _bare(name: str) -> str:
    with suppress(UnicodeError):  # UTF-8 that some program took for Windows text.
        name = name.encode("cp1252").decode()
    plain = key(name).replace("\u2013", "-").replace(" and ", "&")
    return _DECORATION.sub("", unicodedata.normalize("NFKD", plain))


def _are_twins(one: str, other: str, rare: bool) -> bool:
    short, long = sorted((_bare(one), _bare(other)), key=len)
    if short == long or (short, long) in (("f", "female"), ("m", "male")):
        return True
    lettered = _LETTERED.fullmatch(one) and _LETTERED.fullmatch(other)
    if not rare or lettered or len(long) < 4 or not (short + long).isalpha():
        return False
    return short == long[0] or not _less_a_letter(short).isdisjoint(_less_a_letter(long))


def _less_a_letter(word: str) -> set[str]:
    """Two words share one of these if a letter was added, dropped, changed or moved."""
    return {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}
