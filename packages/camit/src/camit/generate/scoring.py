"""``camit generate evaluate``: the base model and its adapters against the real test photos.

Real photos are brought to the generator's size first, so that no score is about sharpness alone.
"""

import hashlib
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageOps

from .._shared.console import progress
from .._shared.errors import InputError
from .._shared.metrics.common import mean
from .._shared.results import ResultTable, p_value, percent
from .._shared.state import atomic_write
from .._shared.stats import wilcoxon
from .._shared.vision.embedder import Embedder
from .._shared.vision.images import UnreadableImage, jpeg, read_image
from ..catalog import Box, open_catalog
from ..classifiers.dated import DatedKernelRidge
from ..distances import kid, unit
from ..drift import SHOWN_TIMES, class_drift
from ..encoders.series import warn_if_split_changed
from ..features import Features
from ..listing import Listing
from ..names import file_name
from ..pixels import open_photo
from .photos import whole_photos
from .pipeline import WEIGHTS, Adapter, Sampler, caption, sheet

if TYPE_CHECKING:
    from .._shared.report import Report

Cell = tuple[str, int]
_BANDS = 10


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
    base, size = pipeline or first.pipeline, first.resolution
    train, test = whole_photos(dataset)
    with open_catalog(dataset) as catalog:
        for path, adapter in adapters.items():
            warn_if_split_changed(str(path), adapter.training.get("tested"), catalog)
    real = _embed_real([*train, *test], size, embedder)
    cells: dict[Cell, list[int]] = {}
    for row in np.flatnonzero(real.is_test).tolist():
        cells.setdefault((real.boxes[row].label, real.boxes[row].year), []).append(row)
    if not (cells := {cell: rows for cell, rows in sorted(cells.items()) if len(rows) > 1}):
        raise InputError(f"No class and year of {dataset} has two test photos. Split it again.")
    judge = DatedKernelRidge(device=sampler.device)
    judge.learn(*(column[~real.is_test] for column in (real.embedding, real.label, real.year)))
    dynamics = {
        name: class_drift(real, name, real.years)["dynamics"]
        for name in sorted({c[0] for c in cells})
    }
    results = [_score("real", {c: real.embedding[rows] for c, rows in cells.items()}, None, judge)]
    files: dict[str, dict[Cell, list[Path]]] = {}
    for folder in (None, *adapters):
        dated = folder is None or adapters[folder].year_aware
        name = ("year-aware" if dated else "no-year") if folder else "base"
        if folder and sum(adapter.year_aware == dated for adapter in adapters.values()) > 1:
            name += f" ({folder})"
        counts = {cell: len(rows) for cell, rows in cells.items()}
        files[name] = _generate(base, folder, dated, counts, size, out, sampler, seed)
        drawn = {cell: _vectors(embedder, paths) for cell, paths in files[name].items()}
        results.append(
            _score(name, drawn, {c: real.embedding[rows] for c, rows in cells.items()}, judge)
        )
    tests = [
        {
            "first": b["model"],
            "second": a["model"],
            "p": wilcoxon(_column(b, "kid") * 1e6, _column(a, "kid") * 1e6),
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
    shown = {cell: [real.boxes[row] for row in rows] for cell, rows in cells.items()}
    draw = partial(_draw, results, dynamics, shown, files, size)
    return Listing(
        _tables(results, tests, dynamics),
        config,
        results,
        {"tests": tests, "dynamics": dynamics},
        draw,
    )


def _square(box: Box, size: int) -> Image.Image:
    return ImageOps.fit(open_photo(box), (size, size), Image.Resampling.BILINEAR)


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
                yield _square(box, size)
                kept.append(box)
            except UnreadableImage as error:
                warnings.warn(f"{error} Skipped.", stacklevel=2)
            advance(1)

    with progress("Embedding real photos", len(boxes)) as advance:
        vectors = _vectors(embedder, squares())
    columns = ([b.label for b in kept], [b.year for b in kept], [b.split == "test" for b in kept])
    label, year, is_test = map(np.array, columns)
    return Features(vectors, label, year, is_test.astype(bool), kept)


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
        (label, year): [home / file_name(label) / str(year) / f"{i}.png" for i in range(count)]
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
                "kid": kid(unit(vectors), unit(real[label, year])) if real else np.nan,
                "accuracy": mean(np.array(judge.classes_)[reading.scores.argmax(1)] == label),
                "year_error": mean(np.abs(reading.year - year)),
            }
        )
    means = {key: mean([cell[key] for cell in cells]) for key in ("kid", "accuracy", "year_error")}
    return {"model": name, **means, "cells": cells}


