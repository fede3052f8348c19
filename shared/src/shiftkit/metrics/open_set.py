"""Scores for a stream that mixes known classes with unknown ones.

Classes are integers from 0, and `UNKNOWN` marks the rest, in the truth and in predictions.
The definitions are those of Cao et al., "Noisy Test-Time Adaptation in Vision-Language Models".
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .common import mean, paired

UNKNOWN = -1


def acc_s(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The share of known samples that were accepted and given the right class.

    >>> acc_s([0, 1, UNKNOWN], [0, UNKNOWN, UNKNOWN])
    0.5
    """
    y, p = paired(truth, predicted)
    return mean((y == p)[y != UNKNOWN])


def acc_n(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The share of unknown samples that were rejected.

    >>> acc_n([0, 1], [0, 1])
    nan
    """
    y, p = paired(truth, predicted)
    return mean(p[y == UNKNOWN] == UNKNOWN)


def acc_h(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The harmonic mean of `acc_s` and `acc_n`; 0, its limit, when both are 0."""
    s, n = acc_s(truth, predicted), acc_n(truth, predicted)
    return 2 * s * n / (s + n) if s + n else 0.0


def false_rejection_rate(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The share of known samples that were rejected."""
    y, p = paired(truth, predicted)
    return mean(p[y != UNKNOWN] == UNKNOWN)


def auroc(truth: ArrayLike, unknown_score: ArrayLike) -> float:
    """The chance that an unknown sample scores above a known one. Ties count half."""
    known, unknown = _sides(truth, unknown_score)
    if not known.size:
        return math.nan
    below = np.searchsorted(known, unknown, "left") + np.searchsorted(known, unknown, "right")
    return mean(below / (2 * known.size))


def fpr95(truth: ArrayLike, unknown_score: ArrayLike) -> float:
    """The share of unknown samples accepted by the tightest threshold that keeps 95% of known."""
    known, unknown = _sides(truth, unknown_score)
    if not known.size:
        return math.nan
    return mean(unknown <= known[math.ceil(95 * known.size / 100) - 1])


def _sides(truth: ArrayLike, score: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    y, s = paired(truth, score)
    if np.isnan(s).any():
        raise InputError("The unknown scores hold NaN, which cannot be ranked.")
    return np.sort(s[y != UNKNOWN]), s[y == UNKNOWN]
