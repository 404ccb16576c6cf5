"""Terms as words: integers modulo 2^64, whose sum is exact in any order."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fairshift.errors import Refusal
from fairshift.packing import Arrays

STEP = 2.0**-24
HEADROOM = 7
"""The bits of a word that one site leaves free, so that 128 sites' words cannot overflow."""
LARGEST = 2.0 ** (63 - HEADROOM) * STEP
LIMB_BYTES = 7
RAW = "raw/"
"""A term whose name begins so is in words already."""
OUT_OF_RANGE = "one of its sums is too large to mask, or is not a number"
UNASKED = "its terms are not those that the question asks for"

Shapes = Mapping[str, tuple[int, ...]]


def word_count(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))


def to_words(shapes: Shapes, terms: Arrays) -> np.ndarray:
    """`shapes` comes from the question, so not even the length says anything of the rows."""
    if {name: term.shape for name, term in terms.items()} != shapes:
        raise Refusal(UNASKED)
    return np.concatenate(
        [terms[name].ravel() if name.startswith(RAW) else _rounded(terms[name]) for name in shapes],
        dtype=np.uint64,
    )


def from_words(shapes: Shapes, words: np.ndarray) -> Arrays:
    terms, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + math.prod(shape)
        own = words[start:end]
        terms[name] = (own if name.startswith(RAW) else own.view(np.int64) * STEP).reshape(shape)
    return terms


def to_limbs(integers: Sequence[int], limbs: int) -> np.ndarray:
    """Integers too wide for a word, as (integer, limb). Their words add up without carries."""
    size = limbs * LIMB_BYTES
    if any(integer.bit_length() >= 8 * size - HEADROOM for integer in integers):
        raise Refusal(OUT_OF_RANGE)
    packed = b"".join(integer.to_bytes(size, "little", signed=True) for integer in integers)
    padded = np.zeros((len(integers), limbs, 8), np.uint8)
    padded[..., :LIMB_BYTES] = np.frombuffer(packed, np.uint8).reshape(-1, limbs, LIMB_BYTES)
    return padded.view("<u8")[..., 0]


def from_limbs(words: np.ndarray) -> list[int]:
    bits = 8 * LIMB_BYTES
    half = 1 << (bits * words.shape[1] - 1)
    joined = (sum(limb << (bits * at) for at, limb in enumerate(row)) for row in words.tolist())
    return [(integer + half) % (2 * half) - half for integer in joined]


def _rounded(term: np.ndarray) -> np.ndarray:
    values = np.asarray(term, np.float64).ravel()
    if not (abs(values) < LARGEST).all():
        raise Refusal(OUT_OF_RANGE)
    return np.rint(values / STEP).astype(np.int64).view(np.uint64)
