"""Object detection. A photo's label passes to its chief object; the others start unlabelled."""

import warnings
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from PIL import Image
from pydantic import Field

from .._shared.console import progress
from .._shared.errors import InputError
from .._shared.vision.images import Crop, UnreadableImage, read_image
from ..dataset import detections
from ..dataset.catalog import Catalog
from ..dataset.columns import KEPT, Selection
from ..dataset.rules import Drop, Threshold
from ..dataset.settings import Common, Count, Section
from ..stages.running import PhotoStage
from ..stages.work import Job

if TYPE_CHECKING:
    from .._shared.vision.detectors import Detector

LEAST_SCORE = 0.25  # boxes below this are not stored, so no threshold can be lower
# Fixed, so that the choice of the chief object and of occluders does not hang on a threshold.
SURE = 0.6


class DetectSettings(Section):
    model: str = "facebook/detr-resnet-50"
    """Any transformers detector, or yolo11n to yolo11x with the yolo extra."""
    labels: Annotated[list[str], Field(min_length=1)] = ["car", "truck", "bus"]
    """The detector's classes that count."""
    score: Annotated[float, Field(ge=LEAST_SCORE, le=1)] = 0.6
    min_side: Count = 64
    """In pixels."""


def load_detector(settings: DetectSettings, device: str) -> "Detector":
    from .._shared.vision.detectors import Detector

    return Detector(settings.model, settings.labels, least_score=LEAST_SCORE, device=device)


class Detect(PhotoStage):
    name = "detect"
    help = "Find the objects, and drop those that are unsure or small."
    sections = {"detect": DetectSettings}
    paper = {"detect": {"model": "yolo11x", "labels": ["car", "bus", "train", "truck"]}}
    columns = (*detections.CORNERS, detections.KIND, detections.SCORE, detections.FOUND)
    rules = (
        Drop(detections.NOTHING_FOUND, "nothing detected"),
        Drop(detections.REPLACED, "replaced by a later detection"),
        Drop(detections.OUTLINED_BY_IMPORT, "replaced by imported boxes"),
        Threshold(detections.SCORE, "below", "score", "low score"),
        Threshold(detections.SHORT_SIDE, "below", "min_side", "too small"),
    )

    def run(self, catalog: Catalog, *, ray: str | None = None, redo: bool = False) -> None:
        if settings_for(self.settings) != self.settings.detect:
            warnings.warn(
                f"The object is {self.settings.object!r}, but detect.labels still lists vehicles. "
                "Set it in camit.toml.",
                stacklevel=2,
            )
        super().run(catalog, ray=ray, redo=redo)

    @property
    def pending(self) -> Selection:
        return KEPT & detections.NOT_SEARCHED

    @property
    def made_with(self) -> dict[str, Any]:
        return {"model": self.settings.detect.model, "labels": sorted(self.settings.detect.labels)}

    @cached_property
    def detector(self) -> "Detector":
        return load_detector(self.settings.detect, self.device)

    def compute(self, jobs: list[Job], photos: list[Image.Image]) -> list[Any]:
        return [
            {"size": list(photo.size), "found": [detection._asdict() for detection in found]}
            for photo, found in zip(photos, self.detector(photos), strict=True)
        ]

    def record(self, catalog: Catalog, job: Job, result: Any) -> None:
        chief_first = sorted(result["found"], key=_prominence, reverse=True)
        detections.store_detections(catalog, job[0].photo, result["size"], chief_first)

    def undo(self, catalog: Catalog) -> None:
        if detections.has_labelling_work(catalog):
            raise InputError(
                "Teachers or raters have labelled these boxes, and new boxes would lose that "
                "work. Import the photos into a new data set to detect them afresh."
            )
        detections.forget_detections(catalog)


def _prominence(found: dict[str, Any]) -> tuple[float, float]:
    """Sure boxes go by their area, and come before the rest."""
    area = (found["x2"] - found["x1"]) * (found["y2"] - found["y1"])
    return min(found["score"], SURE), area


def find_objects(paths: list[Path], settings: DetectSettings, device: str) -> list[Crop]:
    """The objects in some photos that the stage would keep. Photos with none are named."""
    detector = load_detector(settings, device)
    crops = []
    empty = []
    with progress("Detecting", len(paths)) as advance:
        for path in paths:
            advance(1)
            try:
                (found,) = detector([read_image(path)])
            except UnreadableImage as error:
                warnings.warn(f"{error} Skipped.", stacklevel=2)
                continue
            kept = [
                Crop(path, (d.x1, d.y1, d.x2, d.y2))
                for d in found
                if d.score >= settings.score and min(d.x2 - d.x1, d.y2 - d.y1) >= settings.min_side
            ]
            crops += kept
            if not kept:
                empty.append(path)
    if empty:
        problem = (
            f"No {' or '.join(settings.labels)} of {settings.min_side} pixels or more is in "
            f"{len(empty):,} photo(s), such as {empty[0]}."
        )
        if not crops:
            raise InputError(
                f"{problem} To find something else, set detect.labels in the data set's "
                "camit.toml, and update the model."
            )
        warnings.warn(problem, stacklevel=2)
    return crops


def settings_for(settings: Common) -> DetectSettings:
    """The detector's default classes are for cars. For another object, it is that object."""
    own: DetectSettings = settings.detect
    if settings.object != "car" and own.labels == DetectSettings().labels:
        return own.model_copy(update={"labels": [settings.object]})
    return own
