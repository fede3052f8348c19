"""Opens a table in whatever format it turns out to be."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path

from ..errors import InputError
from .arff import read_arff
from .delimited import read_delimited
from .records import read_json_lines, read_parquet
from .source import open_bytes, text_lines
from .table import Table

MAX_TEXT = 16_000_000


@contextmanager
def open_table(path: Path, *, expect: Collection[str] = ()) -> Iterator[Table]:
    """Open CSV, TSV, ARFF, JSON Lines or Parquet: plain, compressed, or stdin as ``-``.

    `expect` holds column names that the caller knows; they help to find a header under titles.
    """
    name = "stdin" if str(path) == "-" else str(path)
    with ExitStack() as stack:
        raw = open_bytes(path, stack)
        if raw.peek(5).startswith(b"PAR1\x15"):
            yield read_parquet(name, raw)
            return
        lines = text_lines(name, raw)
        head = []
        for line in lines:
            head.append(line)
            if line.strip() and not line.lstrip().startswith("%"):
                break
        first = head[-1].strip().lower() if head else ""
        if not any(line.strip() for line in head):
            raise InputError(f"{name} is empty.")
        if first.startswith(("@relation", "@attribute")):
            yield read_arff(name, chain(head, lines))
        elif first.startswith(("{", "[{")) or first == "[":
            yield read_json_lines(name, chain(head, lines))
        else:
            yield read_delimited(name, chain(head, lines), expect)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The numbers and trimmed text of a list's non-empty lines, in any encoding."""
    with ExitStack() as stack:
        for number, line in enumerate(text_lines(str(path), open_bytes(path, stack)), 1):
            if text := line.strip():
                yield number, text


def read_names(path: Path, key: Callable[[str], str] = str.casefold) -> list[str]:
    """One class a line. Blank lines, ``#`` comments and what a spreadsheet adds are passed over.

    Names with the same `key` are one class, and ``unknown`` is none.
    """
    names: dict[str, str] = {}
    lines = [
        (n, line.strip()) for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip()
    ]
    for number, line in lines:
        name = line.rstrip(",;\t ")
        if quoted := re.fullmatch(r'"(.*)"', name):
            name = quoted[1].replace('""', '"')
        name = clean_name(name)
        if not name or re.match(r"#( |$)", name):
            continue
        if key(name) == "unknown":
            raise InputError(
                f"{path}, line {number}: {name!r} is the label of the rest, not a class. Remove it."
            )
        if key(name) in names:
            warnings.warn(f"{path}, line {number}: {name!r} is repeated. Used once.", stacklevel=2)
        names.setdefault(key(name), name)
    if not names or (len(names) == 1 and re.search("[,;]", line)):
        raise InputError(f"{path} must list the classes, one name a line.")
    return list(names.values())


def read_text(path: Path) -> str:
    """A whole text file, in any encoding, with plain line ends."""
    with ExitStack() as stack:
        return "".join(_bounded(path, text_lines(str(path), open_bytes(path, stack))))


def _bounded(path: Path, lines: Iterator[str]) -> Iterator[str]:
    """For files that are held whole."""
    room = MAX_TEXT
    for line in lines:
        if (room := room - len(line)) < 0:
            raise InputError(
                f"{path} is longer than {MAX_TEXT:,} characters. Is it the right file?"
            )
        yield line


def clean_name(text: str) -> str:
    """One spelling for names that look the same: composed accents, plain single spaces."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").split())
