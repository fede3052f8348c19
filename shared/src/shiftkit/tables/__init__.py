"""The one reader of users' tables, and a writer whose text stays text in a spreadsheet."""

from ..names import clean_name
from .class_list import read_names
from .feed import Feed
from .labels import is_label, label_key, may_be_gap, near_key, truth_value
from .photos import PhotoTable, open_photo_table
from .reader import open_table, read_lines, read_text
from .records import flatten
from .table import Row, Table, loose
from .text import assuming_encoding
from .values import NumberStyle, is_missing, parse_year
from .writer import csv_line

__all__ = [
    "Feed",
    "NumberStyle",
    "PhotoTable",
    "Row",
    "Table",
    "assuming_encoding",
    "clean_name",
    "csv_line",
    "flatten",
    "is_label",
    "is_missing",
    "label_key",
    "loose",
    "may_be_gap",
    "near_key",
    "open_photo_table",
    "open_table",
    "parse_year",
    "read_lines",
    "read_names",
    "read_text",
    "truth_value",
]
