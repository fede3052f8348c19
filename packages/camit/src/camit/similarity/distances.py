"""How far apart two samples of embeddings are."""

import numpy as np


def whitening(x: np.ndarray, members: np.ndarray, shrinkage: float) -> np.ndarray:
    """A map (D, D) that damps the directions in which rows (N, D) vary within their classes.

    Args:
        members: Each row's weight in each class, (N, C).
        shrinkage: Added to each direction's variance, in mean variances.
    """
    sums = members.T @ x  # (C, D)
    between = (sums.T / members.sum(0).clip(1e-3)) @ sums
    variances, directions = np.linalg.eigh((x.T * members.sum(1)) @ x - between)
    variances = variances.clip(0)
    if variances.sum() < 1e-4:  # no class has two different rows
        return np.eye(x.shape[1], dtype=x.dtype)
    return directions / np.sqrt(variances / variances.mean() + shrinkage)


def kid(x: np.ndarray, y: np.ndarray) -> float:
    """The unbiased squared distance between two samples under k(a, b) = (a·b/D + 1)³."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    if min(len(x), len(y)) < 2:
        return np.nan
    xx, yy, xy = ((a @ b.T / x.shape[1] + 1) ** 3 for a, b in ((x, x), (y, y), (x, y)))
    within = ((k.sum() - k.trace()) / (len(k) * (len(k) - 1)) for k in (xx, yy))
    return float(sum(within) - 2 * xy.mean())
