"""Kernel ridge regression in a fixed budget, on centred unit embeddings. It is ours.

It keeps up to `budget` embeddings as anchors, and every row it has seen as sums in the anchors'
Nyström basis. When anchors or centre change, the sums are projected into the new basis. While all
rows fit the budget, it is exact kernel ridge regression.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from .base import CHUNK, Classifier

SHARPNESS = 2.0
JITTER = 1e-4


def kernel(a: Tensor, b: Tensor) -> Tensor:
    """exp(2(cos − 1)) between unit rows."""
    return (a @ b.T).sub_(1).mul_(SHARPNESS).exp_()


@dataclass(kw_only=True)
class KernelRidge(Classifier):
    """The default of ``camit fit``. Anchors are a random sample, shared evenly among classes."""

    budget: int = 4096
    ridge: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        self.count_ = 0

    def basis(self, x: Tensor) -> Tensor:
        """Features (N, m) whose dot products approximate the kernel."""
        return self._whiten(self._columns(x))

    def _columns(self, x: Tensor) -> Tensor:
        return kernel(self._place(normalize(x)), self._place(self.anchors_))

    def _place(self, unit: Tensor) -> Tensor:
        return normalize(unit - self.centre_)

    def _whiten(self, columns: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self.factor_.T, columns, upper=True, left=False)

    def _values(self, count: int) -> Tensor:
        """What each new row (N, T) counts toward its class. A subclass may regress more than 1."""
        return torch.ones(count, 1)

    def _learn(self, x: Tensor, y: Tensor) -> None:
        unit, values = normalize(x), self._values(len(x)).to(x.device)
        columns = len(self.classes_) * values.shape[1]
        if not self.count_:
            self.anchors_, self.anchor_labels_, self.centre_ = unit[:0], y[:0], 0 * unit[0]
            self.tickets_, self.anchor_values_ = x.new_zeros(0), values[:0]
            self.factor_, self.gram_, self.sums_ = (x.new_zeros(0, 0) for _ in range(3))
        old_anchors, old_labels, old_factor = self.anchors_, self.anchor_labels_, self.factor_
        old_values = self.anchor_values_
        all_kept = len(old_anchors) == self.count_
        self.count_ += len(x)
        # One more than the count, so that a lone first row is not its own centre.
        self.centre_ = self.centre_ + (unit - self.centre_).sum(0) / (self.count_ + 1)
        self._choose_anchors(unit, y, values)
        placed = self._place(self.anchors_)
        jitter = JITTER * torch.eye(len(placed), device=x.device)
        self.factor_ = torch.linalg.cholesky(kernel(placed, placed) + jitter)
        if all_kept:  # nothing need be projected
            unit, y = torch.cat([old_anchors, unit]), torch.cat([old_labels, y])
            values = torch.cat([old_values, values])
            self.gram_, self.sums_ = torch.zeros_like(jitter), x.new_zeros(len(placed), columns)
        else:
            change = torch.linalg.solve_triangular(old_factor, self.basis(old_anchors), upper=False)
            self.gram_ = change.T @ self.gram_ @ change
            self.sums_ = pad(change.T @ self.sums_, (0, columns - self.sums_.shape[1]))
        for rows in torch.arange(len(y)).split(CHUNK):
            phi = self.basis(unit[rows])
            targets = one_hot(y[rows], len(self.classes_))[:, :, None] * values[rows, None]
            self.gram_ += phi.T @ phi
            self.sums_ += phi.T @ targets.flatten(1)
        self._solve()

    def _solve(self) -> None:
        system = self.gram_.double()
        system.diagonal().add_(self.ridge)
        factor = torch.linalg.cholesky(system)
        weights = torch.cholesky_solve(self.sums_.double(), factor).float()
        weights = torch.linalg.solve_triangular(self.factor_.T, weights, upper=True)
        self._system, self.weights_ = factor.float(), weights.unflatten(1, (len(self.classes_), -1))

    def _choose_anchors(self, unit: Tensor, y: Tensor, values: Tensor) -> None:
        """Each row draws a ticket once; each class keeps its lowest, in turn with the others."""
        generator = torch.Generator().manual_seed(self.seed + self.count_)
        tickets = torch.cat([self.tickets_, torch.rand(len(y), generator=generator).to(y.device)])
        labels = torch.cat([self.anchor_labels_, y])
        order = (labels + tickets.double()).argsort()
        place = torch.arange(len(order), device=y.device)
        turn = place - torch.searchsorted(labels[order], labels[order])
        kept = order[turn.argsort(stable=True)[: self.budget]]
        self.anchors_ = torch.cat([self.anchors_, unit])[kept]
        self.anchor_values_ = torch.cat([self.anchor_values_, values])[kept]
        self.anchor_labels_, self.tickets_ = labels[kept], tickets[kept]

    def _score(self, x: Tensor) -> Tensor:
        return self._columns(x) @ self.weights_[:, :, 0]

    @property
    def n_parameters(self) -> int:
        m = len(self.anchors_) if self.count_ else 0
        return m * (m + self.dimensions_ + len(self.classes_))
