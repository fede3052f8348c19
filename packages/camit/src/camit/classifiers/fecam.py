"""FeCAM (Goswami et al., NeurIPS 2023): the least Mahalanobis distance, one covariance a class.

The appendix gives no regulariser. This follows the authors' code: unit features, the mean variance
added to the diagonal, correlations in place of covariances, and no Tukey transform.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .base import Classifier


class Spread:
    """One class's mean and covariance Σ: as its rows while they are few, then as their sums.

    With v the mean variance and s² = diag(Σ) + v, the distance of x is zᵀ·(Σ + v·I)⁻¹·z for
    z = s·(x − mean). A class with no spread has v = 1, which gives the Euclidean distance.
    """

    def __init__(self, like: Tensor) -> None:
        self.count = 0
        self.total = like.new_zeros(like.shape[1], dtype=torch.float64)
        self.rows = like[:0].clone()
        self.products: Tensor | None = None  # the sum of x·xᵀ, (D, D)
        self._distance: Callable[[Tensor], Tensor] | None = None

    def add(self, rows: Tensor) -> None:
        self.count += len(rows)
        self.total += rows.double().sum(0)
        self.rows = torch.cat([self.rows, rows])
        self._distance = None
        if 2 * self.count > rows.shape[1]:
            if self.products is None:
                self.products = self.total.new_zeros(rows.shape[1], rows.shape[1])
                # Reused every year: new ones would fragment the heap by a gigabyte.
                self._factor = self.products.float()
            self.products.addmm_(self.rows.double().T, self.rows.double())
            self.rows = rows[:0].clone()

    def distance(self, x: Tensor) -> Tensor:
        """Squared distances (N,) of unit rows."""
        if self._distance is None:
            self._distance = self._dual() if self.products is None else self._primal(self.products)
        return self._distance(x - (self.total / self.count).float())

    def _primal(self, products: Tensor) -> Callable[[Tensor], Tensor]:
        mean = self.total / self.count
        covariance = self._factor.copy_(
            torch.addr(products, mean, mean, beta=1 / self.count, alpha=-1)
        )
        covariance.diagonal().add_(_shrinkage(covariance.diagonal()))
        scale = covariance.diagonal().rsqrt()
        factor = covariance.copy_(
            torch.linalg.cholesky(covariance.mul_(scale).mul_(scale[:, None]))
        )
        # A triangular solve is half the work of a product with the inverse.
        return lambda apart: _squared(torch.linalg.solve_triangular(factor, apart.T, upper=False).T)

    def _dual(self) -> Callable[[Tensor], Tensor]:
        """By Woodbury's identity, with Σ = Aᵀ·A for the few centred rows A (n, D)."""
        a = (self.rows - self.total / self.count) / self.count**0.5
        variances = a.square().sum(0)
        v = _shrinkage(variances)
        inner = a @ a.T
        inner.diagonal().add_(v)
        basis = torch.linalg.solve_triangular(torch.linalg.cholesky(inner), a, upper=False).float()
        scale = ((variances + v) / v).sqrt().float()

        def distance(apart: Tensor) -> Tensor:
            z = apart.mul_(scale)
            return _squared(z) - _squared(z @ basis.T)

        return distance


def _shrinkage(variances: Tensor) -> float:
    return mean if (mean := float(variances.mean())) > 1e-14 else 1.0


def _squared(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=1).square()


@dataclass(kw_only=True)
class FeCAM(Classifier):
    """The class at the least Mahalanobis distance under its own shrunk correlations.

    Args:
        device: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
        seed: Unused, since nothing is random.

    Examples:
        >>> model = FeCAM().partial_fit([[1.0, 0.0], [0.0, 1.0]], ["911", "Macan"])
        >>> model.predict([[0.9, 0.2]]).tolist()
        ['911']
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self.spreads_: list[Spread] = []

    def _learn(self, x: Tensor, y: Tensor) -> None:
        self.spreads_ += [Spread(x) for _ in self.classes_[len(self.spreads_) :]]
        for label in y.unique().tolist():
            self.spreads_[label].add(normalize(x[y == label]))

    def _score(self, x: Tensor) -> Tensor:
        unit = normalize(x)
        return -torch.stack([spread.distance(unit) for spread in self.spreads_], 1)

    @property
    def n_parameters(self) -> int:
        return len(self.classes_) * self.dimensions_ * (self.dimensions_ + 1)
