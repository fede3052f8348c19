"""Gradient boosting (Friedman, 2001) that keeps up with a stream.

The trees form a ring. At the end of each epoch, the oldest are taken out, and each is fitted again
to what the others get wrong on the latest rows. So the work is spread evenly, and no row waits for
a whole refit, as it would for LightGBM's.

A tree is a heap: node n sends a row to 2n, or to 2n + 1 if its input is above the threshold. Each
node tries random thresholds, as extremely randomised trees do, and judges them for one class. A
leaf holds a Newton step for every class. Shapes: T trees, L leaves, K classes, f inputs.
"""

import math
from typing import Any

import numpy as np

from .compiled import compiled
from .hashing import mix
from .state import Stateful, widen
from .trees import draw, uniform

TREES = 64
DEPTH = 5
LEAVES = 1 << DEPTH
RATE = 0.07  # times TREES, this is how far the ring can fit. A larger product fits noise.
# The penalty on a step, for a class with half of the rows. For a rarer class it shrinks as the
# rows' curvature does, with the class's variance.
L2 = 5.0
MIN_VARIANCE = 0.02
CANDIDATES = 32  # inputs that a tree tries at each node, drawn with replacement
SAMPLES_AN_EPOCH = 3  # an epoch refits as many trees as cover so many samples, and at least one
CLASS_DRAWS = 4  # a node splits for the class of the worst fitted of so many rows
ABSENT = -30.0  # the log share of a class with no rows
_FAST = {"reassoc", "contract"}


@compiled(inner=True)
def _leaf(features: np.ndarray, thresholds: np.ndarray, t: int, inputs: np.ndarray, i: int) -> int:
    node = 1
    for _ in range(DEPTH):
        node = 2 * node + (inputs[i, features[t, node]] > thresholds[t, node])
    return node - LEAVES


@compiled(inner=True)
def score_boosted(head: tuple[Any, ...], inputs: np.ndarray, i: int, out: np.ndarray) -> None:
    """Set `out` (K,) to the probabilities of row `i` of `inputs`."""
    features, thresholds, steps, base = head
    for k in range(len(base)):
        out[k] = base[k]
    for t in range(TREES):
        leaf = _leaf(features, thresholds, t, inputs, i)
        for k in range(len(base)):
            out[k] += steps[t, leaf, k]
    _normalise(out[: len(base)])


@compiled(inner=True)
def _normalise(logits: np.ndarray) -> None:
    """Turn logits into probabilities, in place."""
    largest, total = -math.inf, 0.0
    for logit in logits:
        largest = max(largest, logit)
    for k in range(len(logits)):
        logits[k] = math.exp(np.float32(max(logits[k] - largest, ABSENT)))
        total += logits[k]
    for k in range(len(logits)):
        logits[k] /= total


@compiled()
def _add_trees(
    head: tuple[Any, ...], first: int, end: int, sign: float, inputs: np.ndarray, sums: np.ndarray
) -> None:
    """Add `sign` times the steps of some trees to the rows' `sums` (n, K)."""
    features, thresholds, steps, _ = head
    for i in range(len(inputs)):
        for t in range(first, end):
            leaf = _leaf(features, thresholds, t, inputs, i)
            for k in range(sums.shape[1]):
                sums[i, k] += sign * steps[t, leaf, k]


@compiled(fastmath=_FAST, inner=True)
def _best_split(
    values: np.ndarray,
    p: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray,
    key: np.uint64,
    room: np.ndarray,
) -> tuple[int, float]:
    """Return the best of one random threshold on each candidate, for these `rows` of a sample."""
    label, least = 0, math.inf
    for _ in range(CLASS_DRAWS):
        key = mix(key)
        i = rows[draw(key, len(rows))]
        if p[i, y[i]] < least:
            label, least = y[i], p[i, y[i]]
    cuts, gradients, hessians = room[0], room[1], room[2]  # the sums are of the rows above the cuts
    for c in range(CANDIDATES):
        key = mix(key)
        cuts[c] = values[rows[draw(key, len(rows))], c]
        gradients[c] = hessians[c] = 0
    gradient = hessian = 0.0
    for i in rows:
        g = np.float32(weights[i] * ((y[i] == label) - p[i, label]))
        h = np.float32(weights[i] * p[i, label] * (1 - p[i, label]))
        gradient += float(g)
        hessian += float(h)
        for c in range(values.shape[1]):
            is_above = np.float32(values[i, c] > cuts[c])
            gradients[c] += is_above * g
            hessians[c] += is_above * h
    l2 = penalties[label]
    best, choice, threshold = gradient**2 / (hessian + l2) + 1e-6, 0, math.inf
    for c in range(CANDIDATES):
        gain = gradients[c] ** 2 / (hessians[c] + l2)
        gain += (gradient - gradients[c]) ** 2 / (hessian - hessians[c] + l2)
        if gain > best:
            best, choice, threshold = gain, c, cuts[c]
    return choice, threshold


