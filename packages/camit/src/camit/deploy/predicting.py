"""The files and reports behind ``camit predict``."""

import warnings
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._shared.clustering import cluster
from .._shared.console import progress, say
from .._shared.errors import InputError
from .._shared.results import ResultTable
from .._shared.state import atomic_write
from .._shared.tables import csv_line
from .._shared.vision.images import Crop, UnreadableImage, find_images, thumbnail
from ..ageing.features import read_embeddings
from ..listing import Listing
from ..naming.names import NEW
from .answers import Prediction
from .model import Model

if TYPE_CHECKING:
    from .._shared.report import Report

_PICTURES = 16
_PICTURED_CLASSES = 30


class Answered(NamedTuple):
    """A photo or a row, and its answer. New ones that look alike share a group, from 1."""

    item: Any
    answer: Prediction
    group: int | None


def label_photos(
    model: Model, photos: Path, out: Path, *, detect: bool = False, alone: bool = False
) -> Listing:
    """Write a row for each photo of a folder, or each ``embedding`` of an ``.npz``.

    With `detect`, a row for each object, with its corners.
    """
    has_pixels = photos.suffix.lower() != ".npz"
    if has_pixels:
        items, x, skipped = _embed(model, photos, detect)
    elif detect:
        raise InputError(f"{photos} holds embeddings, so there is nothing to detect. Name photos.")
    else:
        x = read_embeddings(photos)["embedding"]
        items, skipped = list(range(len(x))), 0

    answers = model.predict_embeddings(x, alone=alone)
    new = [row for row, answer in enumerate(answers) if answer.label == NEW]
    found = (cluster(model.classifier.placed(x[new])) + 1).tolist() if new else []
    group_of = dict(zip(new, found, strict=True))
    answered = [Answered(items[row], answers[row], group_of.get(row)) for row in range(len(x))]
    _write_csv(answered, out, with_corners=detect)
    say(f"Labels: {out}")
    health = model.health(x, alone=alone)
    if health["warning"]:
        warnings.warn(health["warning"], stacklevel=2)

    counts = Counter(answer.label for answer in answers)
    note = f"{skipped} skipped."
    if open_ended := sum(answer.or_later for answer in answers):
        note += (
            f" {open_ended:,} ranges of years are open-ended (or_later), since they reach the last "
            "year in which the model has seen the class."
        )
    rows = [[label, f"{n:,}"] for label, n in counts.most_common()]
    tables = [ResultTable("Labels", ["Label", "Photos"], rows, note)]
    groups = _groups(answered)
    if groups:
        rows = [[str(number), _closest(own), f"{len(own):,}"] for number, own in groups.items()]
        columns = ["Group", "Mostly closest to", "Photos"]
        tables.append(ResultTable("New photos, by likeness", columns, rows, labels=2))
    summary = (
        f"Of {len(answers):,} photos, {len(answers) - len(new):,} are of a class that the model "
        f"knows, and {len(new):,} look new to it. {health['warning'] or ''}"
    )
    return Listing(
        tables,
        {"photos": photos, "out": out, "years": model.years, "alone": alone},
        [{"label": label, "photos": n} for label, n in counts.most_common()],
        {"health": health},
        draw=partial(_draw, answered) if has_pixels else None,
        summary=summary.strip(),
    )


def _embed(model: Model, photos: Path, detect: bool) -> tuple[list[Any], np.ndarray, int]:
    """The readable photos or objects, their embeddings, and how many others there are."""
    paths = [photos] if photos.is_file() else find_images(photos)[0]
    listed: list[Any] = model.find_objects(paths) if detect else paths
    items, vectors = [], []
    with progress("Labelling", len(listed)) as advance:
        for item, result in zip(listed, model.embed(listed), strict=True):
            if isinstance(result, UnreadableImage):
                warnings.warn(f"{result} Skipped.", stacklevel=3)
            else:
                items.append(item)
                vectors.append(result)
            advance(1)
    if not items:
        raise InputError(f"{photos} holds no readable image. Name a folder of photos.")
    return items, np.stack(vectors), len(listed) - len(items)


def _groups(answered: list[Answered]) -> dict[int, list[Answered]]:
    """The largest group first, and in each the least familiar photo."""
    groups = defaultdict(list)
    for one in sorted(answered, key=lambda one: -one.answer.new_score):
        if one.group:
            groups[one.group].append(one)
    return dict(sorted(groups.items()))


def _closest(group: list[Answered]) -> str:
    return Counter(one.answer.closest for one in group).most_common(1)[0][0]


def _write_csv(answered: list[Answered], out: Path, *, with_corners: bool) -> None:
    corners = ["x1", "y1", "x2", "y2"] if with_corners else []
    with atomic_write(out) as file:
        header = ["item", *Prediction._fields, *corners, "or_later", "new_group", "probability"]
        file.write(csv_line(header).encode())
        for item, answer, group in answered:
            if isinstance(item, Crop):
                row = [str(item.path), *answer, *(item.corners or [None] * len(corners))]
            else:
                row = [str(item), *answer]
            or_later = int(answer.or_later) if answer.year else None
            file.write(
                csv_line([*row, or_later, group, answer.probability]).encode(
                    errors="surrogateescape"
                )
            )


def _draw(answered: list[Answered], report: "Report") -> None:
    from .._shared.report import Picture

    def gallery(title: str, some: list[Answered], note: str) -> None:
        pictures = []
        for item, answer, _ in some[:_PICTURES]:
            caption = f"{answer.label}, {min(answer.probability, 0.99):.0%}"
            if answer.label == NEW:
                caption += f"; closest to {answer.closest}"
            elif answer.year:
                caption += f", {answer.year}{' or later' if answer.or_later else ''}"
            pictures.append(Picture(thumbnail(item), caption, Path(item).name))
        if pictures:
            report.gallery(title, pictures, note)

    for number, own in _groups(answered).items():
        note = f"{len(own):,} photo(s), the least familiar first."
        gallery(f"New, group {number}", own, note)
    known = [one for one in answered if one.answer.label != NEW]
    known.sort(key=lambda one: one.answer.probability)
    gallery("Least sure", known, "Each with the probability that it is of this class and not new.")
    for label, _ in Counter(one.answer.label for one in known).most_common(_PICTURED_CLASSES):
        own = [one for one in reversed(known) if one.answer.label == label]
        gallery(label, own[:: len(own) // _PICTURES + 1], "From sure to unsure.")
