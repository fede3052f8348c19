"""The sizes that trade accuracy for speed. Everything else is the same for all data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    """The sizes of one preset.

    Attributes:
        anchors: Nyström anchors of the long memory.
        buffer: The latest rows, from which a refresh renews the encoding, φ and the anchors.
        steps: Adam steps on φ at each refresh.
        forest: Extremely randomised trees.
        sample: Rows that a boosted tree is fitted to.
    """

    anchors: int
    buffer: int
    steps: int
    forest: int
    sample: int


PRESETS = {
    "default": Preset(anchors=192, buffer=4000, steps=10, forest=20, sample=5000),
    "fast": Preset(anchors=128, buffer=3000, steps=5, forest=0, sample=2000),
}
