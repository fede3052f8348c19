"""A classifier that is told all labelled rows at any time, and learns what is new or corrected."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple, TypedDict

import numpy as np
import torch

from .._shared.errors import InputError
from .._shared.stats import Share, clustered_share
from ..ageing.features import with_keys
from ..classifiers.dated import Dated, DatedKernelRidge, Reading
from ..classifiers.named import Naming
from ..dataset.features import Features
from ..dataset.splitting import hold_out
from ..listing import in_words
from ..naming.zero_shot import ZeroShot
from . import guard
from .calibration import MAX_TRIALS, Calibration, Trials
from .ledger import Ledger, row_ids

_VERSION_1_KERNEL = {"shrinkage": None, "cosine": False}


class YearScore(TypedDict):
    """How an update changed the accuracy on one year.

    Attributes:
        year: The photos' year.
        learned: How many of its photos were new, and `corrected` how many had another label.
        held_out: How many photos the accuracies are of.
        unseen: Whether those photos were new. If not, an earlier run learned them, and each is
            scored as if it alone had been left out.
        before: The accuracy before the update; NaN for a first fit.
        after: The accuracy after it, and before the held-out photos were learned as well.
        intervals: The ends of the 95% intervals of `before` and of `after`.
    """

    year: int
    learned: int
    corrected: int
    held_out: int
    unseen: bool
    before: float
    after: float
    intervals: list[tuple[float, float]]


class Suspect(TypedDict):
    """A label that is likelier wrong than right.

    Attributes:
        item: The photo's path, or the row of a features file, from 0.
        box: The box's id, which `give_verdicts` takes. None for a features file.
        likely: The class that the model finds likeliest.
        probability: The probability that the label is wrong.
    """

    item: str
    box: int | None
    label: str
    likely: str
    probability: float


class Update(NamedTuple):
    """What an update did. `harm` says why it should be refused, and is empty if it should not."""

    scores: list[YearScore]
    suspects: list[Suspect]
    harm: str


class Probes(NamedTuple):
    """Photos that were held out once: embeddings (n, D), labels and years."""

    x: np.ndarray
    labels: np.ndarray
    years: np.ndarray


class _Diff(NamedTuple):
    """How some rows (N,) differ from what is learned. `before` is what each was learned as."""

    ids: np.ndarray
    before: Dated
    is_new: np.ndarray
    is_changed: np.ndarray


class _Exam(NamedTuple):
    """The probes of one update, the `unseen` ones first, with their groups."""

    probes: Probes
    unseen: np.ndarray
    groups: np.ndarray

    def accuracy(self, said: np.ndarray, rows: np.ndarray) -> Share:
        rows = rows & (said != "")
        return clustered_share((said == self.probes.labels)[rows], self.groups[rows])


class _Opinion(NamedTuple):
    """The scores (N, C) that the model gave an update's photos before it learned them."""

    classes: list[str]
    scores: np.ndarray
    calibration: Calibration


