"""Reads a whole table into arrays, for the benchmark."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from .._shared.console import say
from .._shared.errors import InputError, argument
from .._shared.tables import open_table
from ..categories import one_hot
from .parser import RowParser
from .schema import SAMPLE, Schema


def load_stream(
    path: Path,
    *,
    target: str | None = None,
    rows: int | None = None,
    kinds: Mapping[str, str] | None = None,
    missing: Sequence[str] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Numbers (n, d) with categories one-hot, and class indices (n,) in order of appearance."""
    features, labels = [], []
    classes: dict[str, int] = {}
    with open_table(path) as table:
        source = islice(table, rows)
        sample = list(islice(source, SAMPLE))
        schema = Schema.infer(table, sample, target=target, kinds=kinds)
        say(f"{table.name}. {'. '.join(schema.describe())}.")
        for note in table.notes + schema.notes:
            say(note.partition(". ")[0].removesuffix(".") + ".")  # the flags are qisk run's
        schema.missing = None if missing is None else list(missing)
        parser = RowParser(schema, table, sample)
        unlabelled = 0
        for row in chain(sample, source):
            if label := parser.label(row):
                features.append(np.array(parser.features(row)))
                labels.append(classes.setdefault(label.key, len(classes)))
            else:
                unlabelled += 1
    if not labels:
        raise InputError(
            f"No row of {path} has a label in {schema.target!r}. Check {argument('target')}."
        )
    if unlabelled:
        warnings.warn(f"{path}: {unlabelled:,} rows have no label and are left out.", stacklevel=2)
    X = np.stack(features)
    return one_hot(X, schema.categorical, X), np.array(labels)
