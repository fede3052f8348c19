"""The four operations that take the time, on the CPU with Numba and BLAS.

A row's state is the cosines and sines of its half angles. Many rows are kept as (2, q, n), so that
the loop over rows is contiguous.
"""

import math
from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from scipy.linalg import blas, lapack
from threadpoolctl import ThreadpoolController

from .compiled import compiled

MAX_SCALES = 5  # a loop of fixed length is unrolled, so that the one around it is vectorised
_thread_pools = cache(ThreadpoolController)


def one_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. On matrices this small, more threads only slow a busy machine."""
    return _thread_pools().limit(limits=1, user_api="blas")


@compiled()
def fill_states(values: np.ndarray, phi: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to what `states` returns."""
    for j in range(len(phi)):
        for i in range(len(values)):
            half = values[i, j] * phi[j] / 2
            out[0, j, i] = math.cos(half)
            out[1, j, i] = math.sin(half)


def states(values: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """Return the states (2, q, n) of rows (n, q) whose angles are `values` times `phi`."""
    out = np.empty((2, len(phi), len(values)))
    fill_states(values, phi, out)
    return out


@compiled(fastmath=True)
def fill_fidelity(a: np.ndarray, b: np.ndarray, count: int, scales: int, out: np.ndarray) -> None:
    """Set the first `count` columns of `out` as `Backend.kernel` describes."""
    qubits = a.shape[1]
    for i in range(a.shape[2]):
        power = out[i]
        for k in range(count):
            power[k] = 1.0
        for j in range(0, qubits, 2):  # two qubits at a time halve the traffic to `power`
            cos, sin = a[0, j, i], a[1, j, i]
            if j + 1 == qubits:
                for k in range(count):
                    power[k] *= cos * b[0, j, k] + sin * b[1, j, k]
                break
            next_cos, next_sin = a[0, j + 1, i], a[1, j + 1, i]
            for k in range(count):
                overlap = cos * b[0, j, k] + sin * b[1, j, k]
                power[k] *= overlap * (next_cos * b[0, j + 1, k] + next_sin * b[1, j + 1, k])
        for k in range(count):
            total = term = power[k] * power[k]
            for scale in range(1, MAX_SCALES):
                term = max(term, 1e-20)  # subnormal numbers are very slow
                term = (term * term) * (term * term)
                total += term * (scale < scales)
            power[k] = total / scales


class Backend:
    """Every backend takes and returns NumPy arrays, so the model's state stays on the CPU."""

    def kernel(self, a: np.ndarray, b: np.ndarray, count: int, scales: int) -> np.ndarray:
        """Return the mean (n, count) of F, F⁴, F¹⁶, ... between `a` and the first `count` of `b`.

        A power of the fidelity F is the fidelity of that many copies of the state.
        """
        out = np.empty((a.shape[2], count))
        fill_fidelity(np.ascontiguousarray(a), b, count, scales, out)
        return out

    def add_gram(self, total: np.ndarray, keep: float, rows: np.ndarray, sign: float = 1) -> None:
        """Set the lower triangle of `total` to keep·total + sign·rowsᵀ·rows, in place."""
        if rows.size:
            blas.dsyrk(sign, rows.T, keep, total.T, lower=False, overwrite_c=True)

    def cholesky(self, matrix: np.ndarray) -> np.ndarray:
        """Return the lower Cholesky factor. Only the lower triangle is read, and overwritten."""
        # LAPACK reads a C array as its transpose, which saves two copies.
        upper, failed = lapack.dpotrf(matrix.T, lower=False, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("A kernel matrix is not positive definite.")
        return upper.T

    def solve_rows(self, lower: np.ndarray, rows: np.ndarray, *, back: bool = False) -> np.ndarray:
        """Return L⁻¹, or with `back` L⁻ᵀ, times each of `rows` (b, n). L starts `lower`."""
        n = rows.shape[1]
        if not n:
            return rows
        factor = np.ascontiguousarray(lower[:n, :n]).T
        return blas.dtrsm(1.0, factor, rows.T, lower=False, trans_a=not back).T