class Learner:
    def __init__(self, classifier: DatedKernelRidge) -> None:
        self.classifier = classifier
        self.ledger = Ledger()
        self.probes: Probes | None = None
        self.calibration: Calibration | None = None
        self.zero_shot: ZeroShot | None = None  # has text for every class, if names are used
        self.listed: Sequence[str] = ()
        self.naming: Naming | None = None

    @property
    def classes(self) -> list[str]:
        """The classes that have photos, and then the classes that are known by name alone."""
        return list(self.naming.zero_shot.names if self.naming else self.classifier.classes_)

    @property
    def _has_unlisted_photos(self) -> bool:
        """Whether it has learned photos that its ledger lacks."""
        return len(self.ledger) < self.classifier.count_

    def calibrated(self) -> Calibration:
        """Return the calibration, which exists after the first update."""
        if not self.calibration:
            raise InputError("The model has learned nothing yet. Call update first.")
        return self.calibration

    def state_dict(self) -> dict[str, Any]:
        return {
            "trials": self.calibrated().trials,
            "kernel": {name: getattr(self.classifier, name) for name in _VERSION_1_KERNEL},
            "classifier": self.classifier.state_dict(),
            "probes": self.probes,
            "ledger": self.ledger.state_dict(),
            "has_full_ledger": not self._has_unlisted_photos,
            "names": self.zero_shot and asdict(self.zero_shot),
            "listed": list(self.listed),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, value in state.get("kernel", _VERSION_1_KERNEL).items():
            setattr(self.classifier, name, value)
        self.classifier.load_state_dict(state["classifier"])
        self.probes = Probes(*state["probes"])
        if "trials" not in state:  # version 1 had no ledger, and never learned its probes
            self.calibrate(self.probes)
            return
        self.calibration = Calibration(Trials(*state["trials"]))
        self.ledger = Ledger.from_state(state["ledger"])
        self.zero_shot = state["names"] and ZeroShot(**state["names"])
        self.listed = state["listed"]
        self.refresh_names()

    def update(self, features: Features) -> Update:
        """Learn the new and the corrected rows. A learned row with an empty label is unlearned."""
        diff = self._diff(features)
        new, changed = features.take(diff.is_new), features.take(diff.is_changed)
        if not len(new.label) and not len(changed.label):
            self.refresh_names()
            return Update([], [], "")
        held = self._to_hold_out(new)
        # A model agrees with its own labels, so those give no accuracy.
        exam = self._exam(new.take(held & ~new.by_model), changed)
        judged = np.flatnonzero((diff.is_new | diff.is_changed) & (features.label != ""))
        opinion = self._opinion(features.embedding[judged])
        said_before = self._closest(exam)

        self._correct(changed, Dated(*(column[diff.is_changed] for column in diff.before)))
        self._learn(new.take(~held))
        said_after = self._closest(exam)
        self.calibrate(_as_probes(new.take(held)))
        self._learn(new.take(held))
        self._remember(features, diff, exam.probes)

        scores = _year_scores(exam, said_before, said_after, new, changed)
        if opinion is None:
            return Update(scores, [], "")
        suspects, harm = self._judge_labels(features, judged, opinion)
        return Update(scores, suspects, harm or _forgetting(exam, said_before, said_after, opinion))

    def _diff(self, features: Features) -> _Diff:
        ids = np.array(row_ids(with_keys(features).keys), np.uint64)
        known, before = self.look_up(ids.tolist(), features)
        has_label = features.label != ""
        differs = (before.labels != features.label) | (has_label & (before.years != features.year))
        return _Diff(ids, before, ~known & has_label, known & differs)

    def _opinion(self, x: np.ndarray) -> _Opinion | None:
        if not (self.calibration and self.classifier.classes_ and len(x)):
            return None
        return _Opinion(list(self.classifier.classes_), self.read(x).scores, self.calibration)

    def _correct(self, changed: Features, before: Dated) -> None:
        if len(changed.label):
            self.classifier.relabel(changed.embedding, before, Dated(changed.label, changed.year))

    def _remember(self, features: Features, diff: _Diff, probes: Probes) -> None:
        rows = (features.label != "") | diff.is_changed
        self.ledger.enter(diff.ids[rows].tolist(), Dated(features.label[rows], features.year[rows]))
        self.probes = Probes(*(column[self._even_sample(probes.years)] for column in probes))

    def read(self, x: np.ndarray) -> Reading:
        reading = self.classifier.read(x)
        return reading._replace(scores=self._with_names(x, reading.scores))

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

    def look_up(self, ids: list[int], features: Features) -> tuple[np.ndarray, Dated]:
        """Return whether each row is learned (N,), and with what label and year."""
        known, before = self.ledger.look_up(ids)
        if not self._has_unlisted_photos:
            return known, before
        # Of those, it recognises only the ones that it kept as anchors. Any other photo is learned
        # a second time, which only doubles its weight.
        anchors = self.classifier.anchors_like(features.embedding)
        merged = (np.where(known, *pair) for pair in zip(before, anchors, strict=True))
        return known | (anchors.labels != ""), Dated(*merged)

    def _to_hold_out(self, new: Features) -> np.ndarray:
        """Choose the rows (N,) that calibrate the model before they are learned.

        They are the test split. Without one, they are a sixth of each class and year, or a sixth
        of each class if that gives over twice as many.
        """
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

    def _exam(self, fresh: Features, changed: Features) -> _Exam:
        """The fresh probes and then the earlier ones, less those whose label has changed."""
        probes = _as_probes(fresh)
        if self.probes is not None:
            outdated = {row.astype("f4").tobytes() for row in (*changed.embedding, *probes.x)}
            kept = np.array([row.tobytes() not in outdated for row in self.probes.x], bool)
            pairs = zip(probes, self.probes, strict=True)
            probes = Probes(*(np.concatenate([a, b[kept]]) for a, b in pairs))
        groups = -1 - np.arange(len(probes.x))  # an earlier probe's is not kept
        groups[: len(fresh.label)] = np.unique(fresh.events, return_inverse=True)[1]
        return _Exam(probes, groups >= 0, groups)

    def _closest(self, exam: _Exam) -> np.ndarray:
        """Each probe's likeliest class, with the learned ones each left out. Empty if none."""
        probes, learned = exam.probes, ~exam.unseen
        if not self.classifier.classes_ or not len(probes.x):
            return np.full(len(probes.x), "")
        if self._has_unlisted_photos:  # then the probes may not be learned either
            learned = learned & (self.classifier.anchors_like(probes.x).labels != "")
        scores = np.empty((len(probes.x), len(self.classifier.classes_)))
        if learned.any():
            scores[learned] = self._scores_without(probes.x[learned], probes.labels[learned])
        if not learned.all():
            scores[~learned] = self.read(probes.x[~learned]).scores
        return np.array(self.classifier.classes_)[scores.argmax(1)]

    def _scores_without(self, x: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self._with_names(x, self.classifier.scores_without(x, labels))

    def _with_names(self, x: np.ndarray, scores: np.ndarray) -> np.ndarray:
        if not self.naming:
            return scores
        return self.naming.scores(torch.tensor(x).float(), torch.tensor(scores)).numpy()

    def _judge_labels(
        self, features: Features, rows: np.ndarray, before: _Opinion
    ) -> tuple[list[Suspect], str]:
        """Check the labels of some `rows`, which are learned by now.

        A label's probability is the higher of two: by the model `before`, and by the present model
        with that row left out. The second lets a new class and a change of look pass.
        """
        classes = np.array(self.classifier.classes_)
        x, labels = features.embedding[rows], features.label[rows]
        now = before.calibration.probabilities(self._scores_without(x, labels))
        earlier = np.zeros_like(now)
        _, here, there = np.intersect1d(classes, before.classes, return_indices=True)
        earlier[:, here] = before.calibration.probabilities(before.scores)[:, there]
        own = labels[:, None] == classes
        sizes = np.array([count for count, *_ in self.classifier.years_])
        checked = np.flatnonzero(own @ sizes >= guard.LEAST_CLASS_SIZE)
        check = guard.check_labels(np.maximum(earlier, now)[own][checked], len(classes))

        suspects = []
        likely = classes[(earlier + now).argmax(1)]
        for place in np.argsort(-check.random)[: np.sum(check.random > 0.5)]:
            i = checked[place]
            if likely[i] == labels[i]:  # a random label can be right by chance
                continue
            box = features.boxes[rows[i]] if features.boxes else None
            suspects.append(
                Suspect(
                    item=str(box.crop.path if box else rows[i]),
                    box=box.id if box else None,
                    label=str(labels[i]),
                    likely=str(likely[i]),
                    probability=float(check.random[place]),
                )
            )
        harm = f"about {check.random_share:.0%} of its {len(checked):,} labels look random"
        return suspects, harm if check.is_harmful else ""

    def _even_sample(self, years: np.ndarray) -> np.ndarray:
        """Choose up to `MAX_TRIALS` rows, from each year in turn, so that every year has some."""
        order = np.random.default_rng(self.classifier.seed).permutation(len(years))
        turn = np.zeros(len(years))
        for year in np.unique(years):
            own = order[years[order] == year]
            turn[own] = np.arange(len(own))
        return np.argsort(turn, kind="stable")[:MAX_TRIALS]


def _as_probes(rows: Features) -> Probes:
    return Probes(rows.embedding.astype("f4"), rows.label, rows.year)


def _forgetting(exam: _Exam, before: np.ndarray, after: np.ndarray, opinion: _Opinion) -> str:
    """The harm to earlier photos, from what was said of each probe; empty if there is none."""
    # A new class that looks like an old one rightly takes some of that one's photos.
    rows = ~exam.unseen & np.isin(after, opinion.classes)
    if not guard.forgets(*((said == exam.probes.labels)[rows] for said in (before, after))):
        return ""
    was, now = (in_words(exam.accuracy(said, rows)) for said in (before, after))
    return f"its accuracy on earlier photos would fall from {was} to {now}"


def _year_scores(
    exam: _Exam, said_before: np.ndarray, said_after: np.ndarray, new: Features, changed: Features
) -> list[YearScore]:
    """A year is scored on its unseen probes if it has any, and else on its earlier ones."""
    scores = []
    for year in sorted({*exam.probes.years.tolist(), *new.years, *changed.years}):
        rows = exam.probes.years == year
        has_unseen = bool((rows & exam.unseen).any())
        rows &= exam.unseen == has_unseen
        before, after = (exam.accuracy(said, rows) for said in (said_before, said_after))
        scores.append(
            YearScore(
                year=year,
                learned=int(np.sum(new.year == year)),
                corrected=int(np.sum(changed.year == year)),
                held_out=int(rows.sum()),
                unseen=has_unseen,
                before=before.value,
                after=after.value,
                intervals=[before[1:3], after[1:3]],
            )
        )
    return scores
