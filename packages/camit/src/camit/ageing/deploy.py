"""The files behind ``camit fit``, ``update`` and ``predict``."""

import shutil
import warnings
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._shared.console import progress, say
from .._shared.errors import InputError
from .._shared.results import ResultTable, percent
from .._shared.state import atomic_write
from .._shared.tables import csv_line
from .._shared.vision.images import Crop, UnreadableImage, find_images, read_image
from ..filter.detect import DetectSettings, load_detector
from ..support.listing import Listing
from .features import read_embeddings
from .model import Model, Prediction


def learn(model: Model, source: Path, path: Path) -> Listing:
    """Add the source's new years and save. A model that is at `path` already is kept beside it."""
    last = model.years[-1] if model.years else "old"
    results = model.update(source)
    if path.exists():
        names = (f"{path.stem}.{last}{f'-{i}' * (i > 1)}{path.suffix}" for i in range(1, 10**6))
        earlier = next(p for p in map(path.with_name, names) if not p.exists())
        with path.open("rb") as old, atomic_write(earlier) as copy:
            shutil.copyfileobj(old, copy)
        say(f"The earlier model is kept as {earlier}.")
    model.save(path)
    say(f"Model: {path}")
    rows = [
        [str(r["year"]), f"{r['held_out']:,}", percent(r["before"]), percent(r["after"])]
        for r in results
    ]
    note = f"In %, on photos that are never learned from. {len(model.classifier.classes_)} classes."
    table = ResultTable("Accuracy by year", ["Year", "Held out", "Before", "After"], rows, note)
    config = {"source": source, "model": path, "budget": model.classifier.budget}
    return Listing([table], {**config, "seed": model.classifier.seed}, results)


def _vehicles(paths: list[Path], settings: DetectSettings, device: str) -> list[Crop]:
    detector, crops, empty = load_detector(settings, device), [], []
    with progress("Detecting", len(paths)) as advance:
        for path in paths:
            try:
                (found,) = detector([read_image(path)])
            except UnreadableImage as error:
                warnings.warn(f"{error} Skipped.", stacklevel=2)
            else:
                own = [
                    d
                    for d in found
                    if d.score >= settings.score
                    and min(d.x2 - d.x1, d.y2 - d.y1) >= settings.min_side
                ]
                crops += [Crop(path, (d.x1, d.y1, d.x2, d.y2)) for d in own]
                empty += [] if own else [path]
            advance(1)
    if empty:
        problem = (
            f"No vehicle of {settings.min_side} pixels or more is in {len(empty):,} photo(s), "
            f"such as {empty[0]}."
        )
        if not crops:
            raise InputError(f"{problem} Leave --detect out.")
        warnings.warn(problem, stacklevel=2)
    return crops


def label_photos(
    model: Model, photos: Path, out: Path, detect: DetectSettings | None = None
) -> Listing:
    """Write a row for each photo of a folder, or each ``embedding`` of an ``.npz``.

    With `detect`, a row for each vehicle, with its corners.
    """
    items: list[Any]
    answers: Iterable[Prediction | UnreadableImage]
    if photos.suffix.lower() == ".npz":
        if detect:
            raise InputError(
                f"{photos} holds embeddings, so there is nothing to detect. Name photos."
            )
        answers = model.predict_embeddings(vectors := read_embeddings(photos)["embedding"])
        items = list(range(len(vectors)))
    else:
        items = [photos] if photos.is_file() else find_images(photos)[0]
        items = _vehicles(items, detect, model.embedder.device) if detect else items
        answers = model.predict(items)
    counts: Counter[str] = Counter()
    with atomic_write(out) as file, progress("Labelling", len(items)) as advance:
        file.write(
            csv_line(
                ["item", *Prediction._fields, *(("x1", "y1", "x2", "y2") if detect else ())]
            ).encode()
        )
        for item, answer in zip(items, answers, strict=True):
            if isinstance(answer, UnreadableImage):
                warnings.warn(f"{answer} Skipped.", stacklevel=2)
            else:
                row = (
                    [str(item.path), *answer, *(item.corners or ())]
                    if isinstance(item, Crop)
                    else [str(item), *answer]
                )
                file.write(csv_line(row).encode(errors="surrogateescape"))
                counts[answer.label] += 1
            advance(1)
        if not counts:
            raise InputError(f"{photos} holds no readable image. Name a folder of photos.")
    say(f"Labels: {out}")
    rows = [[label, f"{count:,}"] for label, count in counts.most_common()]
    table = ResultTable(
        "Labels", ["Label", "Photos"], rows, f"{len(items) - counts.total()} skipped."
    )
    results = [{"label": label, "photos": count} for label, count in counts.most_common()]
    return Listing([table], {"photos": photos, "out": out, "years": model.years}, results)
