"""Weighs the heads' scores, with the linear and label-order heads, which learn row by row too.

The pool is a softmax over a weighted sum of the classes' log shares and of each head's evidence:
the log of its probability over the class's share. So a head that knows nothing adds nothing,
however rare a class is. The pool answers every row, and learns from every label.

A row is fresh if the labels of the rows just before it are known. Those say much about it, so a
second softmax corrects the pool's answer by the recent rows and by the order of the labels.

Online Newton steps on the log loss (Hazan, Agarwal and Kale, 2007) learn both sets of weights,
which calibrates the probabilities. Shapes: H heads, K classes, q qubits.
"""

import math
from typing import Any

import numpy as np

from .compiled import compiled
from .heads import (
    BOOSTED,
    CATEGORIES,
    EARLIER_CATEGORIES,
    EARLIER_LINEAR,
    EARLIER_RECENT,
    FOREST,
    HEADS,
    LINEAR,
    LONG,
    NO_CHOICE,
    ORDER,
    RECENT,
    SHARES,
)
from .state import Stateful, widen

# For each head of the pool, in the order of HEADS: its first weight, and the floor that is added to
# its probabilities before the logarithm. A noisier head has a higher floor. Larger first weights
# would overstate a rare class until enough labels have tuned them.
POOL_START, FLOORS = np.array(
    [(1, 1e-5), (0.25, 0.1), (0.25, 1e-5), (0.45, 0.003), (0.4, 0.03), (0.15, 0.15), (0.03, 0.03)]
).T.copy()
# The floors shrink with the share of a rarer class than this, or no head could make it likely.
FULL_FLOOR_SHARE = 0.25
MIN_FLOOR_SCALE = 0.1
# The pool also serves rows that are not fresh. So for a fresh row, it reads these lines instead.
WITHOUT_LATEST = (SHARES, LONG, EARLIER_CATEGORIES, BOOSTED, FOREST, EARLIER_RECENT, EARLIER_LINEAR)
CORRECTING = (LONG, RECENT, LINEAR, ORDER)
# The first weights of the pool's logits, of what the categories have lately learned, and of those.
FRESH_START = np.array([0.6, 0.3, 1.0, 0.7, 0.3, 0.3])
# Ridges that pull the weights toward their start. Late labels come in correlated runs, so the
# pool's is the stronger.
POOL_RIDGE = 35.0
FRESH_RIDGE = 3.0
PIN = 1e12  # a curvature so large that it holds a weight in place
# The curvature and the class counts halve in this many rows, so that both can follow a drift.
HALF_LIFE = 2000
# If the rare classes together have a smaller share than this, each row holds little information.
# The half-life is then multiplied by up to MAX_STRETCH.
RARE_SHARE = 0.1
MAX_STRETCH = 50
# The linear head's step, divided by the row's length. It is large, to follow a reversal quickly.
LINEAR_RATE = 0.3
LINEAR_DECAY = 0.999  # weight decay for each row
# Counts of what follows a label reach back over about 50 of its occurrences.
ORDER_DECAY = 0.98
# Balanced choices divide by each class's share plus this, or a class seen once would always win.
SHARE_FLOOR = 1e-3


@compiled(inner=True)
def _decay(counts: np.ndarray) -> float:
    """Return how much of the past is kept at each row, given the classes' counts."""
    commonest, total = 0.0, 1.0
    for count in counts:
        commonest = max(commonest, count)
        total += count
    others = 1 - commonest / total
    return 0.5 ** (min(max(others / RARE_SHARE, 1 / MAX_STRETCH), 1.0) / HALF_LIFE)


@compiled(inner=True)
def softmax(weights: np.ndarray, columns: np.ndarray, seen: int, out: np.ndarray) -> None:
    """Set the first `seen` classes of `out` (K,) to softmax(weights · columns)."""
    largest = -math.inf
    for k in range(seen):
        logit = 0.0
        for h in range(len(weights)):
            logit += weights[h] * columns[h, k]
        out[k] = logit
        largest = max(largest, logit)
    total = 0.0
    for k in range(seen):
        out[k] = math.exp(out[k] - largest)
        total += out[k]
    for k in range(seen):
        out[k] /= total


@compiled(inner=True)
def choose(p: np.ndarray, counts: np.ndarray, balanced: bool) -> int:
    """Return the likeliest class; or if `balanced`, the likeliest for its share of the rows."""
    floor = 0.0
    for k in range(len(counts)):
        floor += SHARE_FLOOR * counts[k]
    choice, best = 0, 0.0
    for k in range(len(counts)):
        merit = p[k] / (counts[k] + floor) if balanced else p[k]
        if merit > best:
            choice, best = k, merit
    return choice


