"""The appendix's ablations, and a few more. Each is a list of method settings to compare."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from .._shared.console import say
from .._shared.errors import InputError, choose
from .._shared.report import Report
from .._shared.results import ResultTable, write_json
from ..inputs.image_sets import StoredSet
from ..methods import create_method
from .comparison import Comparison
from .report import plot_progress
from .results import HEADINGS, HIGHEST, LOWEST, cell, label
from .runner import compare
from .setup import PAPER_VIEWS, Setup


@dataclass(frozen=True)
class Ablation:
    """Methods to run at each of some shares of unknowns, or at the setup's own.

    `if_equal` says why its settings may all score the same.
    """

    title: str
    methods: tuple[str, ...]
    shares: tuple[float, ...] = ()
    if_equal: str = "They change too few answers on this stream to show."


def _sweep(setting: str, *values: object) -> tuple[str, ...]:
    return tuple(f"costa:{setting}={value}" for value in values)


_SHORT_HEADS = {"Known rejected": "FRR", "Seconds": "Time, s"}
_IF_NOT_FULL = "This matters only once a cache is full, and a class has about {images} images here."
_IF_DETECTED = "This score decides only the first 128 images, and then just teaches the detector."
_IF_SMALL_STEPS = "Each step is at the paper's rate of 0.0001, which takes a long stream to add up."
ABLATIONS = {
    "entropy-cache": Ablation(
        "Size of the entropy cache", _sweep("entropy_size", 5, 10, 20), if_equal=_IF_NOT_FULL
    ),
    "proto-cache": Ablation(
        "Size of the prototype cache", _sweep("proto_size", 40, 60, 80), if_equal=_IF_NOT_FULL
    ),
    "views": Ablation("Number of views", _sweep("views", 1, 8, 16, 32, 64)),
    "admission": Ablation(
        "Admission by distance", _sweep("constraint", "on", "off"), if_equal=_IF_NOT_FULL
    ),
    "share": Ablation("Share of unknowns", ("adand", "costa"), (0, 0.25, 0.5, 0.75)),
    "detector": Ablation("Online detector", _sweep("detector", "on", "off")),
    "score": Ablation(
        "Prototypes in the MPS score", _sweep("score", "text", "refined"), if_equal=_IF_DETECTED
    ),
    "residuals": Ablation(
        "Residual step", _sweep("residuals", "fast", "exact", "off"), if_equal=_IF_SMALL_STEPS
    ),
    "affinity": Ablation(
        "α and β",
        ("costa:alpha=0", *(f"costa:alpha={a},beta={b}" for a in (1, 2) for b in (1, 5, 7))),
    ),
    "bonus": Ablation("Where the bonus is added", _sweep("bonus", "cosine", "logit")),
    "time": Ablation("Time", (*_sweep("views", PAPER_VIEWS, 1), "tda")),
}


@dataclass
class Study:
    """The comparisons behind each ablation, by its name."""

    runs: dict[str, list[Comparison]] = field(default_factory=dict)

    @property
    def config(self) -> dict[str, Any]:
        first = next(iter(self.runs.values()))[0]
        return {**first.config, "ablations": list(self.runs)}

    @property
    def results(self) -> list[dict[str, Any]]:
        return [
            {"ablation": name, "unknown_share": run.config["unknown_share"], **result}
            for name, runs in self.runs.items()
            for run in runs
            for result in run.results
        ]

    def table(self, name: str) -> ResultTable:
        """Means over the pairs of sets."""
        rows = []
        for run in self.runs[name]:
            share = f", {run.setup.share:.0%} unknown" if ABLATIONS[name].shares else ""
            for method in dict.fromkeys(result["method"] for result in run.results):
                own = [result for result in run.results if result["method"] == method]
                seconds = sum(result["seconds"] for result in own)
                seconds += run.embedding_seconds if name == "time" else 0
                scores = (cell(own, key) for key in (*HEADINGS, "false_rejection_rate"))
                rows.append([label(own[0]) + share, *scores, f"{seconds:.1f}"])
        columns = ["Setting", *HEADINGS.values(), "Known rejected", "Seconds"]
        timing = " Seconds include encoding from an empty cache." if name == "time" else ""
        note = run.note + timing
        if len({tuple(row[1:4]) for row in rows}) == 1:
            episode = run.samples[0].episode
            images = np.sum(episode.stream.truth >= 0) // len(episode.task.names)
            note += (
                f" The settings score the same. {ABLATIONS[name].if_equal.format(images=images)}"
            )
        table = ResultTable(ABLATIONS[name].title, columns, rows, note, short=_SHORT_HEADS)
        return table if ABLATIONS[name].shares else replace(table, highest=HIGHEST, lowest=LOWEST)

    def tables(self) -> list[ResultTable]:
        return [self.table(name) for name in self.runs]

    def write_json(self, path: Path) -> None:
        write_json(path, self.config, self.results)

    def _finding(self) -> str:
        spans = {}
        for name, (run, *others) in self.runs.items():
            scores: dict[str, list[float]] = {}
            for result in run.results:
                scores.setdefault(result["method"], []).append(result["acc_h"])
            span = 100 * np.ptp([np.mean(values) for values in scores.values()])
            if not others and name != "time" and np.isfinite(span):
                spans[ABLATIONS[name].title] = span
        if not spans:
            return f"{len(self.results)} runs are compared below."
        title = max(spans, key=lambda title: spans[title])
        return f"'{title}' matters most here: it moves Acc_H by {spans[title]:.1f} points."

    def write_report(self, path: Path) -> None:
        summary = "Each table changes one part of our reconstruction of COSTA."
        report = Report("costa: ablations", summary, self.config, finding=self._finding())
        for name, runs in self.runs.items():
            report.table(self.table(name))
            if name in ("admission", "detector", "score"):
                plot_progress(report, runs[0].samples[0], f": {ABLATIONS[name].title}")
        report.write(path)


def ablate(setup: Setup, names: Sequence[str] = ()) -> Study:
    """Run the named ablations, or all that the inputs allow."""
    chosen = {name.lower(): choose(ABLATIONS, name, "ablation") for name in names or ABLATIONS}
    sets = (*setup.open_known().values(), *setup.open_unknown().values())
    stored = min((s.views for s in sets if isinstance(s, StoredSet)), default=None)
    study = Study()
    for name, ablation in chosen.items():
        methods = [
            spec
            for spec in ablation.methods
            if stored is None or getattr(create_method(spec), "views", 1) <= stored
        ]
        if len(methods) < 2:
            problem = f"The {name} ablation needs photos, or stored embeddings with more views."
            if names:
                raise InputError(problem)
            say(f"{problem} Left out.")
            continue
        say(ablation.title)
        if name == "time":
            study.runs[name] = [_from_empty_cache(setup, method) for method in methods]
        else:
            repeat = setup.repeat or setup.unknown_share == "auto"
            setups = [replace(setup, unknown_share=s, repeat=repeat) for s in ablation.shares]
            study.runs[name] = [compare(each, methods) for each in setups or [setup]]
    return study


def _from_empty_cache(setup: Setup, method: str) -> Comparison:
    with tempfile.TemporaryDirectory() as folder:
        return compare(replace(setup, cache=Path(folder), seeds=1), [method])
