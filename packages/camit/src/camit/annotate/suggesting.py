"""``camit suggest``: a guess for every unlabelled crop, from class names, labels, or both."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from .._shared.console import say
from .._shared.errors import InputError, argument
from .._shared.names import name_key
from .._shared.results import ResultTable, percent
from .._shared.shell import command_line
from .._shared.vision.embedder import Embedder
from ..dataset import suggestions
from ..dataset.boxes import Box, boxes
from ..dataset.catalog import Catalog
from ..dataset.features import Features, embed_boxes, embed_names, reads_text
from ..dataset.samples import pictures_of
from ..dataset.suggestions import Suggestion
from ..dataset.verdicts import NONE
from ..listing import Listing
from ..stages.stage import Stage

if TYPE_CHECKING:
    from .._shared.report import Report
    from .suggester import Pool, Suggested

# The most unlabelled and labelled rows that are fitted together. The search for neighbours takes
# time in the square of their number.
_MOST_UNLABELLED = 15_000
_MOST_LABELLED = 10_000
_SURE = 0.95
_PICTURES = 16
_PICTURED_CLASSES = 30


class SuggestedCrop(TypedDict):
    """One kept crop.

    Attributes:
        box: Its id.
        item: Its photo's path.
        corners: Left, top, right and bottom in pixels; None for the whole photo.
        label: A class, or ``none of these``.
        confidence: The probability that this is right.
        source: ``suggested``; or ``label`` for a crop that had one, whose confidence is 1.
    """

    box: int
    item: str
    corners: tuple[float, float, float, float] | None
    label: str
    confidence: float
    source: str


@dataclass
class Suggest(Stage):
    """`classes` and `encoder` take the place of the data set's own."""

    classes: Sequence[str] | None = None
    encoder: str | None = None
    seed: int = 0

    name = "suggest"
    help = "Suggest a label for each unlabelled crop, from class names and the labels so far."

    def run(
        self, catalog: Catalog, *, ray: str | None = None, redo: bool = False
    ) -> Listing[SuggestedCrop]:
        from .suggester import NO_CLASS, review_order

        embedder = Embedder(self.encoder or catalog.newest_encoder, device=self.device)
        known = suggestions.teaching_labels(catalog)
        crops = list(boxes(catalog, suggestions.IN_THE_POOL))
        # Accepted labels came from this model, so it neither learns from them nor replaces them.
        accepted = {box.id: box.label for box in crops if box.label and box.id not in known}
        crops = [box._replace(label=known.get(box.id, "")) for box in crops]
        if not crops:
            raise InputError(f"{catalog.folder} has no kept crops. See `camit status`.")
        classes = self._classes(catalog, {box.label for box in crops}, embedder)
        features = embed_boxes(crops, embedder)
        pool = _pool(catalog, features, classes, embedder)
        found = _in_parts(pool, self.seed)
        new = _still_new(catalog, features, pool, found, embedder.name)
        for row, predicted in new.items():
            found.label[row] = NO_CLASS
            found.confidence[row] = predicted.confidence
            found.margin[row] = 0  # a new thing is worth an early look
        models = [new[i].model if i in new else embedder.name for i in range(len(pool.x))]

        labels = [NONE if i == NO_CLASS else classes[i] for i in found.label.tolist()]
        results = [
            SuggestedCrop(
                box=box.id,
                item=str(box.crop.path),
                corners=box.crop.corners,
                label=accepted.get(box.id, label),
                confidence=1.0 if box.id in accepted else round(confidence, 4),
                source="label" if box.label or box.id in accepted else "suggested",
            )
            for box, label, confidence in zip(
                features.boxes, labels, found.confidence.tolist(), strict=True
            )
        ]
        order = review_order(found, pool.groups).tolist()
        order = [i for i in order if results[i]["source"] == "suggested"]
        suggestions.store(
            catalog,
            (
                Suggestion(results[i]["box"], labels[i], results[i]["confidence"], models[i])
                for i in order
            ),
        )
        if self.classes:
            suggestions.remember_classes(catalog, self.classes)
        config = {"encoder": embedder.name, "classes": len(classes), "seed": self.seed}
        catalog.begin_stage(self.name, config)
        catalog.commit(self.name)
        in_order = [(features.boxes[i], results[i]) for i in order]
        return _listing(results, in_order, {"dataset": catalog.folder, **config})

    def _classes(self, catalog: Catalog, labels: set[str], embedder: Embedder) -> list[str]:
        """The classes that have labels, and then the other listed classes."""
        taught = sorted(labels - {"", NONE})
        listed = list(self.classes or suggestions.listed_classes(catalog))
        if not listed and not taught:
            if self.settings.object != "car":
                raise InputError(f"There are no labels yet. Name the {argument('classes')}.")
            listed = self.settings.class_names()
            say(f"No {argument('classes')} and no labels: choosing among the paper's 190 cars.")
        spelled = {name_key(name) for name in (*taught, NONE)}
        untaught = [name for name in dict.fromkeys(listed) if name_key(name) not in spelled]
        if untaught and not reads_text(embedder):
            problem = f"{embedder.name} cannot read names, and {untaught[0]!r} has no label yet."
            if not taught:
                raise InputError(f"{problem} Choose a text-image {argument('encoder')}.")
            say(f"{problem} Only the {len(taught)} classes with labels are suggested.")
            return taught
        return taught + untaught


