"""Finds image files and decodes them as a person would see them."""

import hashlib
import io
import os
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock

import numpy as np
import simplejpeg
import tifffile
from PIL import ExifTags, Image, ImageFile, PngImagePlugin, UnidentifiedImageError

from ..errors import InputError
from .dates import embedded_date, sidecar_date, takeout_date
from .tones import to_bytes

# Its wheels are under the GPL, so whoever ships our code may leave it out and lose only HEIC.
with suppress(ModuleNotFoundError):
    from pillow_heif import register_heif_opener

    register_heif_opener()
# Editors keep their whole history in a PNG's text, and Pillow refuses more than 1 MB of it.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
# Pillow's warnings of damaged EXIF name no file, and the pixels are fine.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")

ImageSource = str | os.PathLike[str] | Image.Image
Corners = tuple[float, float, float, float]  # left, top, right and bottom, in pixels

SUFFIXES = frozenset({
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jpe", ".jpeg", ".jpg", ".mpo",
    ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp",
})  # fmt: skip
RAW_SUFFIXES = frozenset({
    ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".iiq", ".kdc", ".mrw", ".nef", ".nrw",
    ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw", ".x3f",
})  # fmt: skip
VIDEO_SUFFIXES = frozenset({
    ".3gp", ".asf", ".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts",
    ".webm", ".wmv",
})  # fmt: skip
# Bins, snapshots and thumbnails that macOS archives, Windows, Synology and QNAP drives add.
_SYSTEM_FOLDERS = frozenset({
    "__macosx", "@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "@__thumb",
    "$recycle.bin", "recycler", "system volume information", "lost+found",
})  # fmt: skip
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, struct.error)
_JPEG_END = b"\xff\xd9"
_BOX = "shiftkit box"
_PHOTOS_KEPT = 4
_FINDING_SLOT = Lock()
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


@dataclass(frozen=True)
class InMemory(os.PathLike[str]):
    """The content of an image file. It serves wherever an image's path does."""

    data: bytes

    def __fspath__(self) -> str:
        return "an image's bytes"


class UnreadableImage(InputError):
    """One image cannot be used. Long runs record it and go on."""

    def __init__(self, source: ImageSource, reason: str) -> None:
        self.item = "an image" if isinstance(source, Image.Image) else os.fspath(source)
        self.reason = reason
        super().__init__(f"Cannot read {self.item}: {reason}.")


def box_of(image: Image.Image, corners: Corners) -> Image.Image:
    """The part of a decoded photo inside `corners`, marked so that it is framed as a box."""
    part = read_image(image).crop(corners)
    part.info[_BOX] = True
    return part


def is_box(source: ImageSource) -> bool:
    """Whether `source` is a box around a subject, and not a whole photo."""
    if isinstance(source, Image.Image):
        return _BOX in source.info
    return isinstance(source, Crop) and bool(source.corners)


def is_hidden(name: str) -> bool:
    """Dot files, and the folders that systems and network drives add."""
    return name.startswith(".") or name.casefold() in _SYSTEM_FOLDERS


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
        elif path.suffix.lower() in RAW_SUFFIXES:
            skipped.append(UnreadableImage(path, "a RAW file; export it as JPEG"))
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            skipped.append(UnreadableImage(path, "a video; export its frames as JPEG"))
        else:
            skipped.append(UnreadableImage(path, "not an image"))

    visit(folder)
    return images, skipped


def _natural(name: str) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def content_digest(source: ImageSource, data: bytes | None = None) -> bytes:
    """Sixteen bytes that identify an image by its content. `data` is its file, if already read."""
    if isinstance(source, Image.Image):
        image = read_image(source)
        return hashlib.sha256(repr(image.size).encode() + image.tobytes()).digest()[:16]
    digest = hashlib.sha256(read_bytes(source) if data is None else data)
    if isinstance(source, Crop) and source.corners:
        digest.update(repr((source.corners, source.size)).encode())
    return digest.digest()[:16]


def read_image(
    source: ImageSource, *, min_side: int | None = None, data: bytes | None = None
) -> Image.Image:
    """Decode to upright 8-bit RGB: the first frame, with transparency shown on white.

    With `min_side`, a large JPEG is decoded at a reduced scale that keeps both sides that long.
    `data` is the file's content, if it has been read already.
    """
    if isinstance(source, Crop) and source.corners:
        return cut(_at_size(read_for_boxes(source.path, data), source), source)
    if isinstance(source, Image.Image):
        with decoding(source):
            return _as_seen(source)
    return decode(read_bytes(source) if data is None else data, source, min_side=min_side)


def decode(data: bytes, source: ImageSource, *, min_side: int | None = None) -> Image.Image:
    """`read_image` for bytes that came from `source`."""
    with decoding(source), _open(_with_end_marker(data)) as image:
        if min_side:
            image.draft(None, (min_side, min_side))
        return _as_seen(image)


