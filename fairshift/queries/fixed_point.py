"""Terms as words: integers modulo 2^64, whose sum is exact in any order."""

import math
from collections.abc import Sequence

import numpy as np

from fairshift.errors import Refusal
from fairshift.packing import Arrays, Shapes

COARSE_STEP, STEP = 2.0**-24, 2.0**-80
"""A value takes two words, which count in these. One would round a total in its last bits, and
training can grow that into another model."""
HEADROOM = 7
"""The bits of a word that one site leaves free, so that 128 sites' words cannot overflow."""
LARGEST = 2.0 ** (63 - HEADROOM) * COARSE_STEP
LIMB_BYTES = 7
RAW = "raw/"
"""An array with this in its name is in words already."""
OUT_OF_RANGE = "one of its sums is too large to mask, or is not a number"
UNASKED = "its terms are not those that the request asks for"


def word_count(shapes: Shapes) -> int:
    return sum(math.prod(shape) * (2 - (RAW in name)) for name, shape in shapes.items())


def to_words(shapes: Shapes, terms: Arrays) -> np.ndarray:
    """`shapes` comes from the request, so not even the length says anything of the rows."""
    if {name: term.shape for name, term in terms.items()} != shapes:
        raise Refusal(UNASKED)
    raw = [terms[name].ravel() for name in shapes if RAW in name]
    values = [terms[name].ravel() for name in shapes if RAW not in name]
    return np.concatenate([*raw, _rounded(np.concatenate([np.zeros(0), *values]))], dtype=np.uint64)


def from_words(shapes: Shapes, words: np.ndarray) -> Arrays:
    raw = {name: shape for name, shape in shapes.items() if RAW in name}
    coarse, fine = words[word_count(raw) :].view(np.int64).reshape(2, -1)
    others = {name: shape for name, shape in shapes.items() if name not in raw}
    return _split(raw, words) | _split(others, coarse * COARSE_STEP + fine * STEP)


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


def _rounded(values: np.ndarray) -> np.ndarray:
    """All the coarse words, and then all the fine ones."""
    if not (abs(values) < LARGEST).all():
        raise Refusal(OUT_OF_RANGE)
    coarse = np.rint(values / COARSE_STEP)
    fine = np.rint((values - coarse * COARSE_STEP) / STEP)
    return np.concatenate([coarse, fine]).astype(np.int64).view(np.uint64)


def _split(shapes: Shapes, values: np.ndarray) -> Arrays:
    terms, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + math.prod(shape)
        terms[name] = values[start:end].reshape(shape)
    return terms
