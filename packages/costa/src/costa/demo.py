"""Lays out a small open-set problem from images that scikit-learn ships.

The known classes are handwritten digits (UCI's Optical Recognition of Handwritten Digits), and
the unknowns are grey patches of its two sample photos.
"""

from pathlib import Path

import numpy as np
from PIL import Image

EXAMPLES, KNOWN, UNKNOWN = 5, 30, 300
RESOLUTION = 112


def write_demo_photos(folder: Path) -> None:
    """Write ``examples/<digit>/``, ``stream/<digit>/`` and ``unknown/``."""
    from sklearn.datasets import load_digits, load_sample_images

    def save(grey: Image.Image, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        grey.resize((64, 64), Image.Resampling.BICUBIC).save(path)

    rng = np.random.default_rng(0)
    digits = load_digits()
    for digit in range(10):
        chosen = rng.permutation(digits.images[digits.target == digit])[: EXAMPLES + KNOWN]
        for i, ink in enumerate(chosen):
            paper = np.pad(255 - ink * 255 / 16, 1, constant_values=255).astype(np.uint8)
            part = "examples" if i < EXAMPLES else "stream"
            save(Image.fromarray(paper), folder / part / f"digit {digit}" / f"{i}.png")
    photos = [Image.fromarray(photo).convert("L") for photo in load_sample_images().images]
    for i in range(UNKNOWN):
        photo, side = photos[i % 2], int(rng.integers(40, 200))
        x, y = (int(rng.integers(length - side)) for length in photo.size)
        save(photo.crop((x, y, x + side, y + side)), folder / "unknown" / f"{i}.png")
