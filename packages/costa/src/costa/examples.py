"""Reads classes that are shown rather than named: one folder of photos for each class."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ._shared.console import progress
from ._shared.errors import InputError
from ._shared.tables import clean_name
from ._shared.vision.embedder import Embedder
from ._shared.vision.images import ImageSource, UnreadableImage, find_images


class Examples(NamedTuple):
    """Raw embeddings (M, D), with the class name and the image behind each."""

    embedding: np.ndarray
    names: list[str]
    images: list[ImageSource]


def labelled_photos(folder: Path) -> tuple[list[Path], list[str]]:
    """The photos below `folder`, each with the name of the class folder that it is in."""
    paths, _ = find_images(folder)
    parts = [path.relative_to(folder).parts for path in paths]
    loose = [part[0] for part in parts if len(part) == 1]
    if loose or not paths:
        found = f"{loose[0]} lies outside any" if loose else "it holds no images"
        raise InputError(f"{folder} needs one folder of photos for each class, but {found}.")
    return paths, [clean_name(part[0]) for part in parts]


def embed_examples(
    embedder: Embedder, images: Sequence[ImageSource], names: Iterable[str]
) -> Examples:
    """Embed example images. One that cannot be read is named and left out."""
    kept = []
    with progress("Reading examples", len(images)) as advance:
        for result, name, image in zip(embedder.embed(images), names, images, strict=True):
            if isinstance(result, UnreadableImage):
                warnings.warn(f"{result} Skipped.", stacklevel=2)
            else:
                kept.append((result, name, image))
            advance(1)
    if not kept:
        raise InputError("None of the examples can be read. Give JPEG, PNG or HEIC photos.")
    vectors, kept_names, kept_images = zip(*kept, strict=True)
    return Examples(np.stack(vectors), list(kept_names), list(kept_images))
