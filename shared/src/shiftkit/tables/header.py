"""Finds the header among rows as people lay them out: under titles and comments, or not at all."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain

from ..errors import InputError
from .table import Row, Table, fit_width, loose
from .values import NumberStyle, is_missing, looks_numeric

_HEADER_WITHIN = 30  # rows
_ROWS_TO_TELL = 10
_LABEL_NAMES = {"label", "target", "class"}
# NumPy starts its header with "# ". In "# of items" and alone, the mark means "number".
_COMMENT_MARK = re.compile(r"^#+ *+(?!of\b|$)", re.IGNORECASE)
# Under a header: sqlcmd's and psql's dashes, or a database's name of a type.
_RULE_OR_TYPE = re.compile(
    r"[-=+:]{2,}|(u?int|float|datetime|date|decimal|enum|(fixed)?string|n?(var)?char|nullable|array"
    r"|lowcardinality|timestamp|numeric)\d*(\(.*\))?|(big|small|tiny)int|integer|double|real|text"
    r"|bool(ean)?|uuid|object|category",
    re.IGNORECASE,
)


def table_under_header(
    name: str, sample: list[Row], rest: Iterator[Row], expect: Collection[str], separator: str = ""
) -> Table:
    """The table of these rows, judged by the first. One with names in `expect` is the header."""
    if not sample:
        raise InputError(f"{name} is empty.")
    start = _header_position(sample, expect)
    header = sample[start]
    body = sample[start + 1 :]
    if header.problem:
        raise InputError(f"{name}, line {header.line}: {header.problem}.")
    width = max(_filled_width(header), _usual_width(sample[start:]))
    columns = header.cells[:width]
    notes = [f"Passed over {start} title line(s) above line {header.line}."] if start else []
    if _is_data(columns, body):
        body = sample[start:]
        columns = [""] * len(columns)
        notes.append("Found no header, so the columns are named column_1, column_2 and so on.")
    elif _lacks_row_names(header, body):
        columns = ["", *columns]
    elif body and _describes_columns(body[0], body[1:]):
        notes.append(f"Passed over line {body.pop(0).line}, which holds types, units or a rule.")
    body = [row for row in body if row.cells != columns]
    rows = (
        row if row.problem else fit_width(row.line, row.cells, len(columns))
        for row in chain(body, rest)
        if row.cells != columns  # files joined end to end repeat their header
    )
    names = [_COMMENT_MARK.sub("", columns[0]), *columns[1:]]
    return Table(name, names, rows, separator=separator, notes=notes, ready=len(body))


def _filled_width(row: Row) -> int:
    return next((i + 1 for i in reversed(range(len(row.cells))) if row.cells[i]), 0)


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(_filled_width(row) for row in rows if not row.problem)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _header_position(sample: list[Row], expect: Collection[str]) -> int:
    wanted = {loose(name) for name in expect}
    if wanted:
        matches = [len(wanted & set(map(loose, row.cells))) for row in sample[:_HEADER_WITHIN]]
        if max(matches) >= 2:
            return matches.index(max(matches))
    width = _usual_width(sample)
    for i, row in enumerate(sample):
        below = sample[i + 1 :]
        if row.problem or _is_comment(row, below):
            continue
        # pandas gives its index no name, and those columns come first.
        is_named = [bool(cell) for cell in row.cells[:width]]
        after_index = all(is_named[1:]) or row.cells[-1].lower() in _LABEL_NAMES
        is_full = _filled_width(row) >= width and (sum(is_named) > width / 2 or after_index)
        if is_full or _lacks_row_names(row, below):
            return i
    return 0


def _is_comment(row: Row, below: list[Row]) -> bool:
    """A row that starts with # may as well be the header. Then it fits the data right below it."""
    if not row.cells[0].startswith("#") or not below:
        return False
    lengths = Counter(len(other.cells) for other in below)
    if _filled_width(row) > lengths.most_common(1)[0][0]:
        return True
    first, *others = below
    has_numbers = any(looks_numeric(cell) for other in others[:5] for cell in other.cells)
    is_all_words = not any(looks_numeric(cell) or is_missing(cell) for cell in first.cells)
    return has_numbers and is_all_words


def _lacks_row_names(row: Row, below: list[Row]) -> bool:
    """R's write.table gives each row a name, and that column none."""
    width = len(row.cells)
    if width < 2 or not below or not all(row.cells) or any(map(looks_numeric, row.cells)):
        return False
    is_wider = all(_filled_width(other) == width + 1 for other in below)
    return is_wider and looks_numeric(below[0].cells[0])


def _describes_columns(row: Row, below: list[Row]) -> bool:
    """Whether the row under the header is more header, and no data."""

    def is_rule_or_types(cells: list[str]) -> bool:
        return len(cells) > 1 and all(map(_RULE_OR_TYPE.fullmatch, cells))

    rows = [other.cells for other in below[:_HEADER_WITHIN] if len(other.cells) == len(row.cells)]
    if not rows or is_rule_or_types(row.cells):
        return bool(rows) and not is_rule_or_types(rows[0])
    # Otherwise it has words above every column of numbers, as a row of units does.
    columns = zip(row.cells, zip(*rows, strict=True), strict=True)
    above = [cell for cell, column in columns if all(map(looks_numeric, column))]
    is_word = (NumberStyle().parse(cell) is None and not looks_numeric(cell) for cell in above)
    return len(rows) >= _ROWS_TO_TELL and len(above) > 1 and all(is_word)


def _is_data(first: list[str], body: list[Row]) -> bool:
    """Whether the first row holds numbers wherever the rows below it do, and labels like theirs."""
    names = first[1:] if first[:1] == [""] else first
    if names[:3] == ["0", "1", "2"] and names[:-1] == [str(i) for i in range(len(names) - 1)]:
        return False  # pandas' default names
    if _LABEL_NAMES & {cell.lower() for cell in first}:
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