@compiled(fastmath={"reassoc", "contract"})
def newton_step(
    weights: np.ndarray,
    curvature: np.ndarray,
    start: np.ndarray,
    ridge: float,
    scores: np.ndarray,
    seen: int,
    label: int,
    decay: float,
    room: np.ndarray,
) -> None:
    """Update `weights` (H,) and `curvature` (H, H) from one row's `scores` (H, K) and `label`.

    `room` is at least (H + 4, max(H, K)).
    """
    heads = len(weights)
    p, means, gradient, penalty, system = room[0], room[1], room[2], room[3], room[4:]
    softmax(weights, scores, seen, p)
    for h in range(heads):
        means[h] = 0.0
        for k in range(seen):
            means[h] += scores[h, k] * p[k]
        gradient[h] = scores[h, label] - means[h] - (1 - decay) * ridge * (weights[h] - start[h])
        penalty[h] = ridge
        for g in range(h + 1):
            # Half observed curvature and half expected, which damps the step after a large error.
            total = (scores[h, label] - means[h]) * (scores[g, label] - means[g])
            for k in range(seen):
                total += p[k] * (scores[h, k] - means[h]) * (scores[g, k] - means[g])
            curvature[h, g] = decay * curvature[h, g] + total / 2

    # A head with a negative weight would mislead as soon as it caught up with a reversal. So a
    # weight that would fall below zero is pinned at zero, and the step is solved again.
    step = means
    for _ in range(heads):
        for h in range(heads):
            for g in range(h, heads):
                system[h, g] = curvature[g, h]
            system[h, h] += penalty[h]
            step[h] = gradient[h]
        for pivot in range(heads):  # Gaussian elimination; LAPACK is slower at this size
            for h in range(pivot + 1, heads):
                factor = system[pivot, h] / system[pivot, pivot]
                step[h] -= factor * step[pivot]
                for g in range(h, heads):
                    system[h, g] -= factor * system[pivot, g]
        for h in range(heads - 1, -1, -1):
            for g in range(h + 1, heads):
                step[h] -= system[h, g] * step[g]
            step[h] /= system[h, h]
        is_feasible = True
        for h in range(heads):
            if weights[h] + step[h] < -(PIN**-0.5):
                penalty[h], gradient[h] = PIN, -PIN * weights[h]
                is_feasible = False
        if is_feasible:
            break
    for h in range(heads):
        weights[h] = max(weights[h] + step[h], 0.0)


@compiled(inner=True)
def score_own_heads(combiner: tuple[Any, ...], values: np.ndarray, out: np.ndarray) -> None:
    """Fill a row's scores of the shares, the linear head and the order. `values` is (q + 1,)."""
    linear, order, counts, cursor, p, earlier_linear = combiner[0]
    last_label, seen = cursor[0], cursor[1]
    softmax(values, earlier_linear, seen, p)
    for k in range(seen):
        out[EARLIER_LINEAR, k] = p[k]
    softmax(values, linear, seen, p)
    total = followers = 1.0
    for k in range(seen):
        total += counts[k]
        followers += order[last_label, k]
    for k in range(seen):
        out[SHARES, k] = (counts[k] + 1 / seen) / total
        out[LINEAR, k] = p[k]
        out[ORDER, k] = order[last_label, k] / followers


@compiled(inner=True)
def weigh(
    combiner: tuple[Any, ...], scores: np.ndarray, is_fresh: bool, balanced: bool, p: np.ndarray
) -> int:
    """Set `p` (K,) from a row's scores, and return the chosen class."""
    pool, _, _, evidence = combiner[1]
    fresh, _, _, correction = combiner[2]
    seen = _classes_in(scores)
    for k in range(seen):
        logit = 0.0
        scale = min(max(scores[SHARES, k] / FULL_FLOOR_SHARE, MIN_FLOOR_SCALE), 1.0)
        for h in range(len(pool)):
            floor = scale * FLOORS[h]
            line = WITHOUT_LATEST[h] if is_fresh else h
            score = scores[line, k] + scores[LONG, k] if h == RECENT else scores[line, k]
            share = 1.0 if h == SHARES else scores[SHARES, k] + floor
            evidence[h, k] = math.log((max(score, 0.0) + floor) / share)
            logit += pool[h] * evidence[h, k]
        correction[0, k] = logit
        floor = FLOORS[CATEGORIES]
        correction[1, k] = math.log(
            (scores[CATEGORIES, k] + floor) / (scores[EARLIER_CATEGORIES, k] + floor)
        )
        for c in range(len(CORRECTING)):
            correction[c + 2, k] = scores[CORRECTING[c], k]
    if is_fresh:
        softmax(fresh, correction, seen, p)
    else:
        softmax(pool, evidence, seen, p)
    return choose(p, combiner[0][2], balanced) if seen else NO_CHOICE


