"""Reads classes that are shown rather than named: folders of photos, or stored embeddings."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._shared.console import progress
from .._shared.errors import InputError
from .._shared.tables import clean_name
from .._shared.vision.images import UnreadableImage, find_images
from .encoders import Encoders
from .image_sets import StoredSet
from .items import Item, as_images, photo_items, stored_items

MAX_EXAMPLES = 20_000
ExampleSource = str | os.PathLike[str] | Mapping[str, Any]


def labelled_photos(folder: Path) -> tuple[list[Path], list[str]]:
    """The photos below `folder`, each with the name of the class folder that it is in."""
    paths, _ = find_images(folder)
    parts = [path.relative_to(folder).parts for path in paths]
    loose = [part[0] for part in parts if len(part) == 1]
    if loose or not paths:
        found = f"{loose[0]} lies outside any" if loose else "it holds no images"
        raise InputError(f"{folder} needs one folder of photos for each class, but {found}.")
    return paths, [clean_name(part[0]) for part in parts]


def is_stored(source: ExampleSource | None) -> bool:
    """Whether the examples are a file of embeddings."""
    return isinstance(source, str | os.PathLike) and Path(source).is_file()


def check_example_count(count: int) -> None:
    if count > MAX_EXAMPLES:
        raise InputError(f"There are {count:,} examples; the limit is {MAX_EXAMPLES:,}.")


def read_examples(
    source: ExampleSource, encoders: Encoders, class_names: Sequence[str] | None = None
) -> list[tuple[str, Item]]:
    """Each example with its class's name. One that cannot be read is named and left out.

    `class_names` serves a file of embeddings that has none of its own.
    """
    if isinstance(source, Mapping):
        pairs = [(str(name), image) for name, each in source.items() for image in as_images(each)]
        names = [name for name, _ in pairs]
        images = [image for _, image in pairs]
    elif is_stored(source):
        stored = StoredSet.load(Path(source))
        check_example_count(len(stored))
        return list(zip(stored.label_names(class_names), stored_items(stored), strict=True))
    else:
        images, names = labelled_photos(Path(source))
    check_example_count(len(images))
    shown = []
    with progress("Reading examples", len(images)) as advance:
        for name, result in zip(names, photo_items(encoders, images), strict=True):
            if isinstance(result, UnreadableImage):
                warnings.warn(f"{result} Skipped.", stacklevel=4)
            else:
                shown.append((name, result))
            advance(1)
    if images and not shown:
        raise InputError("None of the examples can be read. Give JPEG, PNG or HEIC photos.")
    return shown
