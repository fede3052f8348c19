"""Turns a classifier's raw readings into a confidence, a score for "new" and a range of years.

It rests on readings of photos that were not learned yet when they were read. Those are kept, so
the photos themselves can be learned afterwards.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, softmax

from ..classifiers.dated import Reading

MAX_TRIALS = 1024
FALSE_NEW = 0.05  # the share of photos of known classes that are meant to be called new
YEAR_COVERAGE = 0.8  # the share of photos whose year is meant to lie in their range
_RIVALS = 256  # the best scores that are kept of each trial; the rest add nothing to a softmax
_NO_RIVAL = -1e4
_SHARPNESSES = np.geomspace(1, 20, 30)


class Trials(NamedTuple):
    """Readings of held-out photos of learned classes.

    Attributes:
        own: The true class's score, (n,).
        best: The best scores, (n, 256).
        novelty: The measures of how unfamiliar each photo is, (n, K).
        year_error: In years, (n,).
    """

    own: np.ndarray
    best: np.ndarray
    novelty: np.ndarray
    year_error: np.ndarray

    @classmethod
    def of(cls, reading: Reading, classes: np.ndarray, years: np.ndarray) -> Self:
        """`classes` (n,) are the true ones, as positions among the scores."""
        ranked = -np.sort(-reading.scores, axis=1)[:, :_RIVALS]
        best = np.full((len(ranked), _RIVALS), _NO_RIVAL, np.float32)
        best[:, : ranked.shape[1]] = ranked
        own = reading.scores[np.arange(len(classes)), classes]
        return cls(own, best, reading.novelty, np.abs(reading.year - years))

    def before(self, older: "Trials | None") -> "Trials":
        """Join these trials and `older` ones. Beyond the limit, the oldest are dropped."""
        both = zip(self, older, strict=True) if older else ([column] for column in self)
        return Trials(*(np.concatenate(columns)[:MAX_TRIALS] for columns in both))


class Calibration:
    """The softmax temperature, the novelty of known photos and the year error, from trials."""

    def __init__(self, trials: Trials) -> None:
        self.trials = trials

        def log_likelihood(sharpness: float) -> float:
            return float(np.mean(sharpness * trials.own - logsumexp(sharpness * trials.best, 1)))

        self.sharpness = float(max(_SHARPNESSES, key=log_likelihood))
        self.mix = 1 / (trials.novelty.std(0) + 1e-6)
        if len(self.mix) > 2:  # the sign from the class scores weighs as much as all the others
            self.mix[0] *= len(self.mix) - 1
        self.familiar = np.sort(trials.novelty @ self.mix)
        # Rounding the range's ends adds half a year to each side.
        self.year_reach = max(0.0, float(np.quantile(trials.year_error, YEAR_COVERAGE)) - 0.5)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return softmax(self.sharpness * scores, axis=1)
