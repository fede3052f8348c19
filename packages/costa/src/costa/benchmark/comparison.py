"""The results of a comparison, and the tables that they make."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .._shared.results import PLUS_MINUS, ResultTable, p_value, write_json
from .._shared.stats import holm, wilcoxon
from ..inputs.image_sets import PhotoSet
from .results import HEADINGS, HIGHEST, LOWEST, Result, Sample, Scores, cell, label, rate, short
from .setup import Setup, is_near

# With fewer pairs, no outcome of the signed-rank test reaches p < 0.05.
_ENOUGH_PAIRS = 6


@dataclass
class Comparison:
    """What `compare` found.

    Attributes:
        results: One dict for each pair of sets and method, as in the JSON file.
        skipped: The images that could not be read.
    """

    setup: Setup
    results: list[Result] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list, repr=False)
    skipped: list[str] = field(default_factory=list)
    embedding_seconds: float = 0.0

    @property
    def config(self) -> dict[str, Any]:
        """The setup, with what its defaults came to."""
        config = asdict(self.setup)
        episodes = {sample.known: sample.episode for sample in self.samples}
        for photos in (e.known for e in episodes.values() if isinstance(e.known, PhotoSet)):
            config["encoder"] = photos.embedder.name
            config["encoder_fingerprint"] = photos.embedder.fingerprint
            config["appearance"] = photos.second_embedder and photos.second_embedder.name
        config["preset"] = {k: "paper" if self.setup.is_paper(k) else "plain" for k in episodes}
        config["templates"] = {name: list(e.task.templates) for name, e in episodes.items()}
        config["unknown_share"] = "all" if (s := self.setup.share) is None else s
        return config

    def write_json(self, path: str | Path) -> None:
        """Write what ``--json`` writes."""
        write_json(Path(path), self.config, self.results, skipped=self.skipped)

    def write_report(self, path: str | Path) -> None:
        """Write what ``--report`` writes."""
        from .report import comparison_report

        config = {**self.config, "skipped": self.skipped}
        comparison_report(self.results, self.samples, self.tables(), config).write(Path(path))

    def tables(self) -> list[ResultTable]:
        """The scores, then the tests between methods if there are enough runs for any."""
        scores = [self._single()] if len(self.samples) == 1 else self._grids()
        return [*scores, *self._tests()]

    @property
    def note(self) -> str:
        seeds = self.setup.seeds
        spread = f"over {seeds} seeds. {PLUS_MINUS}" if seeds > 1 else "with one seed."
        skipped = f" {len(self.skipped)} unreadable image(s) skipped." if self.skipped else ""
        return f"In %, {spread}{skipped}"

    def _single(self) -> ResultTable:
        known, unknown, episode, _ = self.samples[0]
        rows = [
            [label(result), *(cell([result], key) for key in HEADINGS), rate(result)]
            for result in self.results
        ]
        unknowns = int(np.sum(episode.stream.truth < 0))
        size = f"{len(episode) - unknowns:,} known and {unknowns:,} unknown images."
        if unknowns > len(episode.unknown):
            size += f" The {len(episode.unknown):,} unknowns are repeated to reach that number."
        elif (left := len(episode.known) - len(episode) + unknowns) and not is_near(unknown):
            size += f" {left:,} known images are left out; slow learners suffer on a short stream."
        columns = ["Method", *HEADINGS.values(), "Images/s"]
        title = f"{short(known)} with {short(unknown)}"
        return ResultTable(
            title, columns, rows, f"{size} {self.note}", highest=HIGHEST, lowest=LOWEST
        )

    def _grids(self) -> list[ResultTable]:
        """A table for each unknown set, and their mean, with a block for each known set."""

        def with_mean(names: list[str]) -> dict[str, list[str]]:
            return {short(name): [name] for name in names} | ({"Mean": names} if names[1:] else {})

        tables = []
        for pool, pools in with_mean(self._distinct("ood")).items():
            rows = []
            for title, knowns in with_mean(self._distinct("id")).items():
                block = [r for r in self.results if r["id"] in knowns and r["ood"] in pools]
                for method in self._distinct("method"):
                    own = [result for result in block if result["method"] == method]
                    rows.append([title, label(own[0]), *(cell(own, key) for key in HEADINGS)])
            title = "Mean over the unknown sets" if pools[1:] else f"With unknowns from {pool}"
            columns = ["Known", "Method", *HEADINGS.values()]
            tables.append(ResultTable(title, columns, rows, self.note, 2, None, HIGHEST, LOWEST))
        return tables

    def _tests(self) -> list[ResultTable]:
        # Seeds of one pair share their images, so they are the unit only when pairs are too few.
        by_pair = len(self.samples) >= _ENOUGH_PAIRS
        values: dict[str, list[float]] = {}
        for result in self.results:
            runs: Sequence[Scores] = [result] if by_pair else result["seeds"]
            values.setdefault(result["method"], []).extend(run["acc_h"] for run in runs)
        count = len(next(iter(values.values())))
        if len(values) < 2 or count < _ENOUGH_PAIRS or np.isnan(list(values.values())).any():
            return []
        duels = list(combinations(values, 2))
        raw = [wilcoxon(values[a], values[b]) for a, b in duels]
        rows = [
            [
                b,
                a,
                f"{100 * np.mean(np.subtract(values[b], values[a])):.1f}",
                p_value(p),
                p_value(q),
            ]
            for (a, b), p, q in zip(duels, raw, holm(raw), strict=True)
        ]
        unit = "pairs of sets" if by_pair else "runs, which share images, so p is optimistic"
        columns = ["Method", "Against", "Acc_H gain", "p", "Holm p"]
        note = f"Two-sided, over {count} {unit}."
        best = max(values, key=lambda method: np.mean(values[method]))
        brief = [i for i, duel in enumerate(duels) if best in duel]
        title = "Wilcoxon signed-rank tests"
        return [ResultTable(title, columns, rows, note, labels=2, brief=brief)]

    def _distinct(self, key: Literal["id", "ood", "method"]) -> list[str]:
        return list(dict.fromkeys(result[key] for result in self.results))
