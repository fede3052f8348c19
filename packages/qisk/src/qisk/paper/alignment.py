"""Weighted kernel-target alignment (the paper's equation 6), and SPSA to raise it."""

from collections.abc import Callable

import numpy as np


def weighted_alignment(features: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """The cosine between the weighted, centred kernel ΦΦᵀ and that of the labels.

    It works on the features Φ (n, m), so no n × n matrix is formed. Labels are one-hot, which for
    two classes equals the paper's ±1. With one class or a constant kernel it is 0.

    Args:
        features: Φ, a row for each sample.
        y: Labels (n,).
        weights: How much each sample counts, (n,).

    Returns:
        A number from 0 to 1.

    >>> y = np.array([0, 0, 1, 1])
    >>> round(weighted_alignment(np.eye(2)[y], y, np.ones(4)), 6)
    1.0
    """

    def centred(columns: np.ndarray) -> np.ndarray:
        return np.sqrt(weights)[:, None] * (columns - weights @ columns / weights.sum())

    phi = centred(features)
    target = centred((y[:, None] == np.unique(y)).astype(float))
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
    """Climb `objective` with two evaluations a step, on the paper's schedule.

    Args:
        objective: The function to raise.
        start: The first point, which is not changed.
        rng: Draws the directions.
        steps: How many steps to take.

    Returns:
        The last point.

    >>> spsa(lambda x: -((x[0] - 1) ** 2), np.zeros(1), np.random.default_rng(0)).round(2)
    array([0.34])
    """
    point = np.array(start, float)
    for k in range(steps):
        gain = 0.1 / (k + 10) ** 0.6
        width = 0.01 / (k + 1) ** 0.1
        direction = rng.choice([-1.0, 1.0], len(point))
        rise = objective(point + width * direction) - objective(point - width * direction)
        point += gain * rise / (2 * width) * direction
    return point
