"""Labels a pool of embeddings from class names, a few labels, or both.

The model is `shiftkit.openset`, with each group as an event. This module adds two things: how
common each class is in each period, and which classes raters have ruled out for a row.

Shapes: N rows, D dimensions, C classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._shared.maths import unit
from .._shared.openset import UNKNOWN, UNLABELLED, Names, OpenSet
from ..naming.zero_shot import ZeroShot, trust_in_names
from . import confidence

NO_CLASS = UNKNOWN  # a rater says that it is none of the classes
_CONCENTRATIONS = np.geomspace(0.1, 1000, 9)


@dataclass(frozen=True)
class Pool:
    """What is known of the rows.

    Attributes:
        x: Raw embeddings, (N, D).
        labels: For each row its class from 0, `UNLABELLED` or `NO_CLASS`.
        classes: How many classes there are.
        groups: For each row a number, which photos of one object or one owner share.
        periods: For each row a number for its year or month.
        names: The classes' text embeddings, if the encoder reads text.
        ruled_out: Pairs of a row and a class, or `NO_CLASS`, that a rater says it is not.
    """

    x: np.ndarray
    labels: np.ndarray
    classes: int
    groups: np.ndarray
    periods: np.ndarray
    names: ZeroShot | None = None
    ruled_out: Sequence[tuple[int, int]] = ()


class Suggested(NamedTuple):
    """The suggestion for each row.

    Attributes:
        label: Its likeliest class, or `NO_CLASS`.
        confidence: The probability that this is right.
        margin: That probability less the runner-up's.
    """

    label: np.ndarray
    confidence: np.ndarray
    margin: np.ndarray


def suggest_labels(pool: Pool, seed: int = 0) -> Suggested:
    """A labelled row keeps its label, with a confidence of 1. The result is deterministic."""
    p = _calibrated_probabilities(pool) + 1e-30
    known = p[:, :-1].sum(1, keepdims=True)
    in_period = p[:, :-1] * _lift(np.unique(pool.periods, return_inverse=True)[1], p[:, :-1])
    p[:, :-1] = known * in_period / in_period.sum(1, keepdims=True)
    for row, label in pool.ruled_out:
        p[row, -1 if label == NO_CLASS else label] *= 1e-100
    p /= p.sum(1, keepdims=True)

    # As in costa, a row is of no class if that is likelier than all classes together.
    is_none = p[:, -1] > 0.5
    best = np.where(is_none, pool.classes, p[:, :-1].argmax(1))
    rows = np.arange(len(p))
    sure = p[rows, best]
    p[rows, best] = 0
    labelled = pool.labels != UNLABELLED
    return Suggested(
        np.where(labelled, pool.labels, np.where(is_none, NO_CLASS, best)),
        np.where(labelled, 1, sure),
        np.where(labelled, 1, (sure - p.max(1)).clip(0)),
    )


def review_order(suggested: Suggested, groups: np.ndarray) -> np.ndarray:
    """The rows, the least sure first. One verdict informs a whole group, so groups take turns."""
    by_margin = np.argsort(suggested.margin, kind="stable")
    turns = np.zeros(len(groups))
    seen: dict[int, int] = {}
    for row, group in zip(by_margin.tolist(), groups[by_margin].tolist(), strict=True):
        turns[row] = seen[group] = seen.get(group, 0) + 1
    return np.argsort(1 - (1 - suggested.margin) / turns, kind="stable")


def _calibrated_probabilities(pool: Pool) -> np.ndarray:
    """Probabilities (N, C + 1). A second fit, without some of the labels, calibrates them."""
    p, power = _open_set_probabilities(pool) + 1e-30, 1.0
    held = confidence.rows_to_hold_out(pool.labels, pool.groups)
    if held.any():
        blind = replace(pool, labels=np.where(held, UNLABELLED, pool.labels))
        predicted = _open_set_probabilities(blind)[held, :-1] + 1e-30
        power = confidence.best_power(predicted, pool.labels[held])
    unknown, rest = p[:, -1], pool.labels == UNLABELLED
    unknown[rest] = confidence.without_excess(unknown[rest])
    return np.c_[(1 - unknown[:, None]) * softmax(power * np.log(p[:, :-1]), axis=1), unknown]


def _open_set_probabilities(pool: Pool) -> np.ndarray:
    """Probabilities (N, C + 1). Without names, a class that has no label gets none."""
    x, labels = unit(pool.x, np.float32), pool.labels.copy()
    p = np.zeros((len(x), pool.classes + 1))
    possible, names = np.arange(pool.classes), _usable_names(pool)
    if names is None:
        possible, labels[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)
    if not len(possible):
        return p + 1 / p.shape[1]
    model = OpenSet(len(possible), [x.shape[1]], names)
    p[:, [*possible, -1]] = model.fit(x, labels, pool.groups)
    return p


def _usable_names(pool: Pool) -> Names | None:
    """The names, unless every class has labels and the labels contradict the names."""
    if pool.names is None:
        return None
    x, labels = pool.x[pool.labels >= 0], pool.labels[pool.labels >= 0]
    if len(np.unique(labels)) == pool.classes and not trust_in_names(pool.names.logits(x), labels):
        return None
    return pool.names.for_open_set()


def _lift(periods: np.ndarray, p: np.ndarray) -> np.ndarray:
    """How much likelier each class (N, C) is, given the other rows of a row's period.

    A period's class shares have a Dirichlet prior centred on the pool's. Its concentration is
    chosen by leave-one-out likelihood: small if periods differ, large if they are alike.
    """
    overall = (p.sum(0) + 1) / (p.sum() + p.shape[1])
    totals = np.zeros((periods.max() + 1, p.shape[1]))
    np.add.at(totals, periods, p)
    others = (totals[periods] - p).clip(0)
    count = others.sum(1)
    agreement = (p * others / overall).sum(1)
    mass = p.sum(1)

    def evidence(concentration: float) -> float:
        lift = (agreement + concentration * mass + 1e-6) / (count + concentration)
        return float(mass @ np.log(lift))

    concentration = max(_CONCENTRATIONS, key=evidence)
    return (others / overall + concentration) / (count[:, None] + concentration)
