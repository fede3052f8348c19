"""How well the probabilities of one class rank its rows first, from a histogram of them."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

BINS_PER_LOGIT = 50  # rows within a bin count as tied
RARE_SHARE = 0.1
LEVELS = (0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)


class Ranking(NamedTuple):
    """Bins of rows, by the probability of the class `label`, the highest first.

    Attributes:
        levels: The probability in each bin.
        hits, misses: Each bin's rows of that class, and of the other class.
    """

    label: int
    levels: np.ndarray
    hits: np.ndarray
    misses: np.ndarray

    @classmethod
    def of_rarer(cls, logits: dict[str, list[int]]) -> "Ranking | None":
        """Build the rarer class's ranking from `Tally.logits`. None if a class has no rows."""
        places = np.array(sorted(int(place) for place, rows in logits.items() if any(rows)))
        counts = np.array([logits[str(place)] for place in places], float).reshape(-1, 2)
        if not counts.sum(0).all():
            return None
        if counts[:, 0].sum() < counts[:, 1].sum():
            return cls(0, expit(-places / BINS_PER_LOGIT), counts[:, 0], counts[:, 1])
        return cls(1, expit(places[::-1] / BINS_PER_LOGIT), counts[::-1, 1], counts[::-1, 0])

    @property
    def base_rate(self) -> float:
        return float(self.hits.sum() / (self.hits + self.misses).sum())

    @property
    def precision(self) -> np.ndarray:
        """The precision with the threshold at each of `levels`."""
        return self.hits.cumsum() / (self.hits + self.misses).cumsum()

    @property
    def recall(self) -> np.ndarray:
        return self.hits.cumsum() / self.hits.sum()

    @property
    def average_precision(self) -> float:
        return float(self.precision @ self.hits / self.hits.sum())

    @property
    def auc(self) -> float:
        above = self.hits.cumsum() - self.hits / 2
        return float(self.misses @ above / (self.hits.sum() * self.misses.sum()))

    def thresholds(self) -> list[dict[str, float]]:
        """Return the rows flagged, the precision and the recall at each of `LEVELS`."""
        found = []
        for level in LEVELS:
            if bins := int((self.levels >= level).sum()):
                flagged = int((self.hits + self.misses)[:bins].sum())
                rates = {"precision": self.precision[bins - 1], "recall": self.recall[bins - 1]}
                found.append({"threshold": level, "flagged": flagged, **rates})
        return found
