"""Compares each row with the names, the labelled rows and the other rows.

A row is one subject: a frame, or several that were pooled. Nothing here has a fitted weight.
"""

from typing import Any, NamedTuple

import numpy as np

from .constants import SETTINGS
from .maths import TINY, softmax
from .space import Neighbours

# Each term has a value for every row, or one for all.
Terms = dict[str, Any]


class Rows(NamedTuple):
    """Subjects.

    Attributes:
        points: Principal components, (N, K).
        white: The same as unit vectors, whitened by what neighbours differ by.
        labels: A class, `UNKNOWN` or `UNLABELLED` for each.
        names: Cosines to the class names, (N, C); no columns without names.
        words: The mean, deviation and largest of the cosines to everyday words, (N, 3).
        examples: The whitened cosine to the mean of each class's other labelled rows, (N, C); no
            columns unless every class has some.
        distances: The mean plain cosine distance to those rows. NaN where there is no other.
    """

    points: np.ndarray
    white: np.ndarray
    labels: np.ndarray
    names: np.ndarray
    words: np.ndarray
    examples: np.ndarray
    distances: np.ndarray


class Match(NamedTuple):
    """How rows, averaged with their neighbours, match the classes' names or their labelled rows.

    Attributes:
        closest: The class that fits best, (N,).
        target: Its cosine, less the mean cosine to everyday words.
        decoy: The same for the second best class.
        alone: The same for the best class of the row without its neighbours.
        unit: The cosine that counts as a fit of 1.
        distance: The log distance to the nearest class's labelled rows; 0 for names.
    """

    closest: np.ndarray
    target: np.ndarray
    decoy: np.ndarray
    alone: np.ndarray
    unit: np.ndarray
    distance: np.ndarray


def match_names(rows: Rows, neighbours: Neighbours) -> Match:
    """Match the rows of `neighbours`, which are the last of `rows`, to the names."""
    new = slice(len(rows.labels) - len(neighbours.index), None)
    mean, deviation, best_word = neighbours.average(rows.words).T
    cosines = neighbours.average(rows.names) - mean[:, None]
    # A lone class has no second best. What does not fit it fits about as a wrong word does.
    decoy = _second_best(cosines, otherwise=best_word - mean - deviation)
    alone = rows.names[new].max(1) - rows.words[new, 0]
    return Match(cosines.argmax(1), cosines.max(1), decoy, alone, deviation, 0 * deviation)


def match_examples(rows: Rows, neighbours: Neighbours) -> Match:
    """Match them to the labelled rows."""
    new = slice(len(rows.labels) - len(neighbours.index), None)
    cosines = neighbours.average(rows.examples)
    decoy = _second_best(cosines, otherwise=np.zeros(len(cosines)))
    distance = neighbours.average(np.nan_to_num(rows.distances, nan=1)).min(1)
    unit = np.full(len(cosines), SETTINGS.example_unit)
    alone = rows.examples[new].max(1)
    return Match(cosines.argmax(1), cosines.max(1), decoy, alone, unit, _log(distance))


def name_terms(fit: Any, deviation: Any, scale: float, xp: Any = np) -> Terms:
    """What the names and the everyday words say of each row alone.

    A far unknown fits no name. Nor does a dark photo, but it fits no word either: its cosines to
    the words hardly differ, and so it has no clarity.
    """
    return {
        "constant": 1.0,
        "fit": fit,
        "clarity": xp.log(scale * deviation).clip(*SETTINGS.clarity),
    }


def example_terms(match: Match, rows: Rows) -> Terms:
    """What the labelled rows say of each row. They show how near a true member comes."""
    shown = np.flatnonzero(rows.labels >= 0)
    labels = rows.labels[shown]
    to_classmates = rows.distances[shown, labels]
    has_mates = np.isfinite(to_classmates)
    classes = rows.distances.shape[1]
    to_others = rows.distances[shown][labels[:, None] != np.arange(classes)]
    between = _log(to_others.mean()) if classes > 1 else -1.0
    # With one example a class, only the distance between the classes gives a scale.
    measured = has_mates.sum() / (has_mates.sum() + 1)
    within, usual_fit = between, 0.0
    if measured:
        within = measured * _log(np.median(to_classmates[has_mates])) + (1 - measured) * between
        usual_fit = np.median(rows.examples[shown, labels][has_mates]) / SETTINGS.example_unit
    distance = match.distance - within
    return {
        "constant": 1.0,
        "distance": distance,
        "distance × fit of examples": distance.clip(-0.5, 1) * usual_fit,
        "has classmates": measured,
    }


def stream_terms(match: Match, neighbours: Neighbours) -> Terms:
    """How each row compares with a typical one. All are 0 for a row that has no others."""
    fit = match.target / match.unit
    typical = softmax(fit.clip(max=SETTINGS.best_fit) / SETTINGS.typical_softness)
    density = neighbours.cosine.mean(1)
    return {
        "under typical": typical @ fit - fit,
        "density": density - typical @ density,
        "own lead": (match.alone - match.target) / match.unit,
    }


def decoy_terms(match: Match, neighbours: Neighbours, near: np.ndarray, terms: Terms) -> Terms:
    """How each row compares with the best rows of its class, and with the decoys.

    To an unlisted photo every name is wrong. To a listed one, the second best name is the best
    wrong one. So the second best fits of a folder show how a look-alike fits, for this encoder,
    these names and these photos. Proteomics counts its false matches so (target-decoy search).

    Args:
        near: The probability (N,) that each row is no far unknown.
        terms: The rows' other terms.
    """
    weights = (near + TINY) / (near + TINY).sum()
    unit = weights @ match.unit
    target, decoy = neighbours.smooth(match.target) / unit, neighbours.smooth(match.decoy) / unit
    level = weights @ decoy
    spread = np.sqrt(weights @ np.square(decoy - level) + SETTINGS.least_spread**2)
    best = np.full(match.closest.max() + 1, -np.inf)
    np.maximum.at(best, match.closest[near > 0.5], target[near > 0.5])
    seen = near.sum() / (near.sum() + SETTINGS.prior_rows)
    under = (best[match.closest] - target).clip(0, SETTINGS.most_under)
    # Where look-alikes alone come closest to a class, only the other classes show it.
    usual = np.median(best[np.isfinite(best)]) if np.any(near > 0.5) else target
    under_usual = (usual - target).clip(-1, SETTINGS.most_under)
    # A dark photo is under the best too. A look-alike is a clear photo, and fits a name fairly.
    is_clear = (terms["fit"] / SETTINGS.clear_fit).clip(0, 1) ** 2 if "fit" in terms else 1
    return {
        "under the class's best": seen * is_clear * under,
        "under the usual best": seen * is_clear * under_usual,
        "over the decoys": ((target - level) / spread).clip(*SETTINGS.over_decoys),
        "separation": np.log(np.clip((weights @ target - level) / spread, *SETTINGS.separation)),
    }


def _second_best(cosines: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return np.partition(cosines, -2, axis=1)[:, -2] if cosines.shape[1] > 1 else otherwise


def _log(distance: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(distance, 1e-3))
