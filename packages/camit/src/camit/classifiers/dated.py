"""The kernel classifier as it is deployed: it dates a photo, says how unfamiliar it is, and can be
told that a row it has learned had another label."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from .base import CHUNK
from .kernel_ridge import KernelRidge, kernel

_EPOCH = 2000  # years are counted from here, to keep their digits in float32
_VALUES = 2  # each class regresses its indicator, and that times the year
SAME_ROW = 0.9995  # the cosine of one photo's embeddings from two devices or precisions
_STORED_PRIORITIES = "tickets_"  # their name in the model's file
_PLAIN = ("classes_", "dimensions_", "count_", "years_")
_TENSORS = (
    "anchors_",
    "anchor_labels_",
    "anchor_values_",
    "priorities_",
    "centre_",
    "metric_",
    "factor_",
    "gram_",
    "sums_",
)


class Reading(NamedTuple):
    """Class scores (N, C), the year (N,), and some signs (N, K) that a photo is unfamiliar."""

    scores: np.ndarray
    year: np.ndarray
    novelty: np.ndarray


class Dated(NamedTuple):
    """Labels (N,) and years (N,). An empty label says that a row is of no class."""

    labels: np.ndarray
    years: np.ndarray


@dataclass(kw_only=True)
class DatedKernelRidge(KernelRidge):
    """The year is regressed about its class's mean, from the same sums as the class."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.years_: list[list[int]] = []  # for each class: count, sum, first and last

    def learn(self, X: np.ndarray, labels: np.ndarray, years: np.ndarray) -> None:
        self._years = years
        self.partial_fit(X, labels)
        self._tally(Dated(labels, years), +1)

    def relabel(self, X: np.ndarray, before: Dated, after: Dated) -> None:
        """Change the labels of rows that are learned. A class that is left with none goes."""
        self.classes_ += sorted(set(after.labels.tolist()) - {"", *self.classes_})
        self.sums_ = pad(self.sums_, (0, _VALUES * len(self.classes_) - self.sums_.shape[1]))
        unit = normalize(self.as_tensor(X))
        old_y, old_values = self._coded(before, unit.device)
        new_y, new_values = self._coded(after, unit.device)
        for rows in torch.arange(len(unit)).split(CHUNK):
            change = self._targets(new_y[rows], new_values[rows])
            change -= self._targets(old_y[rows], old_values[rows])
            self.sums_ += self.basis(unit[rows]).T @ change
        for row, vector in enumerate(unit):
            same = (self.anchors_ @ vector > SAME_ROW) & (
                self.anchor_values_ == old_values[row]
            ).all(1)
            if old_values[row].any():
                same &= self.anchor_labels_ == old_y[row]
            anchor = same.nonzero()[:1, 0]
            self.anchor_labels_[anchor] = new_y[row]
            self.anchor_values_[anchor] = new_values[row]
        self._tally(after, +1)
        self._tally(before, -1)
        self._drop_empty_classes()
        self._solve()

    def anchors_like(self, X: np.ndarray) -> Dated:
        """The label and year of the anchor that each row is, or an empty label if it is none."""
        nearest = [(x @ self.anchors_.T).max(1) for x in normalize(self.as_tensor(X)).split(CHUNK)]
        cosine, anchor = (torch.cat(column) for column in zip(*nearest, strict=True))
        labels = np.array(self.classes_)[self.anchor_labels_[anchor].cpu().numpy()]
        years = self.anchor_values_[anchor, 1].cpu().numpy().round().astype(int) + _EPOCH
        return Dated(np.where(cosine.cpu().numpy() > SAME_ROW, labels, ""), years)

    def read(self, X: np.ndarray) -> Reading:
        parts = [self.read_tensor(x) for x in self.as_tensor(X).split(CHUNK)]
        return Reading(*(torch.cat(column).cpu().numpy() for column in zip(*parts, strict=True)))

    def read_tensor(
        self, x: Tensor, precision: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """A `Reading` as tensors. With `precision` it solves no system, which ONNX cannot do."""
        placed = self._place(normalize(x))
        columns = kernel(placed, self._placed_anchors)
        shares, dated = (columns @ self.weights_[:, :, value] for value in range(_VALUES))
        scores = shares * self.gains_
        best = scores.argmax(1)

        count, total, first, last = x.new_tensor(self.years_, dtype=torch.float64).T
        mean_year = (total / count - _EPOCH).float()
        year = _EPOCH + (mean_year[best] + dated.sum(1) - shares @ mean_year).double()

        # The Gaussian process's variance: what the anchors cannot express, and what few rows fix.
        if precision is None:
            phi = self._whiten(columns)
            variance = 1 - phi.square().sum(1) + self.ridge * self._leverage(phi)
        else:
            variance = 1 - (columns @ precision * columns).sum(1)
        is_best = best[:, None] == torch.arange(len(self.classes_), device=x.device)
        signs = [(shares - is_best.float()).norm(dim=1), variance.clamp(1e-6).log()]
        if self.metric_ is not None:  # without it, the nearest mean goes by the viewpoint
            signs.append(-(placed @ self._class_means.T).amax(1))
        return scores, year.clamp(first[best], last[best]), torch.stack(signs, 1)

    def scores_without(self, X: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The scores (N, C) that each learned row would get, had it alone not been learned.

        Ridge regression gives them in closed form, from each row's leverage.
        """
        leverage, fitted = [], []
        for x in self.as_tensor(X).split(CHUNK):
            columns = self._columns(x)
            leverage.append(self._leverage(self._whiten(columns)))
            fitted.append(columns @ self.weights_[:, :, 0])
        # No learned row can have more, though one that is kept only in the sums may seem to.
        own_weight = torch.cat(leverage).clamp(max=1 / (1 + self.ridge)).cpu().numpy()[:, None]
        own = labels[:, None] == np.array(self.classes_)
        shares = (torch.cat(fitted).cpu().numpy() - own_weight * own) / (1 - own_weight)
        return shares * self.gains_.cpu().numpy()

    def placed(self, X: np.ndarray) -> np.ndarray:
        """Unit vectors (N, D) in the kernel's metric, which damps what varies within a class."""
        return self._place(normalize(self.as_tensor(X))).cpu().numpy()

    def placed_anchors(self) -> tuple[np.ndarray, np.ndarray]:
        """The anchors that are of a class, in the kernel's metric, and their class indices."""
        kept = self.anchor_values_[:, 0] > 0
        return self._placed_anchors[kept].cpu().numpy(), self.anchor_labels_[kept].cpu().numpy()

    def precision(self) -> Tensor:
        """Q (m, m), for which 1 − kᵀQk is the variance of a photo with the kernel columns k."""
        identity = torch.eye(len(self.factor_), dtype=torch.float64)
        whiten = torch.linalg.solve_triangular(self.factor_.cpu().double(), identity, upper=False)
        spread = torch.linalg.solve_triangular(self._system.cpu().double(), whiten, upper=False)
        return (whiten.T @ whiten - self.ridge * spread.T @ spread).float()

    def state_dict(self) -> dict[str, Any]:
        tensors = {name: getattr(self, name) for name in _TENSORS}
        arrays = {name: value.cpu().numpy() for name, value in tensors.items() if value is not None}
        arrays[_STORED_PRIORITIES] = arrays.pop("priorities_")
        return {**{name: getattr(self, name) for name in _PLAIN}, **arrays}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        device = self.as_tensor(state["anchors_"]).device
        for key, value in state.items():
            name = "priorities_" if key == _STORED_PRIORITIES else key
            setattr(self, name, torch.tensor(value, device=device) if name in _TENSORS else value)
        self._placed_anchors = self._place(self.anchors_)
        self._solve()

    def _values(self, count: int) -> Tensor:
        return _with_ones(self._years)

    def _coded(self, rows: Dated, device: torch.device) -> tuple[Tensor, Tensor]:
        """Class indices (N,) and values (N, 2). A row of no class has values of 0."""
        index = {name: i for i, name in enumerate(self.classes_)}
        y = torch.tensor([index.get(label, 0) for label in rows.labels.tolist()])
        values = _with_ones(rows.years) * torch.from_numpy(rows.labels != "")[:, None]
        return y.to(device), values.to(device)

    def _tally(self, rows: Dated, sign: int) -> None:
        for i, name in enumerate(self.classes_):
            years = rows.years[rows.labels == name].tolist()
            if not years:
                continue
            if i == len(self.years_):
                self.years_.append([0, 0, years[0], years[0]])
            count, total, first, last = self.years_[i]
            self.years_[i] = [
                count + sign * len(years),
                total + sign * sum(years),
                min(first, *years),
                max(last, *years),
            ]

    def _drop_empty_classes(self) -> None:
        kept = [i for i, (count, *_) in enumerate(self.years_) if count > 0]
        renumbered = self.anchor_labels_.new_zeros(len(self.classes_))
        renumbered[kept] = torch.arange(len(kept), device=renumbered.device)
        self.anchor_labels_ = renumbered[self.anchor_labels_]
        self.sums_ = self.sums_.unflatten(1, (-1, _VALUES))[:, kept].flatten(1)
        self.classes_ = [self.classes_[i] for i in kept]
        self.years_ = [self.years_[i] for i in kept]

    def _leverage(self, phi: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self._system, phi.T, upper=False).square().sum(0)

    def _solve(self) -> None:
        super()._solve()
        self._class_means = normalize(self._members().T @ self._placed_anchors)  # (C, D)


def _with_ones(years: np.ndarray) -> Tensor:
    return torch.tensor(np.c_[np.ones(len(years)), years - _EPOCH]).float()
