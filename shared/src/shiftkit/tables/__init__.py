"""The one reader of users' tables, and a writer whose text stays text in a spreadsheet."""

from .reader import clean_name, open_table, read_lines, read_names, read_text
from .table import Row, Table, loose
from .values import NumberStyle, is_missing, parse_year
from .writer import csv_line

__all__ = [
    "NumberStyle",
    "Row",
    "Table",
    "clean_name",
    "csv_line",
    "is_missing",
    "loose",
    "open_table",
    "parse_year",
    "read_lines",
    "read_names",
    "read_text",
]
