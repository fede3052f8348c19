"""The coordinates in which images are compared: principal components, whitened.

The linear algebra here is NumPy's. SciPy's has a thread pool of its own, and the two pools
compete: with both, a stream takes three times as long.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..maths import unit
from .constants import SETTINGS
from .maths import TINY

# Rows of a table of cosines that are held at once.
CHUNK = 512


@dataclass(frozen=True)
class Space:
    """Maps the joined views (N, width) to principal components (N, K).

    Attributes:
        gains: The weight of each dimension. It is the same within a view.
    """

    mean: np.ndarray
    gains: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(
        cls, x: np.ndarray, views: list[slice], guess: np.ndarray, examples: np.ndarray | None
    ) -> Self:
        """Weigh each view by how alike it shows the rows that `guess` (N, C) puts in one class.

        `examples` are of every class. They keep the centre away from a class that fills the stream.
        """
        # One more than the count, so that a lone row is not its own centre.
        mean = x.sum(0) / (len(x) + 1)
        if examples is not None:
            mean = (mean + examples.sum(0) / (len(examples) + 1)) / 2
        centred = x - mean
        gains = np.ones(x.shape[1], np.float32)
        for view in views if len(views) > 1 else ():
            deviation = np.sqrt(np.square(centred[:, view]).sum() / len(x) + TINY)
            gains[view] = _likeness_in_classes(centred[:, view] / deviation, guess) / deviation
        gains /= gains.max()
        centred *= gains
        return cls(mean, gains, np.ascontiguousarray(gains[:, None] * _principal_axes(centred)))

    def project(self, x: np.ndarray) -> np.ndarray:
        return (x - self.mean) @ self.axes


def _principal_axes(centred: np.ndarray) -> np.ndarray:
    """Orthonormal columns (width, K). Where the rows span too few, the rest are random."""

    def leading(square: np.ndarray) -> np.ndarray:
        return np.linalg.eigh(square)[1][:, ::-1][:, : SETTINGS.components]

    rows, width = centred.shape
    if rows >= width or width <= SETTINGS.components:
        return leading(centred.T @ centred)
    # With few rows, their products give the same axes far sooner.
    axes = np.random.default_rng(0).standard_normal((width, SETTINGS.components), np.float32)
    found = centred.T @ leading(centred @ centred.T)
    axes[:, : found.shape[1]] = found
    return np.linalg.qr(axes)[0]


def _likeness_in_classes(x: np.ndarray, guess: np.ndarray) -> float:
    """The mean product of two different rows of one class. With few such pairs it tends to 1."""
    own = np.square(guess).sum(1)
    products = np.square(guess.T @ x).sum() - own @ np.square(x).sum(1)
    pairs = np.square(guess.sum(0)).sum() - own.sum()
    return float((max(products, 0) + SETTINGS.prior_rows) / (pairs + SETTINGS.prior_rows))


def whitener(scatter: np.ndarray, rows: float) -> np.ndarray:
    """A map (K, K) that damps the directions of a `scatter` matrix, which so many `rows` gave."""
    width = len(scatter)
    covariance = scatter.astype(np.float64) * width / max(np.trace(scatter), 1e-3)
    covariance[np.diag_indices(width)] += SETTINGS.shrinkage + width / max(rows, 1)
    return np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)


def neighbour_whitener(points: np.ndarray) -> np.ndarray:
    """Damps what nearest neighbours differ by, such as pose and background."""
    directions = unit(points)
    some = slice(-SETTINGS.whitening_rows, None)
    nearest = Neighbours.find(directions[some], directions)
    steps = (points[some, None] - points[nearest.index])[nearest.cosine > 0]
    return whitener(steps.T @ steps, len(points))


def class_whitener(points: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Damps what the rows of one class differ by. `members` (N, C) are their weights there."""
    sums = members.T @ points
    between = (sums.T / members.sum(0).clip(TINY)) @ sums
    return whitener((points.T * members.sum(1)) @ points - between, members.sum())


class Neighbours(NamedTuple):
    """Each row's nearest others.

    Attributes:
        index: Where they are, (N, k).
        cosine: Their cosines, and 0 for a place that is not filled.
        weights: They fall fast below `close`, so that a photo with no likeness is judged alone.
        support: The weight of each row and its neighbours together, (N,).
    """

    index: np.ndarray  # type: ignore[assignment]
    cosine: np.ndarray
    weights: np.ndarray
    support: np.ndarray

    @classmethod
    def find(cls, rows: np.ndarray, among: np.ndarray) -> Self:
        """Both are unit vectors, and `rows` are the last of `among`."""
        count = min(SETTINGS.neighbours, len(among))
        index = np.zeros((len(rows), SETTINGS.neighbours), int)
        cosine = np.zeros(index.shape, np.float32)
        for start in range(0, len(rows), CHUNK):
            part = slice(start, start + CHUNK)
            cosines = rows[part] @ among.T
            own = np.arange(len(cosines))
            cosines[own, len(among) - len(rows) + start + own] = -1
            for rank in range(count):  # for so few, this is far faster than a partition
                index[part, rank] = nearest = cosines.argmax(1)
                cosine[part, rank] = cosines[own, nearest].clip(0)
                cosines[own, nearest] = -1
        weights = (cosine / SETTINGS.close).clip(0, 1) ** SETTINGS.close_power
        return cls(index, cosine, weights, 1 + weights.sum(1))

    def average(self, values: np.ndarray) -> np.ndarray:
        """The mean of each row's values and its neighbours'. `values` (M, T) are of `among`."""
        own = values[len(values) - len(self.index) :]
        others = (self.weights[:, None] @ values[self.index])[:, 0]
        return (own + others) / self.support[:, None]

    def smooth(self, values: np.ndarray) -> np.ndarray:
        """The same for one value a row, (N,), where these are the neighbours of all rows."""
        return (values + np.einsum("nk,nk->n", self.weights, values[self.index])) / self.support
