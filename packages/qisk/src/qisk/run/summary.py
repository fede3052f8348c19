"""What a run of ``qisk run`` found: its score, its drifts, and the features that matter."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._shared.results import ResultTable, percent, write_json
from ..model import Drift, Model
from .session import Session
from .tally import WINDOW

HEADINGS = ("Mean acc.", "Worst acc.", "Balanced", "Worst balanced", "Macro-F1")
SHOWN = 10


@dataclass
class Summary:
    config: dict[str, Any]
    session: Session

    @property
    def results(self) -> list[dict[str, Any]]:
        tally, stream = self.session.tally, str(self.config["file"])
        scores = {self.config["method"]: tally.ours, "last-label": tally.baseline}
        return [{"stream": stream, "method": k, **score.results()} for k, score in scores.items()]

    @property
    def drifts(self) -> list[Drift]:
        """Those of this file, counted in its labelled rows."""
        model, session = self.session.model, self.session
        if not isinstance(model, Model):
            return []
        before = model.engine.rows_ + len(session.held_labels) - session.tally.labelled
        own = (drift for drift in model.drifts if drift.noticed > before)
        return [d._replace(row=max(d.row - before, 0) + 1, noticed=d.noticed - before) for d in own]

    @property
    def importances(self) -> dict[Any, float]:
        return self.session.model.importances if isinstance(self.session.model, Model) else {}

    def tables(self, most: int = SHOWN) -> list[ResultTable]:
        tally, drifts = self.session.tally, self.drifts
        rows = [[r["method"], *map(percent, list(r.values())[2:])] for r in self.results]
        note = (
            f"In %, each row predicted before its label; worst of the {WINDOW}-row windows after "
            f"the first. {self.session.place.rows:,} rows: {tally.unlabelled:,} without a label, "
            f"{tally.malformed:,} malformed."
        )
        tables = [ResultTable("Scores", ["Method", *HEADINGS], rows, note)]
        if drifts:
            rows = [
                [
                    f"{d.row:,}",
                    f"{percent(d.error_before)} to {percent(d.error_after)}",
                    ", ".join(map(str, d.moved)) or "none",
                ]
                for d in drifts[-most:]
            ]
            note = f"The last {most} of {len(drifts)}." if len(drifts) > most else ""
            columns = ["Labelled row", "Error, %", "Features that moved"]
            tables.append(ResultTable("Drifts", columns, rows, note, labels=3))
        if shares := list(self.importances.items())[:most]:
            rows = [[str(name), percent(share)] for name, share in shares]
            note = "Each feature's share of the kernel's distance at the end."
            tables.append(ResultTable("Features that matter", ["Feature", "Share, %"], rows, note))
        return tables

    def write_json(self, path: Path) -> None:
        write_json(
            path,
            self.config,
            self.results,
            rows=self.session.place.rows,
            malformed_lines=self.session.tally.malformed_lines,
            drifts=[drift._asdict() for drift in self.drifts],
            feature_importances=self.importances,
        )

    def write_report(self, path: Path) -> None:
        from .._shared.report import Report

        summary = (
            "Where labels come in runs, repeating the last one scores well; the gap is what counts."
        )
        report = Report(f"qisk: {Path(self.config['file']).name}", summary, self.config)
        scores, *others = self.tables(most=30)
        report.table(scores)
        if curve := self.session.tally.curve:
            with report.figure("Accuracy over time") as figure:
                axis, (rows, ours, baseline) = figure.subplots(), np.transpose(curve)
                axis.plot(
                    rows, 100 * ours, ".-" if len(rows) < 30 else "-", label=self.config["method"]
                )
                axis.plot(rows, 100 * baseline, ".-" if len(rows) < 30 else "-", label="last-label")
                for i, drift in enumerate(self.drifts):
                    axis.axvline(
                        drift.row,
                        color="#9ca3af",
                        linestyle="--",
                        label=None if i else "drift",
                        zorder=1,
                    )
                axis.set(xlabel="Labelled row", ylabel="Accuracy in the window, %")
                figure.legend(loc="outside right upper")
        for table in others:
            report.table(table)
        report.write(path)
