"""Generated streams whose true concept is known. Each one's docstring gives all its settings."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..categories import one_hot

ROWS = 3000


@dataclass(frozen=True)
class Stream:
    """Rows (n, d) and class indices (n,) in time order.

    Attributes:
        concept: The labels before noise, if known. Their score is the ceiling.
        drifts: The rows at which the concept changes abruptly.
        about: The settings, in words.
        roles: Each column's kind, as in `core.heads`, unless all are numbers.
    """

    X: np.ndarray
    y: np.ndarray
    concept: np.ndarray | None = None
    drifts: tuple[int, ...] = ()
    about: str = ""
    roles: tuple[int, ...] = ()

    @property
    def numbers(self) -> np.ndarray:
        """The rows with their categories one-hot, for the methods that take numbers only."""
        return one_hot(self.X, self.roles, self.X) if self.roles else self.X


def _noisy(
    X: np.ndarray,
    concept: np.ndarray,
    noise: float,
    rng: np.random.Generator,
    drifts: range = range(0),
) -> Stream:
    labels = concept ^ (rng.random(len(X)) < noise)
    return Stream(X, labels.astype(int), concept.astype(int), tuple(drifts))


def sea(rows: int, rng: np.random.Generator) -> Stream:
    """3 features uniform on [0, 10]; x1 + x2 ≤ 8, 9, 7, 9.5 for 1,000 rows each; 10% noise."""
    X = rng.uniform(0, 10, (rows, 3))
    threshold = np.array([8, 9, 7, 9.5])[np.arange(rows) // 1000 % 4]
    return _noisy(X, X[:, 0] + X[:, 1] <= threshold, 0.10, rng, range(1000, rows, 1000))


def _plane(rng: np.random.Generator) -> np.ndarray:
    """Two orthonormal directions in 4 dimensions, (2, 4)."""
    return np.linalg.qr(rng.normal(size=(4, 2)))[0].T


def hyperplane(rows: int, rng: np.random.Generator) -> Stream:
    """4 features uniform on [−1, 1]; a plane through 0 that turns 6° every 100 rows; 5% noise."""
    X, angle = rng.uniform(-1, 1, (rows, 4)), np.radians(0.06 * np.arange(rows))
    normal = np.stack([np.cos(angle), np.sin(angle)], 1) @ _plane(rng)
    return _noisy(X, (X * normal).sum(1) > 0, 0.05, rng)


def reversal(rows: int, rng: np.random.Generator) -> Stream:
    """4 features uniform on [−1, 1]; a plane whose sides swap at rows 900, 1,900, ...; 5% noise."""
    X, swapped = rng.uniform(-1, 1, (rows, 4)), (np.arange(rows) + 100) // 1000 % 2 == 1
    return _noisy(X, (X @ _plane(rng)[0] > 0) ^ swapped, 0.05, rng, range(900, rows, 1000))


def recurring(rows: int, rng: np.random.Generator) -> Stream:
    """4 features uniform on [−1, 1]; two perpendicular planes, 600 rows each in turn; 5% noise."""
    X = rng.uniform(-1, 1, (rows, 4))
    normal = _plane(rng)[np.arange(rows) // 600 % 2]
    return _noisy(X, (X * normal).sum(1) > 0, 0.05, rng, range(600, rows, 600))


def covariate(rows: int, rng: np.random.Generator) -> Stream:
    """4 normal features, x1's mean −2, 0, 2 for 1,000 rows each; always x2 > sin x1; 5% noise."""
    X = rng.normal(size=(rows, 4))
    X[:, 0] += 2 * (np.arange(rows) // 1000 % 3 - 1)
    return _noisy(X, X[:, 1] > np.sin(X[:, 0]), 0.05, rng, range(1000, rows, 1000))


GENERATORS: dict[str, Callable[[int, np.random.Generator], Stream]] = {
    generator.__name__: generator for generator in (sea, hyperplane, reversal, recurring, covariate)
}


def generate(name: str, *, rows: int = ROWS, seed: int = 0) -> Stream:
    """One of `GENERATORS`.

    >>> generate("sea").drifts
    (1000, 2000)
    """
    stream = GENERATORS[name](rows, np.random.default_rng(seed))
    return replace(stream, about=GENERATORS[name].__doc__ or "")