@compiled(fastmath=_FAST)
def _fit_tree(
    head: tuple[Any, ...],
    t: int,
    rate: float,
    seed: int,
    data: tuple[np.ndarray, ...],
    candidates: np.ndarray,
    room: tuple[np.ndarray, ...],
) -> None:
    """Fit tree `t` to a systematic sample of the rows.

    `data` holds their inputs, labels and sums, and each class's chance (K,) to be in the sample.
    """
    features, thresholds, steps, base = head
    inputs, labels, sums, chances, penalties = data
    values, p, weights, y, rows, bounds, splits = room
    key = mix(np.uint64(seed))
    size, due = 0, uniform(key)
    for source in range(len(labels)):
        due -= chances[labels[source]]
        if due > 0 or size == len(y):
            continue
        i, size, due = size, size + 1, due + 1
        rows[i], y[i] = i, labels[source]
        weights[i] = len(y) / len(labels) / chances[y[i]]
        for c in range(CANDIDATES):
            values[i, c] = inputs[source, candidates[c]]
        for k in range(len(base)):
            p[i, k] = base[k] + sums[source, k]
        _normalise(p[i])
    bounds[1, 0], bounds[1, 1] = 0, size  # where each node's rows lie in `rows`
    for node in range(1, LEAVES):
        start, end = bounds[node, 0], bounds[node, 1]
        key = mix(key)
        c, threshold = (
            _best_split(values, p, weights, penalties, y, rows[start:end], key, splits)
            if end > start
            else (0, math.inf)
        )
        features[t, node], thresholds[t, node] = candidates[c], threshold
        middle = start
        for place in range(start, end):
            i = rows[place]
            rows[place], rows[middle] = rows[middle], i
            middle += values[i, c] <= threshold
        bounds[2 * node, 0], bounds[2 * node, 1] = start, middle
        bounds[2 * node + 1, 0], bounds[2 * node + 1, 1] = middle, end
    for leaf in range(LEAVES):
        for k in range(len(base)):
            gradient = hessian = 0.0
            for i in rows[bounds[LEAVES + leaf, 0] : bounds[LEAVES + leaf, 1]]:
                gradient += weights[i] * ((y[i] == k) - p[i, k])
                hessian += weights[i] * p[i, k] * (1 - p[i, k])
            steps[t, leaf, k] = rate * gradient / (hessian + penalties[k])


class Booster(Stateful):
    """The ring of trees, and the classes' log shares that their steps are added to."""

    def __init__(self, sample: int) -> None:
        self.sample = sample
        self.features_ = np.zeros((TREES, LEAVES), np.uint32)
        self.thresholds_ = np.full((TREES, LEAVES), np.inf, np.float32)
        self.steps_ = np.zeros((TREES, LEAVES, 0), np.float32)
        self.base_ = np.zeros(0)
        self.fitted_ = 0
        self.sums_ = np.zeros((0, 0), np.float32)  # (n, K): all trees' steps, for the latest rows

    def arrays(self) -> tuple[Any, ...]:
        return self.features_, self.thresholds_, self.steps_, self.base_

    def update(
        self, inputs: np.ndarray, y: np.ndarray, used: int, new: int, rng: np.random.Generator
    ) -> None:
        """Refit the oldest trees to the latest rows (n, f), of which the last `new` are new.

        Only the first `used` inputs count.
        """
        if not used:
            return
        counts = np.bincount(y, minlength=len(self.base_))
        self.base_ = np.log(counts / len(y) + math.exp(ABSENT))
        self.steps_ = widen(self.steps_, len(counts))
        head = self.arrays()
        old = widen(self.sums_[max(len(self.sums_) + new - len(y), 0) :], len(counts))
        self.sums_ = np.concatenate([old, np.zeros((len(y) - len(old), len(counts)), np.float32)])
        _add_trees(head, 0, TREES, 1.0, inputs[len(old) :], self.sums_[len(old) :])
        # With two classes, each one's step is half of the whole.
        rate = RATE / 2 if np.count_nonzero(counts) == 2 else RATE
        size = min(self.sample, len(y))
        # A class's part of the sample goes by the root of its size, so few rare rows are left out.
        roots = np.sqrt(counts)
        chances = np.minimum(size / roots.sum() / roots.clip(1) + (size == len(y)), 1)
        shares = counts / len(y)
        penalties = L2 * np.maximum(4 * shares * (1 - shares), MIN_VARIANCE)
        room = (
            *(np.empty((size, CANDIDATES), np.float32), np.empty((size, len(counts)), np.float32)),
            np.empty(size, np.float32),
            *(np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty((2 * LEAVES, 2), int)),
            np.empty((3, CANDIDATES), np.float32),
        )
        for _ in range(min(max(SAMPLES_AN_EPOCH * self.sample // len(y), 1), TREES // 4)):
            t = self.fitted_ % TREES
            self.fitted_ += 1
            candidates = np.resize(rng.permutation(used), CANDIDATES).astype(np.uint32)
            seed = int(rng.integers(2**62))
            _add_trees(head, t, t + 1, -1.0, inputs, self.sums_)
            _fit_tree(
                head, t, rate, seed, (inputs, y, self.sums_, chances, penalties), candidates, room
            )
            _add_trees(head, t, t + 1, 1.0, inputs, self.sums_)
