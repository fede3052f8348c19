"""``camit generate evaluate``: the base model and its adapters against the real test photos.

Real photos are brought to the generator's size first, so that no score is about sharpness alone.
"""

import hashlib
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .._shared.console import progress
from .._shared.errors import InputError
from .._shared.filenames import distinct_name
from .._shared.maths import unit
from .._shared.metrics.common import mean
from .._shared.results import percent
from .._shared.state import atomic_write
from .._shared.stats import wilcoxon
from .._shared.vision.embedder import Embedder
from .._shared.vision.images import UnreadableImage
from ..ageing.drift import class_drift
from ..classifiers.dated import DatedKernelRidge
from ..dataset.boxes import Box
from ..dataset.features import Features
from ..encoders.series import warn_if_split_changed
from ..listing import Listing
from ..pipeline.opening import open_catalog
from ..similarity.distances import kid
from .photos import square, whole_photos
from .pipeline import WEIGHTS, Adapter, Sampler, caption
from .scorecard import Cell, column, draw_scores, score_tables


def evaluate_adapters(
    dataset: Path,
    folders: Sequence[Path],
    out: Path,
    sampler: Sampler,
    embedder: Embedder,
    *,
    pipeline: str | None = None,
    seed: int = 0,
) -> Listing:
    """Each model draws as many images for a cell as it has test photos. They are kept in `out`."""
    adapters = {folder: Adapter.read(folder) for folder in folders}
    first = adapters[folders[0]]
    if len({(a.pipeline, a.resolution) for a in adapters.values()}) > 1:
        raise InputError("The adapters differ in pipeline or resolution. Evaluate them one by one.")
    base = pipeline or first.pipeline
    size = first.resolution
    train, test = whole_photos(dataset)
    with open_catalog(dataset) as catalog:
        for path, adapter in adapters.items():
            warn_if_split_changed(str(path), adapter.training.get("tested"), catalog)
    real = _embed_real([*train, *test], size, embedder)
    cells = _test_cells(real)
    if not cells:
        raise InputError(f"No class and year of {dataset} has two test photos. Split it again.")
    judge = DatedKernelRidge(device=sampler.device)
    taught = real.take(~real.is_test)
    judge.learn(taught.embedding, taught.label, taught.year)
    dynamics = {
        name: class_drift(real, name, real.years)["dynamics"]
        for name in sorted({c[0] for c in cells})
    }
    real_by_cell = {cell: real.embedding[rows] for cell, rows in cells.items()}
    results = [_score("real", real_by_cell, None, judge)]
    files: dict[str, dict[Cell, list[Path]]] = {}
    for folder in (None, *adapters):
        dated = folder is None or adapters[folder].year_aware
        name = ("year-aware" if dated else "no-year") if folder else "base"
        if folder and sum(adapter.year_aware == dated for adapter in adapters.values()) > 1:
            name += f" ({folder})"
        counts = {cell: len(rows) for cell, rows in cells.items()}
        files[name] = _generate(base, folder, dated, counts, size, out, sampler, seed)
        drawn = {cell: _vectors(embedder, paths) for cell, paths in files[name].items()}
        results.append(_score(name, drawn, real_by_cell, judge))
    tests = [
        {
            "first": b["model"],
            "second": a["model"],
            "p": wilcoxon(column(b, "kid") * 1e6, column(a, "kid") * 1e6),
        }
        for a, b in combinations(results[1:], 2)
    ]
    config = {
        "dataset": dataset,
        "pipeline": base,
        "encoder": embedder.name,
        "kernel": "cubic",
        **vars(sampler),
        "seed": seed,
    }
    closest = min(results[1:], key=lambda result: result["kid"])
    shown = {cell: [real.boxes[row] for row in rows] for cell, rows in cells.items()}
    draw = partial(draw_scores, results, dynamics, shown, files, size)
    return Listing(
        score_tables(results, tests, dynamics),
        config,
        results,
        {"tests": tests, "dynamics": dynamics},
        draw,
        summary=f"By KID, the {closest['model']} model draws closest to the real photos, and "
        f"{percent(closest['accuracy'])}% of its images are read as the class that was asked for.",
        terms={
            "Year error": "The mean gap between the year that was asked for and the one read back.",
            "Dynamics": "The mean KID between a class's real photos of different years.",
        },
    )


