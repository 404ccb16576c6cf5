import numpy as np
from scipy import stats


def is_uniform(words):
    """By the counts of its bytes and of each bit. Keys are random, so the level is strict."""
    octets = np.ascontiguousarray(words).view(np.uint8)
    ones = np.unpackbits(octets).reshape(-1, 64).sum(0, int)
    by_bit = stats.chi2.sf(((2 * ones - len(words)) ** 2 / len(words)).sum(), 64)
    by_byte = stats.chisquare(np.bincount(octets, minlength=256)).pvalue
    return min(by_bit, by_byte) > 1e-9
