"""The files and reports behind ``camit fit``, ``update`` and ``predict``."""

import math
import shutil
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._shared.console import progress, say
from .._shared.errors import InputError
from .._shared.results import ResultTable, percent
from .._shared.state import atomic_write
from .._shared.tables import csv_line
from .._shared.vision.images import Crop, UnreadableImage, find_images, thumbnail
from ..support.listing import Listing
from .features import read_embeddings
from .learner import YearScore
from .model import NEW, Model, Prediction

if TYPE_CHECKING:
    from .._shared.report import Report

_PICTURES = 16
_PICTURED_CLASSES = 30
Answered = list[tuple[Any, Prediction]]


def learn(
    model: Model, source: Path, path: Path, classes: Path | None = None
) -> Listing[YearScore]:
    """Learn what is new in the source, and save. A model that is at `path` is kept beside it."""
    last = str(model.years[-1]) if model.years else "old"
    detect = model.detect
    results = model.update(source, classes=classes)
    if results or classes or model.detect != detect:
        if path.exists():
            _keep_a_copy(path, last)
        model.save(path)
        say(f"Model: {path}")
    summary = _what_was_learned(results, len(model.classifier.classes_))
    rows = [
        [
            f"{r['year']}{'' if r['unseen'] or not r['held_out'] else ' *'}",
            *(f"{n:,}" for n in (r["learned"], r["corrected"], r["held_out"])),
            percent(r["before"]),
            percent(r["after"]),
        ]
        for r in results
    ]
    note = summary
    if results:
        note += " Accuracy is in %, on photos that were held out first and learned last."
    if any(r["held_out"] and not r["unseen"] for r in results):
        note += " * These were learned by an earlier run, so they show only what is forgotten."
    columns = ["Year", "New", "Corrected", "Held out", "Before", "After"]
    config = {
        "source": source,
        "model": path,
        "classes": classes,
        "budget": model.classifier.budget,
        "seed": model.classifier.seed,
    }
    table = ResultTable("Accuracy by year", columns, rows, note)
    return Listing([table], config, results, summary=summary)


def _what_was_learned(results: list[YearScore], classes: int) -> str:
    if not results:
        return "The model has learned all of these photos already, with these labels."
    learned = sum(r["learned"] for r in results)
    corrected = sum(r["corrected"] for r in results)
    text = f"The model learned {learned:,} new photos and {corrected:,} corrections"
    text += f", and has photos of {classes:,} classes."
    unseen = [r for r in results if r["unseen"] and not math.isnan(r["after"])]
    if held := sum(r["held_out"] for r in unseen):
        right = sum(r["after"] * r["held_out"] for r in unseen)
        text += f" It was right on {percent(right / held)}% of {held:,} that it had not seen."
    return text


def _keep_a_copy(path: Path, last_year: str) -> None:
    tags = (last_year if i == 1 else f"{last_year}-{i}" for i in count(1))
    names = (path.with_name(f"{path.stem}.{tag}{path.suffix}") for tag in tags)
    earlier = next(name for name in names if not name.exists())
    with path.open("rb") as old, atomic_write(earlier) as copy:
        shutil.copyfileobj(old, copy)
    say(f"The earlier model is kept as {earlier}.")


def label_photos(model: Model, photos: Path, out: Path, *, detect: bool = False) -> Listing:
    """Write a row for each photo of a folder, or each ``embedding`` of an ``.npz``.

    With `detect`, a row for each object, with its corners.
    """
    items: list[Any]
    answers: Iterable[Prediction | UnreadableImage]
    has_pixels = photos.suffix.lower() != ".npz"
    if has_pixels:
        items = [photos] if photos.is_file() else find_images(photos)[0]
        items = model.find_objects(items) if detect else items
        answers = model.predict(items)
    elif detect:
        raise InputError(f"{photos} holds embeddings, so there is nothing to detect. Name photos.")
    else:
        answers = model.predict_embeddings(read_embeddings(photos)["embedding"])
        items = list(range(len(answers)))

    answered: Answered = []
    with progress("Labelling", len(items)) as advance:
        for item, answer in zip(items, answers, strict=True):
            if isinstance(answer, UnreadableImage):
                warnings.warn(f"{answer} Skipped.", stacklevel=2)
            else:
                answered.append((item, answer))
            advance(1)
    if not answered:
        raise InputError(f"{photos} holds no readable image. Name a folder of photos.")
    _write_csv(answered, out, with_corners=detect)
    say(f"Labels: {out}")

    counts = Counter(answer.label for _, answer in answered)
    rows = [[label, f"{n:,}"] for label, n in counts.most_common()]
    note = f"{len(items) - len(answered)} skipped."
    return Listing(
        [ResultTable("Labels", ["Label", "Photos"], rows, note)],
        {"photos": photos, "out": out, "years": model.years},
        [{"label": label, "photos": n} for label, n in counts.most_common()],
        draw=partial(_draw, answered) if has_pixels else None,
        summary=f"Of {len(answered):,} photos, {len(answered) - counts[NEW]:,} are of a class that "
        f"the model knows, and {counts[NEW]:,} look new to it.",
    )


def _write_csv(answered: Answered, out: Path, *, with_corners: bool) -> None:
    corners = ["x1", "y1", "x2", "y2"] if with_corners else []
    with atomic_write(out) as file:
        file.write(csv_line(["item", *Prediction._fields, *corners]).encode())
        for item, answer in answered:
            if isinstance(item, Crop):
                row = [str(item.path), *answer, *(item.corners or ())]
            else:
                row = [str(item), *answer]
            file.write(csv_line(row).encode(errors="surrogateescape"))


def _draw(answered: Answered, report: "Report") -> None:
    from .._shared.report import Picture

    def gallery(title: str, some: Answered, note: str) -> None:
        pictures = []
        for item, answer in some[:_PICTURES]:
            caption = f"{answer.closest}, {answer.confidence:.0%}"
            if answer.year:
                caption += f", {answer.year}"
            pictures.append(Picture(thumbnail(item), caption, Path(item).name))
        if pictures:
            report.gallery(title, pictures, note)

    new = [pair for pair in answered if pair[1].label == NEW]
    known = [pair for pair in answered if pair[1].label != NEW]
    known.sort(key=lambda pair: pair[1].confidence)
    new.sort(key=lambda pair: -pair[1].new_score)
    gallery("New", new, "The least familiar first, each with the class that it is closest to.")
    gallery("Least sure", known, "Each with its class, confidence and year.")
    for label, _ in Counter(answer.label for _, answer in known).most_common(_PICTURED_CLASSES):
        own = [pair for pair in reversed(known) if pair[1].label == label]
        gallery(label, own[:: len(own) // _PICTURES + 1], "From sure to unsure.")