def _pool(catalog: Catalog, features: Features, classes: list[str], embedder: Embedder) -> "Pool":
    from .suggester import NO_CLASS, UNLABELLED, Pool

    number = {name: i for i, name in enumerate(classes)}
    codes = {**number, "": UNLABELLED, NONE: NO_CLASS}
    row_of = {box.id: row for row, box in enumerate(features.boxes)}
    return Pool(
        x=features.embedding,
        labels=np.array([codes[label] for label in features.label.tolist()]),
        classes=len(classes),
        groups=np.unique(features.groups, return_inverse=True)[1],
        periods=features.year,
        names=embed_names(classes, embedder) if reads_text(embedder) else None,
        ruled_out=[
            (row_of[box], codes[name])
            for box, name in suggestions.rule_out_flagged(catalog)
            if box in row_of and name in codes
        ],
    )


def _still_new(
    catalog: Catalog, features: Features, pool: "Pool", found: "Suggested", encoder: str
) -> dict[int, Suggestion]:
    """Return the rows that `predict` called new and that should stay so.

    The deployed model may have learned more photos than this data set holds, so its answer is kept.
    It is replaced only by a class that raters gave to another new photo, or a class with no label.
    """
    from .suggester import NO_CLASS, UNLABELLED

    predicted = suggestions.predicted_new(catalog, encoder)
    was_new = np.array([box.id in predicted for box in features.boxes])
    labelled = pool.labels >= 0
    familiar = np.setdiff1d(pool.labels[labelled], pool.labels[labelled & was_new])
    stands = was_new & (pool.labels == UNLABELLED) & np.isin(found.label, [*familiar, NO_CLASS])
    stands[[row for row, label in pool.ruled_out if label == NO_CLASS]] = False
    return {row: predicted[features.boxes[row].id] for row in np.flatnonzero(stands).tolist()}


def _in_parts(pool: "Pool", seed: int) -> "Suggested":
    from .suggester import Suggested, suggest_labels

    certain = np.ones(len(pool.labels))
    found = Suggested(pool.labels.copy(), certain, certain.copy())
    for rows in _parts(pool, seed):
        place = {row: i for i, row in enumerate(rows.tolist())}
        part = replace(
            pool,
            x=pool.x[rows],
            labels=pool.labels[rows],
            groups=pool.groups[rows],
            periods=pool.periods[rows],
            ruled_out=[(place[row], label) for row, label in pool.ruled_out if row in place],
        )
        for column, values in zip(found, suggest_labels(part, seed), strict=True):
            column[rows] = values
    return found


def _parts(pool: "Pool", seed: int) -> Iterator[np.ndarray]:
    """Split the unlabelled rows into random parts of whole groups. Each part gets the labels."""
    from .suggester import UNLABELLED

    rng = np.random.default_rng(seed)
    labelled = rng.permutation(np.flatnonzero(pool.labels != UNLABELLED))[:_MOST_LABELLED]
    rest = np.flatnonzero(pool.labels == UNLABELLED)
    keys = rng.random(pool.groups.max() + 1)[pool.groups[rest]]
    if len(rest):
        for part in np.array_split(rest[keys.argsort()], len(rest) // _MOST_UNLABELLED + 1):
            yield np.sort(np.r_[labelled, part])


def _listing(
    results: list[SuggestedCrop], in_order: list[tuple[Box, SuggestedCrop]], config: dict
) -> Listing[SuggestedCrop]:
    guesses = [crop for _, crop in in_order]
    labelled = Counter(crop["label"] for crop in results if crop["source"] == "label")
    suggested = Counter(crop["label"] for crop in guesses)
    sure = Counter(crop["label"] for crop in guesses if crop["confidence"] >= _SURE)
    rows = [
        [name, f"{labelled[name]:,}", f"{suggested[name]:,}", f"{sure[name]:,}"]
        for name, _ in (labelled + suggested).most_common()
    ]
    summary = "Every crop has a label, so there is nothing to suggest."
    if guesses:
        expected = percent(float(np.mean([crop["confidence"] for crop in guesses])))
        summary = (
            f"{len(guesses):,} crops have a suggestion, and by their own confidence about "
            f"{expected}% of these are right. None counts as a label yet."
        )
    note = f"{summary} Next: camit review {command_line(config['dataset'])}" if guesses else summary
    columns = ["Class", "Labelled", "Suggested", f"Of those, {_SURE:.0%} sure"]
    table = ResultTable("Suggestions", columns, rows, note)
    return Listing([table], config, results, draw=partial(_draw, in_order), summary=summary)


def _draw(in_order: list[tuple[Box, SuggestedCrop]], report: "Report") -> None:
    def gallery(title: str, some: list[tuple[Box, SuggestedCrop]], note: str) -> None:
        pictures = []
        for box, crop in some[:_PICTURES]:
            pictures += pictures_of(box, f"{crop['label']}, {crop['confidence']:.0%}")
        if pictures:
            report.gallery(title, pictures, note)

    gallery("To review first", in_order, "The least sure, and one of each group.")
    for name, _ in Counter(crop["label"] for _, crop in in_order).most_common(_PICTURED_CLASSES):
        own = [pair for pair in reversed(in_order) if pair[1]["label"] == name]
        gallery(name, own[:: len(own) // _PICTURES + 1], "From sure to unsure.")
