"""YOLO's layout: a line of text for each box, in ``labels/`` or in a file beside the photo."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._shared.errors import InputError
from .._shared.tables import clean_name, read_lines, read_text
from .._shared.vision.images import UnreadableImage, find_images, read_image
from .entries import with_corners
from .paths import split_named
from .records import Record

_NAME_FILES = ("classes.txt", "labels/classes.txt", "obj.names", "*/classes.txt")
_BOX_LINE = re.compile(rb"\d+( +[-+.\deE]+){4}")


def is_yolo(root: Path) -> bool:
    """As Ultralytics and Roboflow lay it out, or as Darknet, LabelImg and CVAT do."""
    return _has_label_folders(root) or (
        bool(_name_files(root)) and any(map(_holds_a_box, root.rglob("*.txt")))
    )


def _has_label_folders(root: Path) -> bool:
    labels = (*root.glob("labels"), *root.glob("*/labels"))
    return any(f.with_name("images").is_dir() and any(f.rglob("*.txt")) for f in labels)


def _name_files(root: Path) -> list[Path]:
    return [file for pattern in _NAME_FILES for file in sorted(root.glob(pattern))]


def _holds_a_box(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_BOX_LINE.search(file.read(200)))


def read_yolo(root: Path) -> Iterator[Record]:
    """It has no dates. A photo with no box comes in whole, and unlabelled."""
    settings = _settings(root)
    names = settings.get("names") or _listed_names(root)
    has_label_folders = _has_label_folders(root)
    for path in find_images(root)[0]:
        parts = list(path.relative_to(root).parts)
        # CVAT names a split's folder obj_train_data.
        folders = (re.sub(r"^obj_(.+)_data$", r"\1", part) for part in parts[:-1])
        split = next(filter(None, map(split_named, folders)), None)
        if has_label_folders:
            if "images" not in parts:
                continue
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
                kind, (x1, y1, x2, y2) = _box(line, has_keypoints="kpt_shape" in settings)
                label = names[kind] if names else str(kind)
                photo = Record(
                    str(path), None, width=width, height=height, given=label, split=split
                )
                yield with_corners(photo, [x1 * width, y1 * height, x2 * width, y2 * height])
            except KeyError:
                raise InputError(f"{labels}, line {number}: class {kind} has no name.") from None
            except ValueError as error:
                warnings.warn(f"{labels}, line {number}: {error}. Skipped.", stacklevel=2)


def _box(line: str, *, has_keypoints: bool) -> tuple[int, tuple[float, float, float, float]]:
    """A class and corners as shares of the photo, from a centre and size or from an outline."""
    kind, *values = map(float, line.split())
    # A fifth value is a confidence. Keypoints follow the box, each with a flag of 0 to 2.
    # An outline along the photo's border has 0 and 1 there too, but never a 2.
    flags = set(values[6::3])
    has_flags = len(values) % 3 == 1 and flags <= {0, 1, 2} and (2 in flags or len(values) % 2)
    if len(values) in (4, 5) or (len(values) > 5 and (has_keypoints or has_flags)):
        x, y, w, h = values[:4]
        return int(kind), (x - w / 2, y - h / 2, x + w / 2, y + h / 2)
    if len(values) < 4 or len(values) % 2:
        raise ValueError("it is neither a box nor an outline")
    xs, ys = values[::2], values[1::2]
    return int(kind), (min(xs), min(ys), max(xs), max(ys))


def _settings(root: Path) -> dict[str, Any]:
    """The data set's YAML file, with its ``names`` by number; empty if there is none."""
    import yaml

    for file in sorted((*root.glob("*.yaml"), *root.glob("*.yml"))):
        try:
            # Every value stays text, so that a class called "no" or "007" does too.
            document = yaml.load(read_text(file), yaml.BaseLoader)
            if names := isinstance(document, dict) and document.get("names"):
                numbered = names.items() if isinstance(names, dict) else enumerate(names)
                return {**document, "names": {int(i): clean_name(name) for i, name in numbered}}
        except (yaml.YAMLError, ValueError, TypeError):
            raise InputError(f"{file} does not list the classes as YAML, under names.") from None
    return {}


def _listed_names(root: Path) -> dict[int, str]:
    if files := _name_files(root):
        return {i: clean_name(name) for i, (_, name) in enumerate(read_lines(files[0]))}
    warnings.warn(f"{root} has no data.yaml or classes.txt, so classes are numbers.", stacklevel=2)
    return {}
