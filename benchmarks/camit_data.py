"""The stored embeddings and the photos that camit's benchmarks share."""

from typing import NamedTuple

import numpy as np
from common import data

from camit._shared.vision.embedder import Embedder
from camit._shared.vision.images import find_images
from camit.dataset.boxes import Box
from camit.dataset.features import Features, embed_names
from camit.dataset.settings import SIGLIP
from camit.dataset.splitting import choose_test_groups
from camit.naming.zero_shot import ZeroShot

CLIP_SCALE = 100.0
# The paper's names, and their keys in a result.
ACCURACIES = {"A_avg": "a_avg", "A_crt": "a_crt", "A_bck": "a_bck", "A_fwd": "a_fwd"}


class Stored(NamedTuple):
    """Embeddings with their class numbers, and the text of the class names."""

    x: np.ndarray
    label: np.ndarray
    year: np.ndarray
    group: np.ndarray
    names: ZeroShot | None


def stored(name, array="image"):
    """Such as ``siglip2-base/birds``. ``appearance`` is the same photos by DINOv2-small."""
    file = np.load(data() / f"{name}.npz")
    x = file[array].astype(np.float32)
    names = None
    if array == "image" and "text" in file:
        classes = file["class_names"].astype(str).tolist()
        names = ZeroShot(classes, file["text"], file["text"][:0], CLIP_SCALE)
        if name.startswith("siglip2"):
            names = embed_names(classes, Embedder(SIGLIP))
    groups = np.unique(file.get("group", np.arange(len(x))), return_inverse=True)[1]
    return Stored(
        x, file["label"].astype(int), file.get("year", np.zeros(len(x), int)), groups, names
    )


def porsches(seed, array="image"):
    """Split as `camit split --test-per-cell 16` does: by advert."""
    cars = stored("siglip2-base/porsche", array)
    labels = np.load(data() / "siglip2-base/porsche.npz")["class_names"].astype(str)[cars.label]
    groups = list(map(str, cars.group))
    boxes = [Box(0, None, *row, None) for row in zip(labels, cars.year, groups, strict=True)]
    is_test = np.isin(groups, list(choose_test_groups(boxes, 16, seed)))
    return Features(cars.x, labels, cars.year, is_test, groups=groups), cars.names


def photos(name):
    return find_images(data() / name)[0]
