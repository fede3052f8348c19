"""Decides whether an update's labels would clearly harm the model.

Each label is taken to be either right or drawn at random. A right label is as likely as the model
finds it, where the model has not learned that photo; so a hard photo is no evidence of a bad
label. The share of random labels is estimated from all of them. Labels that are wrong in one
consistent way look right to that test, and show as earlier photos that are no longer named rightly.
"""

from typing import NamedTuple

import numpy as np

from .._shared.openset.maths import TINY, softmax
from .._shared.openset.unknown import estimate_share
from .._shared.stats import wilson_interval

MOST_RANDOM = 0.15  # an update is refused if clearly more of its labels are random,
MOST_LOST = 0.1  # or if it clearly loses more of the earlier photos
LEAST_CLASS_SIZE = 5  # the labels of a class with fewer photos cannot be checked
_CLEAR = 1.92  # the log likelihood ratio at the edge of a 95% interval


class LabelCheck(NamedTuple):
    """How some labels fit their photos.

    Attributes:
        random_share: The estimated share of them that are random.
        random: The probability (N,) that each is.
        is_harmful: Whether that share is clearly over the limit.
    """

    random_share: float
    random: np.ndarray
    is_harmful: bool


def check_labels(support: np.ndarray, classes: int) -> LabelCheck:
    """Estimate which labels are random.

    `support` (N,) is the probability of each row's label, by a model that has not learned the row.
    """
    if not len(support):
        return LabelCheck(0.0, support, False)
    likelihoods = np.c_[support.clip(TINY), np.full(len(support), 1 / classes)]
    (share,) = estimate_share(np.diff(np.log(likelihoods))[:, 0], np.ones(len(support)), (1, 0.1))
    shares = np.array([1 - share, share])
    at_limit = np.array([1 - MOST_RANDOM, MOST_RANDOM])
    evidence = np.log(likelihoods @ shares).sum() - np.log(likelihoods @ at_limit).sum()
    random = softmax(np.log(likelihoods * shares))[:, 1]
    return LabelCheck(float(shares[1]), random, bool(shares[1] > MOST_RANDOM and evidence > _CLEAR))


def forgets(right_before: np.ndarray, right_after: np.ndarray) -> bool:
    """Whether clearly too many of the same photos (N,) have gone from right to wrong."""
    lost = int(right_before.sum() - right_after.sum())
    return lost > 0 and wilson_interval(lost, len(right_before))[1] > MOST_LOST
