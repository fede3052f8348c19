"""Mixes known and unknown images into a stream. Every method sees the same one for a seed."""

import math
from typing import NamedTuple

import numpy as np

from .._shared.errors import InputError
from ..metrics import UNKNOWN

ORDERS = ("shuffled", "bursts", "classes", "kinds")
BURST = 500


class Stream(NamedTuple):
    """For each position, the true class (or `UNKNOWN`) and the row in that side's image set."""

    truth: np.ndarray
    rows: np.ndarray


def mix(
    labels: np.ndarray,
    pool: int,
    *,
    share: float | None = 0.5,
    repeat: bool = False,
    limit: int | None = None,
    order: str = "shuffled",
    seed: int = 0,
    kinds: np.ndarray | None = None,
) -> Stream:
    """Draw a stream from known images with these `labels` and a `pool` of unknown ones.

    Args:
        share: The share of unknowns, reached by cutting the larger side; None takes every image.
        repeat: Keep every known image and repeat unknowns to reach the share, as the paper does.
        limit: The most images in the stream.
        order: ``shuffled``; ``bursts`` of 500 unknowns; known ``classes`` one after another; or
            the ``kinds`` of unknown one after another.
        kinds: The kind of each image of the pool, in the order that they are to come.

    >>> stream = mix(np.array([0, 0, 1, 1, 1]), pool=2)
    >>> len(stream.truth), int((stream.truth == UNKNOWN).sum())
    (4, 2)
    """
    rng = np.random.default_rng(seed)
    known, unknown = _counts(len(labels), pool, share, repeat)
    if limit and limit < known + unknown:
        known = round(limit * known / (known + unknown))
        unknown = limit - known
    known_rows = rng.permutation(len(labels))[:known]
    unknown_rows = rng.permutation(np.resize(rng.permutation(pool), unknown))
    is_unknown = rng.permutation(known + unknown) < unknown
    if order == "bursts":
        bursts = math.ceil(unknown / BURST)
        starts = np.repeat((np.arange(bursts) + 0.5) * known / max(bursts, 1), BURST)[:unknown]
        is_unknown = np.insert(np.zeros(known, bool), starts.astype(int), True)
    elif order == "classes":
        arrival = rng.permutation(labels.max() + 1)
        known_rows = known_rows[np.argsort(arrival[labels[known_rows]], kind="stable")]
    elif order == "kinds":
        if kinds is not None:
            unknown_rows = unknown_rows[np.argsort(kinds[unknown_rows], kind="stable")]
    elif order != "shuffled":
        raise InputError(f"There is no order {order!r}. Choose from: {', '.join(ORDERS)}.")
    truth, rows = np.full((2, known + unknown), UNKNOWN)
    truth[~is_unknown] = labels[known_rows]
    rows[~is_unknown], rows[is_unknown] = known_rows, unknown_rows
    return Stream(truth, rows)


def _counts(known: int, pool: int, share: float | None, repeat: bool) -> tuple[int, int]:
    if share is None:
        return known, pool
    if not 0 <= share <= 1:
        raise InputError(f"The share of unknowns must be from 0 to 1, or all; {share:g} is not.")
    if share == 1:
        return 0, pool
    wanted = math.floor(known * share / (1 - share) + 1e-9)
    if wanted <= pool or repeat:
        return known, wanted
    return round(pool * (1 - share) / share), pool
