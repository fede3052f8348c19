"""The model's steps in order, for a whole pool of images and for images that come later."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..maths import unit
from . import evidence
from .checks import Correction, Smoother, best_power, contradiction
from .constants import SETTINGS, Weights, fitted_weights
from .discriminant import Clues, Discriminant, class_logits, class_weights, sharpness_terms
from .evidence import Match, Rows, Terms
from .labels import UNKNOWN, UNLABELLED, one_hot
from .maths import cosine_to_means, joined, softmax, weighted_sum
from .names import Names
from .pooling import Pooling, Subjects
from .space import Neighbours, Space, neighbour_whitener
from .unknown import log_ratio, posterior


class Evidence(NamedTuple):
    """All that is known before a fitted weight is applied.

    Attributes:
        matches: Of all rows so far, by their source: the names, the examples or both.
        terms: The signs of an unknown, by the same sources.
        neighbours: Of all rows so far.
        clues: For the classes of the new rows.
    """

    matches: dict[str, Match]
    terms: dict[str, Terms]
    neighbours: Neighbours
    clues: Clues

    def with_decoys(self, near: np.ndarray) -> dict[str, Terms]:
        """The terms, with those that need to know which rows are no far unknowns."""
        return {
            source: own | evidence.decoy_terms(self.matches[source], self.neighbours, near, own)
            for source, own in self.terms.items()
        }

    def unknown(self, counted: np.ndarray, weights: Weights) -> tuple[np.ndarray, dict[str, Terms]]:
        """Return each row's probability of "unknown", and the terms behind it."""
        near = 1 - posterior(log_ratio("far", self.terms, weights), counted)
        terms = self.with_decoys(near)
        look_alike = posterior(log_ratio("look-alike", terms, weights), counted * near)
        return 1 - near * (1 - look_alike), terms


