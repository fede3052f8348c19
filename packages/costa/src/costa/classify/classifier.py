"""The classifier that a user holds: told the classes, it labels images and learns as it goes."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from .._shared.errors import InputError
from .._shared.vision.images import UnreadableImage
from .._shared.vision.loader import batched
from ..inputs.encoders import Encoders, ModelName, single_encoder
from ..inputs.examples import ExampleSource, is_stored, read_examples
from ..inputs.items import as_images, as_source, is_file
from ..inputs.prompts import Descriptions, as_templates
from ..methods import Method, create_method
from ..names import DEFAULT_TEMPLATES
from .command.options import Options
from .detection.finders import choose_finder
from .detection.listed import ListedBoxes
from .export.folders import arrange
from .export.xmp import write_sidecars
from .labelling.advice import warn_of_results
from .labelling.cameras import Cameras
from .labelling.events import Events
from .labelling.history import mark_changes
from .labelling.labeller import Labeller
from .labelling.placing import placed
from .labelling.shots import Shot, label_shots, photo_shots
from .labelling.state import load_labeller, save_labeller
from .labelling.unknown_groups import Unknowns
from .labels import Label, content_tag, write_labels
from .records import GAP, Records, records_of
from .review.accuracy import Accuracy
from .review.checks import audit_sample
from .review.corrections import Row, learn_corrections, read_corrections
from .review.gallery import write_audit, write_gallery
from .review.truth import Truth
from .supervision.editing import Classes

File = str | os.PathLike[str]


class Classifier:
    """Labels images with the given classes or ``unknown``, and improves with no labels.

    Args:
        classes: Class names; one is enough. ``"puma | cougar"`` gives a class another name.
        examples: A folder with a folder of photos for each class, or a mapping from class name to
            images. Those under the name ``unknown`` show what to reject.
        reject: Names of things to reject.
        encoder: By default SigLIP 2, with DINOv2-small for a second view. One that is named alone
            is used alone.
        appearance: The encoder of the second view, or ``"none"``.
        resolution: The side of the encoders' input in pixels, if not their own.
        device: ``auto``, ``cpu``, ``cuda``, ``cuda:N`` or ``mps``.
        method: A name, with settings if you like (``costa-plus:strictness=0.7``), or a `Method`.
        templates: Prompts with ``{}`` for the name.
        descriptions: A sentence, or several, for some of the classes.
        seed: For the method's random choices.
        fixed_camera: Whether each camera has a folder, and never moves. Frames with no subject
            are then labelled ``empty``. Give a camera's frames together, in one call.

    Examples:
        ```python
        classifier = costa.Classifier(["flower", "temple"])
        labels = classifier.classify("photos")
        classifier.write_gallery(labels, "gallery.html")
        ```
    """

    _last_run: Options | None = None
    _root: Path | None = None  # the last folder of photos, from which a table's paths may start

    def __init__(
        self,
        classes: Sequence[str] = (),
        *,
        examples: ExampleSource | None = None,
        reject: Sequence[str] = (),
        encoder: ModelName | None = None,
        appearance: ModelName | None = None,
        resolution: int | None = None,
        device: str = "auto",
        method: str | Method = "costa-plus",
        templates: str | Sequence[str] = DEFAULT_TEMPLATES,
        descriptions: Descriptions | None = None,
        seed: int = 0,
        fixed_camera: bool = False,
    ) -> None:
        if encoder is None and is_stored(examples):
            encoder = single_encoder(needs_text=bool(classes or reject))
        if isinstance(method, str):
            method = create_method(method, {"seed": seed})
        encoders = Encoders.for_method(
            method, encoder, appearance, device=device, resolution=resolution
        )
        self._labeller = Labeller(Classes(encoders, as_templates(templates)), method)
        if fixed_camera:
            self._labeller.classes.use_fixed_cameras()
        self.add(classes, examples=examples, reject=reject, descriptions=descriptions)

    @property
    def classes(self) -> list[str]:
        """The classes' names."""
        return list(self._labeller.knowledge.names)

    def add(
        self,
        classes: Sequence[str] = (),
        *,
        examples: ExampleSource | None = None,
        reject: Sequence[str] = (),
        descriptions: Descriptions | None = None,
    ) -> None:
        """Add classes, examples, things to reject or descriptions, keeping what was learned.

        The arguments are the constructor's.
        """
        if isinstance(classes, str) or isinstance(reject, str):
            raise InputError('Give names as a list, such as ["fox", "deer"].')
        own = self._labeller.classes
        shown = [] if examples is None else read_examples(examples, own.encoders)
        own.add(list(classes), shown, reject, descriptions)
        own.uses_encoder |= bool(shown) and not is_stored(examples)

    def classify(
        self,
        images: Any,
        *,
        top: int = 0,
        detect: bool | str = False,
        boxes: File | None = None,
        events: str = "time",
    ) -> list[Label]:
        """Label images in order, learning from them.

        Args:
            images: A folder, or any number of paths, bytes, open files, PIL images or arrays.
            top: How many guesses each label is to have, if more than three.
            detect: Whether to look for subjects and label each; or the name of a detector.
            boxes: MegaDetector's JSON or COCO, in place of a detector.
            events: Which photos are one burst. ``time`` joins those of one camera that were taken
                seconds apart, ``folder`` joins all of a folder, and ``none`` joins none.

        Returns:
            A `Label` for each image. One that cannot be read is skipped with a warning.
        """
        return self._label(images, top, detect, boxes, events, again=False)

    def relabel(
        self,
        images: Any,
        *,
        top: int = 0,
        detect: bool | str = False,
        boxes: File | None = None,
        events: str = "time",
    ) -> list[Label]:
        """Like `classify`, with all that has been learned since, and learning nothing."""
        return self._label(images, top, detect, boxes, events, again=True)

    def correct(self, corrections: File | Mapping[Any, str]) -> int:
        """Learn the true class of some images, be it costa's or another. A new name makes a class.

        Args:
            corrections: A table of item and label, an edited `write_csv` file, or a mapping
                from a `Label` or a path to its class or ``unknown``.

        Returns:
            How many of them said something new.
        """
        if isinstance(corrections, Mapping):
            rows = [_row(image, name) for image, name in corrections.items()]
        else:
            rows = read_corrections(Path(corrections), self._root)
        return learn_corrections(self._labeller, rows).corrections

    def score(self, labels: Iterable[Label], truth: File) -> Accuracy:
        """Compare labels with a table of ``item`` and ``label``, and learn nothing from it."""
        return Truth(Path(truth), self._root).score(list(labels), self._labeller.knowledge)

    def rename(self, old: str, new: str) -> None:
        """Rename a class. If `new` is another class they merge; if ``unknown``, it is dropped."""
        self._labeller.rename(old, new)

    def write_csv(self, labels: Iterable[Label], path: File, *, top: int = 0) -> None:
        """Write ``labels.csv`` with `top` guesses a row, and remember those images as done."""
        labels = list(labels)
        write_labels(labels, Path(path), top)
        for label in labels:
            self._labeller.history.note_all(label)

    def records(self, gap: timedelta = GAP) -> Records:
        """Return the independent detections in every photo that has been classified.

        Args:
            gap: A species' photos at a camera are one detection until it is so long without one.
        """
        return records_of(self._labeller.sightings, self._labeller.knowledge, gap)

    def write_gallery(self, labels: Iterable[Label], path: File) -> None:
        """Write a page that opens offline, with the photos under their labels."""
        write_gallery(list(labels), Path(path), "To correct them, save and run `costa review`.")

    def write_audit(self, labels: Iterable[Label], path: File, size: int) -> None:
        """Write a page with a random sample of the photos and no labels, to label for `score`."""
        sample = audit_sample(_with_files(labels), size, self._labeller.method.seed)
        write_audit(
            sample, Path(path), "List each photo's true label in a table of item and label."
        )

    def write_folders(
        self,
        labels: Iterable[Label],
        folder: File,
        *,
        copy: bool = False,
        keep_tree: File | None = None,
    ) -> None:
        """Link or `copy` the photos into a folder for each label, and set each `destination`.

        `keep_tree` is a folder above the photos; each keeps the subfolders that it has below it.
        """
        root = None if keep_tree is None else Path(keep_tree)
        arrange(_with_files(labels), Path(folder), copy=copy, root=root)

    def write_xmp(self, labels: Iterable[Label]) -> None:
        """Write each label as a keyword in ``photo.jpg.xmp``, keeping what that already holds."""
        write_sidecars(_with_files(labels))

    def save(self, path: File) -> None:
        """Write the classes and all that was learned to one file, which holds no code.

        ``costa review`` opens it on the last folder that was classified.
        """
        if self._last_run:
            self._last_run.remember(self._labeller.runs, Path(path), [])
        save_labeller(self._labeller, Path(path))

    @classmethod
    def load(
        cls,
        path: File,
        *,
        encoder: ModelName | None = None,
        appearance: ModelName | None = None,
        resolution: int | None = None,
        device: str = "auto",
        method: str | Method | None = None,
    ) -> Self:
        """Go on from `save`, with the encoders that it was learned with.

        Name an encoder if it has moved, and the `method` for new settings or if it is your own.
        """
        self = cls.__new__(cls)
        self._labeller = load_labeller(
            Path(path),
            encoder=encoder,
            appearance=appearance,
            resolution=resolution,
            device=device,
            method=method,
        )
        return self

    def _label(
        self,
        images: Any,
        top: int,
        detect: bool | str,
        boxes: File | None,
        rule: str,
        *,
        again: bool,
    ) -> list[Label]:
        labeller = self._labeller
        if labeller.events.rule != rule:
            labeller.events = Events(rule)
        events = Events(rule) if again else labeller.events
        earlier = labeller.history.labels()
        labeller.classes.uses_encoder = True
        task = labeller.ready(second_pass=again)
        encoders = labeller.encoders_in_use
        root = Path(images) if is_file(images) and Path(images).is_dir() else None
        self._root = root or self._root
        finder = choose_finder(detect, boxes, root, encoders.main.device)
        shots = _skip_unreadable(photo_shots(encoders, as_images(images), finder))
        shots = placed(shots, events, root)
        if root and not again:
            self._last_run = run = Options(
                photos=root, out=Path("labels.csv"), events=rule, top=top
            )
            run.boxes = None if boxes is None else Path(boxes)
            run.detect, run.detector = detect is True, detect if isinstance(detect, str) else None
        if labeller.knowledge.fixed_camera:
            shots = iter(Cameras(labeller, list(shots)).settled(labeller))
        labels, unknowns = [], Unknowns()
        for group in batched(shots, labeller.batch_size(again=again)):
            for item, label in label_shots(labeller, group, again=again, top=top):
                if not again or (root and label.photo in labeller.sightings):
                    labeller.sight(label)
                labels.append(label)
                unknowns.add(item, label)
        unknowns.describe(labeller.classes, task)
        mark_changes(labels, earlier)
        if isinstance(finder, ListedBoxes):
            finder.warn_of_failures()
        warn_of_results(labels, labeller)
        return labels


def _row(image: Any, name: str) -> Row:
    if isinstance(image, Label):
        return Row(image.item, name, box=image.box, content=content_tag(image.key))
    return Row(as_source(image), name)


def _skip_unreadable(results: Iterable[Shot | UnreadableImage]) -> Iterator[Shot]:
    for result in results:
        if isinstance(result, UnreadableImage):
            warnings.warn(f"{result} Skipped.", stacklevel=5)
        else:
            yield result


def _with_files(labels: Iterable[Label]) -> list[Label]:
    labels = list(labels)
    if missing := [label.item for label in labels if not Path(label.item).is_file()]:
        raise InputError(f"The item {missing[0]} is not a file. Classify photos by their paths.")
    return labels
