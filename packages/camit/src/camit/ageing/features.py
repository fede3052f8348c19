"""Embeddings with their class, year and split: from a data set and an encoder, or from a file."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from .._shared.errors import InputError
from .._shared.state import read_arrays
from .._shared.tables import parse_year
from .._shared.vision.embedder import Embedder
from ..dataset.boxes import Box, labelled
from ..dataset.features import Features, embed_boxes
from ..pipeline.opening import open_catalog

_NO_NEW_YEAR = "{} has no year that is new to the model. To add to a known year, fit again."


def read_embeddings(path: Path, beside: Sequence[str] = ()) -> dict[str, np.ndarray]:
    """Read an ``.npz`` with ``embedding``, and an entry for each row in the arrays `beside`."""
    arrays = read_arrays(path)
    if absent := [name for name in ("embedding", *beside) if name not in arrays]:
        raise InputError(f"{path} needs an array {absent[0]!r}. It has: {', '.join(arrays)}.")
    embedding = arrays["embedding"]
    if embedding.ndim != 2 or not embedding.size or embedding.dtype.kind not in "fiu":
        raise InputError(f"{path}: 'embedding' must be numbers, N × D, not {embedding.shape}.")
    if uneven := [name for name in beside if arrays[name].shape != (len(embedding),)]:
        raise InputError(
            f"{path}: {uneven[0]!r} needs one entry for each of {len(embedding)} rows."
        )
    # A row's sum is finite only if the row is, and needs no second array of the full size.
    if (bad := ~np.isfinite(embedding.sum(1, dtype=float))).any():
        raise InputError(
            f"{path}: 'embedding' is NaN or infinite in {bad.sum()} row(s), first in row "
            f"{bad.argmax()}. Drop those rows or embed them again."
        )
    return arrays


def read_features(path: Path) -> Features:
    """Read an ``.npz`` with ``embedding``, ``label``, ``year`` and ``split``."""
    arrays = read_embeddings(path, ("label", "year", "split"))
    spellings, index = np.unique(_text(arrays["year"]), return_inverse=True)
    years = [parse_year(spelling) for spelling in spellings.tolist()]
    if None in years:
        raise InputError(f"{path}: '{spellings[years.index(None)]}' is not a four-digit year.")
    split = np.char.lower(_text(arrays["split"]))
    if other := set(split.tolist()) - {"train", "test"}:
        raise InputError(f"{path}: 'split' must be train or test, not {min(other)!r}.")
    return Features(
        arrays["embedding"], _text(arrays["label"]), np.array(years)[index], split == "test"
    )


def _text(array: np.ndarray) -> np.ndarray:
    decoded = np.char.decode(array, errors="replace") if array.dtype.kind == "S" else array
    return np.char.strip(decoded.astype(str))


def load_features(
    source: Path, embedder: Embedder, *, need_split: bool = True, without: Collection[int] = ()
) -> Features:
    """A features file or an embedded data set, `without` the rows of some years."""
    if not source.is_file():
        return embed_dataset(source, embedder, need_split=need_split, without=without)
    found = read_features(source)
    if not without:
        return found
    kept = ~np.isin(found.year, list(without))
    if not kept.any():
        raise InputError(_NO_NEW_YEAR.format(source))
    return Features(found.embedding[kept], found.label[kept], found.year[kept], found.is_test[kept])


def embed_dataset(
    dataset: Path, embedder: Embedder, *, need_split: bool = True, without: Collection[int] = ()
) -> Features:
    """Embed a data set's labelled boxes through the cache."""
    boxes = [box for box in split_boxes(dataset, need_split=need_split) if box.year not in without]
    if not boxes:
        raise InputError(_NO_NEW_YEAR.format(dataset))
    return embed_boxes(boxes, embedder)


def split_boxes(dataset: Path, *, need_split: bool = True) -> list[Box]:
    """A data set's labelled boxes, each of which should be on one side of the split."""
    with open_catalog(dataset) as catalog:
        boxes = labelled(catalog)
    if need_split and (loose := sum(box.split is None for box in boxes)):
        raise InputError(f"{loose:,} photos are in no split. Run `camit split {dataset}` first.")
    return boxes
