"""CSV and its relatives as people save them: any separator, title rows, blank rows, no header."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice

from ..errors import InputError
from .table import SAMPLE_ROWS, Row, Table, fit_width, loose, take
from .values import is_missing, looks_numeric
from .writer import unguard

# The comma comes late because it is also a decimal mark.
_SEPARATORS = "\t;|,"


def read_delimited(name: str, lines: Iterator[str], expect: Collection[str]) -> Table:
    """Read delimited text. A row that holds the names in `expect` is taken as the header."""
    head = list(islice(lines, SAMPLE_ROWS))
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0], re.IGNORECASE):
        separator, head[0] = declared[1], "\n"
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _agreement(head, candidate))
        if not _agreement(head, separator):
            separator = " " if _is_spaced_numbers(head) else ","
    records = _records(chain(head, lines), separator)
    sample = take(records, SAMPLE_ROWS)
    if not sample:
        raise InputError(f"{name} is empty.")
    start = _header_position(sample, expect)
    header, body = sample[start], sample[start + 1 :]
    if header.problem:
        raise InputError(f"{name}, line {header.line}: {header.problem}.")
    width = max(_filled_width(header), _usual_width(sample[start:]))
    columns = header.cells[:width]
    notes = [f"Passed over {start} title line(s) above line {header.line}."] if start else []
    if _is_data(columns, body):
        body, columns = sample[start:], [""] * len(columns)
        notes.append("Found no header, so the columns are named column_1, column_2 and so on.")
    rows = (
        row if row.problem else fit_width(row.line, row.cells, len(columns))
        for row in chain(body, records)
        if row.cells != columns  # files joined end to end repeat their header
    )
    return Table(name, [c.lstrip("# ") for c in columns], rows, separator=separator, notes=notes)


def _records(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.strip() for line in lines)
    # Strict, so that an unclosed quote is an error and does not swallow the rows after it.
    padded = re.compile(rf'(?<=[^"\s{re.escape(separator)}])" +(?={re.escape(separator)}|$)')
    lines = (padded.sub('"', line) if '" ' in line and separator != " " else line for line in lines)
    source, again, used = iter(lines), deque[str](), list[str]()

    def feed() -> Iterator[str]:
        while (text := again.popleft() if again else next(source, None)) is not None:
            used.append(text)
            yield text

    def start() -> Iterator[list[str]]:
        return csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True)

    reader, line = start(), 1
    while True:
        used.clear()
        try:
            cells = [unguard(cell.strip()) for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            # Only the first line is at fault; those that the quote ran over are read again.
            again.extendleft(reversed(used[1:]))
            yield Row(line, [], f"a quote is misplaced or not closed ({error})")
            reader, line = start(), line + 1
            continue
        if any(cells):
            yield Row(line, cells)
        line += len(used)


def _agreement(lines: list[str], separator: str) -> int:
    """How many lines this separator cuts into the same number of cells, two or more."""
    widths = Counter(len(row.cells) for row in _records(lines, separator))
    count = max((n for width, n in widths.items() if width > 1), default=0)
    return count if count > 1 or widths.total() < 3 else 0


def _is_spaced_numbers(lines: list[str]) -> bool:
    last = next((line.split() for line in reversed(lines) if line.strip()), [])
    return sum(map(looks_numeric, last)) > max(1, len(last) / 2)


def _filled_width(row: Row) -> int:
    return next((i + 1 for i in reversed(range(len(row.cells))) if row.cells[i]), 0)


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(_filled_width(row) for row in rows if not row.problem)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _header_position(sample: list[Row], expect: Collection[str]) -> int:
    wanted = {loose(name) for name in expect}
    matches = [len(wanted & {loose(cell) for cell in row.cells}) for row in sample[:30]]
    if max(matches) >= 2:
        return matches.index(max(matches))
    width = _usual_width(sample)
    for i, row in enumerate(sample):
        comment = row.cells and row.cells[0].startswith("#") and _filled_width(row) > width
        if _filled_width(row) >= width and sum(map(bool, row.cells)) > width / 2 and not comment:
            return i
    return 0


def _is_data(first: list[str], body: list[Row]) -> bool:
    """Whether the first row holds numbers wherever the rows below it do, and labels like theirs."""
    if first[:3] == ["0", "1", "2"] and first[:-1] == [str(i) for i in range(len(first) - 1)]:
        return False  # pandas' default names
    if {"label", "target", "class"} & {cell.lower() for cell in first}:
        return False
    rows = [row.cells for row in body if len(row.cells) >= len(first)]
    numeric = 0
    for i, cell in enumerate(first):
        column = [row[i] for row in rows if not is_missing(row[i])]
        if column and not is_missing(cell) and sum(map(looks_numeric, column)) > len(column) / 2:
            if not looks_numeric(cell):
                return False
            numeric += 1
    return numeric > 0
