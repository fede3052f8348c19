"""How much each class's look changes over time, as the kernel distance KID."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from .._shared.console import progress
from .._shared.errors import InputError
from .._shared.maths import unit
from .._shared.metrics.common import mean
from .._shared.results import ResultTable, write_json
from .._shared.vision.embedder import Embedder
from ..dataset.features import Features, embed_boxes
from ..dataset.periods import YEAR, Period, period_named
from ..dataset.samples import pictures_of
from ..similarity.distances import kid
from .features import boxes_by_likely_class, encoder_of, read_features

SHOWN_TIMES = 1e4  # KID between unit embeddings is tiny
MAX_STRIPS = 40
_MOST_TICKS = 25


class ClassDrift(TypedDict):
    """How one class changes.

    Attributes:
        span: In how many periods it has photos.
        dynamics: The mean KID between different periods.
        kid: KID between each two periods, NaN where one has under two photos.
        typical: For each period, the row of the photo that is nearest to its mean.
    """

    label: str
    span: int
    dynamics: float
    kid: np.ndarray
    typical: dict[int | str, int]


def shown_kid(value: float) -> str:
    return "n/a" if np.isnan(value) else f"{SHOWN_TIMES * value:.2f}"


@dataclass
class Drift:
    """What `measure_drift` found: one of `results` for each class, the most changed first."""

    config: dict[str, Any]
    features: Features
    results: list[ClassDrift]
    period: Period = YEAR

    @property
    def periods(self) -> list[int | str]:
        """Those of the matrices' rows and columns."""
        return list(map(self.period.name, self.features.years))

    @property
    def matrix(self) -> np.ndarray:
        """KID between periods, averaged over the classes that have both."""
        return np.apply_along_axis(mean, 0, [result["kid"] for result in self.results])

    def tables(self) -> list[ResultTable]:
        units = f"{self.period.unit}s"
        rows = [[r["label"], str(r["span"]), shown_kid(r["dynamics"])] for r in self.results]
        note = (
            f"Mean KID × 10⁴ between different {units}. A longer span leaves more room to change."
        )
        if suggested := self.config.get("suggested"):
            note += f" {suggested:,} unlabelled photos count under their suggested class."
        if left_out := self.config.get("left_out"):
            note += f" {left_out:,} photos are left out, since they have no class, even suggested."
        columns = ["Class", units.capitalize(), "KID"]
        return [ResultTable("Classes by how much they change", columns, rows, note)]

    def write_json(self, path: str | Path) -> None:
        """Write what ``--json`` writes."""
        write_json(Path(path), self.config, self.results, years=self.periods, kid=self.matrix)

    def write_report(self, path: str | Path) -> None:
        """Write what ``--report`` writes."""
        from .._shared.report import Report

        unit = self.period.unit
        summary = f"How far each class's photos move between {unit}s."
        report = Report("camit: drift", summary, self.config, finding=self._finding())
        report.table(self.tables()[0])
        title = f"KID × 10⁴ between {unit}s"
        with report.figure(title, "The mean over classes.", height=4.5) as figure:
            axis = figure.subplots()
            figure.colorbar(axis.imshow(SHOWN_TIMES * self.matrix, cmap="magma", aspect="auto"))
            ticks = range(0, len(self.periods), 1 + len(self.periods) // _MOST_TICKS)
            axis.set_xticks(ticks, [str(self.periods[i]) for i in ticks], rotation=90)
            axis.set_yticks(ticks, [str(self.periods[i]) for i in ticks])
            axis.grid(False)
        if self.features.boxes:
            for result in self.results[:MAX_STRIPS]:
                strip = []
                for name, row in result["typical"].items():
                    strip += pictures_of(self.features.boxes[row], str(name))
                report.gallery(result["label"], strip, f"The most typical photo of each {unit}.")
        report.write(Path(path))

    def _finding(self) -> str:
        measured = [r["label"] for r in self.results if not np.isnan(r["dynamics"])]
        units = f"{self.period.unit}s"
        if len(measured) < 2:
            return f"{len(measured)} class(es) have two photos in each of two {units}."
        return f"{measured[0]} changes most over the {units}, and {measured[-1]} least."


def measure_drift(
    source: str | Path,
    *,
    encoder: str | None = None,
    by: str = "year",
    resolution: int | None = None,
    device: str = "auto",
) -> Drift:
    """Measure KID between each two periods of each class, on unit embeddings of all its photos.

    An unlabelled photo counts under its suggested class.

    Args:
        source: A data set's folder, or a features file.
        encoder: A hub name or a folder, if not the data set's.
        by: ``year``, or ``quarter`` or ``month`` for photos with full dates.
        resolution: The input's side in pixels, if not the encoder's own.
        device: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.

    Returns:
        The classes, ranked by how much they change.

    Examples:
        >>> import camit, numpy as np
        >>> np.savez(
        ...     "features.npz",
        ...     embedding=[[1, 0]] * 6 + [[0, 1]] * 2,
        ...     label=["steady"] * 4 + ["restyled"] * 4,
        ...     year=[2013, 2013, 2014, 2014] * 2,
        ...     split=["train"] * 8,
        ... )
        >>> [(r["label"], r["dynamics"]) for r in camit.measure_drift("features.npz").results]
        [('restyled', 4.75), ('steady', 0.0)]
    """
    source = Path(source)
    period = period_named(by)
    embedder = Embedder(encoder or encoder_of(source), device=device, resolution=resolution)
    suggested = left_out = 0
    if source.is_file():
        features = read_features(source).by(period)
    else:
        boxes, suggested, left_out = boxes_by_likely_class(source)
        features = embed_boxes(boxes, embedder).by(period)
    periods = features.years
    if len(periods) < 2:
        only = f"{period.unit} {period.name(periods[0])}"
        raise InputError(f"{source} has only the {only}. Drift needs two or more.")
    labels = np.unique(features.label).tolist()
    results = []
    with progress("Classes", len(labels)) as advance:
        for label in labels:
            results.append(class_drift(features, label, periods, period))
            advance(1)
    results.sort(key=lambda result: -np.nan_to_num(result["dynamics"], nan=-np.inf))
    used = {"encoder": embedder.name, "resolution": resolution} if features.boxes else {}
    config = {"source": source, **used, "by": period.unit, "skipped": features.skipped}
    config |= {"suggested": suggested, "left_out": left_out}
    return Drift(config, features, results, period)


def class_drift(
    features: Features, label: str, periods: list[int], period: Period = YEAR
) -> ClassDrift:
    own = np.flatnonzero(features.label == label)
    rows = [own[features.year[own] == number] for number in periods]
    cells = [unit(features.embedding[cell], float) for cell in rows]
    # The authors' code includes the diagonal, where a sample meets itself and KID is negative.
    matrix = np.full((len(periods), len(periods)), np.nan)
    for i, j in combinations(range(len(periods)), 2):
        matrix[i, j] = matrix[j, i] = kid(cells[i], cells[j])
    typical = {
        period.name(number): int(cell[np.argmax(x @ x.mean(0))])
        for number, cell, x in zip(periods, rows, cells, strict=True)
        if len(cell)
    }
    return ClassDrift(
        label=label, span=len(typical), dynamics=mean(matrix), kid=matrix, typical=typical
    )
