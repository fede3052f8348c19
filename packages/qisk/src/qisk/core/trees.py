"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), as a forest and boosted.

They are our own, and not scikit-learn's, for three reasons: they are plain arrays that can be saved
without pickle, one row is answered in microseconds, and the forest grows as rows come.

Rows are given by column, as `values` (q, n). A tree is a row of nodes. An inner node sends a row to
node `left`, or to `left + 1` if its `feature` is above its `threshold`. A leaf's `left` is 0.
"""

# Compiled code draws from Numba's own generator, which has NumPy's old names.
# ruff: noqa: NPY002

import numpy as np
from numba import njit

from .state import Part, widen

NODE = np.dtype([("feature", "i4"), ("left", "i4"), ("threshold", "f4"), ("exemplar", "i4")])
UNLIMITED = 1 << 30
# A leaf is not split by a new row this near to either of the two rows that it parts.
MARGIN = 0.05
# The chance that a row takes the leaf of an equal row, so that the trees vote as recent ones did.
TAKEOVER = 0.1

FOREST_TREES = 32  # more gain under a tenth of a point
BOOSTING_ROUNDS = 100
BOOSTING_RATE = 0.1
BOOSTING_DEPTH = 4
MIN_LEAF = 5  # rows
L2 = 2.0  # on a leaf's value; without it, rare classes diverge
# Each round sees a sample of the rows, which bounds its cost and acts against overfitting.
SAMPLE_SHARE = 0.75
MAX_SAMPLE = 3000
MAX_CANDIDATES = 16  # splits that a boosted tree tries at each node


@njit(cache=True)
def _leaf(tree: np.ndarray, row: np.ndarray) -> int:
    node = 0
    while tree[node].left:
        node = tree[node].left + (row[tree[node].feature] > tree[node].threshold)
    return node


@njit(cache=True, fastmath=True)
def _best_split(
    values: np.ndarray,
    targets: np.ndarray,
    rows: np.ndarray,
    features: np.ndarray,
    candidates: int,
    min_leaf: int,
) -> tuple[int, float]:
    """Of `candidates` random splits, the one that most lowers the squared error.

    The feature is −1 if the rows cannot be split.
    """
    total = np.zeros(targets.shape[1], np.float32)
    for i in rows:
        for k in range(len(total)):
            total[k] += targets[i, k]
    above = np.empty_like(total)
    best_feature, best_threshold, best_gain = -1, 0.0, -1.0
    for draw in range(max(len(features), candidates)):
        drawn = draw % len(features)  # with few features, each gets several thresholds
        other = drawn + int(np.random.random() * (len(features) - drawn))
        features[drawn], features[other] = features[other], features[drawn]
        column = values[features[drawn]]
        low = high = column[rows[0]]
        for i in rows:
            low = min(low, column[i])
            high = max(high, column[i])
        if low == high:
            continue
        threshold = np.float32(low + np.random.random() * (high - low))
        count = 0
        above[:] = 0
        for i in rows:
            is_above = np.float32(column[i] > threshold)
            count += int(is_above)
            for k in range(len(total)):
                above[k] += is_above * targets[i, k]
        if min_leaf <= count <= len(rows) - min_leaf:
            gain = 0.0
            for k in range(len(total)):
                gain += above[k] ** 2 / count + (total[k] - above[k]) ** 2 / (len(rows) - count)
            if gain > best_gain:
                best_feature, best_threshold, best_gain = features[drawn], float(threshold), gain
        candidates -= 1
        if not candidates:
            break
    return best_feature, best_threshold


@njit(cache=True)
def _build(
    tree: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    rows: np.ndarray,
    candidates: int,
    max_depth: int,
    min_leaf: int,
) -> int:
    """Fit an empty `tree` to `targets` (n, C) on these `rows`. Returns its number of nodes.

    Each node's exemplar is one of its rows, drawn at random.
    """
    features = np.arange(len(values))
    size = 1
    todo = [(0, 0, len(rows), 0)]
    while todo:
        node, start, stop, depth = todo.pop()
        own = rows[start:stop]
        tree[node].exemplar = own[int(np.random.random() * len(own))]
        if depth == max_depth or not len(values) or _all_equal(targets, own):
            continue
        feature, threshold = _best_split(values, targets, own, features, candidates, min_leaf)
        if feature < 0:
            continue
        below = 0
        for i in range(len(own)):
            if values[feature, own[i]] <= threshold:
                own[below], own[i] = own[i], own[below]
                below += 1
        tree[node].feature = feature
        tree[node].threshold = threshold
        tree[node].left = size
        todo.append((size, start, start + below, depth + 1))
        todo.append((size + 1, start + below, stop, depth + 1))
        size += 2
    return size


@njit(cache=True)
def _all_equal(targets: np.ndarray, rows: np.ndarray) -> bool:
    for i in rows:
        for k in range(targets.shape[1]):
            if targets[i, k] != targets[rows[0], k]:
                return False
    return True


@njit(cache=True)
def _seed(seed: int) -> None:
    np.random.seed(seed)


@njit(cache=True)
def _grow(
    trees: np.ndarray, sizes: np.ndarray, values: np.ndarray, y: np.ndarray, first: int
) -> None:
    """Add the rows from `first` on. One that lands on another class's leaf splits that leaf."""
    for t in range(len(trees)):
        tree = trees[t]
        for i in range(first, len(y)):
            leaf = tree[_leaf(tree, values[:, i])]
            rival = leaf.exemplar
            if y[rival] == y[i]:
                continue
            # A feature is drawn in proportion to how far apart the two rows are in it.
            apart = 0.0
            for j in range(len(values)):
                gap = abs(values[j, i] - values[j, rival])
                apart += gap
                if gap > 0 and np.random.random() * apart < gap:
                    leaf.feature = j
            if apart == 0:
                if np.random.random() < TAKEOVER:
                    leaf.exemplar = i
                continue
            own = values[leaf.feature, i]
            share = MARGIN + (1 - 2 * MARGIN) * np.random.random()
            leaf.threshold = own + share * (values[leaf.feature, rival] - own)
            leaf.left = sizes[t]
            is_above = int(own > leaf.threshold)
            tree[leaf.left + is_above].exemplar = i
            tree[leaf.left + 1 - is_above].exemplar = rival
            sizes[t] += 2


