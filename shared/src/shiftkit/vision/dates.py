"""When a photo was taken: from its EXIF, or from the sidecar that Google Takeout puts beside it."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

from PIL import ExifTags, Image

# What a camera writes when its clock was never set.
_UNSET = ("0000", "0001", "1970", "1969-12-31", "1980-01-01", "1904-01-01")
# Takeout cuts a sidecar's name to this many characters before ".json".
_TAKEOUT_LENGTH = 46


def exif_date(image: Image.Image) -> str:
    """As ``2019-05-31 14:03:00``, or an empty string."""
    if image.format == "PNG" and "exif" not in image.info:  # Pillow would decode it to look
        return ""
    exif = image.getexif().get_ifd(ExifTags.IFD.Exif)
    # Not the plain DateTime, which is when the file was last edited.
    for tag in (ExifTags.Base.DateTimeOriginal, ExifTags.Base.DateTimeDigitized):
        text = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", str(exif.get(tag, "")).strip("\0 "))
        if re.match(r"\d{4}", text) and not text.startswith(_UNSET):
            return text
    return ""


def takeout_date(photo: Path) -> str:
    """In UTC, or an empty string."""
    for sidecar in _sidecars(photo):
        try:
            seconds = int(json.loads(sidecar.read_bytes())["photoTakenTime"]["timestamp"])
            text = datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S")
        except (OSError, ValueError, KeyError, TypeError, OverflowError):  # none, or not Takeout's
            continue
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