def _with_end_marker(data: bytes) -> bytes:
    """Some cameras leave a JPEG's last two bytes out. One that lacks more stays as it is."""
    if not data.startswith(b"\xff\xd8") or data.rfind(_JPEG_END) > data.rfind(b"\xff\xda"):
        return data
    try:
        simplejpeg.decode_jpeg(data + _JPEG_END, min_height=1, min_width=1, strict=True)
    except ValueError:
        return data
    return data + _JPEG_END


def _open(data: bytes) -> Image.Image:
    if data.startswith((b"II*\0", b"MM\0*")) and (deep := _deep_colour_tiff(data)):
        return deep
    return Image.open(io.BytesIO(data), formats=_FORMATS)


def _deep_colour_tiff(data: bytes) -> Image.Image | None:
    """Pillow cuts 16-bit colour to 8 bits, and reads neither float colour nor 64-bit floats."""
    try:
        with tifffile.TiffFile(io.BytesIO(data)) as tiff:
            page = tiff.pages.first
            colour = page.photometric == tifffile.PHOTOMETRIC.RGB
            if page.bitspersample <= (8 if colour else 32):
                return None
            if page.imagewidth * page.imagelength > 2 * (Image.MAX_IMAGE_PIXELS or np.inf):
                raise Image.DecompressionBombError
            samples = page.asarray()
            orientation = page.tags.valueof("Orientation", 1)
    except (ValueError, KeyError):  # a compression that Pillow may still read
        return None
    if colour:
        samples = np.moveaxis(samples, page.axes.index("S"), -1)[..., :3]
    image = Image.fromarray(to_bytes(samples))
    return image.transpose(_TRANSPOSES[orientation]) if orientation in _TRANSPOSES else image


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation, from 1 to 8. Metadata that cannot be read does not spoil the pixels."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, struct.error):
        return 1


def _as_seen(image: Image.Image) -> Image.Image:
    image.load()  # first, because loading a TIFF turns it upright
    turn = _TRANSPOSES.get(orientation_of(image))
    rgb = _to_rgb(image)
    # Not ImageOps.exif_transpose: it writes the EXIF anew, and fails on a tag of the wrong type.
    rgb.info = {}
    return rgb if turn is None else rgb.transpose(turn)


def upright_size(path: Path) -> tuple[int, int]:
    """The width and the height of a photo as it is seen. A JPEG is not decoded for this."""
    data = read_bytes(path)
    with decoding(path), _open(data) as image:
        if image.format not in ("JPEG", "MPO"):
            return _as_seen(image).size
        on_its_side = orientation_of(image) in (5, 6, 7, 8)
        return (image.height, image.width) if on_its_side else image.size


@contextmanager
def open_header(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Open a photo for its size and its metadata, without decoding it."""
    with decoding(path), Image.open(path, formats=_FORMATS) as image:
        yield image


def date_taken(path: Path, data: bytes | None = None) -> str:
    """When the photo was taken, as ``2019-05-31 14:03:00``, or an empty string."""
    with decoding(path):
        try:
            with Image.open(io.BytesIO(data) if data else path, formats=_FORMATS) as image:
                date = embedded_date(image)
        except UnidentifiedImageError:
            read_image(path, data=data)  # fails too, unless it is a TIFF that Pillow does not know
            date = ""
    corrected = sidecar_date(path)
    # A sidecar that only repeats the day must not cost the photo its time.
    return (date if date.startswith(corrected) else corrected) or takeout_date(path)


@contextmanager
def decoding(source: ImageSource) -> Iterator[None]:
    """Turns what the decoders raise into `UnreadableImage`."""
    try:
        yield
    except UnreadableImage:
        raise
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise UnreadableImage(source, f"more than {limit:,} pixels") from None
    except UnidentifiedImageError:
        raise UnreadableImage(source, "not an image") from None
    except _DAMAGE as error:
        raise UnreadableImage(source, f"truncated or damaged ({error})") from None


def read_frame(crop: Crop, data: bytes | None = None) -> Image.Image:
    """The whole image of a crop, at the size that its corners refer to."""
    return _at_size(read_image(crop.path, data=data), crop)


def read_for_boxes(source: ImageSource, data: bytes | None = None) -> Image.Image:
    """Like `read_image`, but the last few files stay decoded for their other boxes.

    The image is shared, so it must not be changed.
    """
    if isinstance(source, Image.Image):
        return read_image(source)
    data = read_bytes(source) if data is None else data
    with _FINDING_SLOT:
        lock, decoded = _slot(hashlib.sha256(data).digest())
    with lock:
        if not decoded:
            decoded.append(decode(data, source))
    return decoded[0]


@lru_cache(_PHOTOS_KEPT)
def _slot(digest: bytes) -> tuple[Lock, list[Image.Image]]:
    """Where the threads that cut one photo's boxes meet."""
    return Lock(), []


def _at_size(image: Image.Image, crop: Crop) -> Image.Image:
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


def read_bytes(source: str | os.PathLike[str]) -> bytes:
    """An image file's content."""
    if isinstance(source, InMemory):
        return source.data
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
        image = Image.fromarray(to_bytes(np.asarray(image)))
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
