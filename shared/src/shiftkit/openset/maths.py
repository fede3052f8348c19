"""Small array functions.

Those that take `xp` run on NumPy in the product. The fitting script passes PyTorch, to get
gradients of the very code that ships.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

TINY = 1e-6
Table = TypeVar("Table", bound=tuple)


def joined(first: Table | None, second: Table) -> Table:
    """Two named tuples of arrays, with the rows of the second after those of the first."""
    if first is None:
        return second
    return type(second)(*map(np.concatenate, zip(first, second, strict=True)))


def softmax(logits: Any, xp: Any = np) -> Any:
    """Over the last axis."""
    # The floor avoids subnormal numbers, on which a CPU is a hundred times slower.
    odds = xp.exp((logits - xp.amax(logits, -1)[..., None]).clip(min=-30))
    return odds / odds.sum(-1)[..., None]


def weighted_sum(terms: Mapping[str, Any], weights: Mapping[str, Any]) -> Any:
    """The sum of the terms that have a weight."""
    return sum(weight * terms[name] for name, weight in weights.items())


def cosine_to_means(points: Any, members: Any, sums: Any, prior: float, xp: Any = np) -> Any:
    """Each unit point's cosine (N, C) to each class's mean, with the point itself left out.

    Args:
        members: Each point's weight in each class, (N, C).
        sums: Each class's weighted sum of points, these among them, (C, K).
        prior: Added to a sum's squared length, so that the mean of almost no rows fades out.

    Returns:
        The cosines, and the squared lengths of the sums without the point.
    """
    dots = points @ sums.T
    squares = ((sums**2).sum(1) - 2 * members * dots + members**2).clip(min=0)
    return (dots - members) / xp.sqrt(squares + prior), squares
