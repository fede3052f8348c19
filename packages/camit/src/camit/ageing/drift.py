"""How much each class's look changes between years, as the kernel distance KID."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from .._shared.console import progress
from .._shared.errors import InputError
from .._shared.metrics.common import mean
from .._shared.results import ResultTable, write_json
from .._shared.vision.embedder import Embedder
from .._shared.vision.images import thumbnail
from ..dataset.features import DEFAULT_ENCODER, Features
from ..dataset.pixels import open_box
from ..support.distances import kid, unit
from .features import load_features

# KID between unit embeddings is tiny.
SHOWN_TIMES = 1e4
MAX_STRIPS = 40


@dataclass
class Drift:
    """One dict in `results` for each class, the most changed first."""

    config: dict[str, Any]
    features: Features
    results: list[dict[str, Any]]

    @property
    def matrix(self) -> np.ndarray:
        """KID between years, averaged over the classes that have both."""
        return np.apply_along_axis(mean, 0, [result["kid"] for result in self.results])

    def tables(self) -> list[ResultTable]:
        def shown(value: float) -> str:
            return "n/a" if np.isnan(value) else f"{SHOWN_TIMES * value:.2f}"

        rows = [[r["label"], str(r["span"]), shown(r["dynamics"])] for r in self.results]
        note = "Mean KID × 10⁴ between different years. A longer span leaves more room to change."
        return [
            ResultTable("Classes by how much they change", ["Class", "Years", "KID"], rows, note)
        ]

    def write_json(self, path: Path) -> None:
        write_json(path, self.config, self.results, years=self.features.years, kid=self.matrix)

    def write_report(self, path: Path) -> None:
        from .._shared.report import Picture, Report

        report = Report(
            "camit: drift", "How far each class's photos move between years.", self.config
        )
        report.table(self.tables()[0])
        with report.figure(
            "KID × 10⁴ between years", "The mean over classes.", height=4.5
        ) as figure:
            axis, years = figure.subplots(), self.features.years
            figure.colorbar(axis.imshow(SHOWN_TIMES * self.matrix, cmap="magma", aspect="auto"))
            axis.set_xticks(range(len(years)), map(str, years), rotation=90)
            axis.set_yticks(range(len(years)), map(str, years))
            axis.grid(False)
        for result in self.results[: MAX_STRIPS if self.features.boxes else 0]:
            typical = result["typical"].items()
            strip = [
                Picture(thumbnail(open_box(self.features.boxes[row])), str(y)) for y, row in typical
            ]
            report.gallery(result["label"], strip, "The most typical photo of each year.")
        report.write(path)


def measure_drift(
    source: str | Path,
    *,
    encoder: str = DEFAULT_ENCODER,
    resolution: int | None = None,
    device: str = "auto",
) -> Drift:
    """KID between each two years of each class, on unit embeddings of all its photos."""
    embedder = Embedder(encoder, device=device, resolution=resolution)
    features = load_features(Path(source), embedder, need_split=False)
    years, labels, results = features.years, np.unique(features.label).tolist(), []
    if len(years) < 2:
        raise InputError(f"{source} has only the year {years[0]}. Drift needs two or more.")
    with progress("Classes", len(labels)) as advance:
        for label in labels:
            results.append(class_drift(features, label, years))
            advance(1)
    results.sort(key=lambda result: -np.nan_to_num(result["dynamics"], nan=-np.inf))
    used = {"encoder": encoder, "resolution": resolution} if features.boxes else {}
    return Drift({"source": source, **used, "skipped": features.skipped}, features, results)


def class_drift(features: Features, label: str, years: list[int]) -> dict[str, Any]:
    """One class's KID between each two years, their mean, and its most typical rows."""
    own = np.flatnonzero(features.label == label)
    rows = [own[features.year[own] == year] for year in years]
    cells = [unit(features.embedding[cell]) for cell in rows]
    # The authors' code includes the diagonal, where a sample meets itself and KID is negative.
    matrix = np.full((len(years), len(years)), np.nan)
    for i, j in combinations(range(len(years)), 2):
        matrix[i, j] = matrix[j, i] = kid(cells[i], cells[j])
    typical = {
        year: int(cell[np.argmax(x @ x.mean(0))])
        for year, cell, x in zip(years, rows, cells, strict=True)
        if len(cell)
    }
    return {
        "label": label,
        "span": len(typical),
        "dynamics": mean(matrix),
        "kid": matrix,
        "typical": typical,
    }
