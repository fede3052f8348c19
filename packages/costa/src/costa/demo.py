"""Lays out two small open-set problems from images that scikit-learn and matplotlib ship.

The digits are UCI's Optical Recognition of Handwritten Digits. The photos are scikit-learn's two
samples, of a temple and a dahlia, and the US Navy's portrait of Grace Hopper.
"""

from pathlib import Path

import numpy as np
from PIL import Image

# Digits of each class as examples and in the stream, and grey patches of photos as unknowns.
EXAMPLES = 5
KNOWN = 30
UNKNOWN = 300
RESOLUTION = 112
NAMES = ("flower", "pagoda", "dog")
VIEWS_OF_EACH = 5
# How far each edge of a view may move in from the subject's box, as a share of its side.
JITTER = 0.15


def write_named_photos(folder: Path) -> None:
    """Write ``names.txt``, and ``photos/``: views of two of those things and of one that is not."""
    from matplotlib.cbook import get_sample_data
    from sklearn.datasets import load_sample_images

    temple, flower = map(Image.fromarray, load_sample_images().images)
    portrait = Image.open(str(get_sample_data("grace_hopper.jpg", asfileobj=False)))
    subjects = [
        (flower, (120, 30, 500, 420)),
        (temple, (20, 0, 400, 400)),
        (portrait, (0, 0, 512, 560)),
    ]
    (folder / "photos").mkdir(parents=True, exist_ok=True)
    (folder / "names.txt").write_text("\n".join(NAMES) + "\n", "utf-8")
    rng = np.random.default_rng(0)
    for i in range(VIEWS_OF_EACH * len(subjects)):
        photo, box = subjects[i % len(subjects)]
        inward = rng.uniform(0, JITTER * (box[2] - box[0]), 4) * (1, 1, -1, -1)
        left, top, right, bottom = box + inward
        photo.crop((left, top, right, bottom)).save(folder / "photos" / f"IMG_{i:04}.jpg")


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
