"""The kernel classifier with two more readings: a photo's year, and how unfamiliar it is."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .base import CHUNK
from .kernel_ridge import KernelRidge

_EPOCH = 2000  # years are counted from here, to keep their digits in float32
_TENSORS = (
    "anchors_",
    "anchor_labels_",
    "anchor_values_",
    "tickets_",
    "centre_",
    "factor_",
    "gram_",
    "sums_",
)


class Reading(NamedTuple):
    """Class scores (N, C), the year (N,), and two signs (N, 2) that a model is unfamiliar."""

    scores: np.ndarray
    year: np.ndarray
    strangeness: np.ndarray


@dataclass(kw_only=True)
class DatedKernelRidge(KernelRidge):
    """The year is regressed about its class's mean, from the same sums as the class."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.years_: list[list[int]] = []  # for each class: count, sum, first and last

    def learn(self, X: np.ndarray, labels: np.ndarray, years: np.ndarray) -> None:
        self._years = years
        self.partial_fit(X, labels)
        for i, name in enumerate(self.classes_):
            if len(own := years[labels == name].tolist()):
                if i == len(self.years_):
                    self.years_.append([0, 0, own[0], own[0]])
                count, total, first, last = self.years_[i]
                self.years_[i] = [
                    count + len(own),
                    total + sum(own),
                    min(first, min(own)),
                    max(last, max(own)),
                ]

    def _values(self, count: int) -> Tensor:
        return torch.tensor(np.c_[np.ones(count), self._years - _EPOCH]).float()

    def read(self, X: np.ndarray) -> Reading:
        parts = [self._read(x) for x in self._tensor(X).split(CHUNK)]
        return Reading(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def _read(self, x: Tensor) -> Reading:
        columns = self._columns(x)
        scores, dated = torch.einsum("nm,mct->tnc", columns, self.weights_).cpu().numpy()
        phi = self._whiten(columns)
        spread = torch.linalg.solve_triangular(self._system, phi.T, upper=False)
        # The Gaussian process's variance: what the anchors cannot express, and what few rows fix.
        variance = (1 - phi.square().sum(1) + self.ridge * spread.square().sum(0)).cpu().numpy()
        count, total, first, last = np.transpose(self.years_)
        best, mean = scores.argmax(1), total / count
        year = mean[best] + dated.sum(1) - scores @ (mean - _EPOCH)
        torn = np.linalg.norm(scores - (best[:, None] == np.arange(len(mean))), axis=1)
        strangeness = np.c_[torn, np.log(variance.clip(1e-6))]
        return Reading(scores, year.clip(first[best], last[best]), strangeness)

    def state_dict(self) -> dict[str, Any]:
        plain = {
            name: getattr(self, name) for name in ("classes_", "dimensions_", "count_", "years_")
        }
        return {**plain, **{name: getattr(self, name).cpu().numpy() for name in _TENSORS}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        device = self._tensor(state["anchors_"]).device
        for name, value in state.items():
            setattr(self, name, torch.tensor(value, device=device) if name in _TENSORS else value)
        self._solve()
