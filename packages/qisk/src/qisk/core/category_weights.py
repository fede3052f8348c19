"""The category head: online Bayesian logistic regression on every value of each category.

Each class is scored against the rest. A weight has a mean and a precision, so a new value learns
quickly and a common one stays steady (Graepel et al., 2010). Values, words and pairs of values find
their weights by a hash (Weinberger et al., 2009), so any number of them fits in one table.

A weight's precision is capped, so old rows are forgotten as new evidence comes, and not as time
passes. Each row holds little evidence about a rare class, so that class is remembered for longer.

Neighbouring rows often share a value and a label, as a patient's visits of one day do. A model
with prompt labels would overrate this head for late ones, so the head also scores each row by its
weights of some hundred rows before.

The head also counts each value's labels, and gives the boosted trees their inputs. A row's inputs
come from the labels before its own, as in CatBoost (Prokhorenkova et al., 2018).
"""

import math
from itertools import combinations
from typing import Any

import numpy as np

from .compiled import compiled
from .hashing import mix
from .heads import CATEGORIES, CATEGORY, EARLIER_CATEGORIES, NUMBER_OR_CODE, WORD
from .state import Stateful
from .trees import MISSING, cell

SLOTS = 1 << 18  # 4 MB
# The prior variances of the intercept, of all of a row's values together, of all its pairs, and of
# one word.
INTERCEPT_VARIANCE = 4.0
VALUES_VARIANCE = 8.0
PAIRS_VARIANCE = 2.0
WORD_VARIANCE = 0.25
MIN_TERMS = 4  # a variance is shared among at least this many terms
PAIRED_COLUMNS = 10  # so many columns also get weights for their values in pairs
MAX_PRECISION = 100.0  # a weight with a higher precision could not follow a drift
BISECTIONS = 14
# A column in which more of the values differ is an id or a measurement, and gets no weights.
MAX_DISTINCT_SHARE = 0.95
MIN_REPEATS = 20  # but so many rows may all differ by chance
RATED_CLASSES = 4  # the trees get each value's rate of the commonest classes
PRIOR_ROWS = 10  # a rate is shrunk toward its class's share by this many rows
MEAN, PRECISION, COUNT, EARLIER_MEAN = range(4)
NO_COLUMN, AS_WORD = -1, -2  # a term's second part, if it is no pair
RAW, FREQUENCY = -1, -2  # an input's second part, if it is no class's rate
NO_SLOT = -1
MISSING_CODE = -1  # a missing value has a weight of its own
COPY_ROWS = 1000  # the earlier weights are renewed this often
MAX_CODE = 2.0**62


@compiled(inner=True)
def _hashed(key: np.uint64, column: int, value: float) -> np.uint64:
    code = int(value) if abs(value) < MAX_CODE else MISSING_CODE
    return mix(mix(key + np.uint64(column)) + np.uint64(code))


@compiled(inner=True)
def _slot(x: np.ndarray, column: int, other: int) -> int:
    """Return the slot of a term's weight for class 0. Later classes use the next slots."""
    key = np.uint64(0)
    if other == AS_WORD:
        if math.isnan(x[column]):
            return NO_SLOT
        key = _hashed(key, np.int64(AS_WORD), x[column])  # type: ignore[arg-type]
    elif column != NO_COLUMN:
        key = _hashed(key, column, x[column])
    if other >= 0:
        key = _hashed(key, other, x[other])
    return np.int64(key % np.uint64(SLOTS))  # type: ignore[return-value]


@compiled(inner=True)
def score_categories(head: tuple[Any, ...], x: np.ndarray, seen: int, out: np.ndarray) -> None:
    """Fill the lines CATEGORIES and EARLIER_CATEGORIES of a row's scores with its probabilities."""
    table, terms, variances, _, slots, logits, spreads = head
    for k in range(len(logits)):
        logits[k] = spreads[k] = out[EARLIER_CATEGORIES, k] = 0.0
    for t in range(len(terms)):
        slots[t] = _slot(x, terms[t, 0], terms[t, 1])
        for k in range(0 if slots[t] == NO_SLOT else len(logits)):
            slot = (slots[t] + k) % SLOTS
            logits[k] += table[slot, MEAN]
            spreads[k] += 1 / (1 / variances[t] + table[slot, PRECISION])
            out[EARLIER_CATEGORIES, k] += table[slot, EARLIER_MEAN]
    for h in (CATEGORIES, EARLIER_CATEGORIES):
        total = 0.0
        for k in range(seen):
            logit = logits[k] if h == CATEGORIES else out[EARLIER_CATEGORIES, k]
            out[h, k] = 1 / (1 + math.exp(-logit))
            total += out[h, k]
        for k in range(seen):
            out[h, k] /= total


@compiled(inner=True)
def fill_inputs(head: tuple[Any, ...], x: np.ndarray, seen: int, out: np.ndarray) -> None:
    """Set `out` to the boosted trees' inputs for the row that was just scored."""
    table, _, _, inputs, _, logits, _ = head
    rows = 1.0
    for k in range(seen):
        rows += table[k, COUNT]  # the intercept's slots count all rows
    column, slot, count = NO_COLUMN, 0, 0.0
    for f in range(len(inputs)):
        part = inputs[f, 1]
        if part == RAW:
            out[f] = cell(x[inputs[f, 0]])
        elif inputs[f, 0] == NO_COLUMN:
            out[f] = logits[part]
        else:
            if inputs[f, 0] != column:
                column, count = inputs[f, 0], 0.0
                slot = _slot(x, column, np.int64(NO_COLUMN))  # type: ignore[arg-type]
                for k in range(seen):
                    count += table[(slot + k) % SLOTS, COUNT]
            if part == FREQUENCY:
                out[f] = count / rows
            else:
                share = table[part, COUNT] / rows
                hits = table[(slot + part) % SLOTS, COUNT]
                out[f] = (hits + PRIOR_ROWS * share) / (count + PRIOR_ROWS) - share
    for f in range(len(inputs), len(out)):
        out[f] = MISSING


