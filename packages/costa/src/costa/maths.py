"""The few functions that every method uses.

Shapes throughout costa: N images, B of them in a batch, V views, C classes, D dimensions.
"""

import math

import numpy as np


def unit(x: np.ndarray) -> np.ndarray:
    """Scale the last axis to length 1. Zero stays zero."""
    length = np.sqrt(np.einsum("...d,...d->...", x, x))[..., None]
    return x / np.maximum(length, 1e-12)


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


def class_sums(features: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """The sum (C, D) of each class's features (M, D)."""
    from scipy.sparse import csr_array

    count = len(labels)
    members = csr_array((np.ones(count, np.float32), (labels, np.arange(count))), (classes, count))
    return (members @ features).astype(np.float32, copy=False)
