from pathlib import Path

import numpy as np
import pytest
from tiny_models import COLOURS, write_photos

from costa.maths import unit


class World:
    """Embeddings with CLIP's geometry: an image meets its class's text at about 0.3."""

    def __init__(self, classes=8, dimensions=64, seed=0):
        self.rng = np.random.default_rng(seed)
        axes = np.linalg.qr(self.rng.normal(size=(dimensions, dimensions)))[0]
        self.common, self.wording, self.meaning = axes[0], axes[1], axes[2 : 2 + classes + 4]
        self.names = [f"class {i}" for i in range(classes)]
        self.text = unit(0.2 * self.common + 0.9 * self.wording + 0.3 * self.meaning[:classes])

    def words(self, count=200):
        """Text of things that are not in the images, then of the four kinds that have no class."""
        meanings = np.vstack([self.rng.normal(0, 0.035, (count, 64)), 0.3 * self.meaning[-4:]])
        return unit(0.2 * self.common + 0.9 * self.wording + meanings).astype("f4")

    def images(self, labels, views=1):
        """Label −1 draws from four kinds that have no class."""
        kinds = np.where(labels < 0, self.rng.integers(-4, 0, len(labels)), labels)
        noise = self.rng.normal(0, 0.04, (len(labels), views, len(self.common)))
        noise -= 0.7 * (noise @ self.wording)[..., None] * self.wording
        return (10 * unit(0.75 * self.common + 0.55 * self.meaning[kinds, None] + noise)).astype(
            "f4"
        )

    def stream(self, size, share=0.5, views=1):
        labels = self.rng.integers(len(self.names), size=size)
        labels[self.rng.random(size) < share] = -1
        return self.images(labels, views), labels


@pytest.fixture
def world():
    return World()


@pytest.fixture
def stored(world):
    """``known.npz`` and ``unknown.npz`` in the working folder, with four views."""
    images, labels = world.stream(300, share=0, views=4)
    np.savez("known.npz", image=images, label=labels, text=world.text, class_names=world.names)
    np.savez("unknown.npz", image=world.stream(200, share=1, views=4)[0])
    return "--id", "known.npz", "--ood", "unknown.npz"


@pytest.fixture
def photos():
    """``stream/<colour>/``, ``examples/<colour>/`` and ``unknown/stripes/``."""
    write_photos(Path("stream"), COLOURS, 10, seed=1)
    write_photos(Path("examples"), COLOURS, 4, seed=2)
    write_photos(Path("unknown"), ["stripes"], 30, seed=3)
    return "--id", "stream", "--ood", "unknown"


@pytest.fixture
def classify(command, photos, tiny_clip):
    Path("unknown/stripes").rename("stream/stripes")
    Path("names.txt").write_text("\n".join(COLOURS))
    return lambda *args: command("costa", "classify", *args, "--encoder", tiny_clip)