@compiled(inner=True)
def learn_categories(head: tuple[Any, ...], seen: int, label: int) -> None:
    """Move the weights to their posterior mode after the row that was just scored."""
    table, terms, variances, _, slots, logits, spreads = head
    for k in range(seen):
        target = 1.0 if k == label else 0.0
        # The mode's logit z solves z = logit + spread·(target − σ(z)). Newton would overshoot.
        logit, spread = logits[k], spreads[k]
        low, high = logit - spread * (1 - target), logit + spread * target
        p = 0.5
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            p = 1 / (1 + math.exp(-middle))
            if middle > logit + spread * (target - p):
                high = middle
            else:
                low = middle
        curvature = p * (1 - p)
        for t in range(len(terms)):
            if slots[t] != NO_SLOT:
                slot = (slots[t] + k) % SLOTS
                variance = 1 / (1 / variances[t] + table[slot, PRECISION])
                gain = curvature / (1 + curvature * max(spread - variance, 0.0))
                table[slot, MEAN] += variance * (target - p)
                table[slot, PRECISION] = min(table[slot, PRECISION] + gain, MAX_PRECISION)
                table[slot, COUNT] += target


class CategoryWeights(Stateful):
    """A term is the intercept, a word, one column's value, or the values of two columns.

    Attributes:
        inputs_: For each input of the boosted trees: a column, and RAW, FREQUENCY or a class. With
            NO_COLUMN, it is this head's logit. Inputs are only ever added.
    """

    def __init__(self) -> None:
        self.table_ = np.zeros((0, 4), np.float32)  # made when a first category comes
        self.terms_ = np.zeros((0, 2), np.int64)
        self.variances_ = np.zeros(0)
        self.inputs_ = np.zeros((0, 2), np.int64)

    def arrays(self, classes: int) -> tuple[Any, ...]:
        """Return the state for the compiled functions, with room for one row's working."""
        room = np.zeros(len(self.terms_), np.int64), np.zeros(classes), np.zeros(classes)
        return self.table_, self.terms_, self.variances_, self.inputs_, *room

    def end_epoch(self, rows: int) -> None:
        if rows % COPY_ROWS == 0 or rows < COPY_ROWS:
            self.table_[:, EARLIER_MEAN] = self.table_[:, MEAN]

    def choose_terms(self, X: np.ndarray, y: np.ndarray, kinds: np.ndarray) -> None:
        """Decide from the latest rows (n, d) which columns hold codes."""
        ordered = np.sort(np.where(np.isfinite(X), X, np.nan).T)  # the missing go last
        present = np.isfinite(ordered).sum(1)
        distinct = (ordered[:, 1:] > ordered[:, :-1]).sum(1) + (present > 0)
        is_whole = ~(np.floor(ordered) < ordered).any(1)
        repeats = (present > 0) & (
            distinct <= np.maximum(MAX_DISTINCT_SHARE * present, MIN_REPEATS)
        )
        categories = np.flatnonzero(repeats & (kinds == CATEGORY)).tolist()
        codes = categories + np.flatnonzero(repeats & (kinds == NUMBER_OR_CODE) & is_whole).tolist()
        words = np.flatnonzero((kinds == WORD) & (present > 0)).tolist()
        rich = [j for j in codes if distinct[j] > 2]  # a tree can tell two values apart by itself
        pairs = list(
            combinations((rich + [j for j in categories if j not in rich])[:PAIRED_COLUMNS], 2)
        )
        terms = {(j, NO_COLUMN): VALUES_VARIANCE / max(len(codes), MIN_TERMS) for j in codes}
        terms |= dict.fromkeys(pairs, PAIRS_VARIANCE / max(len(pairs), MIN_TERMS))
        terms |= {(j, AS_WORD): WORD_VARIANCE for j in words}
        inputs = [(j, RAW) for j in np.flatnonzero((kinds != WORD) & (present > 0)).tolist()]
        if terms or len(self.terms_):
            terms = {(NO_COLUMN, NO_COLUMN): INTERCEPT_VARIANCE} | terms
            self.table_ = self.table_ if len(self.table_) else np.zeros((SLOTS, 4), np.float32)
        if len(y) > MIN_REPEATS and (rich or words):  # fewer rows all look like codes
            counts = np.bincount(y)
            rated = np.argsort(-counts, kind="stable")[:RATED_CLASSES] if len(counts) > 2 else [0]
            inputs += [(j, part) for j in rich for part in (FREQUENCY, *rated)]
            inputs += [(NO_COLUMN, k) for k in rated]
        self.terms_ = np.array(list(terms), np.int64).reshape(-1, 2)
        self.variances_ = np.array(list(terms.values()), float)
        known = dict.fromkeys([*map(tuple, self.inputs_.tolist()), *inputs])
        self.inputs_ = np.array(list(known), np.int64).reshape(-1, 2)
