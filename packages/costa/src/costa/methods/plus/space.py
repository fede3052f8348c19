"""The two spaces in which costa-plus compares images: both views, joined and whitened.

Whitening damps what many images share, such as pose and background, and leaves what sets a few
apart. It also weighs the views: a direction counts by how little the stream varies along it.

To find neighbours, what differs between neighbours is damped. To tell classes apart, the known
images' whole variation is, as in a linear discriminant: neighbours share their viewpoint, and a
class does not.
"""

from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from ..._shared.errors import InputError, argument
from ...maths import unit
from ..base import Stateful
from ..parts.exemplars import COPY
from .memory import NEIGHBOURS

# The ridge on a covariance, in mean variances. More is added while images are few.
SHRINKAGE = 1.0
# So many images' neighbours are enough for their covariance, and so many for a mean length.
_SAMPLE = 1024
_LENGTHS = 128
_thread_pools = cache(ThreadpoolController)


def join(features: np.ndarray, appearance: np.ndarray | None, width: int) -> np.ndarray:
    """Both views side by side, (N, D + E), each at unit length. `width` is E."""
    features = unit(features.astype(np.float32))
    if not width:
        return features
    if appearance is None or appearance.shape[1] != width:
        raise InputError(
            f"The classes were learned with a second view of {width} dimensions, which these "
            f"images lack. Give the same {argument('appearance')}."
        )
    return np.hstack([features, unit(appearance.astype(np.float32))])


class Space(Stateful):
    """Maps joined views (N, D + E) to whitened unit vectors of the same shape."""

    def __init__(self, dimensions: int, appearance_width: int) -> None:
        width = dimensions + appearance_width
        self.views = [slice(0, dimensions), slice(dimensions, width)]
        self.mean_ = np.zeros(width, np.float32)
        self.whitener_ = np.eye(width, dtype=np.float32)
        self.length_ = 1.0

    def fit(self, joined: np.ndarray, groups: np.ndarray, *, local: bool) -> None:
        """Fit to images, each with its likely class. `local` damps what neighbours differ by."""
        if not len(joined):
            return
        # A crowded class gets no more say than a usual one, or it would be the centre of all.
        counts = np.bincount(groups)
        weights = 1 / np.maximum(counts[groups], np.median(counts[counts > 0]))
        weights = (weights / weights.sum()).astype(np.float32)
        self.mean_ = weights @ joined
        centred = joined - self.mean_
        gains = np.ones(joined.shape[1], np.float32)
        for view in self.views:  # each starts with the same total variance
            variance = weights @ np.square(centred[:, view]).sum(1)
            gains[view] = max(variance, 1e-6) ** -0.5
        centred *= gains
        if local:
            whitener = _whitener(_steps_to_neighbours(centred), len(joined))
        else:
            whitener = _whitener(centred * np.sqrt(weights)[:, None], 1 / np.sum(weights**2))
        self.whitener_ = gains[:, None] * whitener
        lengths = np.linalg.norm(centred[:: -(-len(joined) // _LENGTHS)] @ whitener, axis=1)
        self.length_ = max(float(lengths.mean()), 1e-6)

    def project(self, joined: np.ndarray) -> np.ndarray:
        return unit((joined - self.mean_) @ self.whitener_)

    def project_sums(self, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """About the sum of `project` over the images behind each of `sums` (C, D + E)."""
        return (sums - counts[:, None] * self.mean_) @ self.whitener_ / np.float32(self.length_)


def _steps_to_neighbours(centred: np.ndarray) -> np.ndarray:
    """Differences between images and their nearest others."""
    count = len(centred)
    neighbours = min(NEIGHBOURS, count)
    rows = np.arange(0, count, -(-count // _SAMPLE))
    directions = unit(centred)
    cosine = directions[rows] @ directions.T
    cosine[cosine > COPY] = -1
    nearest = np.argpartition(cosine, -neighbours, axis=1)[:, -neighbours:]
    return (centred[rows, None] - centred[nearest]).reshape(-1, centred.shape[1])


def _whitener(deviations: np.ndarray, images: float) -> np.ndarray:
    """The inverse root of the shrunk covariance of `deviations`, which so many images gave."""
    from scipy.linalg import lapack

    covariance = deviations.T @ deviations
    width = len(covariance)
    covariance *= np.float32(width / max(np.trace(covariance), 1e-6))
    covariance[np.diag_indices(width)] += SHRINKAGE + width / images
    # LAPACK directly: NumPy's inverse works in float64 and takes five times as long.
    # One thread, or SciPy's idle threads spin against NumPy's and halve the speed.
    with _thread_pools().limit(limits=1, user_api="blas"):
        return np.ascontiguousarray(lapack.strtri(lapack.spotrf(covariance)[0])[0])
