"""Weighted kernel-target alignment (the paper's equation 6), and SPSA to raise it."""

from collections.abc import Callable

import numpy as np


def weighted_alignment(features: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """The cosine between the weighted, centred kernel ΦΦᵀ and that of the labels.

    It works on the features Φ (n, m), so no n × n matrix is formed. Labels are one-hot, which for
    two classes equals the paper's ±1. With one class or a constant kernel it is 0.
    """

    def centred(columns: np.ndarray) -> np.ndarray:
        return np.sqrt(weights)[:, None] * (columns - weights @ columns / weights.sum())

    phi, target = centred(features), centred((y[:, None] == np.unique(y)).astype(float))
    sizes = np.linalg.norm(phi.T @ phi), np.linalg.norm(target.T @ target)
    if min(sizes) < 1e-12:
        return 0.0
    return float(np.sum((phi.T @ target) ** 2) / (sizes[0] * sizes[1]))


def spsa(
    objective: Callable[[np.ndarray], float],
    start: np.ndarray,
    rng: np.random.Generator,
    *,
    steps: int = 10,
) -> np.ndarray:
    """Climb `objective` with two evaluations a step, on the paper's schedule."""
    point = np.array(start, float)
    for k in range(steps):
        gain, width = 0.1 / (k + 10) ** 0.6, 0.01 / (k + 1) ** 0.1
        direction = rng.choice([-1.0, 1.0], len(point))
        rise = objective(point + width * direction) - objective(point - width * direction)
        point += gain * rise / (2 * width) * direction
    return point
