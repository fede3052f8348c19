"""The default student: kernel ridge regression on frozen embeddings. It is ours."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from .._shared.maths import unit
from ..classifiers import KernelRidge

# Larger than `KernelRidge`'s default, because some of the labels are wrong.
RIDGE = 0.3
_YEAR_WEIGHT = 0.15  # beside a unit embedding, so that the year only breaks ties
_YEAR_REACH = 3.0  # years: about half the life of a design


def with_years(embeddings: np.ndarray, years: np.ndarray) -> np.ndarray:
    """Unit embeddings joined with a smooth encoding of the year, since classes come and go."""
    apart = years[:, None] - np.arange(years.min(), years.max() + 1)  # (N, years)
    code = np.exp(-((apart / _YEAR_REACH) ** 2))
    return np.c_[unit(embeddings, float), _YEAR_WEIGHT * unit(code)].astype(np.float32)


def head_scores(x: np.ndarray, y: np.ndarray, folds: np.ndarray, device: str) -> np.ndarray:
    """Scores (N, C) for labels 0 to C − 1, each row's from a head that did not see its fold."""
    scores = np.zeros((len(y), y.max() + 1), np.float32)
    for fold in np.unique(folds):
        held = folds == fold
        head = KernelRidge(device=device, ridge=RIDGE).partial_fit(x[~held], y[~held])
        scores[np.ix_(held, head.classes_)] = head.decision_function(x[held])
    return scores


def calibrated(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return class probabilities (N, C), with a temperature fitted beside a rate of label noise.

    Without that rate, no confidence could exceed the share of the labels `y` that are right.
    """
    sample = slice(None, None, len(y) // 20_000 + 1)

    def fits() -> Iterator[tuple[float, float]]:
        for sharpness in np.geomspace(1, 40, 25):
            own = np.take_along_axis(softmax(sharpness * scores[sample], 1), y[sample, None], 1)
            for noise in (0.001, 0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.3, 0.4):
                yield np.log((1 - noise) * own + noise / scores.shape[1]).mean(), sharpness

    return softmax(np.float32(max(fits())[1]) * scores, 1)
