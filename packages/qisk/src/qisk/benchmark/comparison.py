"""The results of a benchmark run, and the tables that they make."""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._shared.results import ResultTable, p_value, percent, write_json
from .._shared.stats import holm, t_interval, wilcoxon
from .protocols import Schedule
from .streams import Stream

if TYPE_CHECKING:
    from .runner import Setup

CEILING = "true concept"
HEADINGS = {
    "mean_accuracy": "Mean acc.",
    "worst_accuracy": "Worst acc.",
    "balanced_accuracy": "Balanced",
    "worst_balanced_accuracy": "Worst balanced",
    "macro_f1": "Macro-F1",
}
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

    setup: "Setup"
    schedule: Schedule
    streams: dict[str, Stream] = field(repr=False)
    results: list[dict[str, Any]]
    fidelity: list[dict[str, Any]] = field(default_factory=list)

    @property
    def config(self) -> dict[str, Any]:
        return {
            **asdict(self.setup),
            "methods": [result["method"] for result in self.on(next(iter(self.streams)))],
            "protocol": self.schedule.describe(),
            "stream": {name: stream.about for name, stream in self.streams.items()},
        }

    def on(self, stream: str) -> list[dict[str, Any]]:
        """The results on one stream, the ceiling last."""
        return [result for result in self.results if result["stream"] == stream]

    def write_json(self, path: str | Path) -> None:
        """Write what ``--json`` writes."""
        write_json(
            Path(path), self.config, self.results, tests=self.tests(), fidelity=self.fidelity
        )

    def write_report(self, path: str | Path) -> None:
        """Write what ``--report`` writes."""
        from .report import comparison_report

        comparison_report(self).write(Path(path))

    def tests(self) -> list[dict[str, Any]]:
        """The last method against each other one, seed by seed, on the primary score."""
        if self.setup.seeds < 2:
            return []
        tests = []
        for stream in self.streams:
            *others, ours = (result for result in self.on(stream) if result["method"] != CEILING)
            for other in others:
                a, b = values(ours, PRIMARY), values(other, PRIMARY)
                gain = t_interval(np.subtract(a, b))
                names = {"stream": stream, "method": ours["method"], "against": other["method"]}
                interval = {"gain": gain.mean, "low": gain.low, "high": gain.high}
                tests.append({**names, **interval, "p": wilcoxon(a, b)})
        corrected = holm([test["p"] for test in tests])
        return [{**test, "holm_p": p} for test, p in zip(tests, corrected, strict=True)]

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
        rows = [
            [
                short(result["stream"]),
                result["method"],
                *(percent(*t_interval(values(result, key))[:2]) for key in HEADINGS),
                _figure(result["log_loss"], ".3f"),
                _figure(result["rows_per_second"], ",.0f"),
                _figure(result["model_bytes"] / 1000, ",.0f"),
            ]
            for result in self.results
        ]
        seeds = self.setup.seeds
        spread = f"mean ± standard error over {seeds} seeds" if seeds > 1 else "one seed"
        columns = ["Stream", "Method", *HEADINGS.values(), "Log loss", "Rows/s", "Size, kB"]
        note = f"In %, {spread}. {self.schedule.describe()}"
        return ResultTable("Scores", columns, rows, note, labels=2)

    def _test_table(self, tests: list[dict[str, Any]]) -> ResultTable:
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
        note = "Points of worst-window balanced accuracy. Wilcoxon's test, paired by seed."
        if any(stream.concept is None for stream in self.streams.values()):
            note += " On a file all seeds see the same rows, so p says nothing of other data."
        return ResultTable(
            f"Gain of {tests[0]['method']}",
            ["Stream", "Against", "Gain", "95% t interval", "p", "Holm p"],
            rows,
            note,
            labels=2,
        )


def values(result: dict[str, Any], key: str) -> list[Any]:
    """Each seed's value of one score."""
    return [seed[key] for seed in result["seeds"]]


def short(stream: str) -> str:
    return Path(stream).name


def _figure(value: float, spec: str) -> str:
    return "n/a" if math.isnan(value) else format(value, spec)
