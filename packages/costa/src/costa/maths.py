"""The few functions that every method uses.

Shapes throughout costa: N images, B of them in a batch, V views, C classes, D dimensions.
"""

import math

import numpy as np

from ._shared.maths import group_sums as class_sums
from ._shared.maths import unit

__all__ = [
    "affinity", "class_sums", "confident_views", "entropy", "scaled_entropy", "sigmoid", "softmax",
    "unit",
]  # fmt: skip


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis."""
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def entropy(p: np.ndarray) -> np.ndarray:
    """In nats, over the last axis."""
    return -(p * np.log(p + 1e-30)).sum(-1)


def scaled_entropy(p: np.ndarray) -> np.ndarray:
    """Nats over bits, so at most ln 2. The constants of TDA and DPE assume this odd scale."""
    return entropy(p) / math.log2(p.shape[-1])


def affinity(cosine: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    """The bonus α·exp(−β(1 − cosine)) that a remembered image gives its class."""
    return alpha * np.exp(beta * (cosine - 1))


def confident_views(p: np.ndarray) -> np.ndarray:
    """Indices of the tenth of the views (V, C) with the lowest entropy; at least one."""
    return np.argsort(entropy(p), kind="stable")[: max(1, len(p) // 10)]


def sigmoid(x: np.ndarray) -> np.ndarray:
    """The logistic function, without overflow."""
    return (1 + np.tanh(x / 2)) / 2
