"""What a few examples of each class say about how close a true member comes."""

import numpy as np

from ..maths import unit

# How many times the usual distance makes an example worth a look, and how many make it unusable.
# Those in between are often right (a bird in flight), and then help more than any other.
ODD, GROSS = 2.0, 3.0


def class_sums(features: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """The sum (C, D) of each class's features (M, D)."""
    sums = np.zeros((classes, features.shape[1]), np.float32)
    np.add.at(sums, labels, features)
    return sums


def leave_one_out(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each unit feature's cosine to the mean of its classmates; NaN where it has none."""
    rest = class_sums(features, labels, labels.max() + 1)[labels] - features
    cosine = np.einsum("md,md->m", unit(rest), features)
    return np.where(np.bincount(labels)[labels] > 1, cosine, np.nan)


def member_cosines(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Cosines that true members reach: each example left out in turn.

    With one example a class, they are guessed from the distances between the classes.
    """
    cosine = leave_one_out(features, labels)
    # Copies of one photo say nothing of how a class varies.
    if (cosine < 0.9999).any():
        return cosine[cosine < 0.9999]
    apart = np.where(labels[:, None] != labels, 1 - features @ features.T, np.nan)
    if np.isnan(apart).all():
        return np.ones(len(labels))
    return 1 - np.minimum(0.6 * np.nanmin(apart, axis=1), 0.39 * np.nanmean(apart))


def misfits(features: np.ndarray, labels: np.ndarray, factor: float = ODD) -> np.ndarray:
    """Which examples lie so far from their classmates that they are probably a mistake.

    It takes three examples to tell which is the odd one, and a class loses at most a third.
    """
    odd = np.zeros(len(labels), bool)
    usual = 1 - np.median(member_cosines(features, labels))
    means = unit(class_sums(features, labels, labels.max() + 1))
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        for _ in range(len(members) // 3):
            kept = members[~odd[members]]
            distance = 1 - leave_one_out(features[kept], np.zeros(len(kept), int))
            worst, rest = kept[distance.argmax()], np.delete(kept, distance.argmax())
            among = 1 - np.median(leave_one_out(features[rest], np.zeros(len(rest), int)))
            elsewhere = 1 - np.delete(means @ features[worst], label).max(initial=0)
            # Far from everything, or much nearer to another class.
            lost = distance.max() > max(factor * usual, ODD * among)
            if not (lost or distance.max() > max(factor * elsewhere, 1.5 * among, usual)):
                break
            odd[worst] = True
    return odd
