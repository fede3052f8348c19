"""One image's answer, and ``labels.csv``."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .._shared.state import atomic_write
from .._shared.tables import csv_line
from ..names import EMPTY_NAME, UNKNOWN_NAME

Box = tuple[int, int, int, int]


class Guess(NamedTuple):
    """A class, and its probability. With costa-plus, these and `unknown_score` sum to 1."""

    name: str
    probability: float


class _Columns(NamedTuple):
    item: str
    label: str
    confidence: float
    unknown_score: float


class Label(_Columns):
    """One image's answer, as in ``labels.csv``. It unpacks as its first four attributes.

    Attributes:
        item: The photo's path, or its position if it has none.
        label: A class's name, or ``unknown``. A fixed camera adds ``empty``, and with boxes,
            ``person`` and ``vehicle``.
        confidence: The probability that the image is of its likeliest class.
        unknown_score: The probability that it is of no class. Other methods than costa-plus give
            a score from 0 to 1.
        guesses: The likeliest classes, best first.
        group: For an unknown, the number of the group of unknowns that it resembles.
        suggestion: The noun that fits that group best, if the encoder reads text.
        taken: When the photo was taken, if it says.
        destination: Where `Classifier.write_folders` put it.
        box: Left, top, right and bottom of the subject that the label is for, in pixels.
        boxes: With a detector or boxes, each subject's own label; empty if there is none.
        event: A number from 1, which the photos of one burst share.
        corrected: Whether the label is the user's own: a correction or a confirmation.
        camera: With fixed cameras, the folder that names the photo's camera.
        category: What the detector took the subject for, and `detector_confidence` how surely.
        previous: The label from an earlier run, if this run's differs and is not the user's.

    Examples:
        >>> item, label, confidence, unknown_score = Label("a.jpg", "fox", 0.9, 0.1)
        >>> label
        'fox'
    """

    guesses: tuple[Guess, ...] = ()
    group: int | None = None
    suggestion: str = ""
    taken: str = ""
    destination: str = ""
    box: Box | None = None
    boxes: "tuple[Label, ...] | None" = None
    event: int | None = None
    corrected: bool = False
    camera: str = ""
    category: str = ""
    detector_confidence: float | None = None
    previous: str = ""
    key: str = ""  # of the content that was judged
    photo: str = ""  # the key of the whole photo
    station: str = ""  # like `camera`, also if cameras are not fixed

    @property
    def closest(self) -> str:
        """The likeliest class, also for an unknown."""
        return self.guesses[0].name if self.guesses else ""

    @property
    def is_empty(self) -> bool:
        """Whether the photo shows no subject, as far as a detector or a fixed camera tells."""
        if self.camera:
            return self.label == EMPTY_NAME
        return self.boxes == () and not self.corrected

    @property
    def probability(self) -> float:
        """The probability that `label` is right."""
        return self.unknown_score if self.label == UNKNOWN_NAME else self.confidence


def content_tag(key: str) -> str:
    """Name an image's content in a table. The letter keeps a spreadsheet from seeing a number."""
    return f"c{key[:12]}" if key else ""


def is_content_tag(text: str) -> bool:
    """A user's own table may have another column called ``content``."""
    return bool(re.fullmatch("c[0-9a-f]{12}", text))


def box_text(box: Box | None) -> str:
    return " ".join(map(str, box or ()))


class Layout(NamedTuple):
    """Which columns a labels file has: so many guesses, and those of boxes and cameras."""

    top: int = 0
    boxed: bool = False
    has_cameras: bool = False

    def header(self) -> bytes:
        names = [*Label._fields, "closest"]
        for rank in range(1, self.top + 1):
            names += [f"guess_{rank}", f"probability_{rank}"]
        names += ["group", "suggestion", "taken", "destination"]
        if self.boxed:
            names += ["box", "boxes", "category", "detector_confidence"]
        if self.has_cameras:
            names.append("camera")
        return _line([*names, "event", "source", "content"])

    def row(self, label: Label) -> bytes:
        cells: list[object] = [*label, label.closest]
        for rank in range(self.top):
            cells += label.guesses[rank] if rank < len(label.guesses) else ("", "")
        cells += [label.group, label.suggestion, label.taken, label.destination]
        if self.boxed:
            cells += [box_text(label.box), None if label.boxes is None else len(label.boxes)]
            cells += [label.category, label.detector_confidence]
        if self.has_cameras:
            cells.append(label.camera)
        source = "user" if label.corrected else "model"
        return _line([*cells, label.event, source, content_tag(label.key)])

    def write(self, labels: Iterable[Label], path: Path) -> None:
        with atomic_write(path) as file:
            file.write(self.header())
            file.writelines(map(self.row, labels))


def boxes_path(labels_path: Path) -> Path:
    """Where each box gets a row of its own."""
    return labels_path.with_name(f"{labels_path.stem}.boxes.csv")


def write_labels(labels: list[Label], path: Path, top: int) -> None:
    """Write a row for each photo, and beside that file, one for each box if there are any."""
    boxed = any(label.boxes is not None for label in labels)
    layout = Layout(top, boxed, has_cameras=any(label.camera for label in labels))
    layout.write(labels, path)
    if layout.boxed and path.suffix:
        layout.write((box for label in labels for box in label.boxes or ()), boxes_path(path))


def _line(cells: Iterable[object]) -> bytes:
    return csv_line(cells).encode(errors="surrogateescape")
