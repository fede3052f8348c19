"""What the page shows of one box: its card and its picture."""

from typing import Any

from PIL import Image, ImageDraw

from ..annotate.votes import votes_on
from ..dataset import reviewing, verdicts
from ..dataset.boxes import Box
from ..dataset.catalog import Catalog
from ..dataset.pixels import open_photo
from ..dataset.verdicts import AUDITS, DISPUTE, Verdict

_CARD_SIDE = 480
_WHOLE_SIDE = 1600
_SURROUNDINGS = 0.12  # of the box's side, shown around it


def card(
    catalog: Catalog, box: int, rater: str, queue: str | None, cell: str = ""
) -> dict[str, Any]:
    """An audit's card holds no model's view, and only a dispute's shows other raters.

    `cell` is the class whose page the card is on. Raters may have relabelled the crop to it.
    """
    found = reviewing.card(catalog, box)
    blind = queue in AUDITS
    standing = verdicts.standing(catalog, box)
    if queue == DISPUTE:
        own = verdicts.ruling_on(catalog, box)
        others = [{"rater": name, **_fields(verdict)} for name, verdict in standing.items()]
    else:
        own = standing.get(rater)
        others = []
    votes = [
        {"role": role, "model": vote.model, "label": vote.label, "confidence": vote.confidence}
        for role, vote in votes_on(catalog, box).items()
    ]
    suggested = bool(found.shown) and not found.labelled
    return {
        "id": box,
        "label": found.shown,
        "relabelled": cell if queue == "cell" and cell not in ("", found.shown) else None,
        "year": found.year,
        "title": found.title,
        "suggested": suggested,
        "confidence": found.confidence if suggested and not blind else None,
        "votes": [] if blind else votes,
        "raters": others,
        "verdict": own and _fields(own),
        "version": verdicts.version_of(catalog, box, None if queue == DISPUTE else rater),
    }


def _fields(verdict: Verdict) -> dict[str, Any]:
    names = ("correct", "correction", "queue", "deliberate")
    return {name: getattr(verdict, name) for name in names}


def picture(box: Box, *, whole: bool) -> Image.Image:
    """The photo with its box drawn; unless `whole`, only the box and a little around it."""
    image = open_photo(box)
    if box.crop.corners:
        x1, y1, x2, y2 = box.crop.corners
        side = max(image.size) if whole else max(x2 - x1, y2 - y1)
        line = max(1, round(side / 250))
        ImageDraw.Draw(image).rectangle(box.crop.corners, outline="#00d084", width=line)
        room = side if whole else _SURROUNDINGS * side
        left, top = max(x1 - room, 0), max(y1 - room, 0)
        right, bottom = min(x2 + room, image.width), min(y2 + room, image.height)
        if right - left >= 1 and bottom - top >= 1:
            image = image.crop((left, top, right, bottom))
    longest = _WHOLE_SIDE if whole else _CARD_SIDE
    image.thumbnail((longest, longest))
    return image
