"""When a photo was taken: from an XMP sidecar, its own metadata, or Google Takeout's sidecar."""

import json
import re
import struct
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from PIL import ExifTags, Image

# What a camera writes when its clock was never set.
_UNSET = ("0000", "0001", "1970", "1969-12-31", "1980-01-01", "1904-01-01")
# Takeout cuts a sidecar's name to this many characters before ".json".
_TAKEOUT_LENGTH = 46
# Where Reconyx's trail cameras keep the time in their maker note, by how the note starts: an
# offset, a layout, and the places of year, month, day, hour, minute and second. As in ExifTool.
_RECONYX = {
    b"\x01\xf1": (0x16, "<6H", (5, 3, 4, 2, 1, 0)),
    b"RECONYXUF\0": (0x3B, "<5BH", (5, 4, 3, 2, 1, 0)),
    b"RECONYXH2\0": (0x3E, "<6H", (5, 4, 3, 2, 1, 0)),
}
# Not xmp:CreateDate, which some editors set when they save.
_XMP_DATE = re.compile(
    rb"(?:exif:DateTimeOriginal|photoshop:DateCreated)(?:\s*=\s*[\"']|>)\s*"
    rb"(\d{4}(?:-\d\d){0,2})(?:T(\d\d:\d\d(?::\d\d)?))?"
)


def embedded_date(image: Image.Image) -> str:
    """As ``2019-05-31 14:03:00``, or an empty string. It is EXIF's, a maker note's, or XMP's."""
    return exif_date(image) or _xmp_date(image.info.get("xmp") or b"")


def sidecar_date(photo: Path) -> str:
    """Photo managers write a corrected date to ``a.jpg.xmp`` or ``a.xmp``, and leave the photo."""
    for name in (f"{stem}.{end}" for stem in (photo.name, photo.stem) for end in ("xmp", "XMP")):
        with suppress(OSError):
            if (path := photo.with_name(name)).is_file() and (date := _xmp_date(path.read_bytes())):
                return date
    return ""


def _xmp_date(packet: bytes) -> str:
    dates = _XMP_DATE.finditer(packet) if isinstance(packet, bytes) else ()
    found = min(dates, key=lambda date: date[0][:4], default=None)  # exif: before photoshop:
    text = b" ".join(filter(None, found.groups())).decode() if found else ""
    return "" if text.startswith(_UNSET) else text


def _reconyx_date(note: object) -> str:
    for start, (offset, layout, order) in _RECONYX.items():
        if isinstance(note, bytes) and note.startswith(start):
            with suppress(struct.error, ValueError):
                fields = struct.unpack_from(layout, note, offset)
                text = str(datetime(*(fields[i] for i in order)))
                return "" if text.startswith(_UNSET) else text
    return ""


def exif_date(image: Image.Image) -> str:
    if image.format == "PNG" and "exif" not in image.info:  # Pillow would decode it to look
        return ""
    exif = image.getexif().get_ifd(ExifTags.IFD.Exif)
    # Not the plain DateTime, which is when the file was last edited.
    for tag in (ExifTags.Base.DateTimeOriginal, ExifTags.Base.DateTimeDigitized):
        text = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", str(exif.get(tag, "")).strip("\0 "))
        if re.match(r"\d{4}", text) and not text.startswith(_UNSET):
            return text
    return _reconyx_date(exif.get(ExifTags.Base.MakerNote))


def takeout_date(photo: Path) -> str:
    """In UTC, or an empty string."""
    for sidecar in _sidecars(photo):
        try:
            seconds = int(json.loads(sidecar.read_bytes())["photoTakenTime"]["timestamp"])
            text = datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S")
        except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError):
            continue  # there is none, or it is not Takeout's
        if not text.startswith(_UNSET):
            return text
    return ""


def _sidecars(photo: Path) -> list[Path]:
    """``a(1).jpg`` has ``a.jpg(1).json``, and ``a-edited.jpg`` shares its original's."""
    stem, number = photo.stem.removesuffix("-edited"), ""
    if numbered := re.fullmatch(r"(.*)(\(\d+\))", stem):
        stem, number = numbered.groups()
    names = [
        f"{base[:_TAKEOUT_LENGTH]}{count}.json"
        for name, count in ((photo.name, ""), (stem + photo.suffix, number))
        for base in (f"{name}.supplemental-metadata", name)
    ]
    return [photo.with_name(name) for name in dict.fromkeys(names)]
