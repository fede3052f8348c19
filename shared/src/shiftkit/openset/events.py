"""Finds the frames that show one subject, so that together they count as one piece of evidence.

Near copies are one subject. So are the frames of an event, as far as they look so: a logistic
regression compares each pair of them, and the share of pairs that match is estimated, over all
events and in each. An event that is mostly of one subject loses its odd frames, and any other
event is ignored.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ..maths import unit
from .constants import SETTINGS
from .labels import UNLABELLED
from .maths import weighted_sum
from .space import CHUNK


class Frames(NamedTuple):
    """Single images.

    Attributes:
        x: The joined views, each of unit length, (N, width).
        white: The same, whitened by the variation of all frames, (N, K).
        labels: A class, `UNKNOWN` or `UNLABELLED` for each.
        events: A number that the frames of an event share.
    """

    x: np.ndarray
    white: np.ndarray
    labels: np.ndarray
    events: np.ndarray

    def take(self, rows: np.ndarray) -> "Frames":
        return Frames(*(column[rows] for column in self))


def find_originals(frames: Frames, start: int) -> np.ndarray:
    """For each frame from `start` on, the earlier frame that it is a near copy of, or itself."""
    originals = np.arange(len(frames.x))
    labels = frames.labels.copy()
    for first in range(start, len(originals), CHUNK):
        stop = min(first + CHUNK, len(originals))
        cosines = frames.white[first:stop] @ frames.white[:stop].T
        cosines[:, first:] = np.tril(cosines[:, first:], -1)
        for row in first + np.flatnonzero(cosines.max(1) > SETTINGS.copy_whitened):
            # Compared with the original, so that a chain of small changes is not one subject.
            original = originals[cosines[row - first].argmax()]
            a, b = frames.x[row], frames.x[original]
            is_near = cosines[row - first, original] > SETTINGS.copy_whitened
            # Two labelled frames stay apart, since they show how much a class varies.
            is_free = UNLABELLED in (labels[row], labels[original])
            if is_near and is_free and a @ b > SETTINGS.copy_raw * (a @ a):
                originals[row] = original
                if labels[row] != UNLABELLED:
                    labels[original] = labels[row]
    return originals[start:]


def pair_terms(frames: Frames, guess: np.ndarray) -> dict[str, np.ndarray]:
    """What tells whether two frames show one subject, for each pair in SciPy's condensed order."""
    pairs = np.triu_indices(len(guess), 1)
    plain = unit(frames.x)
    return {
        "constant": np.ones(len(pairs[0]), np.float32),
        "distance": np.log((1 - plain @ plain.T)[pairs].clip(1e-3)),
        "whitened cosine": (frames.white @ frames.white.T)[pairs],
        "same guess": np.log(guess.shape[1] * (guess @ guess.T)[pairs] + 1e-2),
    }


def find_subjects(
    frames: Frames,
    guess: np.ndarray,
    weights: Mapping[str, float],
    purity: float | None = None,
) -> tuple[np.ndarray, float | None]:
    """Split each event into its subjects. At least one event must have several frames.

    Args:
        guess: Each frame's first class probabilities, (N, C).
        purity: The share of pairs that match in a usual event, if it is known already.

    Returns:
        For each frame the first frame of its subject, and that share.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    subjects = np.arange(len(frames.x))
    events = _events(frames.events)
    ratios = [weighted_sum(pair_terms(frames.take(e), guess[e]), weights) for e in events]
    purity, shares = _matching_shares(ratios, purity)
    for rows, ratio, share in zip(events, ratios, shares, strict=True):
        if share < 0.5:
            continue
        # Two frames that the user labelled differently are never joined.
        a, b = (frames.labels[rows][side] for side in np.triu_indices(len(rows), 1))
        differ = (a != b) & (a != UNLABELLED) & (b != UNLABELLED)
        apart = np.where(differ, SETTINGS.longest_event**2, expit(-ratio - logit(share)))
        # An animal moves and turns, so a frame need only match one other frame of its subject.
        tree = linkage(apart, "average" if differ.any() else "single")
        parts = fcluster(tree, 0.5, "distance")
        _, firsts, part = np.unique(parts, return_index=True, return_inverse=True)
        subjects[rows] = rows[firsts[part]]
    return subjects, purity


def _events(numbers: np.ndarray) -> list[np.ndarray]:
    """The rows of each event that has more than one."""
    order = np.argsort(numbers, kind="stable")
    _, starts, sizes = np.unique(numbers[order], return_index=True, return_counts=True)
    several = (order[start : start + size] for start, size in np.c_[starts, sizes][sizes > 1])
    longest = SETTINGS.longest_event
    return [part for rows in several for part in np.array_split(rows, -(-len(rows) // longest))]


def _matching_shares(ratios: list[np.ndarray], purity: float | None) -> tuple[float, np.ndarray]:
    """The share of matching pairs in a usual event and in each, from log likelihood ratios."""
    pairs = np.array([len(ratio) for ratio in ratios])
    frames = np.sqrt(2 * pairs)  # the pairs are not independent, so they count as their frames do
    event = np.repeat(np.arange(len(ratios)), pairs)
    ratio = np.concatenate(ratios)
    usual = 0.5 if purity is None else purity
    shares = np.full(len(ratios), usual)
    for _ in range(SETTINGS.share_rounds):
        matching = np.bincount(event, expit(ratio + logit(shares)[event])) / pairs
        if purity is None:
            usual = (matching.sum() + 0.5) / (len(pairs) + 1)
        shares = (frames * matching + SETTINGS.prior_rows * usual) / (frames + SETTINGS.prior_rows)
    return float(usual), shares
