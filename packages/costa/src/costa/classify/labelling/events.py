"""Which photos belong to one event, such as a camera trap's burst."""

import hashlib
from collections.abc import Hashable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ..._shared.errors import choose

RULES = ("time", "folder", "none")
# A camera trap fires about once a second, and rests for some seconds between two bursts.
GAP_SECONDS = 10


class Event(NamedTuple):
    """`number` counts from 1, for the user. `key` is the same in a later run, for the method."""

    number: int
    key: int


class Events:
    """Gives each photo its event, as the photos come.

    Args:
        rule: ``time`` joins photos of one camera that were taken seconds apart, ``folder`` joins
            all of a folder, and ``none`` joins none. Stored embeddings bring their own groups.
    """

    def __init__(self, rule: str = "time") -> None:
        choose(dict.fromkeys(RULES), rule, "rule for events")
        self.rule = rule
        self._found: dict[Hashable, Event] = {}
        self._count = 0

    def of(
        self,
        name: str,
        content: str,
        *,
        path: Path | None,
        camera: Hashable,
        taken: str,
        group: str,
    ) -> Event:
        """The event of a photo, by its `name` and the key of its `content`."""
        # Where else the photo's event may be listed. The first place is the photo's own.
        places: list[Hashable] = [(name, content)]
        if self.rule != "none" and group:
            places = [group]
        elif self.rule == "folder" and path:
            places = [path.absolute().parent]
        elif self.rule == "time" and camera and (second := seconds_of(taken)) is not None:
            offsets = sorted(range(-GAP_SECONDS, GAP_SECONDS + 1), key=abs)
            places = [(camera, second + offset) for offset in offsets]
        event = next((self._found[place] for place in places if place in self._found), None)
        if event is None:
            self._count += 1
            # By content, since another card may come under the same path.
            digest = hashlib.sha256(content.encode()).digest()
            event = Event(self._count, int.from_bytes(digest[:7]))
        self._found[places[0]] = event
        return event


def time_of(taken: str) -> datetime | None:
    """None if there is no time, or only a date."""
    try:
        return datetime.fromisoformat(taken[:19]) if len(taken) >= 19 else None
    except ValueError:
        return None


def seconds_of(taken: str) -> int | None:
    time = time_of(taken)
    return int((time - datetime.min).total_seconds()) if time else None
