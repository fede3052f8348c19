"""Weka's ARFF, dense and sparse, one row at a time. The libraries for it load the whole file."""

import re
import warnings
from collections.abc import Iterator
from itertools import takewhile

from ..errors import InputError
from .table import Row, Table, fit_width

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_TOKEN = re.compile(rf"{_QUOTED}|.", re.DOTALL)
_WORD = re.compile(rf"{_QUOTED}|\S+")
_WEIGHT = re.compile(r"(?:,\s*|\s+|(?<=}))\{\s*[-+.\deE]+\s*\}$")


def read_arff(name: str, lines: Iterator[str]) -> Table:
    """Read the header now and the rows as they are asked for."""
    content = (
        (number, text)
        for number, line in enumerate(lines, 1)
        if (text := line.strip()) and not text.startswith("%")
    )
    columns: list[str] = []
    defaults: list[str] = []  # what a sparse row means by leaving a column out
    categorical: set[str] = set()
    levels: dict[str, list[str]] = {}
    for number, text in content:
        if text.lower().startswith("@data"):
            return Table(name, columns, _rows(name, content, defaults), categorical, levels=levels)
        if text.lower().startswith("@relation"):
            continue
        attribute = _ATTRIBUTE.fullmatch(text)
        if not attribute or attribute[2].lower().startswith("relational"):
            raise InputError(f"{name}, line {number}: expected a flat @attribute, or @data.")
        column, kind = _unquote(attribute[1]), attribute[2]
        columns.append(column)
        nominal = kind.startswith("{")
        if nominal:
            values = _split(kind[1:].rpartition("}")[0])
            levels[column] = [_unquote(v) for v in (values if values[1:] else _words(values))]
        defaults.append(levels[column][0] if nominal and levels[column] else "0")
        if nominal or kind.lower().startswith("string"):
            categorical.add(column)
    raise InputError(f"{name} has no @data line. Use a whole copy.")


def _rows(name: str, content: Iterator[tuple[int, str]], defaults: list[str]) -> Iterator[Row]:
    warned = False
    for number, line in content:
        text = _WEIGHT.sub("", line := _without_comment(line))
        if text != line and not warned:
            warned = True
            warnings.warn(f"{name}, line {number}: row weights are not used.", stacklevel=2)
        if not text.startswith("{"):
            cells = _split(text)
            # Weka parts values at spaces and tabs as well, but many files leave "Ann Lee" bare.
            if len(cells) < len(defaults) and len(_words(cells)) == len(defaults):
                cells = _words(cells)
            yield fit_width(number, [_unquote(cell) for cell in cells], len(defaults))
            continue
        cells = defaults.copy()
        pairs = [pair.split(None, 1) for pair in _split(text[1:].removesuffix("}")) if pair]
        if text.endswith("}") and all(
            len(pair) == 2 and pair[0].isdecimal() and int(pair[0]) < len(cells) for pair in pairs
        ):
            for index, value in pairs:
                cells[int(index)] = _unquote(value)
            yield Row(number, cells)
        else:
            yield Row(number, [], f"expected {{index value, ...}} with indices below {len(cells)}")


def _without_comment(text: str) -> str:
    if "%" not in text:
        return text
    return "".join(takewhile(lambda token: token != "%", _TOKEN.findall(text))).rstrip()


def _split(text: str) -> list[str]:
    if "'" not in text and '"' not in text:
        return [cell.strip() for cell in text.split("," if "," in text else "\t")]
    cells = [""]
    for token in _TOKEN.findall(text):
        if token == ",":
            cells.append("")
        else:
            cells[-1] += token
    return [cell.strip() for cell in cells]


def _words(cells: list[str]) -> list[str]:
    return [word for cell in cells for word in _WORD.findall(cell)]


def _unquote(cell: str) -> str:
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", cell[1:-1])
    return cell
