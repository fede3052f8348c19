"""Excel and OpenDocument workbooks, through calamine. Formulas give their stored values."""

import io
import zipfile
from collections.abc import Collection, Iterator
from typing import IO, Any

from ..errors import InputError, first_line
from .header import table_under_header
from .table import SAMPLE_ROWS, Row, Table, take

MAX_BYTES = 1_000_000_000  # unpacked; a sheet is held whole
_LEGACY = b"\xd0\xcf\x11\xe0"


def is_workbook(raw: io.BufferedReader) -> bool:
    """Whether the file is an .xls, or a zip archive that is an .xlsx, .xlsb or .ods."""
    magic = raw.peek(4)[:4]
    if magic != b"PK\x03\x04" or not raw.seekable():
        return magic == _LEGACY
    try:
        names = zipfile.ZipFile(raw).namelist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        names = []  # unpacking it will say what is wrong
    raw.seek(0)
    return "[Content_Types].xml" in names or "mimetype" in names


def read_workbook(name: str, file: IO[bytes], expect: Collection[str]) -> Table:
    """Read the first visible sheet that holds anything."""
    rows, notes = sheet_rows(name, file)
    table = table_under_header(name, take(rows, SAMPLE_ROWS), rows, expect)
    table.notes += notes
    return table


def sheet_rows(name: str, file: IO[bytes]) -> tuple[Iterator[Row], list[str]]:
    """That sheet's rows that are not empty, and a note if there are other sheets."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    if not file.seekable():
        raise InputError("A workbook cannot be read from a pipe. Name the file.")
    is_packed = zipfile.is_zipfile(file)
    if is_packed and sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_BYTES:
        raise InputError(f"{name} unpacks to over {MAX_BYTES:,} bytes. Save it as CSV.")
    file.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(file)
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheet = next((s for s in map(book.get_sheet_by_name, shown) if s.height), None)
    except CalamineError as error:
        raise InputError(
            f"Cannot read {name} as an Excel workbook ({first_line(error)}). Save it as CSV."
        ) from None
    if sheet is None:
        raise InputError(f"{name} is empty.")
    notes = [f"Read the sheet {sheet.name!r}, and no other."] if len(shown) > 1 else []
    rows = (Row(n, [_text(value) for value in row]) for n, row in enumerate(sheet.iter_rows(), 1))
    return (row for row in rows if any(row.cells)), notes


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))  # a workbook holds every number as a float
    return str(value).strip()
