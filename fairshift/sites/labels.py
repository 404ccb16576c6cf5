"""Which of a label's values count as positive."""

from collections.abc import Sequence

import numpy as np

from fairshift.errors import InputError, listing, marking, one_of, pasteable
from fairshift.settings import Roles
from fairshift.tables.columns import PLACEHOLDERS, Column, Kind, band_names, respelled, value_keys

YES_NO_PAIRS = (("1", "0"), ("true", "false"), ("yes", "no"), ("y", "n"))
_YAML_WORDS = {"true": "yes", "false": "no"}
"""YAML reads an unquoted yes as True."""


def positive_keys(label: Column, roles: Roles, cuts: Sequence[float]) -> list[str]:
    """With --negative alone, every other value is positive. With one cut point, the upper band."""
    values = set(label.keys)
    positive = _matched(label, roles.positive, "--positive")
    negative = _matched(label, roles.negative, "--negative")
    if set(positive) & set(negative):
        raise InputError(f"No value of '{label.name}' can be both --positive and --negative.")
    if negative and not positive:
        positive = sorted(values - {*negative, *PLACEHOLDERS})
    elif not positive and len(cuts) == 1:
        positive = band_names(cuts)[1:]
    elif not positive:
        positive = [yes for yes, no in YES_NO_PAIRS if values <= {yes, no}]
    if not (positive or negative):
        raise _refusal(
            label,
            f"Say which value of '{label.name}' counts as positive, with --positive.",
            _choices(label, is_label=bool(roles.label)),
        )
    unnamed = values - {*positive, *negative}
    if negative and unnamed:
        raise _refusal(
            label,
            f"'{label.name}' has values that are neither --positive nor --negative. Name them, or "
            f"add {marking(label.name)} to leave their rows out.",
            _for_the_rarest(label, unnamed),
        )
    if len(unnamed) > 1:
        raise _refusal(
            label,
            f"'{label.name}' has more than one value besides the positive. Give each outcome one "
            "spelling, repeat --positive or --negative for each value, or add "
            f"{marking(label.name)} to leave rows out.",
            _for_the_rarest(label, unnamed),
        )
    return positive


def is_adverse(favourable: str | None, positive: Sequence[str], negative: Sequence[str]) -> bool:
    """Whether --favourable names a negative value of the label."""
    if favourable is None:
        return False
    wanted = respelled(value_keys([favourable])[0])
    for adverse, values in ((False, positive), (True, negative)):
        if {wanted, _YAML_WORDS.get(wanted)} & set(map(respelled, value_keys(values))):
            return adverse
    known = [*positive, *negative]
    raise InputError(
        f"{pasteable('--favourable', favourable)} is no value of the label. "
        f"Give one of {listing(known)}. {one_of('--favourable', known)}"
    )


def _matched(label: Column, given: Sequence[str], flag: str) -> list[str]:
    keys = label.keys_of(given)
    keys = [_YAML_WORDS[one] if _YAML_WORDS.get(one) in label.keys else one for one in keys]
    # A small site may lack a whole outcome.
    if given and len(label.keys) > 1 and not label.keys.isin(keys).any():
        raise _refusal(
            label,
            f"No value of '{label.name}' matches {flag} {', '.join(given)}.",
            one_of(flag, list(label.spellings)),
        )
    return keys


def _choices(label: Column, *, is_label: bool) -> str:
    """An audit without labels reads its decisions in the same way."""
    if len(label.keys) <= 2 or (label.kinds != Kind.NUMBER).any():
        return one_of("--positive", list(label.spellings))
    if not is_label:
        score = pasteable("--score", label.name)
        return f"If it holds scores, name it with {score} in place of --prediction."
    numbers = np.sort(np.repeat(label.numbers, label.counts))
    middle = max(numbers[len(numbers) // 2], np.unique(numbers)[1])
    cut = pasteable("--label", f"{label.name}:{middle:.15g}")
    return f"Or give a cut point, as {cut} does."


def _for_the_rarest(label: Column, unnamed: set[str]) -> str:
    counts = np.where(label.keys.isin(unnamed), label.counts, np.inf)
    rarest = label.spellings[int(counts.argmin())]
    return f"For the rarest, {marking(label.name, rarest)} does that."


def _refusal(label: Column, message: str, flags: str) -> InputError:
    """The `flags` quote values, so they stay with whoever holds the rows."""
    return InputError(message, found=f"Found: {label.counted()}. {flags}")
