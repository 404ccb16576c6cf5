"""Gaussian noise from the system's secure generator. Nothing can seed it.

The last bits of a float plus noise can give the float away (Mironov, 2012). So the noisy sum is
rounded to a grid that depends on the noise's standard deviation alone, and is so coarse that each
of its points can be reached from any sum, by a vast number of draws. Rounding costs no privacy.
"""

import math
import secrets

import numpy as np

STEPS_IN_A_STD = 256
"""At least. Rounding then adds under a millionth to the standard deviation."""


def with_noise(sums: np.ndarray, std: float) -> np.ndarray:
    step = 2.0 ** math.floor(math.log2(std / STEPS_IN_A_STD))
    # Whole steps are set aside, so that a large sum does not cost the noise its precision.
    whole, fraction = np.divmod(sums / step, 1)
    noise = _standard_normal(sums.size).reshape(sums.shape) * (std / step)
    # Adding 0 turns -0.0 into 0.0, whose bits differ.
    return (whole + np.rint(fraction + noise)) * step + 0.0


def _standard_normal(count: int) -> np.ndarray:
    """By Box and Muller. The radius takes 128 bits, so that the tails are whole to 10 σ."""
    words = np.frombuffer(secrets.token_bytes(24 * count), np.uint64)
    coarse, fine, turn = words.reshape(3, count) * 2.0**-64
    tail = coarse + (fine + 2.0**-65) * 2.0**-64
    return np.sqrt(-2 * np.log(tail)) * np.cos(2 * np.pi * turn)
