"""One run of ``costa classify``: from the user's files to ``labels.csv``, with state kept safe."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import IO

from .._shared.console import progress, say
from .._shared.errors import InputError
from .._shared.state import atomic_write, locked, uninterrupted
from .._shared.tables import csv_line, read_names
from .._shared.vision.embedder import batched
from .._shared.vision.images import UnreadableImage, find_images
from ..encoders import default_encoder
from ..image_sets import StoredSet
from ..prompts import DEFAULT_TEMPLATES, read_descriptions
from .classifier import Classifier, Label
from .files import paths_on_stdin, read_corrections
from .folders import arrange
from .inputs import Item, stored_items
from .knowledge import UNKNOWN_NAME, name_key
from .summary import Summary

SAVE_SECONDS = 30.0
_NAMED = 20
Source = StoredSet | Iterable[Path | str]


@dataclass(kw_only=True)
class Job:
    """The options of ``costa classify``."""

    photos: Path
    out: Path
    classes: Path | None = None
    examples: Path | None = None
    reject: list[str] | None = None
    corrections: Path | None = None
    state: Path | None = None
    strictness: float | None = None
    second_pass: bool = False
    folders: Path | None = None
    copy: bool = False
    method: str | None = None
    views: int | None = None
    templates: list[str] | None = None
    descriptions: Path | None = None
    encoder: str | None = None
    resolution: int | None = None
    device: str = "auto"
    seed: int = 0

    def run(self) -> Summary:
        with ExitStack() as stack:
            if self.state:
                stack.enter_context(locked(self.state))
            source, passed_over = self._open()
            classifier = self._classifier(source)
            if self.corrections:
                self._correct(classifier, source, self.corrections)
            classifier.ready(second_pass=self.second_pass)
            # Opened at the first answer, so that a run which fails leaves the old labels.
            file = cache(lambda: stack.enter_context(self._open_output()))
            summary, labels = self._pass(classifier, source, passed_over, file, again=False)
            if self.second_pass:
                file().close()
                with atomic_write(self.out) as draft:
                    summary, labels = self._pass(
                        classifier, source, passed_over, lambda: draft, again=True
                    )
        if self.folders:
            arrange(labels, self.folders, copy=self.copy)
        return summary

    def _open_output(self) -> IO[bytes]:
        if self.out.is_file():
            say(f"Replacing {self.out} with a row for each image of this run.")
        self.out.parent.mkdir(parents=True, exist_ok=True)
        return self.out.open("wb")

    def _open(self) -> tuple[Source, list[UnreadableImage]]:
        if str(self.photos) == "-":
            return list(paths_on_stdin()) if self.second_pass else paths_on_stdin(), []
        if not self.photos.exists():
            raise InputError(f"There is no folder or file {self.photos}.")
        if self.photos.suffix.lower() == ".npz":
            if self.folders:
                raise InputError("--folders needs photos, not stored embeddings.")
            return StoredSet.load(self.photos), []
        if self.photos.is_file():
            return [self.photos], []
        if self.folders and self.folders.resolve().is_relative_to(self.photos.resolve()):
            raise InputError(f"--folders must lie outside {self.photos}, or it would be read too.")
        paths, passed_over = find_images(self.photos)
        if not paths:
            raise InputError(f"{self.photos} holds no images. Name a folder of photos.")
        return paths, passed_over

    def _classifier(self, source: Source) -> Classifier:
        names = read_names(self.classes, name_key) if self.classes else []
        resumed = self.state is not None and self.state.exists()
        needs_encoder = names or self.reject or (self.examples and self.examples.is_dir())
        if isinstance(source, StoredSet) and needs_encoder and not (self.encoder or resumed):
            raise InputError(f"Name the encoder that made {self.photos} with --encoder.")
        if self.state and resumed:
            classifier = Classifier.load(
                self.state,
                encoder=self.encoder,
                resolution=self.resolution,
                device=self.device,
                method=self.method,
            )
            say(f"Going on from {self.state}: {len(classifier.answered):,} images are done.")
        else:
            classifier = Classifier(
                encoder=self.encoder or default_encoder(needs_text=bool(names)),
                resolution=self.resolution,
                device=self.device,
                method=self.method or "costa-plus",
                templates=self.templates or DEFAULT_TEMPLATES,
                seed=self.seed,
            )
        spec, settings = classifier.spec, {"strictness": self.strictness, "views": self.views}
        classifier.configure(**{key: value for key, value in settings.items() if value is not None})
        before = classifier.classes
        if isinstance(source, StoredSet):
            classifier.uses_encoder |= self.encoder is not None
            classifier.add_stored(source)
        elif resumed and not classifier.uses_encoder and not self.encoder:
            raise InputError(f"{self.state} came from stored embeddings. Name their --encoder.")
        described = (
            read_descriptions(self.descriptions, names) if self.descriptions and names else None
        )
        classifier.add(
            names, examples=self.examples, reject=self.reject or (), descriptions=described
        )
        if (
            resumed
            and (classifier.classes, classifier.spec) != (before, spec)
            and not self.second_pass
        ):
            say("The classes or settings changed. To relabel what is done, add --second-pass.")
        return classifier

    def _correct(self, classifier: Classifier, source: Source, path: Path) -> None:
        """Learn from the rows whose label is not the one that we gave."""
        told, whole = read_corrections(path)
        if whole and not classifier.answered:
            raise InputError(
                f"To tell which rows of {path} you changed, give the --state of the run that "
                "wrote it; or keep only the rows that you checked, and the columns item and label."
            )
        if isinstance(source, StoredSet):
            items = [item for item in stored_items(source) if item.name in told]
        else:
            items = [item for item in classifier.embed(told) if isinstance(item, Item)]
        if lost := told.keys() - {item.name for item in items}:
            problem = f"{path} names {len(lost)} item(s) that cannot be read, such as {min(lost)}."
            if not items:
                raise InputError(f"{problem} Run from the folder where it was written.")
            warnings.warn(problem, stacklevel=2)
        changed = [
            (told[item.name][0], item)
            for item in items
            if not whole or classifier.is_edited(item, *told[item.name])
        ]
        before = classifier.classes
        classifier.show(changed)
        new = [name for name in classifier.classes if name not in before]
        say(f"Learned from {len(changed)} correction(s)." + f" New classes: {new}." * bool(new))

    def _pass(
        self,
        classifier: Classifier,
        source: Source,
        passed_over: list[UnreadableImage],
        file: Callable[[], IO[bytes]],
        *,
        again: bool,
    ) -> tuple[Summary, list[Label]]:
        config = {**asdict(self), "classes": classifier.classes, "method": classifier.spec}
        config["settings"] = asdict(classifier.method)
        summary, labels = Summary(config, skipped=list(passed_over)), []
        total = len(source) if isinstance(source, StoredSet | list) else None
        results = (
            stored_items(source) if isinstance(source, StoredSet) else classifier.embed(source)
        )
        saved = time.monotonic()
        with progress("Second pass" if again else "Labelling", total) as advance:
            try:
                for group in batched(_readable(results, summary), classifier.method.batch_size):
                    with uninterrupted():
                        for item, label in classifier.label(group, again=again):
                            header = "" if summary.counts else csv_line(Label._fields)
                            file().write(
                                (header + csv_line(label)).encode(errors="surrogateescape")
                            )
                            summary.add(item, label)
                            if self.folders:
                                labels.append(label)
                            if self.state:
                                classifier.note(item, label)
                        file().flush()
                    advance(len(group))
                    if self.state and time.monotonic() - saved > SAVE_SECONDS:
                        classifier.save(self.state)
                        saved = time.monotonic()
            finally:
                if self.state:
                    classifier.save(self.state)
        if classifier.uses_encoder:
            summary.config["encoder"] = classifier.embedder.name
        if not again:
            _tell_of_skips(summary)
        return summary, labels


def _readable(results: Iterable[Item | UnreadableImage], summary: Summary) -> Iterator[Item]:
    for result in results:
        if isinstance(result, UnreadableImage):
            summary.skipped.append(result)
        else:
            yield result


def _tell_of_skips(summary: Summary) -> None:
    for error in summary.skipped[:_NAMED]:
        say(f"Skipped {error.item}: {error.reason}.")
    if len(summary.skipped) > _NAMED:
        say(f"Skipped {len(summary.skipped) - _NAMED:,} more; --json lists them all.")
    if not summary.counts:
        raise InputError("No image could be read. Give JPEG, PNG or HEIC photos.")
    if (
        summary.counts.total() >= 50
        and summary.counts[UNKNOWN_NAME] > 0.95 * summary.counts.total()
    ):
        say(
            "Nearly all are unknown. If that is wrong, lower --strictness or add examples; for "
            "stored embeddings that are not OpenAI ViT-B's, name their --encoder."
        )
