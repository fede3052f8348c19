"""What a model says of each photo: a class or "new", and its years."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..classifiers.base import CHUNK
from ..naming.names import NEW
from .calibration import FALSE_NEW
from .learner import Learner
from .together import Photos, judge_together

# New photos are taken to score this many standard deviations above the known ones.
_NEW_SHIFT = 3.0


class _Fields(NamedTuple):
    label: str
    confidence: float
    year: int | None
    year_from: int | None
    year_to: int | None
    new_score: float
    closest: str


class Prediction(_Fields):
    """What a model says of one photo. It unpacks as a tuple of all but the last two.

    Attributes:
        label: A class, or ``new``.
        confidence: The probability of `closest`, if the photo is of one of the classes.
        year: The likeliest year. None for a class that is known by its name alone.
        year_from: With `year_to`, a range that is meant to hold the year of 80% of photos.
        new_score: The share of held-out photos of known classes that look more familiar. Photos
            that are judged together move each other's score. For a class that is known by name
            alone, it is the probability that no name fits.
        closest: The likeliest class, also when the label is ``new``.
        or_later: Whether the range is open-ended, since it reaches the last year in which the
            model has seen the class.
        probability: That `label` is right. Unlike `confidence`, it allows for ``new``.
    """

    or_later = False

    @property
    def probability(self) -> float:
        new = self.new_score
        if self.year:  # the score is a rank; the odds are even where the answer turns to new
            own, bar = map(NormalDist().inv_cdf, (min(max(new, 1e-3), 1 - 1e-3), 1 - FALSE_NEW))
            new = 1 / (1 + math.exp(_NEW_SHIFT * (bar - own)))
        return new if self.label == NEW else (1 - new) * self.confidence


def judge_alone(
    learner: Learner, x: Tensor, precision: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """From raw embeddings (N, D): the classes' probabilities, the score for "new", and the year.

    Both `answer` and the ONNX file run this. `precision` is as for the classifier's `read_tensor`.
    """
    classifier, calibration, naming = learner.classifier, learner.calibrated(), learner.naming
    reading = classifier.read_tensor(x.to(classifier.anchors_.device), precision)
    scores, year, signs = (column.cpu() for column in reading)
    novelty = signs @ torch.tensor(calibration.mix).float()
    new_score = (torch.tensor(calibration.familiar).float() < novelty[:, None]).float().mean(1)
    if not naming:
        return (calibration.sharpness * scores).softmax(1), new_score, year
    probabilities = naming.spread(x, (calibration.sharpness * naming.scores(x, scores)).softmax(1))
    by_name = probabilities.argmax(1) >= len(classifier.classes_)
    return probabilities, torch.where(by_name, naming.no_name_fits(x), new_score), year


def is_new(learner: Learner, probabilities: Tensor, new_score: Tensor) -> Tensor:
    has_photos = probabilities.argmax(1) < len(learner.classifier.classes_)
    return new_score > torch.where(has_photos, 1 - FALSE_NEW, 0.5)


def answer(learner: Learner, x: np.ndarray, *, alone: bool) -> list[Prediction]:
    """Answer raw embeddings (N, D). Unless `alone`, they inform each other about "new"."""
    classifier, reach = learner.classifier, learner.calibrated().year_reach
    parts = [judge_alone(learner, part) for part in classifier.as_tensor(x).cpu().split(CHUNK)]
    probabilities, new_scores, year = map(torch.cat, zip(*parts, strict=True))
    best = probabilities.argmax(1).numpy()
    has_photos = best < len(classifier.classes_)
    if not alone and has_photos.sum() > 1:
        batch = Photos(classifier.placed(x[has_photos]), best[has_photos])
        scores, learned = new_scores.numpy(), Photos(*classifier.placed_anchors())
        scores[has_photos] = judge_together(scores[has_photos], batch, learned)

    answers, names = [], learner.classes
    for row, new in enumerate(is_new(learner, probabilities, new_scores).tolist()):
        number = best[row]
        years: tuple[int | None, ...] = (None, None, None)
        if has_photos[row]:
            _, _, first, last = classifier.years_[number]
            own = min(max(float(year[row]), first), last)
            years = round(own), max(first, round(own - reach)), min(last, round(own + reach))
        label = NEW if new else names[number]
        confidence, score = float(probabilities[row, number]), float(new_scores[row])
        answers.append(Prediction._make([label, confidence, *years, score, names[number]]))
        answers[-1].or_later = bool(has_photos[row]) and years[-1] == last
    return answers
