"""Embeds the subjects of each photo, labels them, and gives the photo the best of their labels."""

import copy
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, tee
from pathlib import Path
from typing import Any, NamedTuple

from ..._shared.vision.images import ImageSource, UnreadableImage
from ...inputs.encoders import Encoders
from ...inputs.items import Item, as_source, is_file, name_of, photo_items
from ...names import EMPTY_NAME, UNKNOWN_NAME
from ..detection.subjects import Finder, Subject, cropped
from ..labels import Label
from .events import Event
from .labeller import Labeller

# The confidence in ``empty``. A detector's silence and the same pixels are both wrong at times.
SURELY_EMPTY = 0.95


class Shot(NamedTuple):
    """One photo.

    Attributes:
        items: Its embedded subjects, or the embedded photo if it is taken whole.
        subjects: None if it is taken whole.
        key: The digest of its content. `placed` sets this, and its time, camera and event.
        may_be_empty: Whether to find no subject in it shows that it is empty.
    """

    name: str
    items: list[Item]
    subjects: list[Subject] | None = None
    source: ImageSource | None = None
    key: str = ""
    taken: str = ""
    camera: str = ""
    event: Event = Event(0, 0)
    may_be_empty: bool = False

    @property
    def path(self) -> Path | None:
        return Path(self.source) if is_file(self.source) else None


def whole_shots(results: Iterable[Item | UnreadableImage]) -> Iterator[Shot | UnreadableImage]:
    for result in results:
        if isinstance(result, UnreadableImage):
            yield result
        else:
            yield Shot(result.name, [result], source=result.image)


def photo_shots(
    encoders: Encoders, images: Iterable[Any], finder: Finder | None
) -> Iterator[Shot | UnreadableImage]:
    """Embed each photo's subjects, in order."""
    if finder is None:
        yield from whole_shots(photo_items(encoders, images))
        return
    # A photo's boxes are cut right after they are found, while the photo is still decoded.
    found, to_embed = tee(_find_subjects(images, finder))
    results = photo_items(encoders, (crop for _, crops in to_embed for crop in crops))
    for shot, crops in found:
        own = list(islice(results, len(crops)))
        errors = [result for result in (shot, *own) if isinstance(result, UnreadableImage)]
        if errors:
            yield errors[0]
        elif isinstance(shot, Shot):
            items = [item._replace(name=shot.name) for item in own if isinstance(item, Item)]
            yield shot._replace(items=items)


def _find_subjects(
    images: Iterable[Any], finder: Finder
) -> Iterator[tuple[Shot | UnreadableImage, list[ImageSource]]]:
    """Yield each photo, with the images to embed for it."""
    for position, source in enumerate(map(as_source, images)):
        try:
            subjects = finder(source)
            crops = [source] if subjects is None else [cropped(source, s.box) for s in subjects]
            yield Shot(name_of(source, position), [], subjects, source), crops
        except UnreadableImage as error:
            yield error, []


def label_shots(
    labeller: Labeller, shots: Sequence[Shot], *, again: bool, top: int
) -> Iterator[tuple[Item | None, Label]]:
    """Yield each photo's label with the item that it is for; None where no subject was found."""
    items = [item._replace(event=shot.event.key) for shot in shots for item in shot.items]
    answers = deque(labeller.label(items, again=again, top=top))
    for shot in shots:
        own = [answers.popleft() for _ in shot.items]
        for _, label in own:
            _place(label, shot, labeller)
        yield own[0] if shot.subjects is None else _label_photo(labeller, shot, own)


def _place(label: Label, shot: Shot, labeller: Labeller) -> Label:
    label.event, label.photo, label.taken = shot.event.number, shot.key, shot.taken
    label.station = shot.camera
    label.camera = shot.camera if labeller.knowledge.fixed_camera else ""
    return label


def _label_photo(
    labeller: Labeller, shot: Shot, own: list[tuple[Item, Label]]
) -> tuple[Any, Label]:
    """Return the item and the label that stand for a photo in which subjects were looked for."""
    if not own:
        return None, _label_without_subject(labeller, shot)
    for (_, label), subject in zip(own, shot.subjects or (), strict=True):
        label.box, label.category, label.detector_confidence = subject
    item, best = min(own, key=lambda pair: _precedence(pair[1]))
    label = copy.copy(best)
    if shot.key in labeller.knowledge.examples:
        label = _label_without_subject(labeller, shot)
    label.boxes = tuple(label for _, label in own)
    return item, label


def _precedence(label: Label) -> tuple[bool, bool, bool, float]:
    """The user's labels come first, then known subjects, the surest first. A false box is last."""
    return label.is_empty, not label.corrected, label.label == UNKNOWN_NAME, label.unknown_score


def _label_without_subject(labeller: Labeller, shot: Shot) -> Label:
    """Return what the user said of the whole photo, or else that it shows nothing."""
    checked = labeller.knowledge.examples.get(shot.key)
    if checked:
        label = Label(shot.name, checked.name, 1.0, float(checked.name == UNKNOWN_NAME))
    elif shot.may_be_empty:
        label = Label(shot.name, EMPTY_NAME, SURELY_EMPTY, 0.0)
    else:
        label = Label(shot.name, UNKNOWN_NAME, 0.0, 1.0)
    label.key = shot.key
    label.boxes = ()
    label.corrected = checked is not None
    return _place(label, shot, labeller)
