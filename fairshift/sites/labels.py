"""Which of a label's values count as positive."""

from collections.abc import Sequence

from fairshift.errors import InputError, listing
from fairshift.settings import Roles
from fairshift.tables.columns import PLACEHOLDERS, Column, Kind, band_names, value_keys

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
        graded = len(values) > 2 and (label.kinds == Kind.NUMBER).all()
        raise _refusal(
            label,
            f"Say which value of '{label.name}' counts as positive, with --positive."
            + f" Or give a cut point, as in --label {label.name}:10." * bool(graded),
        )
    unnamed = values - {*positive, *negative}
    if negative and unnamed:
        raise _refusal(
            label,
            f"'{label.name}' has values that are neither --positive nor --negative. Name them, or "
            "leave their rows out with --missing COLUMN=VALUE.",
        )
    if len(unnamed) > 1:
        raise _refusal(
            label,
            f"'{label.name}' has more than one value besides the positive. Give each outcome one "
            "spelling, repeat --positive or --negative for each value, or leave rows out with "
            "--missing COLUMN=VALUE.",
        )
    return positive


def is_adverse(favourable: str | None, positive: Sequence[str], negative: Sequence[str]) -> bool:
    """Whether --favourable names a negative value of the label."""
    if favourable is None:
        return False
    wanted = value_keys([favourable])[0]
    for adverse, values in ((False, positive), (True, negative)):
        if {wanted, _YAML_WORDS.get(wanted)} & set(value_keys(values)):
            return adverse
    raise InputError(
        f"--favourable {favourable} is no value of the label. Give one of "
        f"{listing([*positive, *negative])}."
    )


def _matched(label: Column, given: Sequence[str], flag: str) -> list[str]:
    keys = label.keys_of(given)
    keys = [_YAML_WORDS[one] if _YAML_WORDS.get(one) in label.keys else one for one in keys]
    # A small site may lack a whole outcome.
    if given and len(label.keys) > 1 and not label.keys.isin(keys).any():
        raise _refusal(label, f"No value of '{label.name}' matches {flag} {', '.join(given)}.")
    return keys


def _refusal(label: Column, message: str) -> InputError:
    return InputError(message, found=f"Found: {label.counted()}.")
