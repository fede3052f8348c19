"""Checks and arithmetic that every family of scores needs."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError


def mean(values: ArrayLike) -> float:
    """The mean of the values that are defined."""
    array = np.asarray(values, float)
    array = array[~np.isnan(array)]
    return float(array.mean()) if array.size else math.nan


def paired(first: ArrayLike, second: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Two vectors of one length; broadcasting would hide a mismatch."""
    a, b = np.asarray(first), np.asarray(second)
    if a.ndim != 1 or a.shape != b.shape:
        raise InputError(f"Expected two vectors of one length, not shapes {a.shape} and {b.shape}.")
    return a, b
