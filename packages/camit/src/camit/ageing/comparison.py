"""The results of ``camit evaluate``, as tables and as a page."""

import math
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from .._shared.results import ResultTable, p_value, percent, write_json
from .._shared.stats import holm, wilcoxon
from ..dataset.boxes import Box
from ..dataset.samples import pictures_of
from ..listing import with_interval
from .protocol import Ageing

if TYPE_CHECKING:
    from .._shared.report import Report

_COLUMNS = {
    "a_avg": "A_avg",
    "a_crt": "A_crt",
    "a_bck": "A_bck",
    "a_fwd": "A_fwd",
    "forward_error_new": "New",
    "forward_error_changed": "Changed",
}
_IN_THE_TERMINAL = 5  # rows of the longer tables
_MOST_WRITTEN_PERIODS = 20  # a larger matrix has no room for its figures
_MOST_TICKS = 25


class PairedTest(TypedDict):
    """Wilcoxon's test of two results. `gain` is the first's A_avg less the second's."""

    first: str
    second: str
    gain: float
    p: float
    holm_p: float


@dataclass
class Comparison:
    """What `evaluate` found.

    Attributes:
        config: What it ran with.
        results: One for each encoder and classifier.
        boxes: The test boxes by id, for the report's pictures.
    """

    config: dict[str, Any]
    results: list[Ageing] = field(default_factory=list)
    title: str = "camit: how classifiers age"
    boxes: dict[int, Box] = field(default_factory=dict, repr=False)

    @property
    def best(self) -> Ageing:
        """The result with the highest A_avg."""
        return max(self.results, key=lambda result: np.nan_to_num(result["a_avg"]))

    @property
    def _unit(self) -> str:
        return str(self.config.get("by", "year"))

    def name(self, result: Ageing) -> str:
        if len(self.config["encoders"]) > 1:
            return f"{result['classifier']} on {result['encoder']}"
        return result["classifier"]

    def tests(self) -> list[PairedTest]:
        """Wilcoxon's test between each two results, on their matrices' paired entries."""
        pairs = list(combinations(self.results, 2))
        p_values = [wilcoxon(np.ravel(b["matrix"]), np.ravel(a["matrix"])) for a, b in pairs]
        return [
            PairedTest(
                first=self.name(b),
                second=self.name(a),
                gain=b["a_avg"] - a["a_avg"],
                p=p,
                holm_p=corrected,
            )
            for (a, b), p, corrected in zip(pairs, p_values, holm(p_values), strict=True)
        ]

    def tables(self) -> list[ResultTable]:
        tables = [self._accuracies(), self._gains(), self._classes(), self._confusions()]
        return [table for table in tables if table.rows]

    def write_json(self, path: str | Path) -> None:
        """Write what ``--json`` writes."""
        write_json(Path(path), self.config, self.results, tests=self.tests())

    def write_report(self, path: str | Path) -> None:
        """Write what ``--report`` writes."""
        from .._shared.report import Report

        def leaders(title: str, scores: list[float]) -> str:
            top = percent(max(np.nan_to_num(scores)))
            tied = [r for r, x in zip(self.results, scores, strict=True) if percent(x) == top]
            names = " and ".join(map(self.name, tied))
            return f"The highest {title} is {top}%, by {names}. " if tied else ""

        unit = self._unit
        finding = leaders("A_avg", [result["a_avg"] for result in self.results])
        finding += leaders("A_fwd", [result["a_fwd"] for result in self.results])
        summary = (
            f"Each classifier learns one {unit} at a time, and is then tested on every {unit}."
        )
        terms = {
            "New": f"The error on later {unit}s from classes that the classifier lacked.",
            "Changed": "The rest of that error: classes that it had, and did not recognise.",
            "Parameters": "How many numbers a classifier must keep in order to go on learning.",
        }
        report = Report(self.title, summary, self.config, finding=finding, terms=terms)
        report.table(self._accuracies())
        self._plot_ages(report)
        for table in (self._classes(), self._confusions()):
            if table.rows:
                report.table(table)
        self._show_worst(report)
        self._plot_matrices(report)
        if len(self.results) > 1:
            report.table(self._gains())
        report.write(Path(path))

    def _accuracies(self) -> ResultTable:
        rows = []
        for result in self.results:
            scores: dict[str, Any] = dict(result)
            size_and_time = [
                f"{result['parameters']:,}" if result["parameters"] else "",
                f"{result['seconds']:.1f}",
            ]
            rows.append(
                [self.name(result), *(percent(scores[k]) for k in _COLUMNS), *size_and_time]
            )
        unit = self._unit
        note = (
            f"In %, on {self.config['test']:,} test photos: all pairs of {unit}s, the current "
            f"{unit}, earlier ones and later ones. The error on later ones is split into new and "
            "changed classes. "
        )
        pretrained = self.config.get("pretrained_on_later_photos")
        if pretrained:
            note += (
                f"{' and '.join(pretrained)}: pretraining has seen later photos, "
                "which hides ageing. "
                "To measure ageing itself, use time-limited encoders from `camit train`."
            )
        elif pretrained is None:
            note += "If the encoder was pretrained on later photos, this hides ageing."
        columns = ["Classifier", *_COLUMNS.values(), "Parameters", "Seconds"]
        short = {"Parameters": "Params", "Seconds": "Time, s"}
        title = f"Accuracy across {unit}s"
        return ResultTable(title, columns, rows, note.strip(), highest=columns[1:5], short=short)

    def _gains(self) -> ResultTable:
        """The better of each pair comes first. The terminal shows the best against its nearest."""
        pairs = []
        for test in self.tests():
            better, worse = test["first"], test["second"]
            if test["gain"] < 0:
                better, worse = worse, better
            pairs.append((better, worse, abs(test["gain"]), test["p"], test["holm_p"]))
        best = self.name(self.best)
        pairs.sort(key=lambda pair: (pair[0] != best, pair[2]))
        rows = [
            [a, b, percent(gain), p_value(p), p_value(holm_p)] for a, b, gain, p, holm_p in pairs
        ]
        table = ResultTable(
            "Gains in A_avg",
            ["Classifier", "Over", "Gain", "p", "Holm p"],
            rows,
            "In points, over the entries of the matrices. These share photos, so p is optimistic.",
            labels=2,
            brief=range(min(len(self.results) - 1, 3)),
        )
        entries = int(np.isfinite(self.best["matrix"]).sum())
        return table.with_p_values_for(entries, unit=f"pairs of {self._unit}s")

    def _classes(self) -> ResultTable:
        rows = [
            [
                score["label"],
                f"{score['photos']:,}",
                with_interval(score["accuracy"], score["low"], score["high"]),
            ]
            for score in self.best["by_class"]
        ]
        note = (
            f"Of {self.name(self.best)}, once it has learned every {self._unit}; the worst first."
        )
        columns = ["Class", "Test photos", "Right, % (95% interval)"]
        return ResultTable("Accuracy by class", columns, rows, note, brief=_first(rows))

    def _confusions(self) -> ResultTable:
        rows = [[c["label"], c["predicted"], f"{c['photos']:,}"] for c in self.best["confusions"]]
        columns = ["Class", "Taken for", "Photos"]
        return ResultTable("Most frequent confusions", columns, rows, labels=2, brief=_first(rows))

    def _show_worst(self, report: "Report") -> None:
        pictures = []
        for mistake in self.best["worst"]:
            box = self.boxes.get(mistake["box"] or 0)
            pictures += pictures_of(box, f"{mistake['label']}, taken for {mistake['predicted']}")
        if pictures:
            note = "Where the true class was furthest behind. Wrong labels show up here."
            report.gallery("The worst mistakes", pictures, note)

    def _plot_matrices(self, report: "Report") -> None:
        down = math.ceil(len(self.results) / 2)
        title = f"{self._unit.capitalize()} by {self._unit}"
        note = "Accuracy in %. Above the diagonal, the classifier is tested on its future."
        with report.figure(title, note, height=4.4 * down) as figure:
            for place, result in enumerate(self.results, 1):
                axis = figure.add_subplot(down, 2, place)
                _draw_matrix(axis, 100 * np.array(result["matrix"]), result["years"])
                axis.set(title=self.name(result), xlabel="Tested on", ylabel="Trained up to")

    def _plot_ages(self, report: "Report") -> None:
        unit = self._unit
        note = f"Age is the test {unit} less the last {unit} learned; below 0 it looks back."
        with report.figure("Accuracy by the classifier's age", note) as figure:
            axis = figure.subplots()
            for result in self.results:
                ages, accuracy = zip(*result["accuracy_by_age"].items(), strict=True)
                axis.plot(ages, 100 * np.array(accuracy), ".-", label=self.name(result))
            axis.axvline(0, color="#6b7280", linestyle="--")
            axis.set(xlabel=f"Age in {unit}s", ylabel="Accuracy, %", ylim=(0, 102))
            axis.locator_params(axis="x", integer=True)
            figure.legend(loc="outside right upper")


def _first(rows: list[list[str]]) -> range:
    return range(min(len(rows), _IN_THE_TERMINAL))


def _draw_matrix(axis: Any, matrix: np.ndarray, periods: list[int | str]) -> None:
    axis.imshow(matrix, vmin=0, vmax=100, cmap="viridis", aspect="auto")
    if len(periods) <= _MOST_WRITTEN_PERIODS:
        for (i, j), value in np.ndenumerate(matrix):
            if not np.isnan(value):
                colour = "black" if value > 60 else "white"
                axis.text(j, i, f"{value:.0f}", ha="center", va="center", color=colour, size=7)
    ticks = range(0, len(periods), 1 + len(periods) // _MOST_TICKS)
    axis.set_xticks(ticks, [periods[i] for i in ticks], rotation=90)
    axis.set_yticks(ticks, [periods[i] for i in ticks])
    axis.grid(False)
