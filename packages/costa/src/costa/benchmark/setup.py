"""The settings of one comparison, and how they open its images and classes."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .._shared.errors import InputError, argument, choose
from .._shared.names import name_key
from .._shared.state import read_arrays
from .._shared.tables import loose
from .._shared.vision.embedder import Embedder
from .._shared.vision.images import find_images
from ..inputs.advice import obtainable
from ..inputs.encoders import Encoders, single_encoder
from ..inputs.examples import is_stored, labelled_photos, read_examples
from ..inputs.image_sets import ImageSet, PhotoSet, StoredSet
from ..inputs.prompts import as_templates, read_descriptions, text_prototypes
from ..inputs.tasks import Example, Supply, Wording, build_task
from ..methods import Method, create_method
from ..names import DEFAULT_TEMPLATES, UNKNOWN_NAME
from ..task import Task
from .datasets import KNOWN, POOLS, Dataset, default_root

PAPER_VIEWS = 32
# As `ood`: half of the known set's classes, which are taken off the list.
NEAR = "near"
Source = str | Path


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What to run on. The fields are the options of ``costa run``.

    Attributes:
        id: Known images: names of the paper's sets, ``all``, folders of class folders, or .npz.
        ood: Unknown images: names, ``all``, folders, .npz, or ``near`` for half of the classes of
            `id`, drawn by the seed and taken off the list.
        examples: Class folders or an .npz that show the classes, in place of their names.
        with_names: Whether the names are used beside `examples`.
        encoder: By default SigLIP 2 with DINOv2-small; with the paper's preset, CLIP ViT-B/16.
        appearance: The encoder of a second view of each photo, or ``none``.
        vocabulary: An .npz whose ``text`` holds nouns, for stored embeddings without an encoder.
        second_pass: Whether costa-plus is scored on a second pass, with all that it learned.
        preset: ``paper`` or ``plain``. By default ``paper`` for the paper's sets.
        views: For the methods that use views. By default 1, or 32 with the paper's preset.
        unknown_share: From 0 to 1, reached by cutting the larger side; or None to use every image
            once. ``auto`` is a half with every known image, as in the paper.
        repeat: Whether unknowns are repeated to reach the share, so that no known image is cut.
            They always are with ``auto`` and with the paper's preset.
        order: ``shuffled``, ``bursts``, ``classes``, or ``kinds``: one stream whose unknowns come
            from each of `ood` in turn.
        limit: The most images in a stream.
        templates: Prompts with ``{}`` for the class name.
        descriptions: A JSON file of sentences for each class.
        cache: The embedding cache's folder, if not the usual one.

    Examples:
        >>> Setup(id="cub", ood=["inat", "near"], seeds=3).is_paper("cub")
        True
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
    unknown_share: float | Literal["auto"] | None = "auto"
    repeat: bool = False
    order: str = "shuffled"
    limit: int | None = None
    seeds: int = 1
    templates: Sequence[str] = ()
    descriptions: Source | None = None
    cache: Path | None = None
    appearance: str | None = None
    with_names: bool = False
    vocabulary: Source | None = None
    second_pass: bool = False

    @cached_property
    def _encoders(self) -> Encoders:
        encoder = self.encoder
        paper = any(self.is_paper(name) for name in _expand(self.id, KNOWN))
        if encoder is None and (paper or is_stored(self.examples)):
            encoder = single_encoder(needs_text=self.examples is None or self.with_names)
        return Encoders.choose(
            encoder,
            self.appearance,
            device=self.device,
            resolution=self.resolution,
            cache=self.cache,
        )

    @property
    def embedder(self) -> Embedder:
        """The main encoder."""
        return self._encoders.main

    def is_paper(self, known: str) -> bool:
        """Whether the paper's preset applies to this known set."""
        if self.preset is None:
            return known.lower() in KNOWN
        return choose({"paper": True, "plain": False}, self.preset, "preset")

    @property
    def share(self) -> float | None:
        return 0.5 if self.unknown_share == "auto" else self.unknown_share

    def repeats(self, known: str) -> bool:
        """A stream that is cut short starves the methods that learn slowly, such as AdaND."""
        return self.repeat or self.unknown_share == "auto" or self.is_paper(known)

    def missing(self) -> dict[str, Dataset]:
        """The named sets that are not on disk, and can be downloaded."""
        sides = ((_expand(self.id, KNOWN), KNOWN), (_expand(self.ood, POOLS), POOLS))
        named = {
            n.lower(): sets[n.lower()] for names, sets in sides for n in names if n.lower() in sets
        }
        return {n: s for n, s in named.items() if s.archives and not s.find(Path(self.data_root))}

    def open_known(self) -> dict[str, ImageSet]:
        """The known sets by name. Nothing is embedded yet."""
        return {name: self._open(name, KNOWN) for name in _expand(self.id, KNOWN)}

    def open_unknown(self) -> dict[str, ImageSet]:
        """The unknown sets by name, but for ``near``. Nothing is embedded yet."""
        names = (name for name in _expand(self.ood, POOLS) if not is_near(name))
        return {name: self._open(name, POOLS) for name in names}

    def _open(self, name: str, named: dict[str, Dataset]) -> ImageSet:
        if dataset := named.get(name.lower()):
            paths, labels, names = dataset.read(name, Path(self.data_root))
            return self._photos(paths, np.array(labels, int), names)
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
            return self._photos(paths)
        photos = dict(zip(*labelled_photos(path), strict=True))
        known = {photo: folder for photo, folder in photos.items() if not _is_unknown(folder)}
        if not known:
            raise InputError(f"{path} holds only unknown photos. Give it as {argument('ood')}.")
        if len(known) < len(photos):
            message = (
                f"{path / UNKNOWN_NAME} is no class, and is left out. Give it as {argument('ood')}."
            )
            warnings.warn(message, stacklevel=2)
        index = {name: i for i, name in enumerate(dict.fromkeys(known.values()))}
        labels = [index[folder] for folder in known.values()]
        return self._photos(list(known), np.array(labels), list(index))

    def _photos(
        self, paths: list[Path], labels: np.ndarray | None = None, names: list[str] | None = None
    ) -> PhotoSet:
        return PhotoSet(paths, self.embedder, labels, names, self._encoders.appearance)

    def task(self, name: str, known: ImageSet) -> Task:
        """Describe the classes of a known set, by examples, stored text or prompts."""
        if known.labels is None:
            raise InputError(f"{name} needs an array 'label' to be scored against.")
        names = known.names or [str(i) for i in range(known.labels.max() + 1)]
        if known.labels.min() < 0 or known.labels.max() >= len(names):
            raise InputError(f"{name}: each label must be a class, from 0 to {len(names) - 1}.")
        examples = self._examples(known, names)
        # A class that is shown but never occurs stays in the running, as it would in use.
        shown = dict.fromkeys(e.name for e in examples if not _is_unknown(e.name))
        names = names + [name for name in shown if name not in names]
        if len(names) < 2:
            raise InputError(f"Found {len(names)} class. A comparison needs two or more.")

        parts: dict[str, Any] = {}
        embedder = self.embedder if isinstance(known, PhotoSet) else None
        stored_text = known.text if isinstance(known, StoredSet) else None
        prompted = bool(self.templates or self.descriptions)
        if self.examples is not None and not self.with_names:
            if prompted:
                raise InputError(f"Prompts beside examples need {argument('with_names')}.")
        elif stored_text is not None and not prompted:
            parts["text"] = stored_text
            embedder = self.embedder if self.encoder and obtainable(self.embedder) else None
        else:
            parts = self._prompts(name, known, names)
            embedder = self.embedder
        supply = Supply(
            has_photos=isinstance(known, PhotoSet),
            noise=known.noise if isinstance(known, StoredSet) else None,
            vocabulary=None if self.vocabulary is None else _read_vocabulary(Path(self.vocabulary)),
        )
        return build_task(
            names,
            examples=examples,
            embedder=embedder,
            supply=supply,
            appearance_width=known.appearance_width,
            **parts,
        )

    def _prompts(self, name: str, known: ImageSet, names: list[str]) -> dict[str, Any]:
        if known.names is None:
            raise InputError(
                f"{name} needs 'text' or 'class_names', or give {argument('examples')}."
            )
        self.check_mixable(known, "has no 'text' to use")
        dataset = KNOWN.get(name.lower())
        own = dataset.templates if dataset and self.is_paper(name) else DEFAULT_TEMPLATES
        templates = as_templates(self.templates or own)
        described = read_descriptions(Path(self.descriptions), names) if self.descriptions else None
        return {
            "text": text_prototypes(self.embedder, names, templates, described),
            "wording": Wording(templates),
        }

    def _examples(self, known: ImageSet, names: list[str]) -> list[Example]:
        """Each under its class's name as `names` spells it."""
        if self.examples is None:
            return []
        if not is_stored(self.examples):
            self.check_mixable(known, "is to be compared with photos")
        spelled = {key(name): name for key in (loose, name_key, str) for name in names}
        examples = []
        for name, item in read_examples(self.examples, self._encoders, known.names):
            keys = (name, name_key(name), loose(name))
            name = next((spelled[key] for key in keys if key in spelled), name)
            examples.append(Example(name, item.embedding, item.appearance))
        return examples

    def check_mixable(self, images: ImageSet, why: str) -> None:
        """Two encoders of one width would mix without an error, so never guess the encoder."""
        if isinstance(images, StoredSet) and self.encoder is None:
            raise InputError(f"{images.path} {why}. Name the {argument('encoder')} that made it.")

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


def is_near(name: Source) -> bool:
    """Whether an entry of `ood` asks for the near split; a file of that name comes first."""
    return str(name).lower() == NEAR and not Path(name).exists()


def unknown_names(setup: Setup) -> list[str]:
    """The entries of `ood`, in order, with ``all`` spelled out."""
    return _expand(setup.ood, POOLS)


def _is_unknown(name: str) -> bool:
    return name_key(name) == UNKNOWN_NAME


def _read_vocabulary(path: Path) -> np.ndarray:
    text = read_arrays(path).get("text")
    if text is None or text.ndim != 2 or text.dtype.kind != "f" or not np.isfinite(text).all():
        raise InputError(f"{path} needs an array 'text' with one noun's embedding a row.")
    return text


def _expand(sources: Source | Sequence[Source], named: dict[str, Dataset]) -> list[str]:
    listed = [sources] if isinstance(sources, str | Path) else sources
    names = (name for source in listed for name in (named if source == "all" else [str(source)]))
    return list(dict.fromkeys(names))
