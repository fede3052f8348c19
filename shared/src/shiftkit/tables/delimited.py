"""CSV and its relatives as people save them: any separator, title rows, blank rows, no header."""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from .header import table_under_header
from .table import SAMPLE_ROWS, Row, Table, take
from .values import looks_numeric
from .writer import unguard

_SEPARATORS = ["\t", ";", "|", ","]
_SAMPLED_CHARACTERS = 20_000


def read_delimited(
    name: str, head: list[str], rest: Iterator[str], expect: Collection[str]
) -> Table:
    """Read delimited text. Its layout is told from the `head`, without waiting for the `rest`."""
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0], re.IGNORECASE):
        separator = declared[1]
        head = ["\n", *head[1:]]
    else:
        separator = _find_separator(head) or (" " if _is_spaced_numbers(head) else ",")
    in_head = len(take(_records(head, separator), SAMPLE_ROWS))
    records = _records(chain(head, rest), separator)
    return table_under_header(name, take(records, in_head), records, expect, separator)


def _records(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.strip() for line in lines)
    # Strict, so that an unclosed quote is an error and does not swallow the rows after it.
    padded = re.compile(rf'(?<=[^"\s{re.escape(separator)}])" +(?={re.escape(separator)}|$)')
    lines = (padded.sub('"', line) if '" ' in line and separator != " " else line for line in lines)
    source = iter(lines)
    again: deque[str] = deque()  # lines to read once more
    used: list[str] = []  # the lines of the present record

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
            yield Row(line, [], _problem(error, len(used)))
            reader, line = start(), line + 1
            continue
        if any(cells):
            yield Row(line, cells)
        line += len(used)


def _problem(error: csv.Error, lines: int) -> str:
    if "field limit" not in str(error):
        return f"a quote is misplaced or not closed ({error})"
    too_long = f"a cell is longer than {csv.field_size_limit():,} characters"
    return too_long if lines == 1 else f"{too_long}, or a quote is not closed"


def _find_separator(head: list[str]) -> str:
    from clevercsv import Detector

    dialect = Detector().detect("".join(head)[:_SAMPLED_CHARACTERS], delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or ""


def _is_spaced_numbers(lines: list[str]) -> bool:
    last = next((line.split() for line in reversed(lines) if line.strip()), [])
    return sum(map(looks_numeric, last)) > max(1, len(last) / 2)
