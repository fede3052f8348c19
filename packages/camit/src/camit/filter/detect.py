"""Object detection. A photo's label passes to its chief object; the others start unlabelled."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from PIL import Image
from pydantic import Field

from .._shared.console import progress
from .._shared.errors import InputError
from .._shared.vision.images import Crop, UnreadableImage, read_image
from ..dataset.boxes import KEPT
from ..dataset.catalog import Catalog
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
    columns = {
        **{f"boxes.{name}": "REAL" for name in ("x1", "y1", "x2", "y2", "score")},
        "boxes.kind": "TEXT",
        "photos.vehicles": "INTEGER",  # how many boxes the detector gave
    }
    rules = (
        Drop("photos", "vehicles = 0", "'nothing detected'"),
        Drop("boxes", "origin = 'replaced'", "'replaced by a later detection'"),
        Drop("boxes", "outlined AND origin <> 'imported'", "'replaced by imported boxes'"),
        Threshold("score", "below", "score", "'low score'"),
        # Imported boxes have no score, and are never too small.
        Threshold(
            "iif(score IS NULL, NULL, min(x2 - x1, y2 - y1))", "below", "min_side", "'too small'"
        ),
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
    def pending(self) -> str:
        return f"{KEPT} AND origin = 'main' AND vehicles IS NULL"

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
        store_detections(catalog, job[0].photo, result["size"], chief_first)

    def undo(self, catalog: Catalog) -> None:
        if catalog.one(
            """SELECT 1 FROM replies WHERE role IN ('first', 'second')
            UNION ALL SELECT 1 FROM boxes WHERE judged
            UNION ALL SELECT 1 FROM boxes WHERE accepted IS NOT NULL"""
        ):
            raise InputError(
                "Teachers or raters have labelled these boxes, and new boxes would lose that "
                "work. Import the photos into a new data set to detect them afresh."
            )
        # Each main box is its whole photo again, and unmeasured.
        catalog.execute("UPDATE boxes SET origin = 'replaced' WHERE origin = 'detected'")
        _forget_measures(catalog, "origin = 'main'")
        catalog.execute("DELETE FROM suggestions")
        catalog.execute("UPDATE photos SET vehicles = NULL")


def store_detections(
    catalog: Catalog, photo: int, size: Sequence[int], found: Sequence[Mapping[str, Any]]
) -> None:
    """Each of `found` has corners, ``kind`` and ``score``. The first becomes the main box."""
    catalog.execute(
        "UPDATE photos SET (width, height, vehicles) = (?, ?, ?) WHERE id = ?",
        (*size, len(found), photo),
    )
    rows = [{**detection, "photo": photo} for detection in found]
    if rows:  # what was measured on the whole photo no longer holds
        _forget_measures(catalog, f"origin = 'main' AND photo = {int(photo)}")
    catalog.execute_many(
        """UPDATE boxes SET (x1, y1, x2, y2, kind, score) = (:x1, :y1, :x2, :y2, :kind, :score)
        WHERE photo = :photo AND origin = 'main'""",
        rows[:1],
    )
    catalog.execute_many(
        """INSERT INTO boxes (photo, origin, x1, y1, x2, y2, kind, score)
        VALUES (:photo, 'detected', :x1, :y1, :x2, :y2, :kind, :score)""",
        rows[1:],
    )


def _forget_measures(catalog: Catalog, which: str) -> None:
    """Empty every stage's columns of some boxes, and set their content replies aside."""
    measured = (column.split(".") for stage in catalog.plan.stages for column in stage.columns)
    emptied = ", ".join(f"{name} = NULL" for table, name in measured if table == "boxes")
    catalog.execute(f"UPDATE boxes SET {emptied} WHERE {which}")
    catalog.execute(
        f"""UPDATE replies SET role = 'content of an earlier box'
        WHERE role = 'content' AND box IN (SELECT id FROM boxes WHERE {which})"""
    )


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
