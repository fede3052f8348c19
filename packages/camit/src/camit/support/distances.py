"""How far apart two samples of embeddings are."""

import numpy as np


def unit(x: np.ndarray) -> np.ndarray:
    """Rows of length 1, in float64."""
    x = np.asarray(x, float)
    return x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12)


def kid(x: np.ndarray, y: np.ndarray) -> float:
    """The unbiased squared distance between two samples under k(a, b) = (a·b/D + 1)³."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    if min(len(x), len(y)) < 2:
        return np.nan
    xx, yy, xy = ((a @ b.T / x.shape[1] + 1) ** 3 for a, b in ((x, x), (y, y), (x, y)))
    within = ((k.sum() - k.trace()) / (len(k) * (len(k) - 1)) for k in (xx, yy))
    return float(sum(within) - 2 * xy.mean())
