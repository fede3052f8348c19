"""All the work for a row, in one compiled call: each head scores it, and then learns its label.

For one row, NumPy's calls would cost more than the arithmetic. A block is a loop over its rows, so
blocks of any size give the same model. Each head's state comes as a tuple of arrays.
"""

import math
from typing import Any

import numpy as np

from . import memory, recent
from .backend import fill_fidelity
from .boosting import score_boosted
from .category_weights import fill_inputs, learn_categories, score_categories
from .combiner import learn_own_heads, learn_weights, score_own_heads, weigh
from .compiled import compiled
from .encoding import encode
from .heads import (
    BOOSTED,
    CATEGORIES,
    EARLIER_CATEGORIES,
    EARLIER_RECENT,
    FOREST,
    LONG,
    RECENT,
    SHARES,
)
from .history import IS_FRESH, LABEL, LAG
from .trees import vote

# As plain integers, Numba would compile `fill_fidelity` once more for each value.
LONG_SCALES: Any = np.int64(memory.SCALES)
RECENT_SCALES: Any = np.int64(recent.SCALES)
NOISE = recent.NOISE


@compiled(fastmath={"reassoc", "contract"}, inner=True)
def _score_kernels(
    long: tuple[Any, ...], latest: tuple[Any, ...], x: np.ndarray, n: int, out: np.ndarray
) -> None:
    """Fill a row's scores of both kernel heads, and write it after the `n` recent rows."""
    values, qubits, source, table, phi, anchors, weights, columns = long
    time, states, kernel, factor, solved, earlier = latest
    encode(x, source, table, values)
    for j in range(len(phi)):
        qubits[0, j, 0] = states[0, j, n] = math.cos(values[j] * phi[j] / 2)
        qubits[1, j, 0] = states[1, j, n] = math.sin(values[j] * phi[j] / 2)
    fill_fidelity(qubits, anchors, anchors.shape[2], LONG_SCALES, columns[n:])
    fill_fidelity(qubits, states, n, RECENT_SCALES, kernel[n:])
    variance = kernel[n, n] = 1 + NOISE
    for i in range(n):  # the next row of the Cholesky factor
        kernel[n, i] = rest = kernel[n, i] * time[n, i]
        for j in range(i):
            rest -= factor[i, j] * factor[n, j]
        factor[n, i] = entry = rest / factor[i, i]
        variance -= entry * entry
    factor[n, n] = root = math.sqrt(variance)
    for k in range(out.shape[1]):
        score = residual = 0.0
        for i in range(len(weights)):
            score += columns[n, i] * weights[i, k]
        for i in range(earlier):  # the rows that were held at the epoch's start
            residual += factor[n, i] * solved[i, k]
        out[EARLIER_RECENT, k] = residual
        for i in range(earlier, n):
            residual += factor[n, i] * solved[i, k]
        out[LONG, k], out[RECENT, k] = score, residual
        solved[n, k] = -(score + residual) / root  # learning adds the label's part


@compiled()
def run_rows(
    X: np.ndarray,
    notes: np.ndarray,
    scores: np.ndarray,
    p: np.ndarray,
    choices: np.ndarray,
    fresh: int,
    held: int,
    end: int,
    is_scored: bool,
    balanced: bool,
    heads: tuple[Any, ...],
) -> None:
    """Answer rows (n, d). If they have `notes`, learn each one's label after its answer.

    Args:
        X: The rows.
        notes: Their notes for the history, or none.
        scores: The scores (n, H, K) of an earlier answer. Those of all zeros are filled in.
        p: Gets the probabilities (n, K).
        choices: Gets the chosen classes.
        fresh: How many of the first rows are fresh, if there are no notes.
        held: How many rows the recent head holds.
        end: Where the history's spare room begins.
        is_scored: Whether the kernel heads have just scored this one row.
        balanced: Whether to choose as if all classes were equally common.
        heads: See `Engine.prepare`.
    """
    long, latest, categories, booster, forest, combiner, history, (stand_ins, filled), now = heads
    values, factor, solved, cursor, inputs = (
        long[0],
        latest[3],
        latest[4],
        combiner[0][3],
        history[4],
    )
    has_categories = len(categories[1]) > 0
    for i in range(len(X)):
        x, own, seen = X[i], scores[i], cursor[1]
        is_new = own[SHARES, 0] == 0
        if not is_scored:
            _score_kernels(long, latest, x, held, now)
        score_own_heads(combiner, values, now)
        if has_categories:
            score_categories(categories, x, seen, now)
        for j in range(len(x)):
            filled[j] = x[j] if math.isfinite(x[j]) else stand_ins[j]
        fill_inputs(categories, filled, seen if has_categories else 0, inputs[end])
        if is_new and seen:
            for k in range(seen):
                for h in range(len(own)):
                    own[h, k] = now[h, k]
                own[BOOSTED, k] = own[SHARES, k] * (len(booster[3]) == 0)
                own[FOREST, k] = own[SHARES, k] * (len(forest[0]) == 0)
                if not has_categories:
                    own[CATEGORIES, k] = own[EARLIER_CATEGORIES, k] = own[SHARES, k]
            score_boosted(booster, inputs, end, own[BOOSTED])
            vote(forest, filled, own[FOREST])
        is_fresh = (is_new or notes[i, IS_FRESH] > 0) if len(notes) else i < fresh
        choices[i] = weigh(combiner, own, is_fresh, balanced, p[i])
        if len(notes):
            label = notes[i, LABEL]
            if not (is_new and notes[i, LAG]):  # scores from after a lag would flatter the heads
                learn_weights(combiner, own, is_fresh, label)
            learn_own_heads(combiner, values, label)
            if has_categories:
                learn_categories(categories, cursor[1], label)
            solved[held, label] += 1 / factor[held, held]
            # A replay can work out the scores of a row that was answered just before its label.
            is_kept = not is_new and (notes[i, LAG] > 0 or not is_fresh)
            _remember(history, end, x, notes[i], own, is_kept)
            held += 1
            end += 1


@compiled(inner=True)
def _remember(
    history: tuple[Any, ...],
    end: int,
    x: np.ndarray,
    note: np.ndarray,
    own: np.ndarray,
    is_kept: bool,
) -> None:
    X, y, notes, scores, _ = history
    y[end] = note[LABEL]
    for j in range(len(x)):
        X[end, j] = x[j]
    for j in range(len(note)):
        notes[end, j] = note[j]
    for h in range(len(own)):
        for k in range(own.shape[1]):
            scores[end, h, k] = own[h, k] if is_kept else 0.0
