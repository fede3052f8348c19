"""Reads a whole table into arrays, for the benchmark."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from .._shared.console import say
from .._shared.errors import InputError, argument
from .._shared.tables import open_table
from ..classes import class_key
from ..features.columns import SAMPLE, Features, stacked
from .parser import RowParser
from .schema import Schema


def load_stream(
    path: Path,
    *,
    target: str | None = None,
    id_column: str | None = None,
    rows: int | None = None,
    kinds: Mapping[str, str] | None = None,
    categories: Sequence[str] = (),
    missing: Sequence[str] | None = None,
) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Rows (n, d), class indices (n,) in order of appearance, and each feature's role."""
    features, labels = [], []
    classes: dict[Hashable, int] = {}
    with open_table(
        path, expect=[name for name in (target, id_column, *(kinds or ())) if name], flat=True
    ) as table:
        table.categorical = {*table.categorical, *categories}
        source = islice(table, rows)
        sample = list(islice(source, SAMPLE))
        schema = Schema.infer(
            Features(), table, sample, target=target, id_column=id_column, kinds=kinds
        )
        say(f"{table.name}. {'. '.join(schema.describe())}.")
        for note in table.notes + schema.notes:
            say(note.partition(" If that is wrong, add --decimal")[0])  # a flag of qisk run only
        schema.missing = None if missing is None else list(missing)
        parser = RowParser(schema, table, sample)
        unlabelled = 0
        for row in chain(sample, source):
            if label := parser.label(row):
                features.append(parser.features(row))
                labels.append(classes.setdefault(class_key(label.key), len(classes)))
            else:
                unlabelled += 1
    if not labels:
        raise InputError(
            f"No row of {path} has a label in {schema.target!r}. Check {argument('target')}."
        )
    if unlabelled:
        warnings.warn(f"{path}: {unlabelled:,} rows have no label and are left out.", stacklevel=2)
    roles = [feature.role for feature in schema.features.listed]
    return stacked(features, len(roles)), np.array(labels), roles
