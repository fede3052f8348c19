"""Labels a pool of embeddings from class names, a few labels, or both. It is ours.

It starts from what the names and the labels say, and then lets the pool teach itself. Each round
estimates every class's mean and the spread within classes from the present soft labels, and scores
each row against the means that the *other* rows give. Photos of one group or one period tend to
share a class; how much they do is estimated too, so groups that mix classes do no harm.

Shapes: N rows, D dimensions, C classes. The numbers below were tuned on SigLIP 2 embeddings of
Porsches, Stanford Cars, CUB and Oxford Pets, and CLIP's of Stanford Cars and DTD: balanced, with a
long tail, and with four classes in five absent.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.special import expit, softmax

from ..support.distances import unit, whitening
from ..support.zero_shot import ZeroShot, trust_in_names

UNLABELLED = -1
NO_CLASS = -2  # a rater says that it is none of the classes

_COMPONENTS = 256  # principal components that are kept: more cost time and gain nothing
_ROUNDS = 4  # accuracy is flat after the third
_SHRINKAGE = 1.0  # of the spread within classes, in mean variances
# What each kind of evidence counts, in logits.
_NAMES_WITH_LABELS = 0.8  # on the zero-shot logits, once every class has a few labels
_MEANS = 21.0  # on the cosine to a class's mean
_LABELS = 6.0  # on kernel ridge regression of the labels
_START = 5.0  # on that regression again, where it is all there is to start from
_EXPECTED = 0.5  # of the zero-shot probabilities, taken off the labels before that regression
_NONE_VERDICTS = 16.0  # on the regression of what raters say is of no class
_FREQUENCY = 0.15  # on the log of a class's size, which keeps absent classes empty
_LABEL_WEIGHT = 3.0  # a labelled row counts as this many in a class's mean
_MEAN_PRIOR = 0.3  # a mean of less than about half a row fades out
_HALF_RELIABLE = 8.0  # rows in a class, at which the means count half
_KERNEL_SHARPNESS = 4.0  # narrow: reviewed rows are the odd ones, and mislead further away
_RIDGE = 0.1
_MOST_RIDGE_ROWS = 2048
_CONCENTRATIONS = np.geomspace(0.1, 1000, 9)
_FOLDS = 5
_TEMPERATURES = np.geomspace(0.5, 8, 65)
_TEMPERATURE_PRIOR = 8.0  # 1/(2σ²) of its logarithm: a few labels move it little
_OVERLAP = 0.8  # the means repeat what the names say, so the temperature rises by up to this
_FULL_TRUST = 0.3
_USEFUL_TRUST = 0.5
# Without names, a row is of no class if it is this many deviations further from every label than
# labels are from each other.
_FAR = 5.0


@dataclass(frozen=True)
class Pool:
    """What is known of the rows.

    Attributes:
        x: Raw embeddings, (N, D).
        labels: For each row its class from 0, `UNLABELLED` or `NO_CLASS`.
        classes: How many classes there are.
        groups: For each row a number, which photos of one object or one owner share.
        periods: For each row a number for its year or month.
        names: The classes' text embeddings, if the encoder reads text.
        ruled_out: Pairs of a row and a class, or `NO_CLASS`, that a rater says it is not.
    """

    x: np.ndarray
    labels: np.ndarray
    classes: int
    groups: np.ndarray
    periods: np.ndarray
    names: ZeroShot | None = None
    ruled_out: Sequence[tuple[int, int]] = ()


class Suggested(NamedTuple):
    """For each row.

    Attributes:
        label: Its likeliest class, or `NO_CLASS`.
        confidence: The probability that this is right.
        margin: That probability less the runner-up's.
    """

    label: np.ndarray
    confidence: np.ndarray
    margin: np.ndarray


def suggest_labels(pool: Pool, seed: int = 0) -> Suggested:
    """A labelled row keeps its label, with a confidence of 1."""
    teacher = _SelfTeaching(pool, seed)
    logits = teacher.logits(pool.labels)
    none = teacher.none[:, None]
    in_class = softmax(logits / teacher.temperature(logits), axis=1)
    probabilities = np.c_[(1 - none) * in_class, none]

    best = probabilities.argmax(1)
    runner_up, confidence = np.partition(probabilities, -2, axis=1)[:, -2:].T
    known = pool.labels != UNLABELLED
    return Suggested(
        np.where(known, pool.labels, np.where(best == pool.classes, NO_CLASS, best)),
        np.where(known, 1, confidence),
        np.where(known, 1, confidence - runner_up),
    )


def review_order(suggested: Suggested, groups: np.ndarray) -> np.ndarray:
    """The rows, the least sure first. A verdict tells on a whole group, so groups take turns."""
    by_margin = np.argsort(suggested.margin, kind="stable")
    turns = np.zeros(len(groups))
    seen: dict[int, int] = {}
    for row, group in zip(by_margin.tolist(), groups[by_margin].tolist(), strict=True):
        turns[row] = seen[group] = seen.get(group, 0) + 1
    return np.argsort(1 - (1 - suggested.margin) / turns, kind="stable")


class _SelfTeaching:
    def __init__(self, pool: Pool, seed: int) -> None:
        self.pool = pool
        self.rng = np.random.default_rng(seed)
        self.points = _principal_components(pool.x)  # (N, at most 256)
        self.contexts = [np.unique(c, return_inverse=True)[1] for c in (pool.periods, pool.groups)]
        labelled = pool.labels >= 0
        self.zero_shot = np.zeros((len(pool.x), pool.classes), np.float32)
        self.trust = 0.0
        if pool.names:
            self.zero_shot = pool.names.logits(pool.x)
            fitted = trust_in_names(self.zero_shot[labelled], pool.labels[labelled])
            # Raters see the hardest rows first, where good names look worse than they are.
            self.trust = min(1.0, fitted / _FULL_TRUST)
        self.ruled_out = [(row, label) for row, label in pool.ruled_out if label != NO_CLASS]
        self.none = self._none_of_these()

    def logits(self, labels: np.ndarray) -> np.ndarray:
        """(N, C), from these `labels`. Those of labelled rows mean nothing."""
        rows = np.flatnonzero(labels >= 0)
        known = np.eye(self.pool.classes, dtype=np.float32)[labels[rows]]
        weights = np.where(labels >= 0, _LABEL_WEIGHT, 1 - self.none).astype(np.float32)
        taught = self.rng.permutation(len(rows))[:_MOST_RIDGE_ROWS]

        # A label that agrees with the names moves less than one that corrects them.
        by_name = self.trust * self.zero_shot
        residuals = known - _EXPECTED * self.trust * softmax(by_name[rows], axis=1)

        def from_labels(points: np.ndarray) -> np.ndarray:
            return _LABELS * _regress(points, rows[taught], residuals[taught])

        # The names give way as the labels come to cover the classes.
        covered = len(np.unique(labels[rows])) / self.pool.classes
        logits = by_name + _START * (1 - self.trust) * from_labels(unit(self.points, np.float32))
        by_name = (1 - covered * (1 - _NAMES_WITH_LABELS)) * by_name
        for _ in range(_ROUNDS):
            soft = softmax(self._without_ruled_out(logits), axis=1)
            soft[rows] = known
            members = soft * weights[:, None]
            points = unit(self.points @ whitening(self.points, members, _SHRINKAGE), np.float32)
            others = members.sum(0) - members
            logits = by_name + _MEANS * _reliability(members) * _cosine_to_means(points, members)
            logits += _FREQUENCY * np.log(others.clip(0) + 0.5) + covered * from_labels(points)
            for context in self.contexts:
                logits += _log_lift(context, soft * (1 - self.none[:, None]))
        return self._without_ruled_out(logits)

    def temperature(self, logits: np.ndarray) -> float:
        """What to divide the logits by, so that a confidence is the share of right answers."""
        held_out, truth = self._cross_validated()
        members = softmax(logits, axis=1) * (1 - self.none[:, None])
        usual = 1 + _OVERLAP * _reliability(members)
        right = held_out.argmax(1) == truth

        def evidence(temperature: float) -> float:
            confidence = softmax(held_out / temperature, axis=1).max(1).clip(1e-3, 1 - 1e-3)
            likelihood = np.where(right, confidence, 1 - confidence)
            prior = _TEMPERATURE_PRIOR * np.log(temperature / usual) ** 2
            return float(np.log(likelihood).sum() - prior)

        return float(max(_TEMPERATURES, key=evidence))

    def _cross_validated(self) -> tuple[np.ndarray, np.ndarray]:
        """The logits of labelled rows from runs that lacked their labels, and those labels."""
        labels = self.pool.labels
        folds = np.full(len(labels), -1)
        for label in np.unique(labels[labels >= 0]):
            own = self.rng.permutation(np.flatnonzero(labels == label))
            if len(own) > 1 or self.trust >= _USEFUL_TRUST:  # or its class would vanish
                folds[own] = (np.arange(len(own)) + self.rng.integers(_FOLDS)) % _FOLDS
        found = np.zeros((len(labels), self.pool.classes), np.float32)
        for fold in np.unique(folds[folds >= 0]):
            held = folds == fold
            found[held] = self.logits(np.where(held, UNLABELLED, labels))[held]
        return found[folds >= 0], labels[folds >= 0]

    def _without_ruled_out(self, logits: np.ndarray) -> np.ndarray:
        for row, label in self.ruled_out:
            logits[row, label] = logits[row].min() - 100
        return logits

    def _none_of_these(self) -> np.ndarray:
        """The probability (N,) that a row is of no class. Verdicts correct it near themselves."""
        pool = self.pool
        if pool.names and self.trust >= _USEFUL_TRUST and len(pool.names.background):
            log_odds = pool.names.none_logit(pool.x)
        else:
            log_odds = _remoteness(unit(pool.x, np.float32), pool.labels, pool.groups, self.rng)
        rows = self.rng.permutation(np.flatnonzero(pool.labels != UNLABELLED))[:_MOST_RIDGE_ROWS]
        residuals = (pool.labels[rows] == NO_CLASS) - expit(log_odds[rows])
        correction = _regress(unit(self.points, np.float32), rows, residuals[:, None])[:, 0]
        none = expit(log_odds + _NONE_VERDICTS * correction)
        none = np.where(pool.labels == UNLABELLED, none, pool.labels == NO_CLASS)
        for row, count in Counter(row for row, _ in self.ruled_out).items():
            if count == pool.classes:
                none[row] = 1
        none[[row for row, label in pool.ruled_out if label == NO_CLASS]] = 0
        return none.astype(np.float32)


def _principal_components(x: np.ndarray) -> np.ndarray:
    points = unit(x, np.float32)
    # One more than the count, so that a lone row is not its own centre.
    points = unit(points - points.sum(0) / (len(points) + 1), np.float32)
    _, directions = np.linalg.eigh(points.T @ points)
    return points @ directions[:, -_COMPONENTS:]


def _regress(points: np.ndarray, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Kernel ridge regression (N, T) of `targets` (n, T) at some rows of unit `points`."""
    if not len(rows):
        return np.zeros((len(points), targets.shape[1]), np.float32)
    columns = np.exp(_KERNEL_SHARPNESS * (points @ points[rows].T - 1))  # (N, n)
    system = columns[rows] + _RIDGE * np.eye(len(rows), dtype=np.float32)
    return columns @ solve(system, targets.astype(np.float32), assume_a="pos")


