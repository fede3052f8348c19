"""The three-way drift vote: Kolmogorov-Smirnov, Wasserstein and error rate.

The paper names the three and no more. Two of three decide. The first two compare features within
each class, or a change of concept that leaves the features alone could never win two votes.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom

SHUFFLES = 199  # with the real split, the smallest p-value is 0.005


class Votes(NamedTuple):
    """Which tests saw a change."""

    kolmogorov_smirnov: bool = False
    wasserstein: bool = False
    error_rate: bool = False

    @property
    def drift(self) -> bool:
        return sum(self) >= 2


def distances(values: np.ndarray, is_new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The KS and Wasserstein distances between the two sides of each split (s, n) of `values`."""
    order = np.argsort(values)
    gaps = np.diff(values[order])
    side = is_new[:, order]
    steps = side / side.sum(1, keepdims=True) - ~side / (~side).sum(1, keepdims=True)
    apart = np.abs(steps.cumsum(1)[:, :-1])  # the two empirical distribution functions
    return (apart * (gaps > 0)).max(1), apart @ gaps


class DriftVote:
    """Compares each window with the one before it. Two of three tests decide.

    Args:
        level: Each test's chance of a false alarm on one window.
        seed: Seed of the permutations.

    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> y = X[:, 0] > 0
    >>> vote = DriftVote()
    >>> vote.update(X, y).drift, vote.update(X, ~y).drift
    (False, True)
    """

    def __init__(self, *, level: float = 0.01, seed: int | None = 0) -> None:
        self.level = level
        self._rng = np.random.default_rng(seed)
        self._last: tuple[np.ndarray, np.ndarray, np.ndarray | None] | None = None

    def update(self, X: np.ndarray, y: np.ndarray, wrong: np.ndarray | None = None) -> Votes:
        """Take the next window.

        Args:
            X: Its rows (n, d).
            y: Their labels.
            wrong: Which of them a model had predicted wrong. Without it, two tests vote.

        Returns:
            Each test's vote, and under ``drift`` their verdict.
        """
        last, self._last = self._last, (X, y, wrong)
        if last is None:
            return Votes()
        p_ks, p_wasserstein = self._feature_tests(last[0], last[1], X, y)
        p_error = 1.0
        if wrong is not None and (before := last[2]) is not None:  # Fisher's test, one-sided
            total, errors = len(before) + len(wrong), before.sum() + wrong.sum()
            p_error = hypergeom.sf(wrong.sum() - 1, total, errors, len(wrong))
        return Votes(*(bool(p <= self.level) for p in (p_ks, p_wasserstein, p_error)))

    def _feature_tests(
        self, old: np.ndarray, old_y: np.ndarray, new: np.ndarray, new_y: np.ndarray
    ) -> np.ndarray:
        """Permutation p-values of the largest distance over classes and features."""
        largest = np.zeros((2, 1 + SHUFFLES))
        for label in np.intersect1d(old_y, new_y):
            a, b = old[old_y == label], new[new_y == label]
            splits = np.tile(np.arange(len(a) + len(b)) >= len(a), (1 + SHUFFLES, 1))
            splits[1:] = self._rng.permuted(splits[1:], axis=1)
            size = np.sqrt(len(a) * len(b) / (len(a) + len(b)))
            for values in np.vstack([a, b]).T:
                if np.ptp(values) > 0:
                    found = distances(values / values.std(), splits)
                    largest = np.maximum(largest, size * np.array(found))
        return np.mean(largest >= largest[:, :1] - 1e-12, axis=1)
