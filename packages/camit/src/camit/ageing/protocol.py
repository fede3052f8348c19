"""The paper's test of ageing: learn one period at a time, and after each, test on every period."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from .. import metrics
from .._shared.metrics.common import mean
from .._shared.stats import clustered_share
from ..dataset.features import Features
from ..dataset.periods import YEAR, Period

_LISTED_CONFUSIONS = 50
_LISTED_MISTAKES = 24


class Learns(Protocol):
    classes_: list[Any]

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Any: ...

    def decision_function(self, X: ArrayLike) -> np.ndarray: ...


class ClassScore(TypedDict):
    """The accuracy on one class's test photos once every period is learned, and its interval."""

    label: str
    photos: int
    accuracy: float
    low: float
    high: float


class Confusion(TypedDict):
    """How many test photos of one class are taken for another, once every period is learned."""

    label: str
    predicted: str
    photos: int


class Mistake(TypedDict):
    """A test photo that is taken for another class.

    Attributes:
        item: Its path, or its row in a features file.
        box: Its box's id; None for a features file.
    """

    item: str
    box: int | None
    label: str
    predicted: str


class Ageing(TypedDict):
    """How one classifier ages on one encoder. Scores are fractions, and NaN where undefined.

    Attributes:
        years: The periods in order: years, or names such as ``2019-05`` and ``2019-Q2``.
        matrix: Row i is the accuracy on each period after learning up to period i.
        a_avg: The matrix's mean; `a_crt` is its diagonal's, `a_bck` that of earlier periods, and
            `a_fwd` that of later ones.
        forward_error_new: The error on later periods that is due to classes it could not name.
        forward_error_changed: The rest of that error.
        accuracy_by_age: By the test period less the last one learned.
        by_class: The worst class first.
        confusions: The most frequent first.
        worst: The mistakes in which the true class was furthest behind.
        parameters: How many numbers the classifier must keep to go on learning.
    """

    encoder: str
    classifier: str
    years: list[int | str]
    matrix: list[list[float]]
    a_avg: float
    a_crt: float
    a_bck: float
    a_fwd: float
    forward_error_new: float
    forward_error_changed: float
    accuracy_by_age: dict[int, float]
    by_class: list[ClassScore]
    confusions: list[Confusion]
    worst: list[Mistake]
    parameters: int
    seconds: float


class Tested(NamedTuple):
    """One stage of a classifier on the test rows.

    Attributes:
        accuracy: For each period.
        nameable: For each period, the share of its photos whose class the classifier has.
        predicted: For each test row.
        deficit: For each test row, the best score less that of its own class.
    """

    accuracy: list[float]
    nameable: list[float]
    predicted: np.ndarray
    deficit: np.ndarray


def year_by_year(
    classifier: Learns,
    features: Features,
    advance: Callable[[int], None] = lambda _: None,
    period: Period = YEAR,
) -> Ageing:
    """Score a fresh `classifier` on features whose ``year`` numbers the `period`.

    A class that it has not seen stays in the test set, and counts as an error.
    """
    began = time.perf_counter()
    test = features.take(features.is_test)
    stages = []
    for now in features.years:
        teach(classifier, features, now)
        stages.append(examine(classifier, test, features.years))
        advance(1)
    seconds = time.perf_counter() - began
    return summarise(stages, features, features.years, period, size_of(classifier), seconds)


def size_of(classifier: Learns) -> int:
    """A user's own classifier need not count its parameters."""
    return int(getattr(classifier, "n_parameters", 0))


def teach(classifier: Learns, features: Features, period: int) -> None:
    taught = ~features.is_test & (features.year == period)
    if taught.any():
        classifier.partial_fit(features.embedding[taught], features.label[taught])


def examine(classifier: Learns, test: Features, periods: Sequence[int]) -> Tested:
    if not len(getattr(classifier, "classes_", ())):
        undefined = [np.nan] * len(periods)
        return Tested(undefined, undefined, test.label[:0], np.zeros(0))
    scores = classifier.decision_function(test.embedding)
    predicted = np.array(classifier.classes_)[scores.argmax(1)]
    place = {name: i for i, name in enumerate(classifier.classes_)}
    own = np.array([place.get(label, -1) for label in test.label.tolist()])
    own_score = scores[np.arange(len(own)), own]
    # A class that it cannot name at all says nothing of any one photo.
    deficit = np.where((own >= 0) & np.isfinite(own_score), scores.max(1) - own_score, 0)

    def by_period(values: np.ndarray) -> list[float]:
        return [mean(values[test.year == period]) for period in periods]

    return Tested(by_period(predicted == test.label), by_period(own >= 0), predicted, deficit)


def summarise(
    stages: Sequence[Tested],
    features: Features,
    periods: Sequence[int],
    period: Period,
    parameters: int,
    seconds: float,
) -> Ageing:
    """`features` are those of the last stage."""
    matrix = np.array([stage.accuracy for stage in stages])
    nameable = np.array([stage.nameable for stage in stages])
    age = np.subtract.outer(periods, periods).T  # the test period less the training period
    truth = features.label[features.is_test]
    groups = features.events[features.is_test]
    predicted = stages[-1].predicted
    right = predicted == truth
    by_class = [
        ClassScore(label=label, photos=photos, accuracy=share, low=low, high=high)
        for label in np.unique(truth).tolist()
        for own in [truth == label]
        for share, low, high, photos in [clustered_share(right[own], groups[own])]
    ]
    pairs = Counter(zip(truth[~right].tolist(), predicted[~right].tolist(), strict=True))
    return Ageing(
        encoder="",
        classifier="",
        years=list(map(period.name, periods)),
        matrix=matrix.tolist(),
        a_avg=metrics.a_avg(matrix),
        a_crt=metrics.a_crt(matrix),
        a_bck=metrics.a_bck(matrix),
        a_fwd=metrics.a_fwd(matrix),
        forward_error_new=1 - metrics.a_fwd(nameable),
        forward_error_changed=metrics.a_fwd(nameable - matrix),
        accuracy_by_age={int(gap): mean(matrix[age == gap]) for gap in np.unique(age)},
        by_class=sorted(by_class, key=lambda score: score["accuracy"]),
        confusions=[
            Confusion(label=label, predicted=other, photos=count)
            for (label, other), count in pairs.most_common(_LISTED_CONFUSIONS)
        ],
        worst=_worst(stages[-1], features),
        parameters=parameters,
        seconds=seconds,
    )


def _worst(last: Tested, features: Features) -> list[Mistake]:
    rows = np.flatnonzero(features.is_test)
    wrong = np.flatnonzero(last.predicted != features.label[rows])
    mistakes = []
    for i in wrong[np.argsort(-last.deficit[wrong], kind="stable")[:_LISTED_MISTAKES]]:
        box = features.boxes[rows[i]] if features.boxes else None
        mistakes.append(
            Mistake(
                item=str(box.crop.path if box else rows[i]),
                box=box.id if box else None,
                label=str(features.label[rows[i]]),
                predicted=str(last.predicted[i]),
            )
        )
    return mistakes
