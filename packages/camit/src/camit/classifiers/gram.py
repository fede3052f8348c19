"""The second moments of wide random features, held in whichever form is smaller."""

import torch
from torch import Tensor

_BLOCK = 1024


def add_lower(total: Tensor, rows: Tensor) -> None:
    """Add rowsᵀ·rows to the lower blocks of `total`, which is half the work of the whole."""
    for start in range(0, rows.shape[1], _BLOCK):
        stop = start + _BLOCK
        total[start:stop, :stop] += rows[:, start:stop].T @ rows[:, :stop]


def solve_shifted(lower: Tensor, shift: float, right: Tensor) -> Tensor | None:
    """(A + shift·I)⁻¹·right from A's lower triangle, or None if that is not positive definite."""
    shifted = lower.clone()
    shifted.diagonal().add_(shift)
    # In place: the upper triangle of the transpose is laid out as LAPACK wants it.
    info = shifted.new_empty((), dtype=torch.int32)
    upper, _ = torch.linalg.cholesky_ex(shifted.T, upper=True, out=(shifted.T, info))
    if info:
        return None
    half = torch.linalg.solve_triangular(upper.T, right, upper=False)
    return torch.linalg.solve_triangular(upper, half, upper=True)


class Gram:
    """Ridge regression of one-hot labels on features (N, W) that come in batches.

    While N ≤ W it keeps the rows H and works with H·Hᵀ (N, N). After that it keeps only Hᵀ·H
    (W, W), so its size is bounded either way.
    """

    def __init__(self, width: int, like: Tensor) -> None:
        self.rows: Tensor | None = like.new_zeros(0, width)
        self.labels = like.new_zeros(0, dtype=torch.long)
        self.matrix = like.new_zeros(0, 0)
        self.count = 0

    def add(self, rows: Tensor, labels: Tensor) -> None:
        self.count += len(rows)
        if self.rows is not None and self.count > rows.shape[1]:
            self.matrix = rows.new_zeros(rows.shape[1], rows.shape[1])
            add_lower(self.matrix, self.rows)
            self.rows = None
        if self.rows is None:
            add_lower(self.matrix, rows)
            return
        old = len(self.rows)
        self.rows = torch.cat([self.rows, rows])
        self.labels = torch.cat([self.labels, labels])
        self.matrix = torch.nn.functional.pad(self.matrix, (0, len(rows), 0, len(rows)))
        self.matrix[old:] = rows @ self.rows.T

    def solve(self, shift: float, sums: Tensor) -> Tensor | None:
        """(Hᵀ·H + shift·I)⁻¹·Hᵀ·Y (W, C), given the classes' sums Yᵀ·H (C, W)."""
        if self.rows is None:
            return solve_shifted(self.matrix, shift, sums.T.float())
        targets = torch.nn.functional.one_hot(self.labels, len(sums)).float()
        dual = solve_shifted(self.matrix, shift, targets)
        return None if dual is None else self.rows.T @ dual

    def trace(self) -> float:
        return float(self.matrix.diagonal().double().sum())

    def squared_norm(self) -> float:
        """The sum of the squared entries of Hᵀ·H, which H·Hᵀ shares."""
        blocks = enumerate(self.matrix.split(_BLOCK))
        below = sum(float(b.tril(i * _BLOCK - 1).double().square().sum()) for i, b in blocks)
        return 2 * below + float(self.matrix.diagonal().double().square().sum())

    def along(self, direction: Tensor) -> float:
        """vᵀ·Hᵀ·H·v."""
        v = direction.float()
        if self.rows is not None:
            return float((self.rows @ v).double().square().sum())
        blocks = enumerate(self.matrix.split(_BLOCK))
        below = torch.cat([block.tril(i * _BLOCK - 1) @ v for i, block in blocks])
        return float(v.double() @ (2 * below + self.matrix.diagonal() * v).double())