class OpenSet:
    """Probabilities of C classes and of "unknown", from names, labelled images or both.

    Args:
        classes: C.
        views: The width of each encoder's part of an image's vector. The names' encoder is first.
        names: The classes' names. Without them, every class needs a labelled image.
        weights: In place of the fitted ones.

    Attributes:
        separation: After `fit`, the logarithm of how far the best fits lie above the decoys, in the
            decoys' standard deviations. Under 0, the classes say little of these images.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> kinds = np.arange(60) % 3
        >>> x = unit(np.eye(32)[kinds] + rng.normal(0, 0.1, (60, 32))).astype("f4")
        >>> labels = np.where((np.arange(60) < 15) & (kinds < 2), kinds, UNLABELLED)
        >>> OpenSet(classes=2, views=[32]).fit(x, labels)[-3:].argmax(1).tolist()
        [0, 1, 2]
    """

    def __init__(
        self,
        classes: int,
        views: Sequence[int],
        names: Names | None = None,
        weights: Weights | None = None,
    ) -> None:
        self.classes = classes
        ends = np.cumsum(views)
        self.views = [slice(end - width, end) for width, end in zip(views, ends, strict=True)]
        self.names = names
        self.weights = weights or fitted_weights()

    def fit(
        self, x: np.ndarray, labels: np.ndarray | None = None, events: np.ndarray | None = None
    ) -> np.ndarray:
        """Learn everything anew from a pool of images, and answer them.

        Args:
            x: The images' views side by side, each of unit length, (N, width).
            labels: For each image its class from 0, `UNKNOWN` or `UNLABELLED`.
            events: For each image a number, which those of one burst or one object share.

        Returns:
            Probabilities (N, C + 1). The last column is "unknown".
        """
        self._answer(self.prepare(x, labels, events))
        return self.answers()

    def add(self, x: np.ndarray, events: np.ndarray) -> np.ndarray:
        """Answer later images, and add them to the neighbours, the shares and the class means.

        The whitening stays that of `fit`. A near copy of an earlier image gets that image's answer.
        """
        subjects = self.pooling.add(x, np.full(len(x), UNLABELLED), events)
        if len(subjects.labels):
            self._answer(self._compare(self._as_rows(subjects)))
        return self._probabilities[self.pooling.row_of[-len(x) :]]

    def predict(self, x: np.ndarray, events: np.ndarray) -> np.ndarray:
        """Like `add`, but the model stays as it is."""
        # Arrays are replaced and never changed in place, so shallow copies are enough.
        trial = copy.copy(self)
        trial.pooling = copy.copy(self.pooling)
        return trial.add(x, events)

    def answers(self) -> np.ndarray:
        """The probabilities (N, C + 1) of all the images of `fit` and `add`, in order."""
        return self._probabilities[self.pooling.row_of]

    def prepare(
        self, x: np.ndarray, labels: np.ndarray | None = None, events: np.ndarray | None = None
    ) -> Evidence:
        """The first half of `fit`, up to the evidence. The fitting script starts from here."""
        labels = np.full(len(x), UNLABELLED) if labels is None else labels
        events = np.arange(len(x)) if events is None else events
        self._has_examples = len(np.unique(labels[labels >= 0])) == self.classes
        if not (self.names or self._has_examples):
            raise ValueError("Without names, every class needs a labelled image.")
        self._names_reject = self.names is not None
        if self.names and self._has_examples:
            fit = np.median(self.names.fits(x[labels >= 0]))
            self._names_reject = bool(fit >= SETTINGS.least_name_fit)
        guess = one_hot(labels, self.classes)
        if self.names:
            guess = np.where(labels[:, None] == UNLABELLED, self.names.guess(x), guess)
        examples = x[labels >= 0] if self._has_examples else None
        self._space = Space.fit(x, self.views, guess, examples)
        self.pooling = Pooling(x, self._space, self.classes, self.names, self.weights)
        subjects = self.pooling.add(x, labels, events)

        points = self._space.project(subjects.x)
        self._whitener = neighbour_whitener(points)
        white = unit(points @ self._whitener)
        members = one_hot(subjects.labels, self.classes)
        self._example_counts = members.sum(0)
        self._example_sums = members.T @ unit(subjects.x * self._space.gains), members.T @ white
        labelled = np.flatnonzero(subjects.labels != UNLABELLED)
        self._taught = np.random.default_rng(0).permutation(labelled)[: SETTINGS.most_labels]
        self._smoother = Smoother(white[self._taught])

        rows = self._as_rows(subjects)
        self.rows = Rows(*(column[:0] for column in rows))
        self._learn_from_labels(rows)
        self._neighbours: Neighbours | None = None
        self._matches: dict[str, Match] = {}
        self._discriminant: Discriminant | None = None
        self._sharpness = 1.0
        self._probabilities = np.zeros((0, self.classes + 1), np.float32)
        return self._compare(rows)

    def _as_rows(self, subjects: Subjects) -> Rows:
        x, labels = subjects
        points = self._space.project(x)
        white = unit(points @ self._whitener)
        names = words = examples = distances = x[:, :0]
        if self.names:
            names, words = self.names.cosines(x), self.names.against_words(x)
        if self._has_examples:
            own = one_hot(labels, self.classes)
            plain_sums, white_sums = self._example_sums
            examples = cosine_to_means(white, own, white_sums, 1e-3)[0]
            others = self._example_counts - own
            products = unit(x * self._space.gains) @ plain_sums.T - own
            distances = 1 - products / np.where(others > 0, others, np.nan)
        return Rows(points, white, labels, names, words, examples, distances)

    def _name_logits(self, rows: Rows) -> np.ndarray:
        if self.names:
            return self.names.logits(rows.names)
        return np.zeros((len(rows.labels), self.classes), np.float32)

    def _learn_from_labels(self, rows: Rows) -> None:
        """Set the trust in the names, and the regression that corrects them."""
        shown, logits = rows.labels >= 0, self._name_logits(rows)
        targets = one_hot(rows.labels[shown], self.classes)
        # Where the names alone speak for a class, they must stay in force.
        covered = min(float(softmax(logits).mean(0) @ targets.any(0)), 1)
        doubt = covered * contradiction(logits[shown], rows.labels[shown])
        self._trust = 1 - doubt if self.names else 0.0
        self._correction = Correction(rows.white[shown], logits[shown], targets)

    def _compare(self, new: Rows) -> Evidence:
        """Add rows to the earlier ones, and compare them with all."""
        self.rows = rows = joined(self.rows, new)
        neighbours = Neighbours.find(new.white, rows.white)
        self._neighbours = everyone = joined(self._neighbours, neighbours)
        matches, terms = {}, {}
        if self.names and self._names_reject:
            match = joined(self._matches.get("names"), evidence.match_names(rows, neighbours))
            fit, scale = match.target / match.unit, self.names.scale
            matches["names"] = match
            terms["names"] = evidence.name_terms(fit, match.unit, scale)
        if self._has_examples:
            match = joined(self._matches.get("examples"), evidence.match_examples(rows, neighbours))
            matches["examples"] = match
            terms["examples"] = evidence.example_terms(match, rows)
        for source, match in matches.items():
            terms[source] |= evidence.stream_terms(match, everyone)
        self._matches = matches
        return Evidence(matches, terms, everyone, self._clues(new, neighbours))

    def _clues(self, new: Rows, neighbours: Neighbours) -> Clues:
        names, regression = self._name_logits(new), self._correction.shifts(new.white)
        if np.any(new.labels >= 0):  # only the rows of `fit` have labels
            regression[new.labels >= 0] = self._correction.left_out
        first_logits = SETTINGS.name_softness * (self._trust * names + regression)
        if self._has_examples:
            first_logits = first_logits + SETTINGS.example_sharpness * new.examples
        labels = one_hot(new.labels, self.classes)
        guess = softmax(first_logits)
        return Clues(new.points, names, self._trust, regression, guess, labels, neighbours)

    def _answer(self, found: Evidence) -> None:
        new = slice(len(self._probabilities), None)
        labels = self.rows.labels
        unknown, terms = found.unknown(labels == UNLABELLED, self.weights)
        unknown = np.maximum(unknown, SETTINGS.scene_unknown * self.pooling.is_scene)
        # Where the user's labels contradict that probability, they correct it for rows like them.
        errors = (labels[self._taught] == UNKNOWN) - unknown[self._taught]
        unknown = (unknown[new] + self._smoother.spread(errors, self.rows.white[new])).clip(0, 1)
        unknown = np.where(labels[new] == UNLABELLED, unknown, labels[new] == UNKNOWN)
        unknown = unknown.astype(np.float32)

        weights, earlier = class_weights(self.weights, self._trust), self._discriminant
        logits, self._discriminant = class_logits(found.clues, 1 - unknown, weights, earlier)
        if not earlier:
            self.separation = max(float(own["separation"]) for own in terms.values())
            signs = sharpness_terms(self.classes, self.separation)
            usual = float(np.exp(weighted_sum(signs, self.weights["sharpness"])))
            checked = self._taught[labels[self._taught] >= 0]
            self._sharpness = usual * best_power(usual * logits[checked], labels[checked])
        in_class = softmax(self._sharpness * logits)
        in_class = np.where(labels[new, None] >= 0, found.clues.labels, in_class)
        answers = np.c_[(1 - unknown[:, None]) * in_class, unknown].astype(np.float32)
        self._probabilities = np.vstack([self._probabilities, answers])
