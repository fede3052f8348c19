"""Hashes of 64 bits: for rows, for the values of categories, and as the trees' random numbers."""

import math

import numpy as np

from .compiled import compiled

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@compiled(inner=True)
def mix(key: np.uint64) -> np.uint64:
    """SplitMix64's step, which spreads each bit of a key over all 64."""
    key += _GOLDEN
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@compiled()
def row_key(X: np.ndarray, i: int) -> int:
    """The hash of row `i`. Missing values do not count, so a new column changes no hash."""
    key = np.uint64(0)
    for j in range(X.shape[1]):
        if math.isfinite(X[i, j]):
            key = mix((key ^ np.float64(X[i, j]).view(np.uint64)) + np.uint64(j) * _GOLDEN)
    return np.int64(key)  # type: ignore[return-value]
