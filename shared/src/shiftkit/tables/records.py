"""Formats whose values are typed already: JSON Lines and Parquet."""

import base64
import json
import warnings
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import IO, Any

from ..errors import InputError
from .table import Row, Table, loose


def read_json_lines(
    name: str, head: list[str], rest: Iterator[str], always: Collection[str] = ()
) -> Table:
    """Read one object a line. The columns are the keys in the `head`, and those of `always`."""
    lines = enumerate(chain(head, rest), 1)
    records = ((number, _parse(line)) for number, line in lines if line.strip())
    sample = list(islice(records, sum(bool(line.strip()) for line in head)))
    if sample[0][1] is None:
        raise InputError(f"{name}, line {sample[0][0]}: expected one JSON object on each line.")
    columns = dict.fromkeys(key for _, record in sample for key in record or ())
    present = set(map(loose, columns))
    columns |= dict.fromkeys(key for key in always if loose(key) not in present)

    def rows() -> Iterator[Row]:
        late: set[str] = set()
        for number, record in chain(sample, records):
            if record is None:
                yield Row(number, [], "not a JSON object")
                continue
            for key in sorted(record.keys() - columns.keys() - late)[: 20 - len(late)]:
                late.add(key)
                warnings.warn(
                    f"{name}, line {number}: the key {key!r} is in none of the first {len(sample)} "
                    "rows, so it is not read. To use it, give it as null in the first row.",
                    stacklevel=2,
                )
            yield Row(number, [_text(record.get(key)) for key in columns])

    return Table(name, list(columns), rows(), ready=len(sample))


def _parse(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def read_parquet(name: str, file: IO[bytes]) -> Table:
    """Read Parquet in batches. A row's `line` is its position, from 1."""
    import pyarrow as pa
    from pyarrow import parquet

    def damaged(error: Exception) -> InputError:
        return InputError(f"Cannot read {name} as Parquet ({error}). Name a whole, unpacked file.")

    try:
        source = parquet.ParquetFile(file)
    except (pa.ArrowException, OSError) as error:
        raise damaged(error) from None
    fields = [f for f in source.schema_arrow if not f.name.startswith("__index_level_")]
    columns = [field.name for field in fields]

    def rows() -> Iterator[Row]:
        number = 0
        try:
            for batch in source.iter_batches(256, columns=columns):
                for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    number += 1
                    yield Row(number, [_text(value) for value in values])
        except (pa.ArrowException, OSError) as error:
            raise damaged(error) from None

    return Table(name, columns, rows(), {f.name for f in fields if pa.types.is_dictionary(f.type)})


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool | list | dict):
        return json.dumps(value, default=_inner_text, ensure_ascii=False)
    return str(value).strip()


def _inner_text(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
