"""RanDumb (Prabhu et al., NeurIPS 2024): a Mahalanobis classifier on random Fourier features.

As in CaMiT, the covariance is the total one, not the one within classes, shrunk by OAS.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .base import CHUNK, Classifier, add_by_class
from .gram import Gram


@dataclass(kw_only=True)
class RanDumb(Classifier):
    """The nearest class mean under one covariance, in a wide random embedding.

    Args:
        width: The number of Fourier features. Memory grows with its square.
        gamma: Of the RBF kernel. By default 1/(D × the variance of the first year's entries).
        device: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
        seed: Of the features.

    Examples:
        >>> model = RanDumb(width=500).partial_fit([[1.0, 0.0], [0.0, 1.0]], ["911", "Macan"])
        >>> model.predict([[0.9, 0.2]]).tolist()
        ['911']
    """

    width: int = 10_000
    gamma: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sums_: Tensor | None = None
        self.counts_: Tensor | None = None

    def features(self, x: Tensor) -> Tensor:
        """(N, width)."""
        return torch.addmm(self.phase_, x, self.projection_).cos_().mul_((2 / self.width) ** 0.5)

    def _learn(self, x: Tensor, y: Tensor) -> None:
        if self.sums_ is None:
            generator = torch.Generator().manual_seed(self.seed)
            gamma = self.gamma or 1 / (x.shape[1] * float(x.var(correction=0)) or 1)
            weights = torch.randn(x.shape[1], self.width, generator=generator) * (2 * gamma) ** 0.5
            phase = torch.rand(self.width, generator=generator) * 2 * math.pi
            self.projection_: Tensor = weights.to(x.device)
            self.phase_: Tensor = phase.to(x.device)
            # Sums are taken about a rough mean, so that centring them later loses no digits.
            self.origin_ = self.features(x[:CHUNK]).mean(0)
            self.gram_ = Gram(self.width, x)
        for rows, labels in zip(x.split(CHUNK), y.split(CHUNK), strict=True):
            phi = self.features(rows) - self.origin_
            self.gram_.add(phi, labels)
            self.sums_ = add_by_class(self.sums_, phi, labels, len(self.classes_))
        self.counts_ = add_by_class(self.counts_, torch.ones_like(y), y, len(self.classes_))
        assert self.sums_ is not None
        self._solve(self.sums_, self.counts_)

    def _solve(self, sums: Tensor, counts: Tensor) -> None:
        """Linear scores φ·w − μ·w/2 with Σ·w = μ, which rank classes as the distances do."""
        n = self.gram_.count
        width = self.width
        mean = sums.sum(0) / n  # (W,)
        means = sums / counts[:, None]  # (C, W)

        # OAS's shrinkage ρ, from the mean of Σ's diagonal and the mean of its squared entries.
        square = float(mean @ mean)
        trace = (self.gram_.trace() / n - square) / width
        entries = self.gram_.squared_norm() / n**2 - 2 * self.gram_.along(mean) / n + square**2
        entries /= width**2
        divisor = (n + 1) * (entries - trace**2 / width)
        rho = min(1.0, (entries + trace**2) / divisor) if divisor > 0 else 1.0
        # The shrunk Σ is a multiple of Hᵀ·H + shift·I − n·m·mᵀ; Sherman-Morrison takes m off.
        solved = self.gram_.solve(n * rho * trace / (1 - rho), sums) if rho < 1 else None
        if solved is None:
            weights = means.T
        else:
            to_means = solved.double() / counts  # (W, C)
            to_mean = solved.double().sum(1) / n  # (W,)
            correction = torch.outer(to_mean, mean @ to_means) * n / (1 - n * mean @ to_mean)
            weights = to_means + correction
        self.weights_ = weights.float()
        self.offsets_ = (-(means * weights.T).sum(1) / 2).float()

    def _score(self, x: Tensor) -> Tensor:
        return torch.addmm(self.offsets_, self.features(x).sub_(self.origin_), self.weights_)

    @property
    def n_parameters(self) -> int:
        return self.width * (self.width + len(self.classes_))
