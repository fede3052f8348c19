"""Which class is an image of, or is it of none? One model for costa and camit, in NumPy.

The frames of an event, and near copies, are pooled into one row (`events`). Each row is compared
with the class names, the labelled rows and the other rows of its folder (`evidence`). Two small
logistic regressions turn the comparisons into likelihood ratios for a far unknown and for a
look-alike. The share of each kind is estimated from all rows, and Bayes' rule gives the probability
of "unknown" (`unknown`). The user's labels correct the names (`checks`), and the known rows then
teach a linear discriminant (`discriminant`).

Shapes: N rows, C classes, D dimensions of the first view, K principal components.
"""

from .labels import UNKNOWN, UNLABELLED
from .model import OpenSet
from .names import VIT_B_BACKGROUND, Names, everyday_words
from .unknown import far_log_odds

__all__ = [
    "UNKNOWN",
    "UNLABELLED",
    "VIT_B_BACKGROUND",
    "Names",
    "OpenSet",
    "everyday_words",
    "far_log_odds",
]