def _test_cells(real: Features) -> dict[Cell, list[int]]:
    """The test rows of each class and year that has the two that KID needs."""
    cells: dict[Cell, list[int]] = {}
    for row in np.flatnonzero(real.is_test).tolist():
        box = real.boxes[row]
        cells.setdefault((box.label, box.year), []).append(row)
    return {cell: rows for cell, rows in sorted(cells.items()) if len(rows) > 1}


def _vectors(embedder: Embedder, images: Iterable[Any]) -> np.ndarray:
    found = list(embedder.embed(images))
    for result in found:
        if isinstance(result, UnreadableImage):
            raise InputError(f"{result} Delete it, and it is drawn again.")
    return np.array(found)


def _embed_real(boxes: list[Box], size: int, embedder: Embedder) -> Features:
    kept = []

    def squares() -> Iterable[Image.Image]:
        for box in boxes:
            try:
                yield square(box, size)
                kept.append(box)
            except UnreadableImage as error:
                warnings.warn(f"{error} Skipped.", stacklevel=2)
            advance(1)

    with progress("Embedding real photos", len(boxes)) as advance:
        vectors = _vectors(embedder, squares())
    return Features(
        embedding=vectors,
        label=np.array([box.label for box in kept]),
        year=np.array([box.year for box in kept]),
        is_test=np.array([box.split == "test" for box in kept], bool),
        boxes=kept,
    )


def _generate(
    base: str,
    folder: Path | None,
    dated: bool,
    counts: dict[Cell, int],
    size: int,
    out: Path,
    sampler: Sampler,
    seed: int,
) -> dict[Cell, list[Path]]:
    """Draw what is not in `out` yet. Every model starts from the same noise."""
    made_by = hashlib.sha256(repr((base, size, sampler.steps, sampler.guidance, seed)).encode())
    made_by.update((folder / WEIGHTS).read_bytes() if folder else b"")
    home = out / f"{folder.resolve().name if folder else 'base'}-{made_by.hexdigest()[:8]}"
    files = {
        (label, year): [home / distinct_name(label) / str(year) / f"{i}.png" for i in range(count)]
        for (label, year), count in counts.items()
    }
    todo = {
        path: (
            caption(label, year if dated else None),
            int(hashlib.sha256(f"{seed} {label} {year} {i}".encode()).hexdigest()[:8], 16),
        )
        for (label, year), paths in files.items()
        for i, path in enumerate(paths)
        if not path.exists()
    }
    if todo:
        images = sampler.draw(sampler.load(base, folder), size, list(todo.values()))
        with progress(f"Sampling {folder or 'the base model'}", len(todo)) as advance:
            for path, image in zip(todo, images, strict=True):
                with atomic_write(path) as file:
                    image.save(file, "PNG")
                advance(1)
    return files


def _score(
    name: str,
    drawn: dict[Cell, np.ndarray],
    real: dict[Cell, np.ndarray] | None,
    judge: DatedKernelRidge,
) -> dict[str, Any]:
    cells: list[dict[str, Any]] = []
    for (label, year), vectors in drawn.items():
        reading = judge.read(vectors)
        cells.append(
            {
                "label": label,
                "year": year,
                "kid": kid(unit(vectors, float), unit(real[label, year], float))
                if real
                else np.nan,
                "accuracy": mean(np.array(judge.classes_)[reading.scores.argmax(1)] == label),
                "year_error": mean(np.abs(reading.year - year)),
            }
        )
    means = {key: mean([cell[key] for cell in cells]) for key in ("kid", "accuracy", "year_error")}
    return {"model": name, **means, "cells": cells}
