"""The backend's operations in torch, in float64, for a GPU."""

import numpy as np
import torch

from .._shared.errors import InputError
from .backend import Backend

# A group of four qubits has 16 amplitudes, so its overlaps are one matrix product.
_GROUP = 4


class TorchBackend(Backend):
    def __init__(self, device: str) -> None:
        index = device.partition(":")[2] or "0"
        if device != "cpu" and not (index.isdecimal() and int(index) < torch.cuda.device_count()):
            raise InputError(f"PyTorch finds no {device} device on this machine. Use cpu.")
        self.device = device

    def _put(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=self.device)

    def kernel(self, a: np.ndarray, b: np.ndarray, count: int, scales: int) -> np.ndarray:
        left, right = self._put(a), self._put(b[:, :, :count])
        overlap = left.new_ones((a.shape[2], count))
        for j in range(0, a.shape[1], _GROUP):
            overlap *= _amplitudes(left[:, j : j + _GROUP]).T @ _amplitudes(
                right[:, j : j + _GROUP]
            )
        powers = torch.stack([overlap ** (2 * 4**scale) for scale in range(scales)])
        return powers.mean(0).cpu().numpy()

    def add_gram(self, total: np.ndarray, keep: float, rows: np.ndarray, sign: float = 1) -> None:
        x = self._put(rows)
        total[:] = keep * total + sign * (x.T @ x).cpu().numpy()

    def cholesky(self, matrix: np.ndarray) -> np.ndarray:
        return torch.linalg.cholesky(self._put(matrix)).contiguous().cpu().numpy()

    def solve_rows(self, lower: np.ndarray, rows: np.ndarray, *, back: bool = False) -> np.ndarray:
        factor = self._put(lower[: rows.shape[1], : rows.shape[1]])
        solved = torch.linalg.solve_triangular(
            factor if back else factor.T, self._put(rows), upper=not back, left=False
        )
        return solved.contiguous().cpu().numpy()


def _amplitudes(qubits: torch.Tensor) -> torch.Tensor:
    """The tensor product (2^q, n) of q qubits' states (2, q, n)."""
    state = qubits[:, 0]
    for j in range(1, qubits.shape[1]):
        state = (state[:, None] * qubits[None, :, j]).flatten(0, 1)
    return state