def _reliability(members: np.ndarray) -> float:
    """From 0 to 1, by how many other rows a typical row's class has. A lone row has no mean."""
    others = float(np.sum(members * (members.sum(0) - members)) / (members.sum() + 1e-6))
    return others / (others + _HALF_RELIABLE)


def _cosine_to_means(points: np.ndarray, members: np.ndarray) -> np.ndarray:
    """For unit `points` and their weights in each class (N, C): cosines, each row left out."""
    sums = members.T @ points  # (C, D)
    dots = points @ sums.T
    squared_lengths = (sums**2).sum(1) - 2 * members * dots + members**2
    return (dots - members) / np.sqrt(squared_lengths.clip(0) + _MEAN_PRIOR)


def _log_lift(context: np.ndarray, soft: np.ndarray) -> np.ndarray:
    """How much likelier each class (N, C) is, given the other rows that share a row's context.

    A context's classes follow a Dirichlet about the pool's. Its concentration is the one that
    best predicts each row from the others: small if contexts are pure, large if they say nothing.
    """
    overall = (soft.sum(0) + 1) / (soft.sum() + soft.shape[1])
    totals = np.zeros((context.max() + 1, soft.shape[1]), np.float32)
    np.add.at(totals, context, soft)
    others = (totals[context] - soft).clip(0)
    count = others.sum(1)
    agreement = (soft * others / overall).sum(1)
    mass = soft.sum(1)

    def evidence(concentration: float) -> float:
        lift = (agreement + concentration * mass + 1e-6) / (count + concentration)
        return float(mass @ np.log(lift))

    concentration = np.float32(max(_CONCENTRATIONS, key=evidence))
    return np.log((others / overall + concentration) / (count[:, None] + concentration))


def _remoteness(
    points: np.ndarray, labels: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Log odds (N,) of no class, from the cosine to the nearest label of another group."""
    rows = rng.permutation(np.flatnonzero(labels >= 0))[:_MOST_RIDGE_ROWS]
    if len(np.unique(groups[rows])) < 2 * _FOLDS:  # too few to know what is usual
        return np.full(len(points), -np.inf)
    cosines = points @ points[rows].T
    nearest = cosines.max(1)
    usual = np.where(groups[rows, None] == groups[rows], -1, cosines[rows]).max(1)
    deviations = (usual.mean() - nearest) / (usual.std() + 1e-6)
    return 2 * (deviations - _FAR)
