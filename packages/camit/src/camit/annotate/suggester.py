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
from .._shared.openset import UNKNOWN, UNLABELLED, OpenSet
from .._shared.openset.checks import best_power
from .._shared.threads import one_thread
from ..naming.zero_shot import ZeroShot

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


@one_thread()
def suggest_labels(pool: Pool, seed: int = 0) -> Suggested:
    """A labelled row keeps its label, with a confidence of 1. The result is deterministic."""
    p = _open_set_probabilities(pool) + 1e-30
    p[:, :-1] = 1e-30 + (1 - p[:, -1:]) * softmax(
        _held_out_power(pool, seed) * np.log(p[:, :-1]), 1
    )
    labelled = pool.labels != UNLABELLED
    p[~labelled, -1] = _without_excess(p[~labelled, -1])
    known = 1 - p[:, -1:] + 1e-30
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


def _held_out_power(pool: Pool, seed: int) -> float:
    """How much to sharpen the classes, by a second fit that is not told a quarter of the labels.

    Where every class has labels, the model's own estimate is too high: each label comes back to
    its row through the rows like it.
    """
    groups = np.random.default_rng(seed).permutation(np.unique(pool.groups[pool.labels >= 0]))
    hidden = np.isin(pool.groups, groups[: len(groups) // 4])
    labels = np.where(hidden, UNLABELLED, pool.labels)
    scored = hidden & np.isin(pool.labels, labels[labels >= 0])
    if not scored.any():
        return 1.0
    p = _open_set_probabilities(replace(pool, labels=labels))[scored, :-1]
    return best_power(np.log(p + 1e-30), pool.labels[scored])


def _without_excess(unknown: np.ndarray) -> np.ndarray:
    """Lower the probabilities (N,) of "no class" on the rows that are given a class.

    The model always allows for some look-alikes, which caps every confidence, and `camit accept`
    needs higher ones. Here it is taken to miss at most as many as it finds, and one more.

    >>> _without_excess(np.array([0.9] + [0.1] * 40))[:2].round(2).tolist()
    [0.9, 0.05]
    """
    found = unknown > 0.5
    missed = unknown[~found].sum()
    return np.where(found, unknown, unknown * (found.sum() + 1) / max(missed, found.sum() + 1))


def _open_set_probabilities(pool: Pool) -> np.ndarray:
    """Probabilities (N, C + 1). Without names, a class that has no label gets none."""
    x, labels = unit(pool.x, np.float32), pool.labels.copy()
    p = np.zeros((len(x), pool.classes + 1))
    possible, names = np.arange(pool.classes), pool.names.for_open_set() if pool.names else None
    if names is None:
        possible, labels[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)
    if not len(possible):
        return p + 1 / p.shape[1]
    model = OpenSet(len(possible), [x.shape[1]], names)
    p[:, [*possible, -1]] = model.fit(x, labels, pool.groups)
    return p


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
