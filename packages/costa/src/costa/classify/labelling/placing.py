"""Gives each photo its camera and its event, as the photos come."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..._shared.vision.images import content_digest, date_taken
from ...inputs.image_sets import StoredSet
from .cameras import camera_of
from .events import Events
from .shots import Shot


def placed(
    shots: Iterable[Shot], events: Events, root: Path | None, level: int | None = None
) -> Iterator[Shot]:
    """`root` is the folder of photos, and `level` is as in `camera_of`."""
    for shot in shots:
        first = shot.items[0] if shot.items else None
        camera, group, key, taken = "images", "", "", first.taken if first else ""
        if first and shot.subjects is None:
            key = first.key
        if first and isinstance(first.source, StoredSet):
            camera = str(first.source.path)
            group = first.source.groups[first.row] if first.source.groups else ""
        if shot.source is not None:
            key = key or content_digest(shot.source).hex()
        if shot.path:
            camera = camera_of(shot.path, root, level)
            taken = taken if first else date_taken(shot.path)
        place = (root, camera) if shot.path else None
        event = events.of(shot.name, key, path=shot.path, camera=place, taken=taken, group=group)
        yield shot._replace(key=key, taken=taken, camera=camera, event=event)
