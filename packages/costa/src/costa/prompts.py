"""From class names to text prototypes: templates, and a user's CuPL-style descriptions."""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ._shared.errors import InputError
from ._shared.tables import loose, read_lines
from ._shared.vision.embedder import Embedder
from .maths import unit

DEFAULT_TEMPLATES = ("a photo of a {}.",)


def readable(name: str) -> str:
    """A folder's name as words for a prompt.

    >>> readable("011.Rusty_Blackbird")
    'Rusty Blackbird'
    """
    return re.sub(r"^\d+\.(?=\D)", "", name).replace("_", " ").strip()


def fill(template: str, name: str) -> str:
    """Put a class's name in the place of ``{}``."""
    if "{}" not in template:
        raise InputError(f"The template {template!r} needs {{}} where the class name goes.")
    return template.replace("{}", readable(name))


def read_descriptions(path: Path, names: Sequence[str]) -> dict[str, list[str]]:
    """Match a JSON object of name → sentences to `names`, in any case and word order."""
    try:
        entries = json.loads(" ".join(line for _, line in read_lines(path)))
    except json.JSONDecodeError as error:
        near = error.doc[max(0, error.pos - 30) : error.pos + 10]
        raise InputError(f"{path} is not valid JSON: {error.msg}, near {near!r}.") from None
    if isinstance(entries, dict):
        entries = {k: [v] if isinstance(v, str) else v for k, v in entries.items()}
    if not isinstance(entries, dict) or not all(
        isinstance(texts, list) and all(isinstance(text, str) for text in texts)
        for texts in entries.values()
    ):
        raise InputError(f'{path} must look like {{"class name": ["a sentence", ...]}}.')
    found = {}
    for key in (_words, _letters):  # "2012 BMW M3" is "BMW M3 2012", but the same order wins
        index = {key(name): texts for name, texts in entries.items() if texts}
        found.update({name: index[key(name)] for name in names if key(name) in index})
    if not found:
        raise InputError(f"No key of {path} names a class. The classes begin: {names[0]!r}.")
    if bare := [name for name in names if name not in found]:
        listed = ", ".join(bare[:5]) + (", ..." if len(bare) > 5 else "")
        warnings.warn(f"{path} does not describe {len(bare)} class(es): {listed}", stacklevel=2)
    return found


def _letters(name: str) -> str:
    return loose(readable(name))


def _words(name: str) -> str:
    return " ".join(sorted(map(loose, readable(name).split())))


def text_prototypes(
    embedder: Embedder,
    names: Sequence[str],
    templates: Sequence[str] = DEFAULT_TEMPLATES,
    descriptions: Mapping[str, Sequence[str]] | None = None,
) -> np.ndarray:
    """The mean direction (C, D) of each class's prompts and descriptions, equally weighted."""
    groups = [
        [fill(template, name) for template in templates] + list((descriptions or {}).get(name, ()))
        for name in names
    ]
    embeddings = unit(embedder.embed_text([text for group in groups for text in group]))
    starts = np.cumsum([0] + [len(group) for group in groups[:-1]])
    return unit(np.add.reduceat(embeddings, starts))
