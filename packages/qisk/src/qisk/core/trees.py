"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006) that go on growing as rows come.

scikit-learn's trees are not used, because they cannot grow and take a millisecond for one row.

A tree is an array of nodes. An inner node sends a row to node `left`, or to `left + 1` if the row's
`feature` is above `threshold`. A leaf has a `left` of 0. A leaf votes for the class of its
`exemplar`, one of its rows, which is counted from the tree's first row. Trees read the raw rows, so
a new encoding does not affect them.
"""

import math
from typing import Any

import numpy as np

from .compiled import compiled
from .hashing import mix

NODE = np.dtype([("threshold", "f4"), ("feature", "i4"), ("left", "i4"), ("exemplar", "i4")])
# The columns of a forest's table, which has a row for each tree. FIRST, PLANTED and SEEN are
# positions in the history: of the tree's first row, of its planting, and of its next row.
FIRST, PLANTED, SEEN, SIZE, SEED = range(5)
# A missing value counts as lower than any other. Both limits are within the range of a float32.
MISSING = -3e38
LARGEST = 1e38
# A threshold keeps this share of the gap clear of each of the two values that it separates.
MARGIN = 0.05
# The chance that a row replaces an equal exemplar of another class, so that recent labels win.
REPLACE_CHANCE = 0.1
GAIN_ROWS = 512  # a larger node judges its candidate splits on a sample of this size


@compiled(inner=True)
def cell(x: float) -> np.float32:
    """Return a cell as the trees compare it."""
    return np.float32(min(max(x, -LARGEST), LARGEST) if abs(x) < math.inf else MISSING)


@compiled(inner=True)
def uniform(key: np.uint64) -> float:
    """Return a number in [0, 1), from a key that has been mixed."""
    return (key >> np.uint64(11)) / 2.0**53


@compiled(inner=True)
def draw(key: np.uint64, count: int) -> int:
    """Return a whole number in [0, count), from a key that has been mixed."""
    return int(uniform(key) * count)


@compiled(inner=True)
def _between(a: np.float32, b: np.float32, key: np.uint64) -> np.float32:
    """Return a random threshold that separates two values."""
    low, high = min(a, b), max(a, b)
    threshold = np.float32(low + (MARGIN + (1 - 2 * MARGIN) * uniform(key)) * (high - low))
    return threshold if threshold < high else low


@compiled(inner=True)
def _gain(
    column: np.ndarray, y: np.ndarray, rows: np.ndarray, threshold: np.float32, counts: np.ndarray
) -> float:
    """Return a split's Gini gain plus a constant, on a sample of `rows`. `counts` is (2, K)."""
    for k in range(counts.shape[1]):
        counts[0, k] = counts[1, k] = 0
    for i in range(0, len(rows), 1 + len(rows) // GAIN_ROWS):
        counts[int(cell(column[rows[i]]) > threshold), y[rows[i]]] += 1
    gain = 0.0
    for side in range(2):
        total = square = 0
        for k in range(counts.shape[1]):
            total += counts[side, k]
            square += counts[side, k] * counts[side, k]
        gain += square / max(total, 1)
    return gain


@compiled()
def plant(
    tree: np.ndarray,
    X: np.ndarray,
    y: np.ndarray,
    seed: int,
    rows: np.ndarray,
    features: np.ndarray,
    counts: np.ndarray,
    stack: np.ndarray,
) -> int:
    """Fit `tree` to rows (n, d) until each leaf holds one class. Returns its number of nodes.

    For each of √d features, a node draws a threshold between two of its rows, and takes the best.

    Args:
        tree: Room for 2n nodes.
        X: The rows.
        y: Their labels.
        seed: Of the random choices.
        rows: The numbers up to n, which are reordered so that each node's rows lie together.
        features: The columns to use, reordered so that those constant in a node come first.
        counts: Room for (2, K) integers.
        stack: Room for (n, 4): the index, start, end and constant features of the nodes to do.
    """
    key = np.uint64(seed)
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = 0, 0, len(rows), 0
    waiting = size = 1
    while waiting:
        waiting -= 1
        node, start, end = tree[stack[waiting, 0]], stack[waiting, 1], stack[waiting, 2]
        drawn = constant = stack[waiting, 3]
        own = rows[start:end]
        key = mix(key)
        node.exemplar, node.left = own[draw(key, len(own))], 0
        candidates = 0
        for i in range(len(own)):
            if y[own[i]] != y[node.exemplar]:
                candidates = int(math.sqrt(len(features)) + 0.5)
                break
        best = -1.0
        while candidates and drawn < len(features):
            key = mix(key)
            place = drawn + draw(key, len(features) - drawn)
            j = features[place]
            features[place], features[drawn] = features[drawn], j
            drawn += 1
            key = mix(key)
            a = cell(X[own[draw(key, len(own))], j])
            key = mix(key)
            offset = draw(key, len(own))
            b = a
            for i in range(len(own)):
                b = cell(X[own[offset - i], j])  # a negative index wraps around
                if a != b:
                    break
            if a == b:
                features[drawn - 1], features[constant] = features[constant], j
                constant += 1
                continue
            candidates -= 1
            key = mix(key)
            threshold = _between(a, b, key)
            gain = _gain(X[:, j], y, own, threshold, counts)
            if gain > best:
                best, node.feature, node.threshold = gain, j, threshold
        if best < 0:
            continue
        j, threshold, middle = node.feature, node.threshold, start
        for i in range(start, end):
            row = rows[i]
            rows[i], rows[middle] = rows[middle], row
            middle += cell(X[row, j]) <= threshold
        node.left = size
        for side in range(2):
            stack[waiting, 0], stack[waiting, 3] = size, constant
            stack[waiting, 1] = middle if side else start
            stack[waiting, 2] = end if side else middle
            waiting += 1
            size += 1
    return size


@compiled(inner=True)
def _descend(trees: np.ndarray, row: np.ndarray, nodes: np.ndarray) -> bool:
    """Move each tree's node one level down a row's path. Returns whether any node moved.

    All trees step together, so that their cache misses overlap.
    """
    has_moved = False
    for t in range(len(trees)):
        node = trees[t, nodes[t]]
        if node.left:
            nodes[t] = node.left + (cell(row[node.feature]) > node.threshold)
            has_moved = True
    return has_moved


@compiled()
def grow(
    trees: np.ndarray,
    table: np.ndarray,
    X: np.ndarray,
    y: np.ndarray,
    features: np.ndarray,
    leaves: np.ndarray,
    start: int,
    end: int,
) -> None:
    """Add to each tree the rows that it has not SEEN. `X` and `y` lie from `start` to `end`.

    A row that lands on a leaf of another class splits that leaf. `leaves` is room for (T,).
    """
    new = end
    for t in range(len(trees)):
        new = min(new, table[t, SEEN])
    for i in range(new - start, end - start):
        for t in range(len(trees)):
            leaves[t] = 0
        while _descend(trees, X[i], leaves):
            pass
        for t in range(len(trees)):
            if start + i < table[t, SEEN]:
                continue
            table[t, SEEN] += 1
            leaf, first = trees[t, leaves[t]], table[t, FIRST] - start
            other = first + leaf.exemplar
            if y[other] == y[i]:
                continue
            key = mix(np.uint64(table[t, SEED] + start + i))
            differing = 0
            for j in features:  # draws one of the features in which the two rows differ
                if cell(X[i, j]) != cell(X[other, j]):
                    differing += 1
                    key = mix(key)
                    if not draw(key, differing):
                        leaf.feature = j
            if differing:
                own = cell(X[i, leaf.feature])
                leaf.threshold = _between(own, cell(X[other, leaf.feature]), mix(key))
                leaf.left = size = table[t, SIZE]
                is_above = own > leaf.threshold
                trees[t, size].left = trees[t, size + 1].left = 0
                trees[t, size + is_above].exemplar = i - first
                trees[t, size + 1 - is_above].exemplar = leaf.exemplar
                table[t, SIZE] += 2
            elif uniform(key) < REPLACE_CHANCE:
                leaf.exemplar = i - first


@compiled(inner=True)
def vote(forest: tuple[Any, ...], x: np.ndarray, out: np.ndarray) -> None:
    """Add to `out` (K,) the shares of the leaves' votes for a row. See `Forest.arrays`."""
    trees, firsts, y, nodes = forest
    for t in range(len(trees)):
        nodes[t] = 0
    while _descend(trees, x, nodes):
        pass
    for t in range(len(trees)):
        out[y[firsts[t] + trees[t, nodes[t]].exemplar]] += 1 / len(trees)
