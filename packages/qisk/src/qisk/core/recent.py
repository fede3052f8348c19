"""The recent head: an exact Gaussian process on the long memory's latest errors.

Its kernel is the fidelity times a kernel of time. Each new row extends one Cholesky factor; see
`one_row`. At the end of an epoch, the oldest rows leave and the rest are factored again.
"""

from functools import cache

import numpy as np

from .backend import Backend
from .state import Stateful, widen

SCALES = 5  # powers of the fidelity up to F²⁵⁶, which sees only near copies of a row
NOISE = 0.03  # low, so that a near copy's label is taken almost as it is
# This share of the kernel decays exponentially with the distance of two rows in the stream.
TIME_SHARE = 0.4
TIME_SCALE = 30


@cache
def time_kernel(size: int) -> np.ndarray:
    """Return the kernel of time between any two of `size` successive rows."""
    apart = np.abs(np.arange(size)[:, None] - np.arange(size))
    return 1 - TIME_SHARE + TIME_SHARE * np.exp(-apart / TIME_SCALE)


class Recent(Stateful):
    """Holds `count_` rows: their states, kernel, its factor L, and L⁻¹·residuals."""

    def __init__(self, backend: Backend, capacity: int) -> None:
        self.backend = backend
        self.count_ = 0
        self.states_ = np.zeros((2, 0, capacity))
        self.kernel_ = np.zeros((capacity, capacity))
        self.factor_ = np.zeros((capacity, capacity))
        self.solved_ = np.zeros((capacity, 0))

    @property
    def capacity(self) -> int:
        return len(self.kernel_)

    def add_classes(self, classes: int) -> None:
        self.solved_ = widen(self.solved_, classes)

    def reset(self, states: np.ndarray, residuals: np.ndarray) -> None:
        """Hold these rows, with states (2, q, n), under a new encoding."""
        self.states_ = np.zeros((2, states.shape[1], self.capacity))
        self.count_ = n = len(residuals)
        self.states_[:, :, :n] = states
        kernel = self.backend.kernel(states, states, n, SCALES) * time_kernel(self.capacity)[:n, :n]
        np.fill_diagonal(kernel, 1 + NOISE)
        self.kernel_[:n, :n] = kernel
        self.keep(residuals)

    def keep(self, residuals: np.ndarray) -> None:
        """Keep the last rows, one for each of the new `residuals` (n, K), and factor them again."""
        n = len(residuals)
        old = slice(self.count_ - n, self.count_)
        kernel = self.kernel_[old, old].copy()
        self.states_[:, :, :n] = self.states_[:, :, old]
        self.kernel_[:n, :n] = kernel
        factor = self.backend.cholesky(kernel)
        self.factor_[:n, :n] = factor
        self.count_ = n
        self.solved_[:n] = self.backend.solve_rows(factor, residuals.T.copy()).T
