"""Boxes that a detector found. The chief object of a photo takes over its main box."""

from collections.abc import Mapping, Sequence
from typing import Any

from .catalog import Catalog
from .columns import Column, Selection

CORNERS = tuple(Column("boxes", name) for name in ("x1", "y1", "x2", "y2"))
KIND = Column("boxes", "kind", str)
SCORE = Column("boxes", "score")
FOUND = Column("photos", "vehicles", int)  # how many boxes the detector gave
# Computed, not stored. Imported boxes have no score, and are never too small.
SHORT_SIDE = Column("boxes", "iif(score IS NULL, NULL, min(x2 - x1, y2 - y1))")

NOT_SEARCHED = Selection("boxes", "origin = 'main' AND vehicles IS NULL")
NOTHING_FOUND = Selection("photos", "vehicles = 0")
REPLACED = Selection("boxes", "origin = 'replaced'")
OUTLINED_BY_IMPORT = Selection("boxes", "outlined AND origin <> 'imported'")
# Kept or not, these are the objects that are in the photo.
IN_THE_PHOTO = Selection("boxes", "iif(outlined, origin = 'imported', origin <> 'replaced')")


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


def forget_detections(catalog: Catalog) -> None:
    """Set the detected boxes aside. Each main box is its whole photo again, and unmeasured."""
    catalog.execute("UPDATE boxes SET origin = 'replaced' WHERE origin = 'detected'")
    _forget_measures(catalog, "origin = 'main'")
    catalog.execute("DELETE FROM suggestions")
    catalog.clear(FOUND)


def _forget_measures(catalog: Catalog, which: str) -> None:
    """Empty every stage's columns of some boxes, and set their content replies aside."""
    measured = [c for stage in catalog.plan.stages for c in stage.columns if c.table == "boxes"]
    emptied = ", ".join(f"{column.name} = NULL" for column in measured)
    catalog.execute(f"UPDATE boxes SET {emptied} WHERE {which}")
    catalog.execute(
        f"""UPDATE replies SET role = 'content of an earlier box'
        WHERE role = 'content' AND box IN (SELECT id FROM boxes WHERE {which})"""
    )


def has_labelling_work(catalog: Catalog) -> bool:
    """Whether teachers or raters have worked on the boxes."""
    return bool(
        catalog.one("SELECT 1 FROM replies WHERE role IN ('first', 'second')")
        or catalog.one("SELECT 1 FROM verdicts")
        or catalog.one("SELECT 1 FROM boxes WHERE accepted IS NOT NULL")
    )