@compiled(inner=True)
def _classes_in(scores: np.ndarray) -> int:
    """Return how many classes had been seen when these scores were given."""
    seen = 0
    while seen < scores.shape[1] and scores[SHARES, seen] > 0:
        seen += 1
    return seen


@compiled(inner=True)
def learn_weights(
    combiner: tuple[Any, ...], scores: np.ndarray, is_fresh: bool, label: int
) -> None:
    """Take a Newton step for the row that `weigh` has just had."""
    seen = _classes_in(scores)
    if label < seen:  # no head could have named a class that was not yet known
        decay, room = _decay(combiner[0][2]), combiner[3]
        for (weights, curvature, start, evidence), ridge in (
            (combiner[1], POOL_RIDGE),
            (combiner[2], FRESH_RIDGE),
        ):
            newton_step(weights, curvature, start, ridge, evidence, seen, label, decay, room)
            if not is_fresh:
                break


@compiled(inner=True)
def learn_own_heads(combiner: tuple[Any, ...], values: np.ndarray, label: int) -> None:
    """Learn the row that `score_own_heads` has just had."""
    linear, order, counts, cursor, p, _ = combiner[0]
    last_label, seen = cursor[0], cursor[1]
    cursor[0], cursor[1] = label, max(seen, label + 1)
    decay = _decay(counts)
    square = 0.0
    for value in values:
        square += value * value
    for k in range(cursor[1]):
        p[k] = LINEAR_RATE / math.sqrt(square) * ((p[k] if k < seen else 0.0) - (k == label))
        if seen:
            order[last_label, k] = ORDER_DECAY * order[last_label, k] + (k == label)
        counts[k] = decay * counts[k] + (k == label)
    for j in range(len(values)):
        for k in range(cursor[1]):
            linear[j, k] = LINEAR_DECAY * linear[j, k] - p[k] * values[j]


class Combiner(Stateful):
    """Softmax regression by SGD; counts of which label follows which; and the heads' weights."""

    def __init__(self) -> None:
        self.linear_ = np.zeros((1, 0))  # (q + 1, K)
        self.earlier_linear_ = self.linear_.copy()  # as it was at the epoch's start
        self.order_ = np.zeros((0, 0))  # (K, K): how often the column's label followed the row's
        self.counts_ = np.zeros(0)  # (K,): recent counts of each class
        self.cursor_ = np.zeros(2, np.int64)  # the last label, and the number of classes seen
        self.pool_ = POOL_START.copy()
        self.pool_curvature_ = np.zeros((len(POOL_START),) * 2)
        self.fresh_ = FRESH_START.copy()
        self.fresh_curvature_ = np.zeros((len(FRESH_START),) * 2)

    def arrays(self) -> tuple[Any, ...]:
        """Return the state for the compiled functions, with room for one row's working."""
        heads, classes = len(HEADS), len(self.counts_)
        return (
            (
                self.linear_,
                self.order_,
                self.counts_,
                self.cursor_,
                np.zeros(classes),
                widen(self.earlier_linear_, classes),
            ),
            (self.pool_, self.pool_curvature_, POOL_START, np.zeros((heads, classes))),
            (self.fresh_, self.fresh_curvature_, FRESH_START, np.zeros((heads, classes))),
            np.zeros((heads + 4, max(heads, classes))),
        )

    def add_classes(self, classes: int) -> None:
        self.linear_ = widen(self.linear_, classes)
        self.counts_ = widen(self.counts_, classes)
        self.order_ = np.pad(self.order_, (0, classes - len(self.order_)))

    def follow(self, earlier: np.ndarray) -> None:
        """Rearrange the linear head for a new encoding, given each qubit's earlier index or −1."""
        kept = np.where(earlier[:, None] >= 0, self.linear_[earlier], 0)
        self.linear_ = np.vstack([kept, self.linear_[-1:]])
