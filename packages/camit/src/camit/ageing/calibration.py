"""Turns a classifier's raw readings into a confidence, a score for "new" and a range of years.

It rests on readings of photos that were not learned yet when they were read. Those are kept, so
the photos themselves can be learned afterwards.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, softmax

from ..classifiers.dated import Reading

MAX_TRIALS = 1024
YEAR_COVERAGE = 0.8  # the share of photos whose year is meant to lie in their range
_RIVALS = 256  # the best scores that are kept of each trial; the rest add nothing to a softmax
_NO_RIVAL = -1e4
_SHARPNESSES = np.geomspace(1, 20, 30)


class Trials(NamedTuple):
    """Readings of held-out photos of learned classes.

    Attributes:
        own: The true class's score, (n,).
        best: The best scores, (n, 256).
        strangeness: The signs of being unfamiliar, (n, K).
        year_error: In years, (n,).
    """

    own: np.ndarray
    best: np.ndarray
    strangeness: np.ndarray
    year_error: np.ndarray

    @classmethod
    def of(cls, reading: Reading, classes: np.ndarray, years: np.ndarray) -> Self:
        """`classes` (n,) are the true ones, as positions among the scores."""
        ranked = -np.sort(-reading.scores, axis=1)[:, :_RIVALS]
        best = np.full((len(ranked), _RIVALS), _NO_RIVAL, np.float32)
        best[:, : ranked.shape[1]] = ranked
        own = reading.scores[np.arange(len(classes)), classes]
        return cls(own, best, reading.strangeness, np.abs(reading.year - years))

    def before(self, older: "Trials | None") -> "Trials":
        """These and then the older ones, up to the limit. Newer ones suit the present model."""
        both = zip(self, older, strict=True) if older else ([column] for column in self)
        return Trials(*(np.concatenate(columns)[:MAX_TRIALS] for columns in both))


class Calibration:
    def __init__(self, trials: Trials) -> None:
        self.trials = trials

        def log_likelihood(sharpness: float) -> float:
            return float(np.mean(sharpness * trials.own - logsumexp(sharpness * trials.best, 1)))

        self._sharpness = max(_SHARPNESSES, key=log_likelihood)
        self._mix = 1 / (trials.strangeness.std(0) + 1e-6)
        if len(self._mix) > 2:  # the first sign is about the scores, and counts as all the others
            self._mix[0] *= len(self._mix) - 1
        self._familiar = np.sort(trials.strangeness @ self._mix)
        # Rounding the range's ends adds half a year to each side.
        self.year_reach = max(0.0, float(np.quantile(trials.year_error, YEAR_COVERAGE)) - 0.5)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return softmax(self._sharpness * scores, axis=1)

    def new_score(self, strangeness: np.ndarray) -> np.ndarray:
        """For each photo, the share of the trials that looked more familiar."""
        return np.searchsorted(self._familiar, strangeness @ self._mix) / len(self._familiar)
