"""Boxes that another tool found: MegaDetector's JSON, or COCO's."""

import json
import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from .._shared.errors import InputError, argument
from .._shared.vision.images import ImageSource, upright_size
from .labels import Box
from .subjects import with_margin

# What MegaDetector's authors advise for version 5, where the file does not say.
LEAST_CONFIDENCE = 0.2
Parts = tuple[str, ...]


class _Entry(NamedTuple):
    """A file's boxes as (left, top, width, height), measured in a frame of `size` if known."""

    parts: Parts
    boxes: list[list[float]]
    size: tuple[float, float] | None


class ListedBoxes:
    """Gives a photo's boxes by its path, which need only end as the file's entry does.

    Attributes:
        root: The folder of photos, below which an entry's path may begin.
        unlisted: How many photos asked for were not in the file. They are taken whole.
    """

    def __init__(self, path: Path, root: Path | None = None) -> None:
        self.path = path
        self.root = root
        self.unlisted = 0
        self._by_name: dict[str, list[_Entry]] = defaultdict(list)
        for entry in _read(path):
            self._by_name[entry.parts[-1]].append(entry)

    def __call__(self, source: ImageSource) -> list[Box] | None:
        if isinstance(source, Image.Image):
            raise InputError(f"{argument('boxes')} needs photos by path.")
        entry = self.entry(Path(source))
        if entry is None:
            self.unlisted += 1
            return None
        size = upright_size(Path(source))
        scale = np.tile(np.divide(size, entry.size or size), 2)
        corners = (scale * (x, y, x + width, y + height) for x, y, width, height in entry.boxes)
        return [box for each in corners if (box := with_margin(each, size))]

    def entry(self, photo: Path) -> _Entry | None:
        parts = _parts(str(photo.absolute()))
        inside = self.root and photo.is_relative_to(self.root)
        depth = len(photo.relative_to(self.root).parts if self.root and inside else photo.parts)
        matches = []
        for entry in self._by_name.get(parts[-1], ()):
            shared = _shared_ending(entry.parts, parts)
            if shared >= min(len(entry.parts), depth):
                matches.append((shared, entry))
        longest = max((shared for shared, _ in matches), default=0)
        best = [entry for shared, entry in matches if shared == longest]
        if len({entry.parts for entry in best}) > 1:
            raise InputError(
                f"{self.path} has several entries that could be {photo}. Name the folder above."
            )
        return best[0] if best else None


def _parts(path: str) -> Parts:
    """The same for a path as Windows, macOS and Linux write it."""
    text = unicodedata.normalize("NFC", path).casefold().replace("\\", "/")
    return tuple(part for part in text.split("/") if part not in ("", ".")) or ("",)


def _shared_ending(a: Parts, b: Parts) -> int:
    pairs = list(zip(reversed(a), reversed(b), strict=False))
    return next((i for i, (x, y) in enumerate(pairs) if x != y), len(pairs))


def _read(path: Path) -> list[_Entry]:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        document = json.loads(path.read_bytes())
        return _coco(document) if "annotations" in document else _megadetector(document)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is neither MegaDetector's output nor COCO ({cause}).") from None


def _megadetector(document: dict[str, Any]) -> list[_Entry]:
    about = document.get("info", {}).get("detector_metadata", {})
    least = float(about.get("typical_detection_threshold", LEAST_CONFIDENCE))
    entries = []
    for image in document["images"]:
        name = image["file"]
        if image.get("detections") is not None:  # else it failed on this photo
            boxes = [_numbers(d["bbox"]) for d in image["detections"] if float(d["conf"]) >= least]
            entries.append(_Entry(_parts(name), boxes, (1, 1)))
    return entries


def _coco(document: dict[str, Any]) -> list[_Entry]:
    boxes = defaultdict(list)
    # Camera-trap sets often say what a photo holds, and not where. Those photos are taken whole.
    unplaced = {str(a["image_id"]) for a in document["annotations"] if not a.get("bbox")}
    for annotation in document["annotations"]:
        if annotation.get("bbox") and float(annotation.get("score", 1)) >= LEAST_CONFIDENCE:
            boxes[str(annotation["image_id"])].append(_numbers(annotation["bbox"]))
    entries = []
    for image in document["images"]:
        if str(image["id"]) in unplaced and not boxes[str(image["id"])]:
            continue
        width, height = (float(image.get(side) or 0) for side in ("width", "height"))
        size = (width, height) if width and height else None
        entries.append(_Entry(_parts(image["file_name"]), boxes[str(image["id"])], size))
    return entries


def _numbers(box: list[Any]) -> list[float]:
    numbers = [float(value) for value in box]
    if len(numbers) != 4 or not np.isfinite(numbers).all():
        raise ValueError(f"the box {box} is not four numbers")
    return numbers
