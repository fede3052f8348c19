"""The Nyström map of a product-state kernel on k-means anchors (the paper's equation 4)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.cluster import MiniBatchKMeans
from sklearn.utils.validation import check_is_fitted, validate_data

from .._shared.errors import InputError
from .kernels import Kernel, gram


def choose_anchors(X: np.ndarray, count: int, seed: int | None) -> np.ndarray:
    """`count` k-means centres, or the distinct rows if there are no more than that."""
    distinct = np.unique(X, axis=0)
    if len(distinct) <= count:
        return distinct
    return MiniBatchKMeans(count, n_init=1, random_state=seed).fit(X).cluster_centers_


def nystroem_features(angles: np.ndarray, anchors: np.ndarray, kernel: Kernel) -> np.ndarray:
    """Features Φ (n, m) with ΦΦᵀ = K_XZ·K_ZZ⁻¹·K_XZᵀ. Null directions of K_ZZ are dropped."""
    values, vectors = np.linalg.eigh(gram(anchors, anchors, kernel))
    inverse_root = np.where(values > 1e-9 * values[-1], 1 / np.sqrt(values.clip(1e-300)), 0)
    return gram(angles, anchors, kernel) @ ((vectors * inverse_root) @ vectors.T)


class QuantumNystroem(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Features whose dot products approximate a product-state kernel.

    Standardise the input first: angles wrap around at 2π.

    Args:
        kernel: The axis of rotation, ``x``, ``y`` or ``z``, or ``rbf`` for the classical kernel.
        n_anchors: The number of anchors, and so of features.
        phi: The factor from feature to angle; one for all features or one for each.
        random_state: Seed of k-means.

    >>> X = np.random.default_rng(0).normal(size=(100, 4))
    >>> QuantumNystroem(random_state=0).fit_transform(X).shape
    (100, 16)
    """

    def __init__(
        self,
        *,
        kernel: Kernel = "y",
        n_anchors: int = 16,
        phi: ArrayLike = 1.0,
        random_state: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.n_anchors = n_anchors
        self.phi = phi
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Choose the anchors.

        Args:
            X: Rows (n, d).
            y: Not used.

        Returns:
            This transformer.
        """
        rows = validate_data(self, X, dtype=float)
        if np.size(self.phi) not in (1, rows.shape[1]):
            raise InputError(f"phi needs one value, or one for each of {rows.shape[1]} features.")
        self.anchors_ = choose_anchors(rows, self.n_anchors, self.random_state)
        self._n_features_out = len(self.anchors_)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Map rows to features.

        Args:
            X: Rows (n, d).

        Returns:
            Features (n, anchors).
        """
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=float, reset=False)
        phi = np.asarray(self.phi)
        return nystroem_features(rows * phi, self.anchors_ * phi, self.kernel)
