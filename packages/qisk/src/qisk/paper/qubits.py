"""Brings any table to the paper's four qubits."""

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

QUBITS = 4


class Standardiser:
    """Fills gaps with the median of the rows it was made from, and standardises."""

    def __init__(self, X: np.ndarray) -> None:
        self._median = SimpleImputer(strategy="median", keep_empty_features=True).fit(X).statistics_
        scaler = StandardScaler().fit(np.where(np.isnan(X), self._median, X))
        self._mean, self._scale = scaler.mean_, scaler.scale_

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return (np.where(np.isnan(X), self._median, X) - self._mean) / self._scale


class ToQubits:
    """Standardises, since angles wrap at 2π, then takes four principal components if need be.

    The paper pads fewer features with zeros, which changes no kernel.
    """

    def __init__(self, X: np.ndarray) -> None:
        self._standardise = Standardiser(X)
        self._axes = np.eye(X.shape[1])
        if X.shape[1] > QUBITS:
            self._axes = np.linalg.svd(self._standardise(X), full_matrices=False)[2][:QUBITS].T

    def __call__(self, X: np.ndarray) -> np.ndarray:
        reduced = self._standardise(X) @ self._axes
        return np.pad(reduced, ((0, 0), (0, QUBITS - reduced.shape[1])))
