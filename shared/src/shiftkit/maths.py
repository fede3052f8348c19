"""Array functions that several packages use."""

import numpy as np


def unit(x: np.ndarray, dtype: type | None = None) -> np.ndarray:
    """Scale the last axis to length 1, in `dtype` if given. Zero stays zero."""
    x = np.asarray(x, dtype)
    return x / np.sqrt(np.einsum("...d,...d->...", x, x)).clip(1e-12)[..., None]


def group_sums(
    rows: np.ndarray, groups: np.ndarray, count: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """The weighted sum (count, ...) of the rows of each group, such as a class."""
    from scipy.sparse import csr_array

    weights = np.ones(len(groups)) if weights is None else weights
    places = groups, np.arange(len(groups))
    return csr_array((weights.astype(np.float32), places), (count, len(groups))) @ rows
