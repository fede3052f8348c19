"""The parts that must go row by row, compiled: two cheap heads, and the combiner of all five.

The combiner is a softmax over a weighted sum of the heads' scores. Online Newton steps on the log
loss learn the weights, which makes the probabilities calibrated.
"""

import numpy as np
from numba import njit

from .state import Part, widen

HEADS = ("long memory", "short memory", "recent rows", "linear", "label order")
_LINEAR, _ORDER = 3, 4
_START = np.array([3.0, 1.0, 1.0, 0.5, 0.5])
_KEEP, _PULL = 0.5 ** (1 / 2000), 3.0


@njit(cache=True)
def gather(memory: np.ndarray, recent: np.ndarray) -> np.ndarray:
    """Scores (b, 5, K) with the memory's (2, b, K) and the recent head's (b, K) filled in."""
    scores = np.zeros((len(recent), len(_START), recent.shape[1]))
    for i in range(len(recent)):
        for k in range(recent.shape[1]):
            scores[i, 0, k], scores[i, 1, k] = memory[0, i, k], memory[1, i, k]
            scores[i, 2, k] = recent[i, k]
    return scores


@njit(cache=True)
def surprise(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """One-hot labels (b, K) less what the long memory and the recent head made of them."""
    left = np.empty((len(y), scores.shape[2]))
    for i in range(len(y)):
        for k in range(scores.shape[2]):
            left[i, k] = (k == y[i]) - scores[i, 0, k] - scores[i, 2, k]
    return left


@njit(cache=True)
def _softmax(weights: np.ndarray, columns: np.ndarray, seen: int, out: np.ndarray) -> None:
    out[:] = 0.0
    for h in range(len(weights)):
        for k in range(seen):
            out[k] += weights[h] * columns[h, k]
    top, total = out[:seen].max(), 0.0
    for k in range(seen):
        out[k] = np.exp(out[k] - top)
        total += out[k]
    out /= total


@njit(cache=True)
def _newton_step(
    weights: np.ndarray, curvature: np.ndarray, scores: np.ndarray, p: np.ndarray, label: int
) -> None:
    heads, classes = scores.shape
    apart, system, step = scores.copy(), np.empty((heads, heads)), np.empty(heads)
    for h in range(heads):
        apart[h] -= (scores[h] * p).sum()
        step[h] = apart[h, label] - (1 - _KEEP) * _PULL * (weights[h] - _START[h])
        for g in range(h + 1):
            # Half expected curvature and half observed, which damps the step after a surprise.
            total = apart[h, label] * apart[g, label]
            for k in range(classes):
                total += p[k] * apart[h, k] * apart[g, k]
            curvature[h, g] = _KEEP * curvature[h, g] + total / 2
            system[h, g] = system[g, h] = curvature[h, g] + _PULL * (g == h)
    for h in range(heads):  # Gauss-Jordan; calling LAPACK for 5 × 5 costs more than the row
        for g in range(heads):
            if g != h:
                factor = system[g, h] / system[h, h]
                step[g] -= factor * step[h]
                for k in range(h, heads):
                    system[g, k] -= factor * system[h, k]
    for h in range(heads):
        # A negative weight would turn against us as soon as its head caught up with a reversal.
        weights[h] = max(weights[h] + step[h] / system[h, h], 0.0)


@njit(cache=True)
def combine(
    scores: np.ndarray,
    values: np.ndarray,
    y: np.ndarray,
    told: np.ndarray,
    balanced: bool,
    weights: np.ndarray,
    curvature: np.ndarray,
    linear: np.ndarray,
    order: np.ndarray,
    prior: np.ndarray,
    cursor: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill the last two heads of `scores` (b, 5, K) and return probabilities (b, K).

    With labels `y`, learn from each row after answering it, and also return which were wrong.
    `told` is empty, or holds the scores behind an earlier answer to the row (NaN if none).
    """
    p, wrong = np.zeros((len(scores), scores.shape[2])), np.zeros(len(y))
    row, q = np.ones(len(linear)), np.empty(scores.shape[2])
    for i in range(len(scores)):
        last, seen = int(cursor[0]), int(cursor[1])
        row[:-1] = values[i]
        if seen:
            _softmax(row, linear, seen, scores[i, _LINEAR])
            scores[i, _ORDER] = order[last] / (order[last].sum() + 1)
            _softmax(weights, scores[i], seen, p[i])
            if balanced:
                p[i] /= prior + 1e-3 * prior.sum()
                p[i] /= p[i].sum()
        if not len(y):
            continue
        label = y[i]
        cursor[0], cursor[1] = label, max(seen, label + 1)
        judged = told[i] if len(told) and not np.isnan(told[i, 0, 0]) else scores[i]
        _softmax(weights, judged, int(cursor[1]), q)
        wrong[i] = q.argmax() != label
        _newton_step(weights, curvature, judged, q, label)
        rate = 0.3 / np.sqrt((row * row).sum())
        q[:] = scores[i, _LINEAR]
        q[label] -= 1
        for j in range(len(row)):
            for k in range(len(q)):
                linear[j, k] = 0.999 * linear[j, k] - rate * q[k] * row[j]
        order[last] *= 0.98
        order[last, label] += seen > 0
        prior *= _KEEP
        prior[label] += 1
    return p, wrong


class Combiner(Part):
    """Softmax regression by SGD; counts of which label follows which; and the heads' weights."""

    def __init__(self) -> None:
        self.weights_ = _START.copy()
        self.curvature_ = np.zeros((len(HEADS), len(HEADS)))
        self.linear_ = np.zeros((1, 0))  # (q + 1, K)
        self.order_ = np.zeros((0, 0))
        self.prior_ = np.zeros(0)
        self.cursor_ = np.zeros(2)  # the last label, and the number of classes seen

    @property
    def state(self) -> tuple[np.ndarray, ...]:
        return self.weights_, self.curvature_, self.linear_, self.order_, self.prior_, self.cursor_

    def add_classes(self, classes: int) -> None:
        self.linear_, self.prior_ = widen(self.linear_, classes), widen(self.prior_, classes)
        self.order_ = np.pad(self.order_, (0, classes - len(self.order_)))

    def follow(self, earlier: np.ndarray) -> None:
        """Rearrange the linear head for a new encoding, given each qubit's earlier index or −1."""
        kept = np.where(earlier[:, None] >= 0, self.linear_[earlier], 0)
        self.linear_ = np.vstack([kept, self.linear_[-1:]])
