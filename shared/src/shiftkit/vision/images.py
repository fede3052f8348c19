"""Finds image files and decodes them as a person would see them."""

import hashlib
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ..errors import InputError

register_heif_opener()

ImageSource = str | os.PathLike[str] | Image.Image
Corners = tuple[float, float, float, float]  # left, top, right and bottom, in pixels

SUFFIXES = frozenset({
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png",
    ".ppm", ".tif", ".tiff", ".webp",
})  # fmt: skip
MAX_FILE_BYTES = 512 * 2**20
# A fixed list, because Pillow hands some formats (EPS) to outside programs.
_FORMATS = [
    name
    for name in ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "GIF", "BMP", "TIFF", "PPM")
    if name in Image.registered_extensions().values()
]


@dataclass(frozen=True, slots=True)
class Crop(os.PathLike[str]):
    """A part of an image file, or all of it. It serves wherever an image's path does.

    `size` is that of the rendition that the corners were measured in; a file of another size is
    scaled to it.
    """

    path: Path
    corners: Corners | None = None
    size: tuple[int, int] | None = None

    def __fspath__(self) -> str:
        return str(self.path)


class UnreadableImage(InputError):
    """One image cannot be used. Long runs record it and go on."""

    def __init__(self, source: ImageSource, reason: str) -> None:
        self.item = "an image" if isinstance(source, Image.Image) else os.fspath(source)
        self.reason = reason
        super().__init__(f"Cannot read {self.item}: {reason}.")


def is_hidden(name: str) -> bool:
    """Dot files, and the folders that macOS archives and Synology drives add."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def find_images(folder: Path) -> tuple[list[Path], list[UnreadableImage]]:
    """Return the images below `folder` in natural order, and what was passed over."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    images: list[Path] = []
    skipped: list[UnreadableImage] = []
    visited: set[Path] = set()

    def visit(path: Path) -> None:
        if path != folder and is_hidden(path.name):
            skipped.append(UnreadableImage(path, "hidden"))
        elif path.is_dir():
            if path.resolve() not in visited:  # links may form a loop
                visited.add(path.resolve())
                try:
                    children = sorted(path.iterdir(), key=lambda p: _natural(p.name))
                except PermissionError:
                    children = []
                    skipped.append(UnreadableImage(path, "permission denied"))
                for child in children:
                    visit(child)
        elif path.suffix.lower() in SUFFIXES:
            images.append(path)
        else:
            skipped.append(UnreadableImage(path, "not an image"))

    visit(folder)
    return images, skipped


def _natural(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def content_digest(source: ImageSource) -> bytes:
    """Sixteen bytes that identify an image by its content, wherever it lies."""
    if isinstance(source, Image.Image):
        image = read_image(source)
        return hashlib.sha256(repr(image.size).encode() + image.tobytes()).digest()[:16]
    digest = hashlib.sha256(_read_bytes(source))
    if isinstance(source, Crop) and source.corners:
        digest.update(repr((source.corners, source.size)).encode())
    return digest.digest()[:16]


def read_image(source: ImageSource, *, min_side: int | None = None) -> Image.Image:
    """Decode to upright 8-bit RGB: the first frame, with transparency shown on white.

    With `min_side`, a large JPEG is decoded at a reduced scale that keeps both sides that long.
    """
    if isinstance(source, Crop) and source.corners:
        return cut(read_frame(source), source)
    if isinstance(source, Image.Image):
        with _decoding(source):
            return _to_rgb(ImageOps.exif_transpose(source))
    return decode(_read_bytes(source), source, min_side=min_side)


def decode(data: bytes, source: ImageSource, *, min_side: int | None = None) -> Image.Image:
    """`read_image` for bytes that came from `source`."""
    with _decoding(source), Image.open(io.BytesIO(data), formats=_FORMATS) as image:
        if min_side:
            image.draft(None, (min_side, min_side))
        return _to_rgb(ImageOps.exif_transpose(image))


def date_taken(path: Path) -> str:
    """When the camera says that it took the photo, or an empty string."""
    with _decoding(path), Image.open(path, formats=_FORMATS) as image:
        exif = image.getexif().get_ifd(ExifTags.IFD.Exif)
    # Not the plain DateTime, which is when the file was last edited.
    found = exif.get(ExifTags.Base.DateTimeOriginal) or exif.get(ExifTags.Base.DateTimeDigitized)
    return str(found or "").strip("\0 ").replace(":", "-", 2)


@contextmanager
def _decoding(source: ImageSource) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise UnreadableImage(source, f"more than {limit:,} pixels") from None
    except UnidentifiedImageError:
        raise UnreadableImage(source, "not an image") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise UnreadableImage(source, f"truncated or damaged ({error})") from None


def read_frame(crop: Crop) -> Image.Image:
    """The whole image of a crop, at the size that its corners refer to."""
    image = read_image(crop.path)
    if crop.size in (None, image.size):
        return image
    (width, height), (w, h) = image.size, crop.size or image.size
    if abs(width * h / (height * w) - 1) > 0.02:
        raise UnreadableImage(crop, f"it is {width}×{height}, and its boxes are for {w}×{h}")
    return image.resize((w, h), Image.Resampling.BICUBIC)


def cut(frame: Image.Image, crop: Crop) -> Image.Image:
    """The crop's part of its frame. Corners are truncated to whole pixels."""
    if not crop.corners:
        return frame
    x1, y1, x2, y2 = map(int, crop.corners)
    inside = max(x1, 0), max(y1, 0), min(x2, frame.width), min(y2, frame.height)
    if 2 * (inside[2] - inside[0]) < max(x2 - x1, 1) or 2 * (inside[3] - inside[1]) < max(
        y2 - y1, 1
    ):
        raise UnreadableImage(crop, f"its box lies outside its {frame.width}×{frame.height} pixels")
    return frame.crop(inside)


def _read_bytes(source: str | os.PathLike[str]) -> bytes:
    path = Path(source)
    try:
        if not path.is_file():
            raise UnreadableImage(source, "no such file")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UnreadableImage(source, f"larger than {MAX_FILE_BYTES >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImage(source, error.strerror or str(error)) from None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion clips at 255, which turns a 16-bit photo white.
        values = np.nan_to_num(np.asarray(image, np.float32))
        peak = float(values.max())
        white = 1 if image.mode == "F" and peak <= 1 else 255 if peak <= 255 else max(peak, 65535)
        image = Image.fromarray((values.clip(0) * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        backdrop = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(backdrop, image.convert("RGBA"))
    return image.convert("RGB")


def thumbnail(source: ImageSource, side: int = 160) -> bytes:
    """A small JPEG for a report."""
    image = read_image(source, min_side=side)
    image.thumbnail((side, side))
    return jpeg(image, 75)


def jpeg(image: Image.Image, quality: int = 92) -> bytes:
    """An RGB image as a JPEG with no metadata."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality, comment=b"")
    return buffer.getvalue()
