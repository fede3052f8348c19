"""What the model adds when labels come late: three more heads, and a combiner of their own.

The label order and the last few rows then say little, and what holds for longer says more. The
trees cost several times as much as all the rest, so they are only fitted while labels are late.
The combiner is a geometric mean: a softmax over a weighted sum of the heads' log-probabilities.
"""

import numpy as np
from numba import njit

from .boosting import Boosting
from .combiner import LINEAR, LONG, RECENT, SHORT, newton_step, softmax
from .forest import Forest
from .state import Part

# For each head: its first weight, and the floor that is added to its probabilities before the
# logarithm. The noisier a head, the higher its floor.
_HEADS = {
    "long memory": (0.2, 0.03),
    "short memory": (0.05, 0.03),
    "recent rows": (0.2, 0.1),
    "linear": (0.03, 0.03),
    "neighbours": (0.25, 0.2),
    "forest": (0.4, 0.03),
    "boosting": (0.3, 0.001),
}
LATE_HEADS = tuple(_HEADS)
START_WEIGHTS, FLOORS = np.array(list(_HEADS.values())).T.copy()
# Late labels come in correlated runs, so these weights are held more firmly than prompt ones.
RIDGE = 30.0
# Trees with less weight than this are not fitted. The ridge slowly earns them another try.
MIN_WEIGHT = 0.03
NEIGHBOUR_VOTES = np.array([0.5, 0.3, 0.2])  # of the nearest row, the second and the third


@njit(cache=True, fastmath=True)
def neighbours(
    rows: np.ndarray, values: np.ndarray, y: np.ndarray, phi: np.ndarray, classes: int
) -> np.ndarray:
    """Votes (b, K) of each row's nearest among `values` (q, n), by the kernel's own distance."""
    votes = np.zeros((len(rows), classes))
    distance = np.empty(len(y), np.float32)
    for i in range(len(rows)):
        distance[:] = 0
        for j in range(len(phi)):
            weight = np.float32(phi[j] ** 2)
            own, column = rows[i, j], values[j]
            for k in range(len(y)):
                distance[k] += weight * (column[k] - own) * (column[k] - own)
        for vote in NEIGHBOUR_VOTES[: len(y)]:
            nearest, least = 0, np.float32(1e30)
            for k in range(len(y)):
                if distance[k] <= least:  # the latest of equals
                    nearest, least = k, distance[k]
            votes[i, y[nearest]] += vote
            distance[nearest] = 1e31
    return votes


@njit(cache=True)
def _pool(
    scores: np.ndarray,
    near: np.ndarray,
    forest: np.ndarray,
    boosted: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The heads' log-probabilities (b, H, K), and the probabilities (b, K) that they give."""
    rows, classes = near.shape
    logs = np.empty((rows, len(weights), classes))
    p = np.empty((rows, classes))
    for i in range(rows):
        for k in range(classes):
            heads = (
                scores[i, LONG, k],
                scores[i, SHORT, k],
                scores[i, LONG, k] + scores[i, RECENT, k],
                scores[i, LINEAR, k],
                near[i, k],
                forest[i, k],
                boosted[i, k],
            )
            for h in range(len(weights)):
                logs[i, h, k] = np.log(max(heads[h], 0.0) + FLOORS[h])
        softmax(weights, logs[i], classes, p[i])
    return logs, p


@njit(cache=True)
def _judge(weights: np.ndarray, curvature: np.ndarray, served: np.ndarray, label: int) -> None:
    logs = served.astype(np.float64)
    p = np.empty(logs.shape[1])
    softmax(weights, logs, len(p), p)
    newton_step(weights, curvature, logs, p, label, START_WEIGHTS, RIDGE)


class LateHeads(Part):
    """Nearest neighbours and a forest on the buffer, and boosting on a longer history."""

    def __init__(self) -> None:
        self.weights_ = START_WEIGHTS.copy()
        self.curvature_ = np.zeros((len(LATE_HEADS), len(LATE_HEADS)))
        self.discard()

    @property
    def fitted(self) -> bool:
        return len(self.y_) > 0

    def discard(self) -> None:
        """Drop the heads, which are of no use under a new encoding. Their weights stay."""
        self.values_ = np.zeros((0, 0), np.float32)  # (q, n), the rows since the fit included
        self.y_ = np.zeros(0, np.int64)
        self.forest_ = Forest()
        self.boosting_ = Boosting()

    def fit(self, values: np.ndarray, y: np.ndarray, buffer: int, rng: np.random.Generator) -> None:
        """Fit boosting to all these rows (n, q), and the others to the last `buffer` of them."""
        values = values.astype(np.float32)
        earned = dict(zip(LATE_HEADS, self.weights_ >= MIN_WEIGHT, strict=True))
        if earned["boosting"]:
            self.boosting_.fit(values, y, y.max() + 1, rng)
        self.values_ = np.ascontiguousarray(values[-buffer:].T)
        self.y_ = y[-buffer:].copy()
        if earned["forest"]:
            self.forest_.fit(self.values_, self.y_, rng)

    def extend(self, values: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        """Show the neighbours and the forest an epoch's rows (n, q)."""
        self.values_ = np.ascontiguousarray(np.hstack([self.values_, values.T], dtype=np.float32))
        self.y_ = np.concatenate([self.y_, y])
        self.forest_.grow(self.values_, self.y_, len(y), rng)

    def predict(
        self, values: np.ndarray, scores: np.ndarray, phi: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Log-probabilities (b, H, K) and probabilities (b, K), given the other heads' scores."""
        rows = values.astype(np.float32)
        classes = scores.shape[2]
        near = neighbours(rows, self.values_, self.y_, phi, classes)
        forest = self.forest_.predict(rows, self.y_, classes)
        boosted = self.boosting_.predict(rows, classes)
        return _pool(scores, near, forest, boosted, self.weights_)

    def judge(self, served: np.ndarray, label: int) -> None:
        """Update the weights from the log-probabilities (H, K) that a row was answered with."""
        if label < served.shape[1]:  # no head could have named a class that was not yet known
            _judge(self.weights_, self.curvature_, served, label)
