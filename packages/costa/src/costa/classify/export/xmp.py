"""Writes labels as keywords in XMP sidecars. A photo is never touched.

digiKam and darktable read ``photo.jpg.xmp``. Lightroom reads only ``photo.xmp``, and only beside a
RAW file, so that one is written too where it or such a file exists. Each sidecar notes which
keywords are ours, so that a later run replaces those and keeps all else.
"""

import errno
import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path

from ..._shared.outputs import is_read_only
from ..._shared.state import atomic_write
from ..._shared.vision.images import RAW_SUFFIXES
from ...names import UNKNOWN_NAME
from ..labels import Label
from .xmp_packet import NOT_IN_XML, Packet

# Our tags go under this parent. That keeps them apart from the user's, and camtrapR needs one.
PARENT = "costa"
_FLAT = "dc:subject"
# The lists of nested tags, each with its separator. A program that finds one ignores `_FLAT`.
_NESTED = {"lr:hierarchicalSubject": "|", "digiKam:TagsList": "/"}
# What we added to the flat list, and to the nested ones.
_OUR_FLAT, _OUR_NESTED = "costa:addedSubjects", "costa:addedTags"
_OURS_IN_OLDER_SIDECARS = "costa:keywords"


def write_sidecars(labels: Iterable[Label]) -> int:
    """Give each photo its keywords, and return how many sidecars hold them.

    A sidecar that is not XMP, or cannot be written, is named and left as it is.
    """
    written = 0
    for label in labels:
        photo = Path(label.item)
        for path in sidecars(photo):
            try:
                tag(path, keywords(label), photo)
                written += 1
            except ValueError as error:
                warnings.warn(f"{path} is left as it is: {error}.", stacklevel=3)
            except OSError as error:
                if error.errno not in (errno.ENAMETOOLONG, errno.EACCES):
                    raise
                warnings.warn(f"{path} is not written: {error.strerror}.", stacklevel=3)
    return written


def keywords(label: Label) -> list[str]:
    """The label, and the class of each other subject in the photo."""
    others = (box.label for box in label.boxes or () if box.label != UNKNOWN_NAME)
    return list(dict.fromkeys(NOT_IN_XML.sub("", name) for name in (label.label, *others)))


def sidecars(photo: Path) -> list[Path]:
    """A sidecar that exists keeps its spelling, ``.xmp`` or ``.XMP``."""

    def existing(stem: str, suffixes: Iterable[str]) -> Path | None:
        paths = (photo.with_name(stem + case) for s in suffixes for case in (s, s.upper()))
        return next(filter(os.path.exists, paths), None)

    found = [existing(photo.name, [".xmp"]) or photo.with_name(f"{photo.name}.xmp")]
    if lightroom := existing(photo.stem, [".xmp"]):
        found.append(lightroom)
    elif existing(photo.stem, RAW_SUFFIXES):
        found.append(photo.with_suffix(".xmp"))
    return found


def tag(path: Path, names: list[str], photo: Path | None = None) -> None:
    """Make `names` our keywords in one sidecar. A new one starts from what `photo` holds."""
    if path.is_symlink() and path.resolve().suffix.lower() != ".xmp":
        raise ValueError("it is a link to another kind of file")
    before = path.read_bytes() if path.exists() else b""
    if before and is_read_only(path):
        raise ValueError("it is read-only")
    # digiKam and darktable prefer a sidecar to the photo, so a blank one would hide its keywords.
    packet = Packet.from_photo(photo) if photo and not before.strip() else Packet(before)
    _remove_ours(packet)
    _add_ours(packet, names)
    if (after := packet.to_bytes()) != before:
        with atomic_write(path) as file:
            file.write(after)


def _remove_ours(packet: Packet) -> None:
    """A flat keyword stays if one of the user's own nested tags has the same word."""
    older, ours = packet.pop(_OURS_IN_OLDER_SIDECARS), packet.pop(_OUR_NESTED)
    for name, separator in _NESTED.items():
        packet.update(name, add=[], remove=older + [PARENT + separator + leaf for leaf in ours])
    theirs = {word for levels in _nested_tags(packet) for word in levels}
    flat = older + packet.pop(_OUR_FLAT)
    packet.update(_FLAT, add=[], remove=[word for word in flat if word not in theirs])


def _add_ours(packet: Packet, names: list[str]) -> None:
    flat, nested = packet.values(_FLAT), _nested_tags(packet)
    in_nested = {word for levels in nested for word in levels}
    theirs = nested + [[word] for word in flat if word not in in_nested]
    leaves = [re.sub("[|/]", "_", name) for name in names]
    for name, separator in _NESTED.items():
        # A list that we start must hold the user's tags too.
        tags = ([] if packet.has(name) else theirs) + [[PARENT, leaf] for leaf in leaves]
        packet.update(name, add=[separator.join(levels) for levels in tags])
    packet.update(_FLAT, add=names)
    packet.update(_OUR_FLAT, add=[name for name in names if name not in flat])
    packet.update(_OUR_NESTED, add=[leaf for leaf in leaves if [PARENT, leaf] not in nested])


def _nested_tags(packet: Packet) -> list[list[str]]:
    return [t.split(separator) for name, separator in _NESTED.items() for t in packet.values(name)]
