"""Vehicle detection. A photo's label passes to its chief vehicle; the others start unlabelled."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from PIL import Image

from ..catalog import Catalog
from .stage import Job, Stage

if TYPE_CHECKING:
    from .detectors import Detector

# Fixed, so that the choice of the chief vehicle and of occluders does not hang on a threshold.
SURE = 0.6


class Detect(Stage):
    name = "detect"
    pending = "origin = 'main' AND vehicles IS NULL"
    undo = (
        "UPDATE boxes SET origin = 'replaced' WHERE origin = 'detected'",
        "UPDATE boxes SET (x1, y1, x2, y2, kind, score, content, content_kind, occlusion) = "
        "(NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL) WHERE origin = 'main'",
        "UPDATE replies SET role = 'content of an earlier box' WHERE role = 'content'"
        " AND box IN (SELECT id FROM boxes WHERE origin = 'main')",
        "UPDATE photos SET vehicles = NULL",
    )

    @property
    def made_with(self) -> dict[str, Any]:
        return {"model": self.settings.detect.model, "labels": sorted(self.settings.detect.labels)}

    @cached_property
    def detector(self) -> "Detector":
        from .detectors import Detector

        return Detector(self.settings.detect, self.device)

    def compute(self, jobs: list[Job], photos: list[Image.Image]) -> list[Any]:
        return [
            (photo.size, list(map(tuple, found)))
            for photo, found in zip(photos, self.detector(photos), strict=True)
        ]

    def record(self, catalog: Catalog, job: Job, result: Any) -> None:
        (size, found), main = result, job[0]
        catalog.execute(
            "UPDATE photos SET (width, height, vehicles) = (?, ?, ?) WHERE id = ?",
            (*size, len(found), main.photo),
        )
        if not found:
            return
        chief, *others = sorted(
            found, key=lambda d: (-min(d[5], SURE), -(d[2] - d[0]) * (d[3] - d[1]))
        )
        # What was measured on the whole photo no longer holds.
        catalog.execute(
            "UPDATE boxes SET (x1, y1, x2, y2, kind, score, occlusion) = (?, ?, ?, ?, ?, ?, NULL) "
            "WHERE id = ?",
            (*chief, main.id),
        )
        catalog.database.executemany(
            "INSERT INTO boxes (photo, origin, x1, y1, x2, y2, kind, score) "
            "VALUES (?, 'detected', ?, ?, ?, ?, ?, ?)",
            [(main.photo, *other) for other in others],
        )
