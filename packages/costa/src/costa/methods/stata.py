"""StatA (Zanella et al., CVPR 2025): a Gaussian mixture over a batch, anchored at the class names.

It is the fair peer for a model that sees a whole folder, so its batches are large. Each is solved
afresh. StatA has no unknown, so the rejection is ours: that of `max-cosine`, if `rejects`.

Shapes: B images, C classes, D dimensions.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from .._shared.maths import unit
from ..maths import softmax
from ..task import Answers, Batch, Task
from .base import Method
from .parts.threshold import AdaptiveThreshold

# All are the authors' values.
NEIGHBOURS = 3
ROUNDS = 10
LAPLACIAN_STEPS = 5
LIKELIHOOD_TEMPERATURE = 50


@dataclass(kw_only=True)
class StatA(Method):
    """`alpha` is the weight of the anchor, in images."""

    batch_size: int = 1000
    alpha: float = 1.0
    rejects: bool = True

    def start(self, task: Task) -> None:
        self.task = task
        self.threshold_ = AdaptiveThreshold(grid=False)

    def step(self, batch: Batch) -> Answers:
        x, text = batch.features, self.task.prototypes
        z = assignments(x, text, self.task.logits(x), self.alpha)
        score = 1 - (x @ text.T).max(1)
        return Answers.decide(z, score, self.threshold_.push(score) if self.rejects else np.inf)


def assignments(x: np.ndarray, text: np.ndarray, logits: np.ndarray, alpha: float) -> np.ndarray:
    """Each image's class probabilities (B, C), by block coordinate descent."""
    z, graph = softmax(logits), _graph(x)
    anchor_variance = _scatter(x, z, text).sum(0) / len(x) + 1e-12  # (D,)
    means, variances = text, np.tile(anchor_variance, (len(text), 1))
    for _ in range(ROUNDS + 1):
        likelihood = _log_likelihood(x, means, variances) / LIKELIHOOD_TEMPERATURE
        for _ in range(LAPLACIAN_STEPS):
            z = softmax(logits + likelihood + graph @ z)
        counts = np.bincount(z.argmax(1), minlength=len(text))[:, None]
        beta = (counts / (counts + alpha)).astype(np.float32)
        means = unit(beta * unit(z.T @ x) + (1 - beta) * text)
        own = _scatter(x, z, means) / (z.sum(0)[:, None] + 1e-12)
        variances = beta * own + (1 - beta) * (anchor_variance + np.square(text - means))
    return z


def _graph(x: np.ndarray) -> csr_array:
    """The symmetric weights (B, B) of each image's nearest others."""
    cosines = x @ x.T
    np.fill_diagonal(cosines, 0)
    count = min(NEIGHBOURS, len(x))
    nearest = np.argpartition(cosines, -count, axis=1)[:, -count:].ravel()
    rows = np.repeat(np.arange(len(x)), count)
    weights = csr_array((cosines[rows, nearest], (rows, nearest)), cosines.shape)
    return (weights + weights.T) / (2 * NEIGHBOURS)


def _scatter(x: np.ndarray, z: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Each class's weighted sum (C, D) of squared differences from its mean."""
    return (z.T @ x**2 - 2 * means * (z.T @ x) + z.sum(0)[:, None] * means**2).clip(0)


def _log_likelihood(x: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Under diagonal Gaussians, (B, C). The authors' code leaves out the determinant too."""
    precision = 1 / variances
    return x @ (means * precision).T - (x**2 @ precision.T + (means**2 * precision).sum(1)) / 2
