"""COCO's annotations, also as COCO Camera Traps and Label Studio write them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..names import clean_name
from .images import Corners


class Annotation(NamedTuple):
    """`corners` is None for a label of the whole photo. `fields` is the entry as it was written."""

    image: str
    category: str
    corners: Corners | None
    in_shares: bool
    fields: Mapping[str, Any]


def read_annotations(
    categories: Iterable[Mapping[str, Any]], entries: Iterable[Mapping[str, Any]]
) -> Iterator[Annotation]:
    """Yield all but the marks of empty frames, one at a time."""
    names = {str(kind["id"]): clean_name(str(kind.get("name", ""))) for kind in categories}
    for entry in entries:
        category = names[str(entry["category_id"])] if names and "category_id" in entry else ""
        box = entry.get("bbox") or entry.get("bbox_relative")
        if box or category.lower() != "empty":
            corners = corners_of(box) if box else None
            yield Annotation(
                str(entry["image_id"]), category, corners, not entry.get("bbox"), entry
            )


def corners_of(box: list[Any]) -> Corners:
    """The corners of a box that is given as its top left corner and its size."""
    left, top, width, height = four_numbers(box)
    return left, top, left + width, top + height


def four_numbers(box: list[Any]) -> Corners:
    numbers = [float(value) for value in box]
    if len(numbers) != 4 or not math.isfinite(sum(numbers)):
        raise ValueError(f"the box {box} is not four numbers")
    return numbers[0], numbers[1], numbers[2], numbers[3]


def is_label_studio(path: Path, info: Any) -> bool:
    """Label Studio draws on the upright photo, and may scale its boxes by the stored size."""
    contributor = info.get("contributor") if isinstance(info, dict) else None
    return contributor == "Label Studio" or (not contributor and path.name == "result.json")
