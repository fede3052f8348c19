"""Scores of a square matrix whose entry (i, j) is accuracy trained to year i, tested on year j.

Entries that are undefined (a year with no test photos) are left out of each mean.

>>> matrix = [[0.9, 0.5], [0.7, 0.8]]
>>> [round(score(matrix), 3) for score in (a_avg, a_crt, a_bck, a_fwd)]
[0.725, 0.85, 0.7, 0.5]
"""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .common import mean


def a_avg(matrix: ArrayLike) -> float:
    """Mean accuracy over all pairs of years."""
    return mean(_square(matrix))


def a_crt(matrix: ArrayLike) -> float:
    """Mean accuracy on the current year."""
    return mean(np.diag(_square(matrix)))


def a_bck(matrix: ArrayLike) -> float:
    """Mean accuracy on earlier years."""
    square = _square(matrix)
    return mean(square[np.tril_indices_from(square, -1)])


def a_fwd(matrix: ArrayLike) -> float:
    """Mean accuracy on later years."""
    return a_bck(_square(matrix).T)


def _square(matrix: ArrayLike) -> np.ndarray:
    square = np.asarray(matrix, float)
    if square.ndim != 2 or square.shape[0] != square.shape[1]:
        raise InputError(f"Expected a square matrix of years, not shape {square.shape}.")
    return square
