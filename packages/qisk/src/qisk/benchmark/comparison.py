"""The results of a benchmark run, and the tables that they make."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .._shared.results import (
    PLUS_MINUS,
    ResultTable,
    p_value,
    percent,
    percent_interval,
    write_json,
)
from .._shared.stats import holm, t_interval, wilcoxon
from ..terms import HEADINGS, RANKING_HEADINGS, SHORT, TERMS
from .protocols import Schedule
from .results import CEILING, Fidelity, Gain, Result, short, values
from .setup import Setup
from .streams import Stream

# The paper's primary score, and so the one that is tested.
PRIMARY = "worst_balanced_accuracy"


@dataclass
class Comparison:
    """What `compare` found.

    Attributes:
        streams: The first seed's stream, by name.
        results: One dict for each stream and method, as in the JSON file.
        fidelity: How much of the kernel the Nyström map keeps; only for the ablations.
    """

    setup: Setup
    schedule: Schedule
    streams: dict[str, Stream] = field(repr=False)
    results: list[Result]
    fidelity: list[Fidelity] = field(default_factory=list)

    @property
    def config(self) -> dict[str, Any]:
        return {
            **vars(self.setup),
            "streams": list(self.streams),
            "methods": [result["method"] for result in self.on(next(iter(self.streams)))],
            "protocol": self.schedule.describe(),
            "stream": {name: stream.about for name, stream in self.streams.items()},
        }

    def on(self, stream: str) -> list[Result]:
        """The results on one stream, the ceiling last."""
        return [result for result in self.results if result["stream"] == stream]

    def write_json(self, path: str | Path) -> None:
        """Write what ``--json`` writes."""
        write_json(
            Path(path), self.config, self.results, tests=self.tests(), fidelity=self.fidelity
        )

    def write_report(self, path: str | Path) -> None:
        """Write what ``--report`` writes."""
        from .._shared.report import Report
        from .plots import plot_over_time, plot_worst

        report = Report(
            "qisk: classifiers under concept drift",
            "A stream is scored in windows, and the worst window shows how badly a drift hurts. "
            "On generated streams, the true concept is the ceiling that label noise leaves.",
            self.config,
            finding=self.finding(),
            terms=TERMS,
        )
        for table in self.tables():
            report.table(table)
        plot_worst(report, {name: self.on(name) for name in self.streams})
        for name, stream in self.streams.items():
            plot_over_time(report, stream, self.on(name), self.schedule)
        report.write(Path(path))

    def finding(self) -> str:
        """One sentence on which method was the most accurate on each stream."""
        clauses = []
        for stream in self.streams:
            methods = [result for result in self.on(stream) if result["method"] != CEILING]
            best, *others = sorted(methods, key=lambda result: -result["mean_accuracy"])
            clause = f"{best['method']} on {short(stream)} ({percent(best['mean_accuracy'])}%"
            if others:
                clause += (
                    f", against {percent(others[0]['mean_accuracy'])}% for {others[0]['method']}"
                )
            clauses.append(clause + ")")
        return f"The most accurate method was {'; '.join(clauses)}."

    def tests(self) -> list[Gain]:
        """The last method against each other one, seed by seed, on the primary score."""
        if self.setup.seeds < 2:
            return []
        tests: list[Gain] = []
        for stream in self.streams:
            *others, ours = (result for result in self.on(stream) if result["method"] != CEILING)
            tests += [_gain(ours, other) for other in others]
        for test, corrected in zip(tests, holm([test["p"] for test in tests]), strict=True):
            test["holm_p"] = corrected
        return tests

    def tables(self) -> list[ResultTable]:
        """The scores, the tests, and for the ablations the kernel's fidelity."""
        tables = [self._scores()]
        if tests := self.tests():
            tables.append(self._test_table(tests))
        if self.fidelity:
            rows = [
                [short(f["stream"]), str(f["anchors"]), percent(f["fidelity"])]
                for f in self.fidelity
            ]
            note = (
                "In %: one less the relative Frobenius error of the Y kernel on the first window."
            )
            tables.append(
                ResultTable("Kernel fidelity", ["Stream", "Anchors", "Fidelity"], rows, note)
            )
        return tables

    def _scores(self) -> ResultTable:
        is_ranked = any(not math.isnan(result["auc"]) for result in self.results)
        headings = HEADINGS | (RANKING_HEADINGS if is_ranked else {})
        rows = [
            [
                short(result["stream"]),
                result["method"],
                *(percent_interval(values(result, key)) for key in headings),
                _figure(result["log_loss"], ".3f"),
                _figure(result["rows_per_second"], ",.0f"),
                _figure(result["model_bytes"] / 1000, ",.0f"),
            ]
            for result in self.results
        ]
        seeds = self.setup.seeds
        spread = f"the mean of {seeds} seeds. {PLUS_MINUS}" if seeds > 1 else "one seed."
        columns = ["Stream", "Method", *headings.values(), "Log loss", "Rows/s", "Size, kB"]
        note = f"In %, {spread} {self.schedule.describe()}"
        highest = [*headings.values(), "Rows/s"]
        return ResultTable(
            "Scores",
            columns,
            rows,
            note,
            labels=2,
            highest=highest,
            lowest=["Log loss"],
            short=SHORT,
        )

    def _test_table(self, tests: list[Gain]) -> ResultTable:
        rows = [
            [
                short(test["stream"]),
                test["against"],
                percent(test["gain"]),
                f"[{percent(test['low'])}, {percent(test['high'])}]",
                p_value(test["p"]),
                p_value(test["holm_p"]),
            ]
            for test in tests
        ]
        note = "Points of worst-window balanced accuracy, paired by seed."
        if any(stream.concept is None for stream in self.streams.values()):
            note += " On a file all seeds see the same rows, which says nothing of other data."
        closest: dict[str, int] = {}  # on each stream, the strongest rival
        for i in sorted(range(len(tests)), key=lambda i: tests[i]["gain"]):
            closest.setdefault(tests[i]["stream"], i)
        table = ResultTable(
            f"Gain of {tests[0]['method']}",
            ["Stream", "Against", "Gain", "95% t interval", "p", "Holm p"],
            rows,
            note,
            labels=2,
            brief=sorted(closest.values()),
        )
        return table.with_p_values_for(self.setup.seeds)


def _gain(ours: Result, other: Result) -> Gain:
    our_scores = values(ours, PRIMARY)
    other_scores = values(other, PRIMARY)
    interval = t_interval(np.subtract(our_scores, other_scores))
    return Gain(
        stream=ours["stream"],
        method=ours["method"],
        against=other["method"],
        gain=interval.mean,
        low=interval.low,
        high=interval.high,
        p=wilcoxon(our_scores, other_scores),
        holm_p=math.nan,
    )


def _figure(value: float, spec: str) -> str:
    return "n/a" if math.isnan(value) else format(value, spec)
