"""Decoded crops for training, and random views of them."""

import hashlib
import math
import warnings
from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image

from .._shared.errors import InputError
from .._shared.vision.images import UnreadableImage, read_image
from .._shared.vision.pixels import square
from ..dataset.boxes import Box

_CACHE_BYTES = 2**30
_MOST_STAND_INS = 1000
_WIDEST = 4 / 3  # a view's aspect, either way up
_TRIES = 10  # as in torchvision's RandomResizedCrop


def digest(boxes: Iterable[Box]) -> str:
    """Equal for the same boxes with the same labels, wherever the data set lies."""
    total = hashlib.sha256()
    for box in boxes:
        total.update(repr((box.crop.path.name, box.crop.corners, box.label, box.year)).encode())
    return total.hexdigest()[:16]


class Crops:
    """Decoded crops with a short side of at most `side`. The first gigabyte stays in memory."""

    def __init__(self, boxes: Sequence[Box], side: int) -> None:
        self.boxes = boxes
        self.side = side
        self.bad: set[int] = set()
        self._kept: dict[int, np.ndarray] = {}
        self._room = _CACHE_BYTES

    def get(self, index: int) -> tuple[np.ndarray, Box]:
        """A crop (H, W, 3) and its box. One that cannot be read is named; the next stands in."""
        for step in range(min(len(self.boxes), _MOST_STAND_INS)):
            i = (index + step) % len(self.boxes)
            if i in self._kept:
                return self._kept[i], self.boxes[i]
            try:
                if i not in self.bad:
                    return self._decode(i), self.boxes[i]
            except UnreadableImage as error:
                self.bad.add(i)
                warnings.warn(f"{error} Skipped.", stacklevel=2)
        raise InputError("The photos cannot be read. If they were moved, move them back.")

    def image(self, index: int) -> Image.Image:
        return Image.fromarray(self.get(index)[0])

    def _decode(self, i: int) -> np.ndarray:
        image = read_image(self.boxes[i].crop, min_side=self.side)
        scale = self.side / min(image.size)
        if scale < 1:
            size = round(image.width * scale), round(image.height * scale)
            image = image.resize(size, Image.Resampling.BICUBIC)
        pixels = np.array(image)
        if self._room > 0:
            self._kept[i] = pixels
            self._room -= pixels.nbytes
        return pixels


def random_crop(
    pixels: np.ndarray, size: int, least_area: float, rng: np.random.Generator
) -> np.ndarray:
    """A random part of an image (H, W, 3), with an aspect of 3:4 to 4:3, as (3, size, size)."""
    height, width, _ = pixels.shape
    for area_draw, aspect_draw in rng.random((_TRIES, 2)).tolist():
        area = width * height * (least_area + area_draw * (1 - least_area))
        aspect = _WIDEST ** (2 * aspect_draw - 1)
        w = math.sqrt(area * aspect)
        h = math.sqrt(area / aspect)
        if w <= width and h <= height:
            x = rng.random() * (width - w)
            y = rng.random() * (height - h)
            break
    else:  # too wide or tall for any such part: take its centre
        w = min(width, height * _WIDEST)
        h = min(height, width * _WIDEST)
        x = (width - w) / 2
        y = (height - h) / 2
    part = pixels[_whole_pixels(y, h, height), _whole_pixels(x, w, width)]
    return square(part, size, squash=True).transpose(2, 0, 1)


def _whole_pixels(start: float, length: float, limit: int) -> slice:
    first = min(round(start), limit - 1)
    return slice(first, max(round(start + length), first + 1))
