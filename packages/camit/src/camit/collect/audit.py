"""Whether a source is fit for dating photos (appendix A.1.1 and A.1.2)."""

import asyncio
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._shared.console import progress
from .._shared.errors import InputError, argument
from .._shared.names import spellings
from .._shared.results import ResultTable, p_value, percent
from .._shared.stats import wilcoxon
from .._shared.tables import Row, Table, is_missing, open_table, parse_year
from ..extras import need
from ..listing import Listing, by_class_and_year
from ..naming.names import Names
from .fetching import MAX_BYTES, PRIVATE, Failure, Fetcher

if TYPE_CHECKING:
    from .._shared.report import Report

_PAGE = ("page", "contextLink", "url", "link", "path", "file")
_YEAR = ("year", "query_year", "date", "time", "timestamp")
_CAPTION = ("caption", "text", "title", "alt", "description")


def _year(table: Table, row: Row, column: int) -> int:
    if (year := parse_year(row.cells[column])) is None:
        raise table.error(
            row.line, f"{row.cells[column]!r} is not a year. Write it with four digits"
        )
    return year


def audit_dates(pages: Path, *, allow_private: bool = False) -> Listing:
    """Compare the year that each page was found under with the year that it was published in."""
    htmldate = need("htmldate", "build")
    with open_table(pages, expect=_PAGE + _YEAR) as table:
        page, year = table.require(*_PAGE), table.require(*_YEAR)
        found: list[dict[str, Any]] = [
            {"page": row.cells[page], "claimed": _year(table, row, year), "published": None}
            for row in table
        ]
    fetcher = Fetcher(connections=4, allow_private=allow_private)

    async def date(entry: dict[str, Any]) -> None:
        url = entry["page"] if "://" in entry["page"] else None
        try:
            html = (
                await fetcher.get(url)
                if url
                else _saved(pages.parent / entry["page"].replace("\\", "/"))
            )
            # Parsed first: given text that is only an address, the library would fetch it.
            tree = htmldate.utils.load_html(b"<html>" + html if b"<" not in html[:1000] else html)
            day = tree is not None and await asyncio.to_thread(
                htmldate.find_date, tree, original_date=True, url=url
            )
            entry["published"] = int(day[:4]) if day else None
        except Failure as failure:
            entry["problem"] = str(failure)
        advance(1)

    with progress("Reading pages", len(found)) as advance:
        fetcher.each(found, date)
    read = [entry for entry in found if "problem" not in entry]
    if not read:
        first = f" The first is {found[0]['page']}: {found[0]['problem']}." if found else ""
        if first.endswith(f"{PRIVATE}."):
            first += f" Give {argument('allow_private')} to fetch it."
        raise InputError(f"No page of {pages} can be read.{first}")
    gaps = np.array([e["claimed"] - e["published"] for e in read if e["published"]], int)
    return _dates_listing(pages, found, len(read), gaps)


def _saved(path: Path) -> bytes:
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise Failure("gone", "no such file, or too large")
    return path.read_bytes()


def _dates_listing(
    pages: Path, found: list[dict[str, Any]], read: int, gaps: np.ndarray
) -> Listing:
    from scipy.stats import ttest_1samp

    histogram = dict(sorted(Counter(gaps.tolist()).items()))
    result: dict[str, Any] = {
        "pages": len(found),
        "unreachable": len(found) - read,
        "undated": 1 - len(gaps) / read,
        "mean_difference": float(gaps.mean()) if len(gaps) else math.nan,
        "t_test_p": float(ttest_1samp(gaps, 0).pvalue) if len(histogram) > 1 else math.nan,
        "wilcoxon_p": wilcoxon(gaps, 0 * gaps),
        "histogram": histogram,
    }
    row = [
        *(f"{result[key]:,}" for key in ("pages", "unreachable")),
        percent(result["undated"]),
        f"{result['mean_difference']:+.2f}" if len(gaps) else "n/a",
        *(p_value(result[key]) for key in ("t_test_p", "wilcoxon_p")),
    ]
    columns = ["Pages", "Unreachable", "Undated, %", "Mean difference", "t-test p", "Wilcoxon p"]
    note = "The claimed year less the year of publication. A small p says that it is not 0."
    counts = [[f"{gap:+d}", f"{n:,}"] for gap, n in histogram.items()]
    tables = [
        ResultTable("Can the source's years be trusted?", columns, [row], note, labels=0),
        ResultTable("Pages by difference", ["Years", "Pages"], counts, labels=0),
    ]

    def draw(report: "Report") -> None:
        with report.figure("Claimed year less year of publication") as figure:
            axis = figure.subplots()
            axis.bar(list(histogram), list(histogram.values()))
            axis.set(xlabel="Years", ylabel="Pages")
            axis.locator_params(integer=True)

    summary = f"{histogram.get(0, 0):,} of {len(gaps):,} dated pages are from the year claimed."
    terms = {"t-test": "A test of whether the mean difference is 0. A small p says that it is not."}
    return Listing(tables, {"pages": pages}, [result], {"pages": found}, draw, summary, terms)


def audit_captions(captions: Path, classes: Sequence[str]) -> Listing:
    """Count the captions that name each class, by year."""
    names, hits, totals = Names(classes), Counter[tuple[str, int]](), Counter[int]()
    with (
        open_table(captions, expect=_CAPTION + _YEAR) as table,
        progress("Reading", None) as advance,
    ):
        undated = 0
        caption, column = table.require(*_CAPTION), table.require(*_YEAR)
        for row in table:
            if is_missing(row.cells[column]):
                undated += 1
                continue
            totals[year := _year(table, row, column)] += 1
            hits.update((name, year) for name in names.find(row.cells[caption]))
            advance(1)
    if not totals:
        raise InputError(f"{captions} has no dated rows.")
    years = sorted(totals)
    counts = np.array(
        [
            [hits[name, year] for year in years]
            for name in dict.fromkeys(spellings(c)[0] for c in classes)
        ]
    )
    note = (
        f"{counts.sum():,} matches in {totals.total():,} captions: {counts.sum(1).mean():,.1f} a "
        f"class, with a standard deviation of {counts.sum(1).std():,.1f}. "
        f"Classes with none: {np.sum(counts.sum(1) == 0)}. "
        f"Captions with no date: {undated:,}."
    )
    shown = by_class_and_year("Captions", {key: f"{n:,}" for key, n in sorted(hits.items())}, note)
    results = [
        {"label": name, "year": year, "matches": n} for (name, year), n in sorted(hits.items())
    ]

    def draw(report: "Report") -> None:
        with report.figure("Matches by year", "An even source has even bars.") as figure:
            figure.subplots().bar(list(map(str, years)), counts.sum(0))

    summary = f"{totals.total():,} dated captions name a class {counts.sum():,} times."
    more = {"captions": dict(totals)}
    return Listing([shown], {"captions": captions}, results, more, draw, summary)
