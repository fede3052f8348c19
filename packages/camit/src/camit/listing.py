"""The results of a command: tables to print, rows for JSON, and pictures for a report."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ._shared.results import ResultTable, percent, write_json
from ._shared.stats import Share

if TYPE_CHECKING:
    from ._shared.report import Report

# `evaluate`, `fit`, `update` and `score` all count so.
ACCURACY_RULE = (
    'A photo is right if its closest class is its own, whether or not it is called "new". '
    "One of a class that the model lacks is wrong. Intervals allow for groups of photos."
)
Row = TypeVar("Row", bound=Mapping[str, Any])


@dataclass
class Listing(Generic[Row]):
    """What a command found.

    Attributes:
        shown: The tables that it prints.
        config: What it ran with.
        results: Its typed records, which ``--json`` writes under that name.
        more: What is written beside them.
        draw: Adds pictures and plots to its report.
        summary: The report's opening sentence, which says what was found.
        terms: What the report's own terms mean.
    """

    shown: list[ResultTable]
    config: dict[str, Any]
    results: list[Row]
    more: dict[str, Any] = field(default_factory=dict)
    draw: Callable[["Report"], None] | None = None
    summary: str = ""
    terms: Mapping[str, str] = field(default_factory=dict)

    def tables(self) -> list[ResultTable]:
        return self.shown

    def write_json(self, path: str | Path) -> None:
        write_json(Path(path), self.config, self.results, **self.more)

    def write_report(self, path: str | Path) -> None:
        from ._shared.report import Report

        report = Report(
            f"camit: {self.shown[0].title}", "", self.config, finding=self.summary, terms=self.terms
        )
        for table in self.shown:  # the summary opens the page, so no note repeats it
            report.table(replace(table, note=table.note.replace(self.summary, "").strip()))
        if self.draw:
            self.draw(report)
        report.write(Path(path))


def with_interval(share: float, low: float, high: float) -> str:
    """An accuracy in %, with its 95% interval.

    >>> with_interval(1, 0.21, 1)
    '100.0 (21–100)'
    """
    return "n/a" if math.isnan(share) else f"{percent(share)} ({100 * low:.0f}–{100 * high:.0f})"


def in_words(share: Share) -> str:
    """An accuracy with its count and its interval, for a sentence.

    >>> in_words(Share(0.9, 0.6, 0.98, 10))
    '90.0% of 10 (95% interval: 60–98%)'
    """
    value, low, high, photos = share
    return f"{percent(value)}% of {photos:,} (95% interval: {100 * low:.0f}–{100 * high:.0f}%)"


def by_class_and_year(
    title: str, cells: Mapping[Any, str], note: str = "", first: str = "Class"
) -> ResultTable:
    """A table from the text of each (class, year)."""
    years = sorted({year for _, year in cells})
    rows = [
        [label or "(no label)", *(cells.get((label, year), "") for year in years)]
        for label in dict.fromkeys(label for label, _ in cells)
    ]
    return ResultTable(title, [first, *map(str, years)], rows, note)