@njit(cache=True)
def _vote(trees: np.ndarray, y: np.ndarray, rows: np.ndarray, classes: int) -> np.ndarray:
    votes = np.zeros((len(rows), classes))
    for tree in trees:
        for i in range(len(rows)):
            votes[i, y[tree[_leaf(tree, rows[i])].exemplar]] += 1 / len(trees)
    return votes


class Forest(Part):
    """Fully grown trees. Each leaf votes for the class of its exemplar, one of the rows in it."""

    def __init__(self) -> None:
        self.trees_ = np.zeros((0, 1), NODE)
        self.sizes_ = np.zeros(0, np.int64)

    def fit(self, values: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> None:
        """Plant the trees afresh on rows (q, n)."""
        _seed(rng.integers(2**32))
        present = np.unique(y)
        # Of two classes, the second adds nothing to the squared error.
        targets = (y[:, None] == present[: 1 if len(present) == 2 else None]).astype(np.float32)
        candidates = max(1, round(np.sqrt(len(values))))
        trees = np.zeros((FOREST_TREES, 2 * len(y)), NODE)
        rows = np.arange(len(y))
        sizes = [_build(t, values, targets, rows.copy(), candidates, UNLIMITED, 1) for t in trees]
        self.sizes_ = np.array(sizes)
        self.trees_ = trees[:, : max(sizes)].copy()

    def grow(self, values: np.ndarray, y: np.ndarray, new: int, rng: np.random.Generator) -> None:
        """Add the last `new` of these rows. Those before them are the ones that it has seen."""
        _seed(rng.integers(2**32))
        needed = self.sizes_.max(initial=0) + 2 * new
        if needed > self.trees_.shape[1]:
            self.trees_ = np.hstack([self.trees_, np.zeros((len(self.trees_), 2 * new), NODE)])
        _grow(self.trees_, self.sizes_, values, y, len(y) - new)

    def predict(self, rows: np.ndarray, y: np.ndarray, classes: int) -> np.ndarray:
        """Shares of the votes (b, K) for rows (b, q), given the labels of those it has seen."""
        return _vote(self.trees_, y, rows, classes)


@njit(cache=True, fastmath=True)
def _gradients(
    logits: np.ndarray, y: np.ndarray, rows: np.ndarray, gradient: np.ndarray, hessian: np.ndarray
) -> None:
    """Set these rows of the log loss's negative `gradient` and of its `hessian`, both (n, K)."""
    classes = logits.shape[1]
    for i in rows:
        total = 0.0
        for k in range(classes):
            gradient[i, k] = np.exp(logits[i, k])
            total += gradient[i, k]
        for k in range(classes):
            p = gradient[i, k] / total
            gradient[i, k] = (k == y[i]) - p
            hessian[i, k] = p * (1 - p)


@njit(cache=True, fastmath=True)
def _newton_leaves(
    tree: np.ndarray,
    X: np.ndarray,
    rows: np.ndarray,
    gradient: np.ndarray,
    hessian: np.ndarray,
    logits: np.ndarray,
) -> np.ndarray:
    """Each leaf's step (nodes, K) from the sampled `rows`. It is added to all rows' `logits`."""
    classes = logits.shape[1]
    leaves = np.array([_leaf(tree, X[i]) for i in range(len(X))])
    step = np.zeros((len(tree), classes), np.float32)
    curvature = np.full((len(tree), classes), L2, np.float32)
    for i in rows:
        for k in range(classes):
            step[leaves[i], k] += gradient[i, k]
            curvature[leaves[i], k] += hessian[i, k]
    rate = BOOSTING_RATE * (classes - 1) / classes  # Friedman's factor for a softmax
    for node in range(len(tree)):
        for k in range(classes):
            step[node, k] *= rate / curvature[node, k]
    for i in range(len(X)):
        for k in range(classes):
            logits[i, k] += step[leaves[i], k]
    return step


@njit(cache=True)
def _boosted(
    trees: np.ndarray, steps: np.ndarray, start: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    p = np.empty((len(rows), len(start)))
    for i in range(len(rows)):
        logits = start.copy()
        for t in range(len(trees)):
            leaf = _leaf(trees[t], rows[i])
            for k in range(len(start)):
                logits[k] += steps[t, leaf, k]
        p[i] = np.exp(logits - logits.max())
        p[i] /= p[i].sum()
    return p


class Boosting(Part):
    """Gradient boosting (Friedman, 2001) of shallow trees, whose leaves hold all classes."""

    def __init__(self) -> None:
        self.trees_ = np.zeros((0, 1), NODE)
        self.steps_ = np.zeros((0, 1, 1), np.float32)  # (rounds, nodes, K)
        self.start_ = np.zeros(0)  # each class's log share

    def fit(self, X: np.ndarray, y: np.ndarray, classes: int, rng: np.random.Generator) -> None:
        """Fit afresh to rows (n, q)."""
        _seed(rng.integers(2**32))
        values = np.ascontiguousarray(X.T)
        self.start_ = np.log((np.bincount(y, minlength=classes) + 1 / classes) / (len(y) + 1))
        self.trees_ = np.zeros((BOOSTING_ROUNDS, 2 ** (BOOSTING_DEPTH + 1)), NODE)
        logits = np.tile(self.start_.astype(np.float32), (len(y), 1))
        gradient = np.zeros_like(logits)
        hessian = np.zeros_like(logits)
        sample = min(MAX_SAMPLE, int(np.ceil(SAMPLE_SHARE * len(y))))
        steps = []
        for tree in self.trees_:
            rows = rng.choice(len(y), sample, replace=False, shuffle=False)
            _gradients(logits, y, rows, gradient, hessian)
            targets = gradient[:, :1].copy() if classes == 2 else gradient
            _build(tree, values, targets, rows, MAX_CANDIDATES, BOOSTING_DEPTH, MIN_LEAF)
            steps.append(_newton_leaves(tree, X, rows, gradient, hessian, logits))
        self.steps_ = np.stack(steps)

    def predict(self, rows: np.ndarray, classes: int) -> np.ndarray:
        """Probabilities (b, K). Of a class that came after the fit it has no opinion."""
        known = np.zeros((len(rows), 0))
        if len(self.trees_):
            known = _boosted(self.trees_, self.steps_, self.start_, rows)
        return widen(known, classes, 1 / classes)