def _column(result: dict[str, Any], key: str, **among: Any) -> np.ndarray:
    return np.array([c[key] for c in result["cells"] if all(c[k] in v for k, v in among.items())])


def _shown(value: float) -> str:
    return "n/a" if np.isnan(value) else f"{SHOWN_TIMES * value:.2f}"


def _ranked(dynamics: dict[str, float]) -> list[str]:
    return sorted(dynamics, key=lambda name: -np.nan_to_num(dynamics[name], nan=-np.inf))


def _tables(
    results: list[dict[str, Any]], tests: list[dict[str, Any]], dynamics: dict[str, float]
) -> list[ResultTable]:
    rows = [
        [r["model"], _shown(r["kid"]), percent(r["accuracy"]), f"{r['year_error']:.2f}"]
        for r in results
    ]
    note = (
        "Means over classes and years. Class and year are read by a classifier fitted on "
        "real photos."
    )
    bands = [
        band.tolist() for band in np.array_split(_ranked(dynamics), min(_BANDS, len(dynamics)))
    ]
    by_band = [
        [
            band[0] + (f" and {len(band) - 1} more" if band[1:] else ""),
            _shown(mean([dynamics[name] for name in band])),
            *(
                f"{_shown(mean(_column(r, 'kid', label=band)))} / "
                f"{percent(mean(_column(r, 'accuracy', label=band)))}"
                for r in results[1:]
            ),
        ]
        for band in bands
    ]
    models = [r["model"] for r in results[1:]]
    pairs = [[t["first"], t["second"], p_value(t["p"])] for t in tests]
    return [
        ResultTable(
            "Generated against real",
            ["Model", "KID × 10⁴", "Accuracy, %", "Year error"],
            rows,
            note,
        ),
        ResultTable(
            "By how much a class changes",
            ["Classes", "Dynamics", *models],
            by_band,
            "KID × 10⁴ / accuracy in %.",
        ),
        ResultTable("Wilcoxon tests on the cells' KID", ["Model", "Against", "p"], pairs, labels=2),
    ]


def _draw(
    results: list[dict[str, Any]],
    dynamics: dict[str, float],
    real: dict[Cell, list[Box]],
    files: dict[str, dict[Cell, list[Path]]],
    size: int,
    report: "Report",
) -> None:
    from .._shared.report import Picture

    years = sorted({year for _, year in real})
    with report.figure(
        "KID × 10⁴ by year", "Lower is closer to that year's real photos."
    ) as figure:
        axis = figure.subplots()
        for result in results[1:]:
            values = [SHOWN_TIMES * mean(_column(result, "kid", year=[year])) for year in years]
            axis.plot(years, values, ".-", label=result["model"])
        axis.locator_params(axis="x", integer=True)
        figure.legend(loc="outside upper center", ncols=3)
    for label in _ranked(dynamics)[:2]:
        own = [year for name, year in real if name == label]
        for year in dict.fromkeys([own[0], own[len(own) // 2], own[-1]]):
            rows = [[_square(box, size) for box in real[label, year][:10]]]
            rows += [
                [read_image(path) for path in drawn[label, year][:10]]
                for drawn in reversed(files.values())
            ]
            grid = sheet(
                [
                    [image.resize((96, 96), Image.Resampling.LANCZOS) for image in row]
                    for row in rows
                ]
            )
            note = f"From the top: real, {', '.join(reversed(files))}."
            report.gallery(f"{label} in {year}", [Picture(jpeg(grid, 85), "", wide=True)], note)
