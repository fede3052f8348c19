"""What a package gives the review page."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from PIL import Image, ImageDraw

from .log import Entry, standing

PAGE = 24  # cards
DISPUTE = "dispute"  # the queue in which a verdict is a ruling
_CARD_SIDE = 480
_WHOLE_SIDE = 1600
_SURROUNDINGS = 0.12  # of a box's side, shown around it


@dataclass
class Queue:
    """Cards in some order.

    Attributes:
        key: Names it in requests and in the log.
        tab: Its button. Queues that share one are chosen from a menu, by their `title`.
        task: What the rater is to do there.
        left: How many of its `size` cards still want this rater's word.
        keeps_done: Whether a card stays once it is done. Otherwise it leaves the queue.
        can_pass: Whether "The rest are right" applies.
        label: The class whose cards these are, which can then be renamed.
    """

    key: str
    tab: str
    task: str
    title: str = ""
    size: int = 0
    left: int = 0
    keeps_done: bool = False
    can_pass: bool = True
    label: str = ""


@dataclass
class Overview:
    """What the page shows around its cards. It opens on the first queue that has some left.

    Attributes:
        classes: What a card may be called.
        others: The labels that are no class, such as ``unknown``.
        status: A line about the model. While that is `busy`, the page asks again.
        action: The title of a button that calls `Source.act`.
    """

    name: str
    queues: list[Queue]
    classes: list[str]
    others: list[str]
    status: str = ""
    busy: bool = False
    action: str = ""


@dataclass
class Part:
    """One subject of a card: a crop, a frame or a box.

    Attributes:
        label: What it is called on the page.
        shown: The label that it came with, for the log.
        own: The rater's standing entry on it.
        follows: Whether a new label for the card is for this part too.
    """

    id: str
    label: str
    shown: str
    own: Entry | None = None
    follows: bool = True
    caption: str = ""


class Line(NamedTuple):
    """A line under a card, such as a model's vote. One that `differs` from the label stands out."""

    who: str
    says: str
    figure: str = ""
    differs: bool = False


@dataclass
class Card:
    """`parts` has the clearest first. Each of `choices` is a button that gives that label."""

    parts: list[Part]
    figure: str = ""
    title: str = ""
    lines: list[Line] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)


def raters_words(entries: Sequence[Entry]) -> tuple[list[Line], list[str]]:
    """For a disputed card: each rater's word, and the classes that they name."""
    words = standing(entries).values()
    lines = [Line(e.rater, e.label or "wrong", "passed" if e.kind == "pass" else "") for e in words]
    return lines, list(dict.fromkeys(entry.label for entry in words if entry.label))


def framed(photo: Image.Image, box: Sequence[float] | None, *, whole: bool) -> Image.Image:
    """The photo with its box drawn; unless `whole`, only the box and a little around it."""
    if box:
        x1, y1, x2, y2 = box
        side = max(photo.size) if whole else max(x2 - x1, y2 - y1)
        photo = photo.copy()  # the decoded photo may be shared with its other boxes
        ImageDraw.Draw(photo).rectangle(
            tuple(box), outline="#00d084", width=max(1, int(side / 250))
        )
        room = side if whole else _SURROUNDINGS * side
        left, top = max(x1 - room, 0), max(y1 - room, 0)
        right, bottom = min(x2 + room, photo.width), min(y2 + room, photo.height)
        if right - left >= 1 and bottom - top >= 1:
            photo = photo.crop((left, top, right, bottom))
    longest = _WHOLE_SIDE if whole else _CARD_SIDE
    photo.thumbnail((longest, longest))
    return photo


class Source(ABC):
    """The cards of one data set or state, and its log. Only `picture` is called by many at once.

    A method refuses what the user asks by raising `InputError`.

    Attributes:
        identity: Differs between any two that might be served on one port.
        default_rater: Who gives the verdicts until the user changes it. If empty, the page asks.
        can_flag: Whether a card can be called wrong with no other label.
        for_all_parts: Labels that, given to a card, are for each of its parts.
    """

    identity: str
    default_rater = ""
    can_flag = False
    for_all_parts: Sequence[str] = ()

    @abstractmethod
    def overview(self, rater: str) -> Overview: ...

    @abstractmethod
    def cards(self, rater: str, queue: str, start: int) -> list[Card]:
        """A `PAGE` of cards, from the `start`-th on."""

    @abstractmethod
    def picture(self, subject: str, *, whole: bool) -> Image.Image: ...

    @abstractmethod
    def length(self) -> int:
        """How many entries the log has."""

    @abstractmethod
    def since(self, length: int) -> list[Entry]:
        """The entries that came after the log had that length."""

    @abstractmethod
    def last_step(self, rater: str) -> list[Entry]:
        """The entries of the rater's latest step that has not been undone."""

    @abstractmethod
    def append(self, entries: Sequence[Entry]) -> None:
        """Store all or none, on disk before it returns."""

    @abstractmethod
    def rename(self, old: str, new: str) -> None:
        """Rename a class, or merge it into another."""

    def act(self) -> str:
        """Do the overview's `action`, and say what was done."""
        return ""
