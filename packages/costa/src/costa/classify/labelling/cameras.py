"""Finds each photo's camera, and sets aside a fixed camera's empty frames, people and vehicles."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..._shared.errors import InputError
from ..._shared.vision.images import read_image
from ...inputs.items import Item
from ...inputs.tasks import Example
from ...maths import unit
from ...methods.plus.method import names_of
from ...names import EMPTY_NAME, PERSON_NAME, VEHICLE_NAME
from ...task import Task
from .backgrounds import Backgrounds, Frames, presence
from .events import seconds_of
from .labeller import Labeller, check_width
from .shots import SURELY_EMPTY, Shot

# All pairs of a camera's frames are compared, so a longer card is taken in parts.
MOST_FRAMES = 4096
# The categories of MegaDetector, COCO and camera-trap data sets that are no animal.
_NOT_ANIMALS = {
    **dict.fromkeys(["person", "human"], PERSON_NAME),
    **dict.fromkeys(["vehicle", "car", "truck", "bus", "motorcycle", "bicycle"], VEHICLE_NAME),
}
# What a camera or a card reader adds to a path: DCIM, 100RECNX, 2024-05-01, 01.05.2024 or 2024/05.
_YEAR, _MONTH, _DAY = r"(19|20)\d\d", "(0[1-9]|1[0-2])", r"[0-3]\d"
_NO_CAMERA = re.compile(
    rf"/((?i:DCIM)(/[1-9]\d\d\w*)?|[1-9]\d\d[A-Z_][A-Z\d_]{{4}}|{_DAY}[-_.]{_DAY}[-_.]{_YEAR}"
    rf"|{_YEAR}([-_.]?{_MONTH}[-_.]?{_DAY}|[-_./]{_MONTH}(/{_DAY})?))(?=/)"
)


def camera_of(photo: Path, root: Path | None, level: int | None = None) -> str:
    """The folders below `root` that name a photo's camera, or else the name of `root` itself.

    Args:
        level: How many folders that is. By default it is all but those of cards and days.

    Examples:
        >>> camera_of(Path("cards/north/CAM01/DCIM/100RECNX/1.JPG"), Path("cards"))
        'north/CAM01'
    """
    if root and photo.absolute().is_relative_to(root.absolute()):
        folders = photo.absolute().parent.relative_to(root.absolute()).parts
    else:
        folders, root = photo.parent.parts, None
    above = (root or Path()).resolve().parts[1:]
    if level is not None:
        return "/".join(folders[:level] or above[-1:])
    own, outer = (_NO_CAMERA.sub("", f"/{'/'.join(p)}/").strip("/") for p in (folders, above))
    return own or outer.rpartition("/")[2]


class Cameras:
    """The frames of fixed cameras. Their pixels are compared once, however often checks come."""

    def __init__(self, labeller: Labeller, shots: Sequence[Shot]) -> None:
        task = labeller.ready()
        doubtful = {shot.event for shot in shots if shot.subjects is None}
        self._shots = [_settle_boxes(shot, shot.event in doubtful) for shot in shots]
        whole = defaultdict(list)
        for position, shot in enumerate(shots):
            if shot.subjects is None:
                whole[shot.camera].append(position)
        self._parts = [
            (part, Backgrounds(_frames([shots[i] for i in part], task)))
            for positions in whole.values()
            for part in np.array_split(positions, -(-len(positions) // MOST_FRAMES))
        ]

    def settled(self, labeller: Labeller) -> list[Shot]:
        """Return the shots in order, with what their cameras and the user's checks settle."""
        shots, examples = list(self._shots), labeller.knowledge.examples
        here = {item.key for shot in shots for item in shot.items}
        shown = [e for key, e in examples.items() if e.name == EMPTY_NAME and key not in here]
        for part, backgrounds in self._parts:
            items, frames = [shots[i].items[0] for i in part], backgrounds.frames
            told = np.array([examples[i.key].name if i.key in examples else "" for i in items])
            elsewhere = _joined(shown, labeller.ready()) if shown else frames.x[:0]
            empty = backgrounds.evident | backgrounds.like_checked(told == EMPTY_NAME, elsewhere)
            # Where the user has seen a subject, a still frame of that event may hide it too.
            empty &= ~np.isin(
                frames.events, frames.events[empty & ~np.isin(told, ["", EMPTY_NAME])]
            )
            chances = np.ones(len(items)) if frames.fits is None else presence(frames.fits)
            for i, item, is_empty, p in zip(
                part, items, empty | (told == EMPTY_NAME), chances.tolist(), strict=True
            ):
                settled = (EMPTY_NAME, SURELY_EMPTY) if is_empty else None
                shots[i] = shots[i]._replace(items=[item._replace(settled=settled, presence=p)])
        return shots


def _settle_boxes(shot: Shot, has_faint_frame: bool) -> Shot:
    items = list(shot.items)
    for i, subject in enumerate(shot.subjects or ()):
        if name := _NOT_ANIMALS.get(subject.category.casefold()):
            items[i] = items[i]._replace(settled=(name, subject.confidence or 1.0))
    return shot._replace(items=items, may_be_empty=not has_faint_frame)


def _frames(shots: list[Shot], task: Task) -> Frames:
    items, names = [shot.items[0] for shot in shots], names_of(task)
    first = unit(np.stack([item.embedding for item in items]))
    check_width(first, task)
    sources = [shot.source for shot in shots if shot.source is not None]
    return Frames(
        x=_joined(items, task),
        fits=names.fits(first) if names else None,
        events=np.array([shot.event.number for shot in shots]),
        seconds=np.array([seconds_of(item.taken) for item in items], float),
        photo=(lambda i: read_image(sources[i], min_side=192)) if sources else None,
    )


def _joined(images: Sequence[Item] | Sequence[Example], task: Task) -> np.ndarray:
    """Return a unit vector for each image, in which its views count the same."""
    views = [[image.embedding for image in images]]
    second = [image.appearance for image in images if image.appearance is not None]
    if task.appearance_width:
        if len(second) < len(images):
            raise InputError("These images lack the second view that the state was learned with.")
        views.append(second)
    return unit(np.hstack([unit(np.stack(view).astype(np.float32)) for view in views]))
