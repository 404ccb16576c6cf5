"""Training, validation and test rows: the same for every method and engine."""

from enum import IntEnum

import numpy as np
import pandas as pd

from fairshift import seeds
from fairshift.errors import InputError
from fairshift.settings import Settings
from fairshift.tables.columns import NUMBER, TEXT, Column, matches, value_keys
from fairshift.tables.shares import Share


class Part(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


SEEN_PARTS = [Part.TRAIN, Part.VALIDATION]
"""Those that a model is chosen on."""


_NAMED = {
    **dict.fromkeys(("train", "training"), Part.TRAIN),
    **dict.fromkeys(("validation", "valid", "val", "dev"), Part.VALIDATION),
    **dict.fromkeys(("test", "testing"), Part.TEST),
}


def named_parts(column: Column, subject: Column | None, share: Share) -> np.ndarray:
    """Each row's part, from the user's own column."""
    parts = np.array([_NAMED.get(name, -1) for name in column.keys], np.int8)[column.codes]
    if not column.keys.isin(_NAMED).all():
        raise InputError(
            f"For --split, every row of '{column.name}' must say train, validation or test.",
            found=f"Found: {share.take(column, np.flatnonzero(parts < 0)).counted()}.",
        )
    if subject:
        in_several = share.least(subject, parts) < -share.least(subject, -parts)
        if share.any(in_several.any()):
            torn = share.sample(subject, np.flatnonzero(in_several[subject.codes]))
            raise InputError(
                f"'{column.name}' puts the rows of one '{subject.name}' in several parts, so the "
                "model would be judged on people whom it has seen. Give each person one part.",
                found=f"Found: {torn.counted()}.",
            )
    return parts


def complete_parts(
    named: np.ndarray, tickets: np.ndarray, settings: Settings, *, has_validation: bool
) -> np.ndarray:
    """Training rows become validation rows by `set_aside`, and a tenth do if there are none."""
    moved = _is_set_aside(tickets, settings)
    if not has_validation:
        moved |= tickets % 10 == 0
    return np.where(moved & (named == Part.TRAIN), Part.VALIDATION, named).astype(np.int8)


def fit_count(settings: Settings, *, final_fit: bool) -> int:
    """How many models a run trains. With folds, the one after the last fold uses all rows."""
    return settings.folds + final_fit if settings.folds else 1


def stratified_tickets(cells: np.ndarray, seed: int, site: str) -> np.ndarray:
    """Consecutive numbers, shuffled within each cell, so that every n-th is a stratified sample."""
    random = seeds.stream(seed, "split", site)
    order = np.lexsort((random.random(len(cells)), cells))
    tickets = np.empty(len(cells), np.int64)
    tickets[order] = np.arange(len(cells)) + random.integers(1_000_000)
    return tickets


def subject_tickets(subjects: pd.Index, seed: int) -> np.ndarray:
    """A number from the subject alone, so that sites agree on a person without talking."""
    salt = f"{seeds.derive(seed, 'subjects'):016x}"
    return (pd.util.hash_array(subjects.to_numpy(object), hash_key=salt) >> 1).astype(np.int64)


def alike_when_resaved(identifiers: pd.Index) -> pd.Index:
    """Keys for tickets. Another program may have turned 007 into 7, so those two share a part.

    Hexadecimal identifiers such as 12e45678 are not taken for numbers.
    """
    like_a_power = matches(identifiers, NUMBER) & matches(identifiers, ".*[eE].*")
    return pd.Index(value_keys(identifiers), dtype=TEXT).where(~like_a_power, identifiers)


def assign_parts(tickets: np.ndarray, settings: Settings, fold: int) -> np.ndarray:
    """70/10/20, or 90/10 where the test rows come from elsewhere; then `set_aside` moves some."""
    parts = np.full(len(tickets), Part.TRAIN, np.int8)
    parts[_is_set_aside(tickets, settings)] = Part.VALIDATION
    if settings.hold_out or fold == settings.folds:
        parts[tickets % 10 == 0] = Part.VALIDATION
        return parts
    folds = settings.folds or 5
    turn, place = np.divmod(tickets - fold, folds)
    parts[(turn * (folds - 1) + place) % 8 == 3] = Part.VALIDATION
    parts[place == 0] = Part.TEST
    return parts


def _is_set_aside(tickets: np.ndarray, settings: Settings) -> np.ndarray:
    """Multiples of the golden ratio spread evenly, and keep no step with the parts' turns."""
    spread = tickets.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) / 2.0**64
    return spread < settings.set_aside
