"""The long memory: Nyström ridge regression on one-hot labels, at two rates of forgetting.

It keeps weighted sums and solves them afresh each epoch. No inverse is carried along, so rounding
errors cannot build up however long the stream.
"""

import numpy as np

from .backend import Backend
from .state import Part, widen

SCALES = 3
HALF_LIVES = (4000, 200)
# The fast head sees a few hundred rows, so the first anchors are enough for it.
FAST_ANCHORS = 96
RIDGE = 0.05
JITTER = 1e-4


def choose_anchors(angles: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Distinct rows, the recent ones more likely."""
    chance = np.exp(-np.arange(len(angles))[::-1] / 700) + 0.15
    order = np.argsort(rng.exponential(size=len(angles)) / chance)[: 2 * count]
    first = np.unique(angles[order] @ rng.normal(size=angles.shape[1]), return_index=True)[1]
    return angles[order[np.sort(first)[:count]]]


class LongMemory(Part):
    """Kernel columns are (n, m) against the anchors; `weights_` is (2, m, K)."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.reset(np.zeros((2, 0, 0)), 0)

    def reset(self, anchors: np.ndarray, classes: int) -> None:
        """Forget everything, and take these states (2, q, m) as the anchors."""
        m = anchors.shape[2]
        self.anchors_ = anchors
        self.penalty_ = RIDGE * (self.columns(anchors) + JITTER * np.eye(m)) if m else np.eye(0)
        self.slow_gram_ = np.zeros((m, m))
        self.fast_gram_ = np.zeros((min(m, FAST_ANCHORS),) * 2)
        self.moments_ = np.zeros((len(HALF_LIVES), m, classes))
        self.weights_ = np.zeros((len(HALF_LIVES), m, classes))

    def add_classes(self, classes: int) -> None:
        self.moments_, self.weights_ = widen(self.moments_, classes), widen(self.weights_, classes)

    def columns(self, states: np.ndarray) -> np.ndarray:
        return self.backend.kernel(states, self.anchors_, self.anchors_.shape[2], SCALES)

    def learn(self, columns: np.ndarray, targets: np.ndarray) -> None:
        """Add rows, oldest first, with their one-hot targets (n, K), and solve."""
        for head, gram in enumerate((self.slow_gram_, self.fast_gram_)):
            half_life, m = HALF_LIVES[head], len(gram)
            rows = min(len(columns), 6 * half_life)  # older ones weigh under 2%
            root = 0.5 ** (np.arange(rows)[::-1, None] / (2 * half_life))
            weighted, keep = root * columns[-rows:, :m], 0.5 ** (len(columns) / half_life)
            self.backend.add_gram(gram, keep, weighted)
            moments = keep * self.moments_[head, :m] + weighted.T @ (root * targets[-rows:])
            self.moments_[head, :m] = moments
            factor = self.backend.cholesky(gram + self.penalty_[:m, :m])
            half = self.backend.solve_rows(factor, moments.T.copy())
            self.weights_[head, :m] = self.backend.solve_rows(factor, half, back=True).T
