"""Learns φ, the angle that each qubit turns for one standard deviation of its feature.

Adam climbs a Gaussian process's marginal likelihood. The angles are small, so the gradient is taken
on the kernel's Gaussian limit, where it is three matrix products.
"""

import numpy as np
from scipy.linalg import lapack

from .memory import SCALES
from .state import Part

NORM = 0.7
BATCH, POOL = 128, 2000
NOISE, RATE = 0.3, 0.15
# No feature's φ falls below e⁻² of the largest, so one that starts to matter can come back.
FLOOR = 2.0


def likelihood_gradient(angles: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The gradient by log φ of the log marginal likelihood of `targets` (n, K), per class."""
    square = (angles**2).sum(1)
    power = np.exp(np.clip(angles @ angles.T / 2 - square[:, None] / 4 - square / 4, -20, 0))
    kernel, slope = NOISE * np.eye(len(angles)), np.zeros_like(power)
    for scale in range(SCALES):
        kernel += power / SCALES
        slope += 4**scale / SCALES * power
        power *= power
        power *= power
    inverse = lapack.dpotri(lapack.dpotrf(kernel)[0])[0]
    inverse += np.triu(inverse, 1).T
    alpha = inverse @ targets
    variance = np.sum(targets * alpha) / targets.size  # the signal's, at its optimum
    weights = (alpha @ alpha.T / (variance * targets.shape[1]) - inverse) * slope
    return (((weights @ angles) * angles).sum(0) - weights.sum(1) @ angles**2) / 2


class Angles(Part):
    """log φ and Adam's two moments, as the rows of one array (3, q)."""

    def __init__(self) -> None:
        self.table_ = np.zeros((3, 0))
        self.steps_ = 0
        self.phi_ = np.zeros(0)

    def follow(self, earlier: np.ndarray, varies: np.ndarray) -> None:
        """Rearrange for a new encoding, given each qubit's earlier index or −1."""
        self.table_ = np.hstack([self.table_, np.zeros((3, 1))])[:, earlier]
        self._normalise(varies)

    def train(
        self,
        values: np.ndarray,
        y: np.ndarray,
        varies: np.ndarray,
        steps: int,
        rng: np.random.Generator,
    ) -> None:
        """Take `steps` on batches from the latest rows (n, q)."""
        values, y = values[-POOL:], y[-POOL:]
        log_phi, mean, square = self.table_
        for _ in range(steps if varies.sum() > 1 else 0):
            rows = rng.choice(len(y), min(len(y), BATCH), replace=False)
            targets = (y[rows, None] == np.unique(y[rows])).astype(float)
            if targets.shape[1] < 2:
                continue
            gradient = likelihood_gradient(values[rows] * self.phi_, targets - targets.mean(0))
            gradient -= gradient.sum() * varies * (self.phi_ / NORM) ** 2  # ‖φ‖ is held fixed
            self.steps_ += 1
            mean += 0.3 * (gradient - mean)
            square += 0.05 * (gradient**2 - square)
            # Sharing the second moment keeps features with tiny gradients from wandering.
            spread = np.sqrt((square + square.mean() / 2) / (1 - 0.95**self.steps_)) + 1e-9
            log_phi += RATE * mean / (1 - 0.7**self.steps_) / spread
            log_phi[:] = np.maximum(log_phi - log_phi.max(), -FLOOR)
            self._normalise(varies)

    def _normalise(self, varies: np.ndarray) -> None:
        phi = np.exp(self.table_[0])
        self.phi_ = NORM * phi / (np.linalg.norm(phi[varies]) or np.linalg.norm(phi) or 1)
