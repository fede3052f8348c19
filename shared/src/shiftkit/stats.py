"""Tests and intervals, thin over SciPy. What cannot be computed is NaN."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError
from .metrics.common import paired


class Interval(NamedTuple):
    """A mean, its standard error and its confidence interval."""

    mean: float
    sem: float
    low: float
    high: float


def t_interval(values: ArrayLike, *, level: float = 0.95) -> Interval:
    """Student's interval for the mean of the defined values.

    >>> round(t_interval([1.0, 2.0, 3.0]).high, 3)
    4.484
    """
    from scipy.special import stdtrit

    x = np.asarray(values, float)
    x = x[~np.isnan(x)]
    if x.size < 2:
        return Interval(float(x[0]) if x.size else math.nan, math.nan, math.nan, math.nan)
    mean, sem = float(x.mean()), float(x.std(ddof=1)) / math.sqrt(x.size)
    half = sem * float(stdtrit(x.size - 1, (1 + level) / 2))
    return Interval(mean, sem, mean - half, mean + half)


def wilcoxon(first: ArrayLike, second: ArrayLike) -> float:
    """The two-sided p-value of the signed-rank test on paired scores.

    Equal pairs are dropped, and p is 1 if none is left. Up to 100 pairs it is exact, with ties too.

    >>> wilcoxon([0.9, 0.8, 0.7, 0.9, 0.6, 0.8], [0.8, 0.7, 0.5, 0.6, 0.5, 0.7])
    0.03125
    """
    from scipy import stats

    a, b = paired(first, second)
    # Rounded, or 0.9 - 0.8 and 0.8 - 0.7 would not tie.
    differences = np.round(a.astype(float) - b, 12)
    differences = differences[~np.isnan(differences)]
    if not differences.size:
        return math.nan
    differences = differences[differences != 0]
    if differences.size > 100:
        return float(stats.wilcoxon(differences, method="approx").pvalue)
    # SciPy's exact method assumes no ties. Doubled mid-ranks are whole, so count the sums.
    ranks = np.rint(2 * stats.rankdata(np.abs(differences))).astype(int)
    chance = np.zeros(ranks.sum() + 1)
    chance[0] = 1
    for rank in ranks:
        chance = (chance + np.roll(chance, rank)) / 2
    smaller = min(ranks[differences > 0].sum(), ranks[differences < 0].sum())
    return min(1.0, 2 * float(chance[: smaller + 1].sum()))


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's step-down correction. Undefined p-values stay undefined and do not count.

    >>> holm([0.01, 0.04, 0.03])
    array([0.03, 0.06, 0.06])
    """
    p = np.array(p_values, float)
    order = np.argsort(p)[: np.sum(~np.isnan(p))]
    p[order] = np.maximum.accumulate(p[order] * np.arange(order.size, 0, -1)).clip(max=1)
    return p


def fleiss_kappa(votes: ArrayLike) -> float:
    """Agreement beyond chance; `votes` (items, categories) counts the raters who chose each.

    Items may have different numbers of raters, and each counts the same. One with a single rater
    says nothing of agreement, and is left out.

    >>> fleiss_kappa([[3, 0], [0, 2]])
    1.0
    """
    counts = _judged_twice(votes)
    if not counts.size:
        return math.nan
    raters = counts.sum(1)
    observed = np.mean(((counts**2).sum(1) - raters) / (raters * (raters - 1)))
    expected = np.sum((counts / raters[:, None]).mean(0) ** 2)
    return float((observed - expected) / (1 - expected)) if expected < 1 else math.nan


def krippendorff_alpha(votes: ArrayLike) -> float:
    """Krippendorff's α for categories, from the same table as `fleiss_kappa`.

    It weighs each judgement the same, however many raters its item had, and has no bias in small
    samples.

    >>> round(krippendorff_alpha([[2, 0], [1, 1], [0, 3], [1, 0]]), 3)
    0.5
    """
    counts = _judged_twice(votes)
    if not counts.size:
        return math.nan
    raters = counts.sum(1)
    total = raters.sum()
    # Ordered pairs of judgements that differ: within an item, and among all.
    observed = np.sum((raters**2 - (counts**2).sum(1)) / (raters - 1))
    expected = (total**2 - np.sum(counts.sum(0) ** 2)) / (total - 1)
    return float(1 - observed / expected) if expected else math.nan


def _judged_twice(votes: ArrayLike) -> np.ndarray:
    counts = np.asarray(votes, float)
    if not counts.size:
        return counts
    if counts.ndim != 2 or (counts < 0).any():
        raise InputError("Agreement needs a table of counts, with a row for each item.")
    return counts[counts.sum(1) > 1]


def wilson_interval(hits: int, trials: int) -> tuple[float, float, float]:
    """A share and the ends of its 95% Wilson interval, which holds near 0 and 1 too.

    >>> [round(value, 3) for value in wilson_interval(10, 10)]
    [1.0, 0.722, 1.0]
    """
    from scipy.stats import binomtest

    if not trials:
        return math.nan, math.nan, math.nan
    low, high = binomtest(hits, trials).proportion_ci(method="wilson")
    return hits / trials, float(low), float(high)


class Share(NamedTuple):
    """A share of so many `photos`, and the ends of its 95% interval. NaN without photos."""

    value: float
    low: float
    high: float
    photos: int


def clustered_share(hits: np.ndarray, events: np.ndarray) -> Share:
    """Return the share of `hits` with Wilson's interval, at the effective number of photos.

    The frames of an event are right or wrong together, so they count as fewer photos (Kish, 1965).

    >>> alone = clustered_share(np.arange(40) < 32, np.arange(40))
    >>> in_fours = clustered_share(np.arange(40) < 32, np.arange(40) // 4)
    >>> round(alone.low, 2), round(in_fours.low, 2)
    (0.65, 0.47)
    """
    from scipy.special import ndtri

    if not len(hits):
        return Share(math.nan, math.nan, math.nan, 0)
    _, event, sizes = np.unique(events, return_inverse=True, return_counts=True)
    p = float(hits.mean())
    # Where no variance can be measured, each event's frames are taken to agree.
    effective = len(hits) ** 2 / np.square(sizes).sum()
    if 0 < p < 1 and len(sizes) > 1:
        residuals = np.bincount(event, hits - p)
        variance = np.square(residuals).sum() / len(hits) ** 2 * len(sizes) / (len(sizes) - 1)
        effective = p * (1 - p) / max(variance, p * (1 - p) / len(hits))
    spread = float(ndtri(0.975) ** 2 / effective)
    centre = (p + spread / 2) / (1 + spread)
    half = math.sqrt(spread * (p * (1 - p) + spread / 4)) / (1 + spread)
    return Share(p, max(0.0, centre - half), min(1.0, centre + half), len(hits))
