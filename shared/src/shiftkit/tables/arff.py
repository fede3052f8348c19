"""Weka's ARFF, dense and sparse, one row at a time. The libraries for it load the whole file."""

import re
from collections.abc import Iterator

from ..errors import InputError
from .table import Row, Table, fit_width

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_TOKEN = re.compile(rf"{_QUOTED}|.", re.DOTALL)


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
    for number, text in content:
        if text.lower().startswith("@data"):
            return Table(name, columns, _rows(content, defaults), categorical)
        if text.lower().startswith("@relation"):
            continue
        attribute = _ATTRIBUTE.fullmatch(text)
        if not attribute or attribute[2].lower().startswith("relational"):
            raise InputError(f"{name}, line {number}: expected a flat @attribute, or @data.")
        column, kind = _unquote(attribute[1]), attribute[2]
        columns.append(column)
        nominal = kind.startswith("{")
        defaults.append(_unquote(_split(kind[1:].rpartition("}")[0])[0]) if nominal else "0")
        if nominal or kind.lower().startswith("string"):
            categorical.add(column)
    raise InputError(f"{name} has no @data line. Use a whole copy.")


def _rows(content: Iterator[tuple[int, str]], defaults: list[str]) -> Iterator[Row]:
    for number, text in content:
        if not text.startswith("{"):
            yield fit_width(number, [_unquote(cell) for cell in _split(text)], len(defaults))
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


def _split(text: str) -> list[str]:
    if not any(mark in text for mark in "'\"%"):
        return [cell.strip() for cell in text.split("," if "," in text else "\t")]
    cells = [""]
    for token in _TOKEN.findall(text):
        if token == "%":
            break
        if token == ",":
            cells.append("")
        else:
            cells[-1] += token
    return [cell.strip() for cell in cells]


def _unquote(cell: str) -> str:
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", cell[1:-1])
    return cell
