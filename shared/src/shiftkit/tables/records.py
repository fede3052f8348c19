"""Formats whose values are typed already: JSON Lines and Parquet."""

import base64
import json
import warnings
from collections.abc import Collection, Iterator, Mapping
from datetime import timedelta
from itertools import chain, islice
from typing import IO, Any

from ..errors import InputError
from .table import Row, Table, loose


def flatten(record: Mapping[Any, Any], whole: Collection[str] = ()) -> dict[Any, Any]:
    """Give each value of a nested object its own key. The keys in `whole` keep their objects.

    >>> flatten({"payment": {"sum": 3, "card": {"kind": "debit"}}, "label": 0})
    {'payment.sum': 3, 'payment.card.kind': 'debit', 'label': 0}
    """
    flat: dict[Any, Any] = {}
    for key, value in record.items():
        if isinstance(value, Mapping) and key not in whole:
            flat |= flatten({f"{key}.{inner}": each for inner, each in value.items()}, whole)
        else:
            flat[key] = value
    return flat


def read_json_lines(
    name: str,
    head: list[str],
    rest: Iterator[str],
    always: Collection[str] = (),
    whole: Collection[str] | None = None,
) -> Table:
    """Read one object a line. The columns are the keys in the `head`, and those of `always`.

    Unless `whole` is None, nested objects are flattened, except for those that it names.
    """
    lines = enumerate(chain(head, rest), 1)
    records = ((number, _parse(line, whole)) for number, line in lines if line.strip())
    sample = list(islice(records, sum(bool(line.strip()) for line in head)))
    if sample[0][1] is None:
        raise InputError(f"{name}, line {sample[0][0]}: expected one JSON object on each line.")
    columns = dict.fromkeys(_key_order([record for _, record in sample if record]))
    present = set(map(loose, columns))
    columns |= dict.fromkeys(key for key in always if loose(key) not in present)

    def rows() -> Iterator[Row]:
        late: set[str] = set()
        for number, record in chain(sample, records):
            if record is None:
                yield Row(number, [], "not a JSON object")
                continue
            unread = (key for key in record.keys() - columns.keys() if record[key] is not None)
            for key in sorted(set(unread) - late)[: 20 - len(late)]:
                late.add(key)
                warnings.warn(
                    f"{name}, line {number}: the key {key!r} is in none of the first {len(sample)} "
                    "rows, so it is not read. To use it, give it as null in the first row.",
                    stacklevel=2,
                )
            yield Row(number, [_text(record.get(key)) for key in columns])

    return Table(name, list(columns), rows(), ready=len(sample))


def _key_order(records: list[dict[str, Any]]) -> list[str]:
    """A key that only later lines have goes before the key that follows it there.

    >>> _key_order([{"sum": 1, "fraud": 0}, {"sum": 2, "coupon": "A", "fraud": 1}])
    ['sum', 'coupon', 'fraud']
    """
    order: list[str] = []
    for keys in dict.fromkeys(map(tuple, records)):
        known, following = set(order), None
        for key in reversed(keys):
            if key not in known:
                order.insert(len(order) if following is None else order.index(following), key)
            following = key
    return order


def _parse(line: str, whole: Collection[str] | None) -> dict[str, Any] | None:
    try:
        if not isinstance(record := json.loads(line), dict):
            return None
        return record if whole is None else flatten(record, whole)
    except (ValueError, RecursionError):
        return None


def read_parquet(name: str, file: IO[bytes], whole: Collection[str] | None = None) -> Table:
    """Read Parquet in batches. A row's `line` is its position, from 1.

    Unless `whole` is None, structs are flattened, except for those that it names.
    """
    import pyarrow as pa
    from pyarrow import parquet

    def damaged(error: Exception) -> InputError:
        return InputError(f"Cannot read {name} as Parquet ({error}). Name a whole, unpacked file.")

    try:
        source = parquet.ParquetFile(file)
    except (pa.ArrowException, OSError) as error:
        raise damaged(error) from None

    def leaves(field: Any, array: Any) -> Iterator[tuple[Any, Any]]:
        if whole is None or field.name in whole or not pa.types.is_struct(field.type):
            yield field, array
            return
        for pair in zip(field.flatten(), array.flatten(), strict=True):
            yield from leaves(*pair)

    stored = [f for f in source.schema_arrow if not f.name.startswith("__index_level_")]
    # pandas writes a named index after the columns, where it would be taken for the target.
    index = (source.schema_arrow.pandas_metadata or {}).get("index_columns", ())
    stored.sort(key=lambda field: field.name not in index)
    fields = [leaf for field in stored for leaf, _ in leaves(field, pa.nulls(0, field.type))]
    columns = [field.name for field in fields]

    def rows() -> Iterator[Row]:
        number = 0
        try:
            for batch in source.iter_batches(256, columns=[field.name for field in stored]):
                pairs = chain.from_iterable(map(leaves, batch.schema, batch.columns))
                for values in zip(*(array.to_pylist() for _, array in pairs), strict=True):
                    number += 1
                    yield Row(number, [_text(value) for value in values])
        except (pa.ArrowException, OSError) as error:
            raise damaged(error) from None

    return Table(name, columns, rows(), {f.name for f in fields if pa.types.is_dictionary(f.type)})


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    if isinstance(value, bool | list | dict):
        return json.dumps(value, default=_inner_text, ensure_ascii=False)
    return str(value).strip()


def _inner_text(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
