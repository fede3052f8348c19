"""FeCAM (Goswami et al., NeurIPS 2023): the least Mahalanobis distance, one covariance a class.

The appendix gives no regulariser. This follows the authors' code: unit features, the mean variance
added to the diagonal, correlations in place of covariances, and no Tukey transform.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .base import Classifier


@dataclass(kw_only=True)
class FeCAM(Classifier):
    """A class with one sample has no spread, and falls back to the Euclidean distance."""

    def __post_init__(self) -> None:
        super().__post_init__()
        # For each class: its count, its mean (D,), and the mean of x·xᵀ (D, D).
        self.moments_: dict[int, tuple[int, Tensor, Tensor]] = {}
        self._factors: dict[int, Tensor] = {}

    def _learn(self, x: Tensor, y: Tensor) -> None:
        for label in y.unique().tolist():
            rows = normalize(x[y == label]).double()
            count, mean, second = self.moments_.get(label, (0, 0, 0))
            total = count + len(rows)
            mean, second = count * mean + rows.sum(0), count * second + rows.T @ rows
            self.moments_[label] = total, mean / total, second / total
            self._factors.pop(label, None)

    def _factor(self, label: int) -> Tensor:
        """The Cholesky factor of a class's shrunk correlation matrix; kept until it changes."""
        if label not in self._factors:
            _, mean, second = self.moments_[label]
            covariance = torch.addr(second, mean, mean, alpha=-1).float()
            variance = float(covariance.diagonal().mean())
            covariance.diagonal().add_(variance if variance > 1e-14 else 1)
            scale = covariance.diagonal().rsqrt()
            self._factors[label] = torch.linalg.cholesky(
                covariance.mul_(scale).mul_(scale[:, None])
            )
        return self._factors[label]

    def _score(self, x: Tensor) -> Tensor:
        x, scores = normalize(x), []
        for label in range(len(self.classes_)):
            apart = (x - self.moments_[label][1].float()).T
            # A triangular solve is half the work of a product with the inverse.
            white = torch.linalg.solve_triangular(self._factor(label), apart, upper=False)
            scores.append(-torch.linalg.vector_norm(white, dim=0).square())
        return torch.stack(scores, 1)

    @property
    def n_parameters(self) -> int:
        return len(self.classes_) * self.dimensions_ * (self.dimensions_ + 1)
