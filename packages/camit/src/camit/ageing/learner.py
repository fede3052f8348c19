"""A classifier that is told all labelled rows at any time, and learns what is new or corrected."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypedDict

import numpy as np

from .._shared.errors import InputError
from .._shared.metrics.common import mean
from ..classifiers.dated import Dated, DatedKernelRidge, Reading
from ..classifiers.named import Naming
from ..dataset.features import Features
from ..dataset.splitting import hold_out
from ..support.zero_shot import ZeroShot
from .calibration import MAX_TRIALS, Calibration, Trials
from .features import with_keys
from .ledger import Ledger, row_ids


class YearScore(TypedDict):
    """How an update changed the accuracy on one year.

    Attributes:
        year: That of the photos.
        learned: How many of its photos were new, and `corrected` how many had another label.
        held_out: How many photos the accuracies are of.
        unseen: Whether those were not learned yet. If not, the accuracies show only forgetting.
        before: The accuracy before the update; NaN for a first fit.
        after: The accuracy after it, and before the held-out photos were learned as well.
    """

    year: int
    learned: int
    corrected: int
    held_out: int
    unseen: bool
    before: float
    after: float


class Probes(NamedTuple):
    """Photos that were held out once: embeddings (n, D), labels and years."""

    x: np.ndarray
    labels: np.ndarray
    years: np.ndarray


class Learner:
    def __init__(self, classifier: DatedKernelRidge) -> None:
        self.classifier = classifier
        self.ledger = Ledger()
        self.probes: Probes | None = None
        self.calibration: Calibration | None = None
        self.zero_shot: ZeroShot | None = None  # has text for every class, if names are used
        self.listed: Sequence[str] = ()
        self.naming: Naming | None = None
        self.has_full_ledger = True  # version 1 of the model's file had none

    def update(self, features: Features) -> list[YearScore]:
        """Rows with an empty label are taken out of their class, if they were learned."""
        ids = np.array(row_ids(with_keys(features).keys), np.uint64)
        known, before = self._look_up(ids.tolist(), features)
        is_new = ~known & (features.label != "")
        is_changed = known & (before.labels != features.label)
        is_changed |= known & (features.label != "") & (before.years != features.year)
        if not is_new.any() and not is_changed.any():
            self.refresh_names()
            return []

        new, changed = features.take(is_new), features.take(is_changed)
        held = self._to_hold_out(new)
        fresh = Probes(new.embedding[held].astype("f4"), new.label[held], new.year[held])
        probes = self._with_earlier(fresh, changed)
        right_before = self._right(probes)
        if is_changed.any():
            old = Dated(before.labels[is_changed], before.years[is_changed])
            self.classifier.relabel(changed.embedding, old, Dated(changed.label, changed.year))
        self._learn(new.take(~held))
        right_after = self._right(probes)
        self.calibrate(fresh)
        self._learn(new.take(held))

        entered = known | is_new
        self.ledger.enter(
            ids[entered].tolist(), Dated(features.label[entered], features.year[entered])
        )
        self.probes = Probes(*(column[self._even_sample(probes.years)] for column in probes))
        unseen = np.arange(len(probes.years)) < len(fresh.years)
        scores = []
        for year in sorted({*probes.years.tolist(), *new.years, *changed.years}):
            rows = probes.years == year
            has_unseen = bool((rows & unseen).any())
            rows &= unseen == has_unseen
            scores.append(
                YearScore(
                    year=year,
                    learned=int(np.sum(new.year == year)),
                    corrected=int(np.sum(changed.year == year)),
                    held_out=int(rows.sum()),
                    unseen=has_unseen,
                    before=mean(right_before[rows]),
                    after=mean(right_after[rows]),
                )
            )
        return scores

    def read(self, x: np.ndarray) -> Reading:
        reading = self.classifier.read(x)
        if not self.naming:
            return reading
        return reading._replace(scores=self.naming.scores(x, reading.scores))

    def calibrate(self, held_out: Probes) -> None:
        """Add readings of photos that are not learned yet."""
        place = {name: i for i, name in enumerate(self.classifier.classes_)}
        rows = np.flatnonzero(np.isin(held_out.labels, list(place)))
        rows = rows[self._even_sample(held_out.years[rows])]
        if len(rows):
            classes = np.array([place[label] for label in held_out.labels[rows].tolist()])
            trials = Trials.of(self.read(held_out.x[rows]), classes, held_out.years[rows])
            earlier = self.calibration.trials if self.calibration else None
            self.calibration = Calibration(trials.before(earlier))

    def refresh_names(self) -> None:
        if self.zero_shot and self.classifier.classes_:
            self.naming = Naming(self.classifier, self.zero_shot, self.listed)

    def _learn(self, rows: Features) -> None:
        if len(rows.label):
            self.classifier.learn(rows.embedding, rows.label, rows.year)
        self.refresh_names()

    def _look_up(self, ids: list[int], features: Features) -> tuple[np.ndarray, Dated]:
        known, before = self.ledger.look_up(ids)
        if self.has_full_ledger:
            return known, before
        # Its anchors are all that such a model knows of its photos. To learn one of the others a
        # second time only doubles that photo's weight.
        anchors = self.classifier.anchors_like(features.embedding)
        merged = (np.where(known, *pair) for pair in zip(before, anchors, strict=True))
        return known | (anchors.labels != ""), Dated(*merged)

    def _to_hold_out(self, new: Features) -> np.ndarray:
        """The test split; without one, a sixth of each cell, or of each class if cells are tiny."""
        if not len(new.label):
            return new.is_test
        learned = self.classifier.classes_

        def calibrates(held: np.ndarray) -> bool:
            return bool(np.isin(new.label[held], [*learned, *new.label[~held]]).any())

        if calibrates(new.is_test):
            return new.is_test
        by_cell = hold_out(new, self.classifier.seed)
        by_class = hold_out(replace(new, year=0 * new.year), self.classifier.seed)
        held = by_cell if 2 * by_cell.sum() >= by_class.sum() else by_class
        if not self.calibration and not calibrates(held):
            raise InputError("There are too few photos to both learn and calibrate. Add more.")
        return held

    def _with_earlier(self, fresh: Probes, changed: Features) -> Probes:
        """The fresh probes and then the earlier ones, less those whose label has changed."""
        if self.probes is None:
            return fresh
        outdated = {row.astype("f4").tobytes() for row in (*changed.embedding, *fresh.x)}
        kept = np.array([row.tobytes() not in outdated for row in self.probes.x], bool)
        return Probes(
            *(np.concatenate([a, b[kept]]) for a, b in zip(fresh, self.probes, strict=True))
        )

    def _right(self, probes: Probes) -> np.ndarray:
        if not self.classifier.classes_ or not len(probes.x):
            return np.full(len(probes.x), np.nan)
        best = self.read(probes.x).scores.argmax(1)
        return np.array(self.classifier.classes_)[best] == probes.labels

    def _even_sample(self, years: np.ndarray) -> np.ndarray:
        """Up to the limit of rows, from each year in turn, so that every year keeps some."""
        order = np.random.default_rng(self.classifier.seed).permutation(len(years))
        turn = np.zeros(len(years))
        for year in np.unique(years):
            own = order[years[order] == year]
            turn[own] = np.arange(len(own))
        return np.argsort(turn, kind="stable")[:MAX_TRIALS]
