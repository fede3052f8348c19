"""YOLO's layout: ``images/`` beside ``labels/``, with a line of text for each box."""

import warnings
from collections.abc import Iterator
from pathlib import Path

from .._shared.errors import InputError
from .._shared.tables import clean_name, read_lines, read_text
from .._shared.vision.images import UnreadableImage, find_images, read_image
from ..dataset.records import Record
from .annotations import with_corners
from .paths import split_named


def is_yolo(root: Path) -> bool:
    """As Ultralytics lays it out, or with a folder for each split as Roboflow does."""
    labels = (*root.glob("labels"), *root.glob("*/labels"))
    return any(f.with_name("images").is_dir() and any(f.rglob("*.txt")) for f in labels)


def read_yolo(root: Path) -> Iterator[Record]:
    """It has no dates. A photo with no box comes in whole, and unlabelled."""
    names = _class_names(root)
    for path in find_images(root)[0]:
        parts = list(path.relative_to(root).parts)
        if "images" not in parts:
            continue
        split = next(filter(None, map(split_named, parts[:-1])), None)
        parts[parts.index("images")] = "labels"
        labels = root.joinpath(*parts).with_suffix(".txt")
        lines = list(read_lines(labels)) if labels.is_file() else []
        if not lines:
            yield Record(str(path), None)
            continue
        try:
            width, height = read_image(path).size
        except UnreadableImage as error:
            warnings.warn(f"{error} Skipped.", stacklevel=2)
            continue
        for number, line in lines:
            try:
                kind, (x1, y1, x2, y2) = _box(line)
                label = names[kind] if names else str(kind)
                photo = Record(
                    str(path), None, width=width, height=height, given=label, split=split
                )
                yield with_corners(photo, [x1 * width, y1 * height, x2 * width, y2 * height])
            except KeyError:
                raise InputError(f"{labels}, line {number}: class {kind} has no name.") from None
            except ValueError as error:
                warnings.warn(f"{labels}, line {number}: {error}. Skipped.", stacklevel=2)


def _box(line: str) -> tuple[int, tuple[float, float, float, float]]:
    """A class and corners as shares of the photo, from a centre and size or from an outline."""
    kind, *values = map(float, line.split())
    if len(values) in (4, 5):  # the fifth is a confidence
        x, y, w, h = values[:4]
        return int(kind), (x - w / 2, y - h / 2, x + w / 2, y + h / 2)
    if len(values) < 4 or len(values) % 2:
        raise ValueError("it is neither a box nor an outline")
    xs, ys = values[::2], values[1::2]
    return int(kind), (min(xs), min(ys), max(xs), max(ys))


def _class_names(root: Path) -> dict[int, str]:
    import yaml

    for file in sorted((*root.glob("*.yaml"), *root.glob("*.yml"))):
        try:
            # Every value stays text, so that a class called "no" or "007" does too.
            document = yaml.load(read_text(file), yaml.BaseLoader)
            if names := isinstance(document, dict) and document.get("names"):
                numbered = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(number): clean_name(name) for number, name in numbered}
        except (yaml.YAMLError, ValueError, TypeError):
            raise InputError(f"{file} does not list the classes as YAML, under names.") from None
    for file in (root / "classes.txt", root / "labels/classes.txt", root / "obj.names"):
        if file.is_file():
            return {i: clean_name(name) for i, (_, name) in enumerate(read_lines(file))}
    warnings.warn(f"{root} has no data.yaml or classes.txt, so classes are numbers.", stacklevel=2)
    return {}
