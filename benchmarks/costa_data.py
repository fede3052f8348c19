"""The streams that the costa benchmarks share."""

from functools import cache

import numpy as np
from common import data, seeds

import costa
from costa._shared.vision.embedder import Embedder
from costa.benchmark.episodes import draw_episode
from costa.inputs.encoders import SIGLIP
from costa.inputs.image_sets import StoredSet
from costa.inputs.tasks import build_task

SEEDS = seeds(3)
# The paper's names, and their keys in a result.
ACCURACIES = {"Acc_S": "acc_s", "Acc_N": "acc_n", "Acc_H": "acc_h"}


@cache
def clip(name):
    return StoredSet.load(data() / "clip-vit-b-32" / f"{name}.npz")


@cache
def siglip(name):
    return StoredSet.load(data() / "siglip2-base" / f"{name}.npz")


@cache
def lvis():
    return np.load(data() / "clip-vit-b-32/vocabulary.npz")["text"].astype(np.float32)


def by_name(name):
    """A CLIP set's classes. The nouns are for NegLabel and AdaNeg; costa-plus gets none."""
    return costa.Task(names=clip(name).names, text=clip(name).text, nouns=lvis)


def siglip_task(name):
    stored = siglip(name)
    return build_task(
        stored.names,
        text=stored.text,
        examples=(),
        embedder=Embedder(SIGLIP),
        appearance_width=stored.appearance_width,
    )


def episode(task, known, unknown, **mixing):
    return draw_episode(task, known, [unknown], seed=0, **mixing)
