"""Classification scores, over a whole stream and window by window."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from .common import mean, paired

Score = Callable[[ArrayLike, ArrayLike], float]


def accuracy(truth: ArrayLike, predicted: ArrayLike) -> float:
    """The share of rows predicted right.

    Args:
        truth: The true labels, in time order.
        predicted: A prediction for each.

    Returns:
        A fraction, or NaN if there are no rows.

    >>> accuracy(["a", "b"], ["a", "a"])
    0.5
    """
    y, p = paired(truth, predicted)
    return mean(y == p)


def balanced_accuracy(truth: ArrayLike, predicted: ArrayLike) -> float:
    """Mean recall over the classes that occur in `truth`.

    Args:
        truth: The true labels, in time order.
        predicted: A prediction for each.

    Returns:
        A fraction, or NaN if there are no rows.

    >>> balanced_accuracy(["a", "a", "a", "b"], ["a", "a", "a", "a"])
    0.5
    """
    y, p = paired(truth, predicted)
    return mean([mean(p[y == c] == c) for c in _distinct(y)])


def macro_f1(truth: ArrayLike, predicted: ArrayLike) -> float:
    """Mean F1 over the classes that occur or are predicted. None is no prediction, not a class.

    Args:
        truth: The true labels, in time order.
        predicted: A prediction for each.

    Returns:
        A fraction, or NaN if there are no rows.

    >>> macro_f1(["a", "b"], ["a", None])
    0.5
    """
    y, p = paired(truth, predicted)
    classes = [c for c in dict.fromkeys(_distinct(y) + _distinct(p)) if c is not None]
    return mean([2 * np.sum(p[y == c] == c) / (np.sum(y == c) + np.sum(p == c)) for c in classes])


def window_scores(
    truth: ArrayLike, predicted: ArrayLike, *, window: int = 200, score: Score = accuracy
) -> np.ndarray:
    """`score` on each run of `window` rows.

    A shorter last window is left out: a handful of rows would often be the worst by chance.

    Args:
        truth: The true labels, in time order.
        predicted: A prediction for each.
        window: Rows in a window.
        score: A function of the true and the predicted labels.

    Returns:
        One score for each whole window.

    >>> window_scores([1, 1, 0, 0, 1], [1, 1, 0, 1, 1], window=2)
    array([1. , 0.5])
    """
    if window < 1:
        raise InputError(f"A window needs at least one row, not {window}.")
    y, p = paired(truth, predicted)
    starts = range(0, len(y) - window + 1, window)
    return np.array([score(y[i : i + window], p[i : i + window]) for i in starts])


def mean_window(
    truth: ArrayLike, predicted: ArrayLike, *, window: int = 200, score: Score = accuracy
) -> float:
    """The mean of `window_scores`.

    Args:
        truth: The true labels, in time order.
        predicted: A prediction for each.
        window: Rows in a window.
        score: A function of the true and the predicted labels.

    Returns:
        The score, or NaN if there is no whole window.

    >>> mean_window([1, 1, 0, 0], [1, 1, 0, 1], window=2)
    0.75
    """
    return mean(window_scores(truth, predicted, window=window, score=score))


def worst_window(
    truth: ArrayLike, predicted: ArrayLike, *, window: int = 200, score: Score = accuracy
) -> float:
    """The lowest of `window_scores`.

    Args:
        truth: The true labels, in time order.
        predicted: A prediction for each.
        window: Rows in a window.
        score: A function of the true and the predicted labels.

    Returns:
        The score, or NaN if there is no whole window.

    >>> worst_window([1, 1, 0, 0], [1, 1, 0, 1], window=2)
    0.5
    """
    scores = window_scores(truth, predicted, window=window, score=score)
    return float(scores.min()) if scores.size else math.nan


def _distinct(labels: np.ndarray) -> list[object]:
    return list(dict.fromkeys(labels.tolist()))
