"""Random streams that depend only on what they are for, never on the order of the work."""

import hashlib

import numpy as np


def derive(seed: int, *purpose: object) -> int:
    """A 63-bit seed, the same in every process, for (seed, purpose, round, site, ...)."""
    text = "\0".join(map(str, (seed, *purpose)))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


def stream(seed: int, *purpose: object) -> np.random.Generator:
    return np.random.default_rng(derive(seed, *purpose))


def uniform(keys: list[int], count: int) -> np.ndarray:
    """`count` numbers in [0, 1) for each derived key: SplitMix64, for thousands of keys at once."""
    steps = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    state = np.array(keys, np.uint64)[:, None] + steps
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    bits: np.ndarray = (state ^ (state >> np.uint64(31))) >> np.uint64(11)
    return bits * 2.0**-53
