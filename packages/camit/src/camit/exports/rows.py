"""What an export holds: each kept box's details, and pixels with no face and no metadata."""

import io
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from PIL import Image

from .._shared.console import progress
from .._shared.vision.embedder import batched
from .._shared.vision.images import UnreadableImage, cut, jpeg
from ..dataset.boxes import KEPT, Box, by_photo, count_photos, is_searched_for_faces, provenance
from ..dataset.catalog import Catalog
from ..dataset.pixels import open_photo

_HARMLESS = {
    "jfif",
    "jfif_version",
    "jfif_unit",
    "jfif_density",
    "dpi",
    "progressive",
    "progression",
    "gamma",
    "srgb",
}


class Picture(NamedTuple):
    """A crop with its one box, or a whole photo with all of its boxes.

    `fields` holds each box's label, year, group, split, source of the label and credit.
    """

    name: str
    data: bytes
    size: tuple[int, int]
    boxes: list[Box]
    fields: list[dict[str, Any]]
    searched: bool  # for faces


def pictures(catalog: Catalog, *, whole: bool, only_jpeg: bool = False) -> Iterator[Picture]:
    """A photo that cannot be read is named and left out."""

    def encode(
        boxes: list[Box],
    ) -> list[tuple[list[Box], bytes, str, tuple[int, int]]] | UnreadableImage:
        try:
            photo = open_photo(boxes[0])
            crops = [([box], cut(photo, box.crop)) for box in boxes]
            return [
                (own, *_encoded(own[0], image, image is photo, only_jpeg), image.size)
                for own, image in ([(boxes, photo)] if whole else crops)
            ]
        except UnreadableImage as error:
            return error

    total = count_photos(catalog, KEPT)
    with ThreadPoolExecutor() as pool, progress("Exporting", total) as advance:
        for batch in batched(by_photo(catalog), 32):
            for found in pool.map(encode, batch):
                if isinstance(found, UnreadableImage):
                    warnings.warn(f"{found} Left out.", stacklevel=2)
                    continue
                for boxes, data, suffix, size in found:
                    name = f"{boxes[0].photo if whole else boxes[0].id:08}{suffix}"
                    fields = [_fields(catalog, box) for box in boxes]
                    searched = is_searched_for_faces(catalog, boxes[0].photo)
                    yield Picture(name, data, size, boxes, fields, searched)
            advance(len(batch))


def _encoded(box: Box, image: Image.Image, uncut: bool, only_jpeg: bool) -> tuple[bytes, str]:
    """The file's own bytes if nothing in them must go, such as a face or the camera's position."""
    if uncut and not box.faces:
        data = box.crop.path.read_bytes()
        with Image.open(io.BytesIO(data)) as original:
            suffix = {"JPEG": ".jpg", "PNG": "" if only_jpeg else ".png"}.get(original.format or "")
            plain = original.mode == "RGB" and original.size == image.size
            if suffix and plain and not original.getexif() and original.info.keys() <= _HARMLESS:
                return data, suffix
    return jpeg(image, 95), ".jpg"


def _fields(catalog: Catalog, box: Box) -> dict[str, Any]:
    own = {"label": box.label or None, "year": box.year, "group": box.group, "split": box.split}
    return own | provenance(catalog, box)
