"""RanPAC (McDonnell et al., NeurIPS 2023): ridge regression on wide random ReLU features.

The appendix leaves the ReLU out, but the authors' code has it, and without it this would be linear
ridge. That code also scores by the cosine of h to each class's weights, where the appendix has the
plain hᵀB. With many small classes the cosine is worth about ten points.
"""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .base import CHUNK, Classifier, add_by_class
from .gram import Gram

_POWERS = range(-8, 9)  # of ten, for λ, as in the authors' code
_FITTED_SHARE = 0.8  # the rest of a year's rows choose λ
_WORTH_A_STEP = 0.999  # a smaller gain is rounding, on the plateau of tiny λ


@dataclass(kw_only=True)
class RanPAC(Classifier):
    """With `ridge` at None, λ is the power of ten that best predicts a fifth of the latest year.

    The fit behind that choice has all earlier years too, so λ suits the matrix that it is used on.

    Args:
        width: The number of random features. Memory grows with its square.
        ridge: λ, if it is not to be chosen.
        cosine: Score as the authors' code does. False gives the appendix's plain scores.
        device: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
        seed: Of the features, and of the fifth that chooses λ.

    Examples:
        >>> model = RanPAC(width=500).partial_fit([[1.0, 0.0], [0.0, 1.0]], ["911", "Macan"])
        >>> model.predict([[0.9, 0.2]]).tolist()
        ['911']
    """

    width: int = 10_000
    ridge: float | None = None
    cosine: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.sums_: Tensor | None = None
        self.ridge_ = self.ridge or 0.0
        self._generator = torch.Generator().manual_seed(self.seed)

    def features(self, x: Tensor) -> Tensor:
        """(N, width)."""
        return (x @ self.projection_).relu_()

    def _learn(self, x: Tensor, y: Tensor) -> None:
        if self.sums_ is None:
            shape = x.shape[1], self.width
            self.projection_: Tensor = torch.randn(shape, generator=self._generator).to(x.device)
            self.gram_ = Gram(self.width, x)
        order = torch.randperm(len(x), generator=self._generator).to(x.device)
        cut = len(x) if self.ridge else math.ceil(_FITTED_SHARE * len(x))
        self._add(x, y, order[:cut])
        if not self.ridge:
            self.ridge_ = self._choose_ridge(x[order[cut:]], y[order[cut:]])
            self._add(x, y, order[cut:])
        # Too small a λ is lost in the rounding of the matrix.
        while (weights := self._solve(self.ridge_)) is None:
            self.ridge_ *= 10
        self.weights_ = weights

    def _add(self, x: Tensor, y: Tensor, rows: Tensor) -> None:
        for part in rows.split(CHUNK):
            h = self.features(x[part])
            self.gram_.add(h, y[part])
            self.sums_ = add_by_class(self.sums_, h, y[part], len(self.classes_))

    def _solve(self, ridge: float) -> Tensor | None:
        assert self.sums_ is not None
        return self.gram_.solve(ridge, self.sums_)

    def _choose_ridge(self, x: Tensor, y: Tensor) -> float:
        """Walk downhill from last year's λ: three factorisations, where a full search takes 17."""
        guess = self.ridge_ or max(self.gram_.trace() / self.gram_.count / 100, 1e-8)
        power = min(round(math.log10(guess)), _POWERS[-1])
        targets = torch.nn.functional.one_hot(y, len(self.classes_))

        @cache
        def error(power: int) -> float:
            weights = self._solve(10.0**power) if power in _POWERS else None
            if weights is None:
                return math.inf
            scores = torch.cat([self.features(part) @ weights for part in x.split(CHUNK)])
            return float((scores - targets).square().sum())

        for step in (1, -1) if len(x) else ():
            while error(power + step) < _WORTH_A_STEP * error(power):
                power += step
        return 10.0**power

    def _score(self, x: Tensor) -> Tensor:
        if self.cosine:
            return normalize(self.features(x)) @ normalize(self.weights_, dim=0, eps=1e-30)
        return self.features(x) @ self.weights_

    @property
    def n_parameters(self) -> int:
        return self.width * (self.width + len(self.classes_))
