"""A linear discriminant learned from soft pseudo-labels, in memory that does not grow."""

from functools import cache

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

from .base import Stateful

# Class means are shrunk toward the overall mean as if by this many images.
PRIOR_COUNT = 4.0
# Old images fade, so that the classes can drift.
HALF_LIFE = 20_000
SHOWN_WEIGHT = 3
_thread_pools = cache(ThreadpoolController)


class Discriminant(Stateful):
    """Class means and one covariance of unit features. Examples count thrice and never fade."""

    def __init__(self, classes: int, examples: np.ndarray, labels: np.ndarray) -> None:
        dimensions = examples.shape[1]
        self.examples = examples
        self.shown = SHOWN_WEIGHT * (labels[:, None] == np.arange(classes)).astype(
            np.float32
        )  # (M, C)
        self.shown_sums = self.shown.T @ examples
        self.sums_ = np.zeros((classes, dimensions), np.float32)
        self.counts_ = np.zeros(classes, np.float32)
        self.scatter_ = np.zeros((dimensions, dimensions), np.float32)
        self.mean_ = np.zeros(dimensions, np.float32)
        self.precision_ = np.zeros((dimensions, dimensions), np.float32)
        self.whitener_ = np.eye(dimensions, dtype=np.float32)
        self.weights_ = np.zeros((classes, dimensions), np.float32)
        self.offsets_ = np.zeros(classes, np.float32)

    @property
    def total(self) -> float:
        """How many images are behind the covariance."""
        return float(self.counts_.sum()) + len(self.examples)

    @property
    def counts(self) -> np.ndarray:
        return self.counts_ + self.shown.sum(0)

    def learn(self, features: np.ndarray, shares: np.ndarray) -> None:
        """Add features (B, D), each spread over the classes by `shares` (B, C)."""
        keep = np.float32(0.5 ** (len(features) / HALF_LIFE))
        for total, new in (
            (self.sums_, shares.T @ features),
            (self.counts_, shares.sum(0)),
            (self.scatter_, features.T @ features),
        ):
            total *= keep
            total += new

    def refit_covariance(self, *, all_shown: bool) -> None:
        """The costly part, D³. Shrinkage is strong while images are fewer than dimensions."""
        total, dimensions = self.total, len(self.mean_)
        if total < 8:
            return
        self.mean_ = (self.sums_.sum(0) + self.examples.sum(0)) / np.float32(total)
        second = (self.scatter_ + self.examples.T @ self.examples) / np.float32(total)
        covariance = second - np.outer(self.mean_, self.mean_)
        if all_shown:
            # Give each class an equal say in the spread between classes. Otherwise the commonest
            # class's own direction is damped, and its members look like strangers to it.
            sums = self.sums_ + self.shown_sums / SHOWN_WEIGHT
            counts = (self.counts_ + self.shown.sum(0) / SHOWN_WEIGHT)[:, None]
            means = sums / counts
            self.mean_ = means.mean(0)
            apart = means - self.mean_
            covariance = second - sums.T @ means / np.float32(total) + apart.T @ apart / len(means)
        shrinkage = 0.5 + dimensions / total
        ridge = shrinkage * max(np.trace(covariance), 1e-3) / dimensions
        covariance[np.diag_indices(dimensions)] += ridge
        # LAPACK directly: NumPy's inverse works in float64 and takes five times as long.
        # One thread, or SciPy's idle threads spin against NumPy's and halve the speed.
        with _thread_pools().limit(limits=1, user_api="blas"):
            self.whitener_ = np.ascontiguousarray(lapack.strtri(lapack.spotrf(covariance)[0])[0])
        self.precision_ = self.whitener_ @ self.whitener_.T * np.float32((1 + shrinkage) ** 0.5)

    def refit_means(self) -> None:
        counts = self.counts[:, None]
        means = (self.sums_ + self.shown_sums - counts * self.mean_) / (counts + PRIOR_COUNT)
        self.weights_ = means @ self.precision_
        self.offsets_ = -np.einsum("cd,cd->c", self.weights_, means / 2 + self.mean_)

    def logits(self, features: np.ndarray) -> np.ndarray:
        """(B, C); all zero until there is something to learn from."""
        return features @ self.weights_.T + self.offsets_

    def self_support(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """How much each image, if wholly learned under its label, raises its own logit there."""
        centred = features - self.mean_
        reach = np.einsum("bd,bd->b", centred @ self.precision_, centred)
        count = self.counts[labels] + PRIOR_COUNT
        return reach / count * (1 - 0.5 / count)
