"""Reads the JSON of MegaDetector, SpeciesNet, PyTorch-Wildlife, COCO and COCO Camera Traps."""

import json
import math
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from ..._shared.errors import InputError
from ..._shared.vision.coco import corners_of, four_numbers, is_label_studio, read_annotations
from ..._shared.vision.frames import Size
from ..._shared.vision.images import Corners

# What MegaDetector's authors advise for version 5, and for the versions before it.
LEAST_CONFIDENCE = 0.2
# From this share of the threshold on, a detection keeps its photo from being empty.
FAINT = 0.5
LEAST_CONFIDENCE_BEFORE_V5 = 0.8
_SHARES = (1, 1)
# The ids of a file that does not list its own.
_MEGADETECTOR_CATEGORIES = {"1": "animal", "2": "person", "3": "vehicle"}
_PYTORCH_WILDLIFE_CATEGORIES = {"0": "animal", "1": "person", "2": "vehicle"}


class Found(NamedTuple):
    """A box as the file gives it."""

    corners: Corners
    category: str = ""
    confidence: float | None = None


class Entry(NamedTuple):
    """One photo's boxes, measured in a frame of `size`, or else in the photo's own pixels.

    With `may_be_sideways`, a `size` that lies on its side means the photo's stored pixels.
    With `is_stored` the boxes are in those pixels for certain. `failure` says why the detector
    could not look at the photo. In one that `is_doubtful`, it saw something below its threshold.
    """

    name: str
    boxes: list[Found]
    size: Size | None
    may_be_sideways: bool = False
    failure: str = ""
    is_stored: bool = False
    is_doubtful: bool = False


def read_entries(path: Path) -> list[Entry]:
    """Return an entry for each photo that the tool looked at."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        document = json.loads(path.read_bytes())
        if "predictions" in document:
            predictions = document["predictions"]
            return _detections(predictions, "filepath", LEAST_CONFIDENCE, _MEGADETECTOR_CATEGORIES)
        if "annotations" not in document:
            is_stored = _is_by_pytorch_wildlife(document)
            usual = _PYTORCH_WILDLIFE_CATEGORIES if is_stored else _MEGADETECTOR_CATEGORIES
            categories = document.get("detection_categories") or usual
            least = _threshold(document.get("info") or {})
            entries = _detections(document["images"], "file", least, categories)
            return [entry._replace(is_stored=is_stored) for entry in entries]
        if "images" not in document:
            return _pytorch_wildlife(document)
        return _coco(document, may_be_sideways=not is_label_studio(path, document.get("info")))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError, OverflowError) as e:
        cause = f"no {e}" if isinstance(e, KeyError) else e
        raise InputError(
            f"{path} is not the JSON of MegaDetector, SpeciesNet, PyTorch-Wildlife or COCO "
            f"({cause})."
        ) from None


def _threshold(info: dict[str, Any]) -> float:
    is_old = re.search(r"v[234](?!\d)", str(info.get("detector")).lower())
    usual = LEAST_CONFIDENCE_BEFORE_V5 if is_old else LEAST_CONFIDENCE
    return float(info.get("detector_metadata", {}).get("typical_detection_threshold", usual))


def _detections(
    images: list[dict[str, Any]], key: str, least: float, categories: dict[str, str]
) -> list[Entry]:
    """MegaDetector and SpeciesNet give corner and size as shares. A failed photo has no list."""
    entries = []
    for image in images:
        file = str(image[key])
        if image.get("detections") is not None:
            boxes, is_doubtful = [], False
            for detection in image["detections"]:
                category = str(detection.get("category", ""))
                confidence = float(detection["conf"])
                # AddaxAI marks the boxes that a person has checked.
                is_sure = confidence >= least or detection.get("verified") is True
                name = categories.get(category, "empty" if category == "0" else "")
                if is_sure and not _is_empty(name):
                    boxes.append(Found(corners_of(detection["bbox"]), str(name), confidence))
                is_doubtful |= confidence >= least * FAINT and not _is_empty(name)
            entries.append(Entry(file, boxes, _SHARES, is_doubtful=is_doubtful))
        elif failure := image.get("failure") or ", ".join(image.get("failures", ())):
            entries.append(Entry(file, [], None, failure=str(failure)))
    return entries


def _pytorch_wildlife(document: dict[str, Any]) -> list[Entry]:
    """With a classifier's results beside them, the detector's keys start with ``det_``."""
    prefix = "det_" if "det_categories" in document else ""
    categories = document.get(f"{prefix}categories") or _PYTORCH_WILDLIFE_CATEGORIES
    entries = []
    for image in document["annotations"]:
        ids = image.get(f"{prefix}category") or [None] * len(image["bbox"])
        rows = zip(image["bbox"], ids, image[f"{prefix}confidence"], strict=True)
        boxes = [
            Found(four_numbers(box), str(categories.get(str(category), "")), float(score))
            for box, category, score in rows
            if float(score) >= LEAST_CONFIDENCE
        ]
        entries.append(Entry(str(image["img_id"]), boxes, None, is_stored=True))
    return entries


def _coco(document: dict[str, Any], *, may_be_sideways: bool) -> list[Entry]:
    by_image = defaultdict(list)
    for each in read_annotations(document.get("categories") or (), document["annotations"]):
        if not _is_empty(each.category):
            by_image[each.image].append(each)
    entries = []
    for image in document["images"]:
        own = by_image[str(image["id"])]
        boxes = [
            Found(a.corners, a.category, float(a.fields["score"]) if "score" in a.fields else None)
            for a in own
            if a.corners and float(a.fields.get("score", 1)) >= LEAST_CONFIDENCE
        ]
        width, height = (float(image.get(side) or 0) for side in ("width", "height"))
        size = (width, height) if 0 < width < math.inf and 0 < height < math.inf else None
        if any(a.corners and a.in_shares for a in own):
            entries.append(Entry(str(image["file_name"]), boxes, _SHARES))
        # Camera-trap sets often say what a photo holds, and not where. Such a photo is taken whole.
        elif boxes or all(a.corners for a in own):
            entries.append(Entry(str(image["file_name"]), boxes, size, may_be_sideways))
    return entries


def _is_by_pytorch_wildlife(document: dict[str, Any]) -> bool:
    """Its Timelapse file looks like MegaDetector's, but for null categories or an animal at 0."""
    categories = document.get("detection_categories", {})
    return categories is None or not _is_empty(categories.get("0", "empty"))


def _is_empty(category: object) -> bool:
    return str(category).lower() == "empty"
