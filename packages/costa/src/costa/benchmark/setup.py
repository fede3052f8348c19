"""The settings of one comparison, and how they open its images and classes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from .._shared.errors import InputError, choose
from .._shared.tables import loose
from .._shared.vision.embedder import Embedder
from .._shared.vision.images import find_images
from ..encoders import default_encoder
from ..examples import Examples, embed_examples, labelled_photos
from ..image_sets import ImageSet, PhotoSet, StoredSet, as_raw, noise_embeddings
from ..methods import Method, create_method
from ..prompts import DEFAULT_TEMPLATES, read_descriptions, text_prototypes
from ..task import Task
from ..vocabulary import vocabulary_for
from .datasets import KNOWN, POOLS, Dataset, default_root

PAPER_VIEWS = 32
Source = str | Path


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What to run on. The fields are the options of ``costa run``.

    Attributes:
        id: Known images: names of the paper's sets, ``all``, folders of class folders, or .npz.
        ood: Unknown images: names, ``all``, folders, or .npz.
        examples: Class folders or an .npz that show the classes, in place of their names.
        encoder: By default CLIP ViT-B/16, or DINOv2-small with `examples`.
        preset: ``paper`` or ``plain``. By default ``paper`` for the paper's sets.
        views: For the methods that use views. By default 1, or 32 with the paper's preset.
        unknown_share: From 0 to 1, or None to use every image once.
        order: ``shuffled``, ``bursts`` or ``classes``.
        limit: The most images in a stream.
        templates: Prompts with ``{}`` for the class name.
        descriptions: A JSON file of sentences for each class.
        cache: The embedding cache's folder, if not the usual one.
    """

    id: Source | Sequence[Source]
    ood: Source | Sequence[Source]
    examples: Source | None = None
    encoder: str | None = None
    resolution: int | None = None
    device: str = "auto"
    data_root: Path = field(default_factory=default_root)
    preset: str | None = None
    views: int | None = None
    unknown_share: float | None = 0.5
    order: str = "shuffled"
    limit: int | None = None
    seeds: int = 1
    templates: Sequence[str] = ()
    descriptions: Source | None = None
    cache: Path | None = None

    @cached_property
    def embedder(self) -> Embedder:
        name = self.encoder or default_encoder(needs_text=self.examples is None)
        return Embedder(name, device=self.device, resolution=self.resolution, cache=self.cache)

    def is_paper(self, known: str) -> bool:
        """Whether the paper's preset applies to this known set."""
        if self.preset is None:
            return known.lower() in KNOWN
        return choose({"paper": True, "plain": False}, self.preset, "preset")

    def open_known(self) -> dict[str, ImageSet]:
        """The known sets by name. Nothing is embedded yet."""
        return {name: self._open(name, KNOWN) for name in _expand(self.id, KNOWN)}

    def open_unknown(self) -> dict[str, ImageSet]:
        """The unknown sets by name. Nothing is embedded yet."""
        return {name: self._open(name, POOLS) for name in _expand(self.ood, POOLS)}

    def _open(self, name: str, named: dict[str, Dataset]) -> ImageSet:
        if dataset := named.get(name.lower()):
            paths, labels, names = dataset.read(name, Path(self.data_root))
            return PhotoSet(paths, self.embedder, np.array(labels, int), names)
        path = next((p for p in (Path(name), Path(self.data_root, name)) if p.exists()), None)
        if path is None:
            raise InputError(
                f"{name!r} is not a file, a folder or one of: {', '.join(named)}, all."
            )
        if not path.is_dir():
            return StoredSet.load(path)
        if named is POOLS:
            if not (paths := find_images(path)[0]):
                raise InputError(f"{path} holds no images. Name a folder of photos.")
            return PhotoSet(paths, self.embedder)
        paths, folders = labelled_photos(path)
        index = {name: i for i, name in enumerate(dict.fromkeys(folders))}
        labels = [index[folder] for folder in folders]
        return PhotoSet(paths, self.embedder, np.array(labels), list(index))

    def task(self, name: str, known: ImageSet) -> Task:
        """Describe the classes of a known set, by examples, stored text or prompts."""
        if known.labels is None:
            raise InputError(f"{name} needs an array 'label' to be scored against.")
        names = known.names or [str(i) for i in range(known.labels.max() + 1)]
        if known.labels.min() < 0 or known.labels.max() >= len(names):
            raise InputError(f"{name}: each label must be a class, from 0 to {len(names) - 1}.")
        parts: dict[str, Any] = {}
        if isinstance(known, PhotoSet):
            parts.update(
                embedder=self.embedder, noise=cache(partial(noise_embeddings, self.embedder))
            )
        elif known.noise is not None:
            parts.update(noise=partial(as_raw, known.noise))
        stored_text = known.text if isinstance(known, StoredSet) else None
        prompted = bool(self.templates or self.descriptions)
        if self.examples is not None:
            if prompted:
                raise InputError("Give either --examples or prompts, not both.")
            shown = self._examples(known)
            # A class that is shown but never occurs stays in the running, as it would in use.
            index = {loose(name): i for i, name in enumerate(names)}
            names = names + [n for n in dict.fromkeys(shown.names) if loose(n) not in index]
            index = {loose(name): i for i, name in enumerate(names)}
            exact = {name: i for i, name in enumerate(names)}
            labels = np.array([exact.get(name, index[loose(name)]) for name in shown.names])
            return Task(names=names, examples=shown.embedding, example_labels=labels, **parts)
        if stored_text is not None and not prompted:
            words = vocabulary_for(self.embedder) if self.encoder else None
            return Task(names=names, text=stored_text, vocabulary=words, **parts)
        if known.names is None:
            raise InputError(f"{name} needs 'text' or 'class_names', or give --examples.")
        self.check_mixable(known, "has no 'text' to use")
        dataset = KNOWN.get(name.lower())
        own = dataset.templates if dataset and self.is_paper(name) else DEFAULT_TEMPLATES
        templates = self.templates or own
        described = read_descriptions(Path(self.descriptions), names) if self.descriptions else None
        text = text_prototypes(self.embedder, names, templates, described)
        words = vocabulary_for(self.embedder)
        return Task(names=names, text=text, templates=templates, vocabulary=words, **parts)

    def _examples(self, known: ImageSet) -> Examples:
        path = Path(self.examples or "")
        if path.is_file():
            stored = StoredSet.load(path)
            shown = stored.label_names(known.names)
            return Examples(stored.embedding(np.arange(len(stored))), shown, [])
        self.check_mixable(known, "is to be compared with photos")
        return embed_examples(self.embedder, *labelled_photos(path))

    def check_mixable(self, images: ImageSet, why: str) -> None:
        """Two encoders of one width would mix without an error, so never guess the encoder."""
        if isinstance(images, StoredSet) and self.encoder is None:
            raise InputError(f"{images.path} {why}. Name the encoder that made it with --encoder.")

    def method(self, spec: str, name: str, known: ImageSet) -> Method:
        """Build a method with the settings that apply to this known set."""
        kind = spec.partition(":")[0].strip().lower()
        defaults: dict[str, Any] = {}
        if self.is_paper(name):
            if dataset := KNOWN.get(name.lower()):
                defaults.update(dataset.settings.get(kind, {}))
            if kind != "tpt":  # which has its own 64
                stored = known.views if isinstance(known, StoredSet) else PAPER_VIEWS
                defaults["views"] = min(PAPER_VIEWS, stored)
        if self.views:
            defaults["views"] = self.views
        return create_method(spec, defaults)


def _expand(sources: Source | Sequence[Source], named: dict[str, Dataset]) -> list[str]:
    listed = [sources] if isinstance(sources, str | Path) else sources
    names = (name for source in listed for name in (named if source == "all" else [str(source)]))
    return list(dict.fromkeys(names))
