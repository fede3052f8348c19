"""Warns of results that are more likely a mistake in the input than a fact about the images."""

import warnings
from collections import Counter

from .._shared.errors import InputError, argument
from .._shared.vision.embedder import Embedder
from ..names import UNKNOWN_NAME
from ..task import Task

# Fewer images than this may well be all of one kind.
ENOUGH_IMAGES = 20
NEARLY_ALL = 0.9


def warn_if_lopsided(counts: Counter[str], task: Task) -> None:
    """Given how many images got each label, name the likely cause if nearly all got one."""
    total = counts.total()
    if total < ENOUGH_IMAGES:
        return
    if counts[UNKNOWN_NAME] >= NEARLY_ALL * total:
        warnings.warn(
            f"Nearly all are unknown. If that is wrong: {_why_unknown(task)}", stacklevel=3
        )
        return
    known = counts - Counter({UNKNOWN_NAME: total})
    ((name, count),) = known.most_common(1)
    if len(task.names) > 1 and count >= max(NEARLY_ALL * known.total(), ENOUGH_IMAGES):
        cause = "the other classes' examples may be unlike these photos. Take some from among them."
        if task.text is not None:
            cause = (
                "its name may be broader than the others, or the encoder may not know theirs. "
                "Use plain English names, or add examples."
            )
        warnings.warn(f"{name!r} takes nearly all. If that is wrong: {cause}", stacklevel=3)


def _why_unknown(task: Task) -> str:
    if task.text is None:
        return "the examples may be unlike these photos, or too like each other. Add varied ones."
    if task.vocabulary is None:
        return (
            "stored embeddings are taken for OpenAI ViT-B's. "
            f"Name the {argument('encoder')} that made them."
        )
    return (
        "the encoder may not know these names, or the subjects may be small in the frame. "
        f"Use plain English names, add examples, try {argument('detect')}, "
        f"or lower {argument('strictness')}."
    )


def obtainable(embedder: Embedder) -> bool:
    """Whether the encoder of stored embeddings is to be had. They can be run without it."""
    try:
        return bool(embedder.checkpoint)
    except InputError as error:
        reason = str(error).partition(". ")[0]
        warnings.warn(f"{reason}. The embeddings are taken for OpenAI ViT-B's.", stacklevel=3)
        return False
