"""The scores of generated images, as tables and as a page."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from .._shared.metrics.common import mean
from .._shared.results import MIN_PAIRS_FOR_P, ResultTable, p_value, percent
from .._shared.vision.images import jpeg, read_image
from ..ageing.drift import SHOWN_TIMES, shown_kid
from ..dataset.boxes import Box
from .photos import square
from .pipeline import sheet

if TYPE_CHECKING:
    from .._shared.report import Report

Cell = tuple[str, int]
_BANDS = 10
_TILE = 96  # pixels
_PER_ROW = 10


def column(result: dict[str, Any], key: str, **among: Any) -> np.ndarray:
    return np.array([c[key] for c in result["cells"] if all(c[k] in v for k, v in among.items())])


def _ranked(dynamics: dict[str, float]) -> list[str]:
    return sorted(dynamics, key=lambda name: -np.nan_to_num(dynamics[name], nan=-np.inf))


def score_tables(
    results: list[dict[str, Any]], tests: list[dict[str, Any]], dynamics: dict[str, float]
) -> list[ResultTable]:
    rows = [
        [r["model"], shown_kid(r["kid"]), percent(r["accuracy"]), f"{r['year_error']:.2f}"]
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
            shown_kid(mean([dynamics[name] for name in band])),
            *(
                f"{shown_kid(mean(column(r, 'kid', label=band)))} / "
                f"{percent(mean(column(r, 'accuracy', label=band)))}"
                for r in results[1:]
            ),
        ]
        for band in bands
    ]
    models = [r["model"] for r in results[1:]]
    pairs = [[t["first"], t["second"], p_value(t["p"])] for t in tests]
    tables = [
        ResultTable(
            "Generated against real",
            ["Model", "KID × 10⁴", "Accuracy, %", "Year error"],
            rows,
            note,
            lowest=["KID × 10⁴"],
        ),
        ResultTable(
            "By how much a class changes",
            ["Classes", "Dynamics", *models],
            by_band,
            "KID × 10⁴ / accuracy in %.",
        ),
    ]
    if len(results[0]["cells"]) >= MIN_PAIRS_FOR_P:
        title = "Wilcoxon tests on the cells' KID"
        tables.append(ResultTable(title, ["Model", "Against", "p"], pairs, labels=2))
    return tables


def draw_scores(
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
            values = [SHOWN_TIMES * mean(column(result, "kid", year=[year])) for year in years]
            axis.plot(years, values, ".-", label=result["model"])
        axis.locator_params(axis="x", integer=True)
        figure.legend(loc="outside upper center", ncols=3)
    for label in _ranked(dynamics)[:2]:
        own = [year for name, year in real if name == label]
        for year in dict.fromkeys([own[0], own[len(own) // 2], own[-1]]):
            rows = [[square(box, size) for box in real[label, year][:_PER_ROW]]]
            rows += [
                [read_image(path) for path in drawn[label, year][:_PER_ROW]]
                for drawn in reversed(files.values())
            ]
            tile = _TILE, _TILE
            tiles = [[image.resize(tile, Image.Resampling.LANCZOS) for image in r] for r in rows]
            grid = sheet(tiles)
            note = f"From the top: real, {', '.join(reversed(files))}."
            report.gallery(f"{label} in {year}", [Picture(jpeg(grid, 85), "", wide=True)], note)
