"""The results of ``camit evaluate``, as tables and as a page."""

from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._shared.results import ResultTable, p_value, percent, write_json
from .._shared.stats import holm, wilcoxon

if TYPE_CHECKING:
    from .._shared.report import Report

SCORES = {"a_avg": "A_avg", "a_crt": "A_crt", "a_bck": "A_bck", "a_fwd": "A_fwd"}


@dataclass
class Comparison:
    """What `evaluate` found: one dict in `results` for each encoder and classifier."""

    config: dict[str, Any]
    results: list[dict[str, Any]] = field(default_factory=list)
    title: str = "camit: how classifiers age"

    def name(self, result: dict[str, Any]) -> str:
        several = len(self.config["encoders"]) > 1
        return result["classifier"] + (f" on {result['encoder']}" if several else "")

    def tests(self) -> list[dict[str, Any]]:
        """Wilcoxon's test between each two results, on their matrices' paired entries."""
        tests = [
            {
                "first": self.name(b),
                "second": self.name(a),
                "gain": b["a_avg"] - a["a_avg"],
                "p": wilcoxon(np.ravel(b["matrix"]), np.ravel(a["matrix"])),
            }
            for a, b in combinations(self.results, 2)
        ]
        corrected = holm([test["p"] for test in tests])
        return [{**test, "holm_p": p} for test, p in zip(tests, corrected, strict=True)]

    def tables(self) -> list[ResultTable]:
        keys = (*SCORES, "forward_error_new", "forward_error_changed")
        rows = [
            [
                self.name(r),
                *(percent(r[k]) for k in keys),
                f"{r['parameters']:,}",
                f"{r['seconds']:.1f}",
            ]
            for r in self.results
        ]
        columns = ["Classifier", *SCORES.values(), "New", "Changed", "Parameters", "Seconds"]
        note = (
            f"In %, on {self.config['test']:,} test photos: all pairs of years, the current year, "
            "earlier years and later years. The error on later years is split into models that "
            "were new to the classifier, and models that it knew but that had changed."
        )
        tables = [ResultTable("Accuracy across years", columns, rows, note)]
        if tests := self.tests():
            rows = [
                [t["first"], t["second"], percent(t["gain"]), p_value(t["p"]), p_value(t["holm_p"])]
                for t in tests
            ]
            columns = ["Classifier", "Against", "A_avg gain", "p", "Holm p"]
            note = "Over the entries of the matrices. These share photos, so p is optimistic."
            tables.append(ResultTable("Wilcoxon signed-rank tests", columns, rows, note, labels=2))
        return tables

    def write_json(self, path: str | Path) -> None:
        """Write what ``--json`` writes."""
        write_json(Path(path), self.config, self.results, tests=self.tests())

    def write_report(self, path: str | Path) -> None:
        """Write what ``--report`` writes."""
        from .._shared.report import Report

        summary = "Each classifier learns one year at a time, and is then tested on every year."
        report = Report(self.title, summary, self.config)
        for table in self.tables():
            report.table(table)
        self._plot_matrices(report)
        self._plot_ages(report)
        report.write(Path(path))

    def _plot_matrices(self, report: "Report") -> None:
        down = -(-len(self.results) // 2)
        note = "Accuracy in %. Above the diagonal, the classifier is tested on its future."
        with report.figure("Year by year", note, height=4.4 * down) as figure:
            for place, result in enumerate(self.results, 1):
                axis, years = figure.add_subplot(down, 2, place), result["years"]
                matrix = 100 * np.array(result["matrix"])
                axis.imshow(matrix, vmin=0, vmax=100, cmap="viridis", aspect="auto")
                for (i, j), value in np.ndenumerate(matrix if len(years) <= 20 else []):
                    if not np.isnan(value):
                        colour = "black" if value > 60 else "white"
                        axis.text(
                            j, i, f"{value:.0f}", ha="center", va="center", color=colour, size=7
                        )
                ticks = range(0, len(years), 1 + len(years) // 25)
                axis.set_xticks(ticks, [years[i] for i in ticks], rotation=90)
                axis.set_yticks(ticks, [years[i] for i in ticks])
                axis.set(title=self.name(result), xlabel="Tested on", ylabel="Trained up to")
                axis.grid(False)

    def _plot_ages(self, report: "Report") -> None:
        note = "Age is the test year less the last year learned; below 0 it looks back."
        with report.figure("Accuracy by the classifier's age", note) as figure:
            axis = figure.subplots()
            for result in self.results:
                ages, accuracy = zip(*result["accuracy_by_age"].items(), strict=True)
                axis.plot(ages, 100 * np.array(accuracy), ".-", label=self.name(result))
            axis.axvline(0, color="#6b7280", linestyle="--")
            axis.set(xlabel="Age in years", ylabel="Accuracy, %", ylim=(0, 102))
            axis.locator_params(axis="x", integer=True)
            figure.legend(loc="outside right upper")
