"""Embeddings with their class, date and split: from a data set and an encoder, or from a file."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._shared.errors import InputError
from .._shared.shell import command_line
from .._shared.state import read_arrays
from .._shared.tables import parse_year
from .._shared.tables.dates import parse_date
from ..dataset.boxes import Box, boxes, labelled
from ..dataset.features import Features
from ..dataset.periods import month_of
from ..dataset.suggestions import all_suggestions
from ..dataset.verdicts import NONE
from ..pipeline.opening import open_catalog


def read_embeddings(path: Path, beside: Sequence[str] = ()) -> dict[str, np.ndarray]:
    """Read an ``.npz`` with ``embedding``, and an entry for each row in the arrays `beside`."""
    arrays = read_arrays(path)
    if "image" in arrays:  # as costa names it
        arrays.setdefault("embedding", arrays["image"])
    if absent := [name for name in ("embedding", *beside) if name not in arrays]:
        raise InputError(f"{path} needs an array {absent[0]!r}. It has: {', '.join(arrays)}.")
    embedding = arrays["embedding"]
    if embedding.ndim != 2 or not embedding.size or embedding.dtype.kind not in "fiu":
        raise InputError(f"{path}: 'embedding' must be numbers, N × D, not {embedding.shape}.")
    for name in (*beside, *(arrays.keys() & {"date", "group", "split"})):
        if arrays[name].shape != (len(embedding),):
            raise InputError(f"{path}: {name!r} needs one entry for each of {len(embedding)} rows.")
    # A row's sum is finite only if the row is, and needs no second array of the full size.
    if (bad := ~np.isfinite(embedding.sum(1, dtype=float))).any():
        raise InputError(
            f"{path}: 'embedding' is NaN or infinite in {bad.sum()} row(s), first in row "
            f"{bad.argmax()}. Drop those rows or embed them again."
        )
    return arrays


def read_features(path: Path) -> Features:
    """Read an ``.npz`` with ``embedding``, ``label`` and ``year``.

    It may also have ``split``, ``group``, ``date`` to go by month or quarter, and the
    ``class_names`` that numbered labels stand for.
    """
    arrays = read_embeddings(path, ("label", "year"))
    spellings, index = np.unique(_text(arrays["year"]), return_inverse=True)
    years = [parse_year(spelling) for spelling in spellings.tolist()]
    if None in years:
        raise InputError(f"{path}: '{spellings[years.index(None)]}' is not a four-digit year.")
    dates, date_index = np.unique(_text(arrays.get("date", arrays["year"])), return_inverse=True)
    months = [month_of(parse_date(date)) for date in dates.tolist()]
    split = np.char.lower(_text(arrays.get("split", np.full(len(index), "train"))))
    if other := set(split.tolist()) - {"train", "test"}:
        raise InputError(f"{path}: 'split' must be train or test, not {min(other)!r}.")
    label, names = arrays["label"], arrays.get("class_names", ())
    if len(names) and label.dtype.kind in "iu":
        if label.min() < 0 or label.max() >= len(names):
            raise InputError(f"{path}: each label must be from 0 to {len(names) - 1}.")
        label = names[label]
    return Features(
        embedding=arrays["embedding"],
        label=_text(label),
        year=np.array(years)[index],
        is_test=split == "test",
        groups=_text(arrays["group"]).tolist() if "group" in arrays else [],
        month=np.array(months)[date_index],
    )


def _text(array: np.ndarray) -> np.ndarray:
    decoded = np.char.decode(array, errors="replace") if array.dtype.kind == "S" else array
    return np.char.strip(decoded.astype(str))


def with_keys(features: Features) -> Features:
    """Rows that come with no pixels are known by their embedding."""
    if features.keys:
        return features
    rows = (row.astype("<f4").tobytes() for row in features.embedding)
    return replace(features, keys=[hashlib.sha256(row).digest()[:16] for row in rows])


def encoder_of(source: Path) -> str:
    """A data set's own encoder. For a features file, which needs none, the file's name."""
    if source.is_file():
        return source.name
    with open_catalog(source) as catalog:
        return catalog.settings.encoder


def boxes_by_likely_class(dataset: Path) -> tuple[list[Box], int, int]:
    """The labelled boxes, and the unlabelled ones under their suggested class.

    Also how many of them have only a suggestion, and how many boxes have neither.
    """
    with open_catalog(dataset) as catalog:
        suggested = {one.box: one.label for one in all_suggestions(catalog) if one.label != NONE}
        kept = list(boxes(catalog))
        unlabelled = [box for box in kept if not box.label]
        guessed = [
            box._replace(label=suggested[box.id]) for box in unlabelled if box.id in suggested
        ]
        found = [] if guessed and len(unlabelled) == len(kept) else labelled(catalog)
    return found + guessed, len(guessed), len(unlabelled) - len(guessed)


def split_boxes(dataset: Path, *, need_split: bool = True) -> list[Box]:
    """A data set's labelled boxes, each of which should be on one side of the split."""
    with open_catalog(dataset) as catalog:
        found = labelled(catalog)
    if need_split and (loose := sum(box.split is None for box in found)):
        raise InputError(
            f"{loose:,} photos are in no split. Run `camit split {command_line(dataset)}` first."
        )
    return found
