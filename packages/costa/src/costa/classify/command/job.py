"""One run of ``costa classify``: from the user's files to ``labels.csv``, with state kept safe."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from ..._shared.console import progress, say
from ..._shared.errors import InputError, argument
from ..._shared.shell import command_line
from ..._shared.state import locked, uninterrupted, writing_to
from ..._shared.vision.images import UnreadableImage
from ..._shared.vision.loader import batched
from ...inputs.image_sets import StoredSet
from ...inputs.items import stored_items
from ...methods import spec_of
from ...methods.plus import CostaPlus
from ..detection.finders import choose_finder
from ..detection.listed import ListedBoxes
from ..detection.subjects import Finder
from ..export.folders import arrange
from ..export.xmp import write_sidecars
from ..labelling.advice import warn_of_results
from ..labelling.cameras import Cameras
from ..labelling.events import Events
from ..labelling.history import mark_changes
from ..labelling.labeller import Labeller
from ..labelling.placing import placed
from ..labelling.shots import Shot, label_shots, photo_shots, whole_shots
from ..labelling.state import has_checks, save_labeller
from ..labelling.unknown_groups import Unknowns
from ..labels import Label, Layout
from ..review.checks import audited
from ..review.truth import Truth, score
from .labels_file import LabelsFile
from .options import NO_BOXES, Options
from .startup import Source, as_they_come, open_images, open_labeller
from .summary import Summary

SAVE_SECONDS = 30.0
_NAMED = 20  # skipped files, and cameras


class Photos(NamedTuple):
    """All photos of a run, embedded. `cameras` has compared them, if they are of fixed cameras."""

    shots: list[Shot]
    cameras: Cameras | None

    def settled(self, labeller: Labeller) -> list[Shot]:
        return self.cameras.settled(labeller) if self.cameras else self.shots


def relabel(labeller: Labeller, photos: Photos, top: int) -> list[Label]:
    """Label all photos with what has been learned, and group the unknowns."""
    answers = list(label_shots(labeller, photos.settled(labeller), again=True, top=top))
    unknowns = Unknowns()
    for item, label in answers:
        unknowns.add(item, label)
    unknowns.describe(labeller.classes, labeller.ready())
    return [label for _, label in answers]


@dataclass(kw_only=True)
class Job(Options):
    """The options, and what is done with them."""

    def run(self) -> Summary:
        with LabelsFile(self.out) as output:
            return self._run(output)

    def open_photos(self, labeller: Labeller, items: list[str]) -> Photos:
        """Embed the photos of an earlier run again, from the cache. `items` are those piped in."""
        source, _ = (items, []) if items else open_images(self)
        parts = self._shots(labeller, source, self._finder(source), [])
        return self._gathered(labeller, parts, source)

    def hand_over(self, labels: list[Label]) -> None:
        if self.folders:
            root = None
            if self.keep_tree:
                parents = [Path(label.item).absolute().parent for label in labels]
                root = self.root or Path(os.path.commonpath(parents))
            arrange(labels, self.folders, copy=self.copy, root=root, inputs=self.input_folders)
        if self.xmp:
            say(f"{write_sidecars(labels):,} XMP sidecars hold the labels.")

    def _run(self, output: LabelsFile) -> Summary:
        truth = Truth(self.truth, self.root) if self.truth else None
        with ExitStack() as stack:
            if self.state:
                stack.enter_context(locked(self.state))
            source, skipped = open_images(self)
            labeller = open_labeller(self, source)
            can_review = isinstance(labeller.method, CostaPlus) and not self.is_stored
            state = self.state or (self._own_state(stack) if can_review else None)
            finder, earlier = self._finder(source), labeller.history.labels()
            parts: Iterable[Iterable[Shot]] = self._shots(labeller, source, finder, skipped)
            photos = None
            if labeller.knowledge.fixed_camera:
                photos = self._gathered(labeller, parts, source)
                parts = [photos.settled(labeller)]
            layout = Layout(self.top, finder is not None, labeller.knowledge.fixed_camera)

            def write(labels: list[Label]) -> None:
                # A pipe cannot be written twice, so it gets the rows of the last pass alone.
                if not (output.is_pipe and self.second_pass):
                    with writing_to(self.out):
                        output.add_rows(layout.header(), list(map(layout.row, labels)))

            if state:
                stack.callback(save_labeller, labeller, state)
            shots: list[Shot] = []
            labels = self._first_pass(labeller, parts, source, write, shots)
            _tell_of_skips(skipped, finder)
            if not labels:
                raise InputError("No image could be read. Give JPEG, PNG or HEIC photos.")
            if self.second_pass:
                labels = relabel(labeller, photos or Photos(shots, None), self.top)
                for label in labels:
                    labeller.note(label)
            if state:
                self.remember(labeller.runs, state, [label.item for label in labels])
        mark_changes(labels, earlier)
        try:
            self.hand_over(labels)
        finally:
            output.finish(labels, self.top)
        warn_of_results(labels, labeller)
        known = labeller.knowledge
        return Summary(
            self._config(labeller),
            labels,
            skipped,
            command_line("costa", "review", state) if state and can_review else "",
            truth.score(labels, known)
            if truth
            else score(labels, audited(labeller.log, labels), known),
            finder.failures if isinstance(finder, ListedBoxes) else {},
        )

    def _own_state(self, stack: ExitStack) -> Path | None:
        """A fresh state beside the labels, for the review. One that holds checks is never lost."""
        if not self.out.suffix or self.from_stdin:
            return None
        for number in count(1):
            path = self.out.with_suffix(f".state{f'-{number}' * (number > 1)}.npz")
            with suppress(InputError):  # a review is using it, or it is something else
                if path.exists() and has_checks(path):
                    say(f"{path} holds checks, and is kept. To use them, give it as --state.")
                    continue
                stack.enter_context(locked(path))
                break
        return path

    def _finder(self, source: Source) -> Finder | None:
        boxes = None if self.boxes == NO_BOXES else self.boxes
        finder = choose_finder(self.detector or self.detect, boxes, self.root, self.device)
        if isinstance(finder, ListedBoxes) and isinstance(source, list):
            entries = [finder.entry(Path(photo)) for photo in source]  # all, to fail early
            if not any(entries):
                raise InputError(
                    f"{self.boxes} lists none of the photos in {self.photos}. Give their own "
                    f"{argument('boxes')}, or the word none to take them whole."
                )
        return finder

    def _shots(
        self,
        labeller: Labeller,
        source: Source,
        finder: Finder | None,
        skipped: list[UnreadableImage],
    ) -> Iterator[Iterator[Shot]]:
        """Yield the embedded photos in parts. No batch may wait for the part after its own."""
        parts: Iterable[Iterator[Shot | UnreadableImage]]
        if isinstance(source, StoredSet):
            parts = [whole_shots(stored_items(source))]
        else:
            parts = (photo_shots(labeller.encoders_in_use, p, finder) for p in as_they_come(source))
        events = Events(self.events or "time")
        # Piped paths keep the names that their cameras got when their folder was given whole.
        earlier = (Path(run["photos"]) for run in reversed(labeller.runs.values()))
        root = self.root or next(filter(Path.is_dir, earlier), None)
        for part in parts:
            yield placed(_readable(part, skipped), events, root, self.camera_level)

    def _gathered(
        self, labeller: Labeller, parts: Iterable[Iterable[Shot]], source: Source
    ) -> Photos:
        shots = []
        with progress("Embedding", _length(source)) as advance:
            for shot in chain.from_iterable(parts):
                shots.append(shot)
                advance(1)
        if not labeller.knowledge.fixed_camera:
            return Photos(shots, None)
        counts = Counter(shot.camera for shot in shots)
        listing = ", ".join(f"{name} ({n:,})" for name, n in list(counts.items())[:_NAMED])
        more = ", and others" if len(counts) > _NAMED else ""
        say(f"{len(counts):,} camera(s): {listing}{more}. If that is wrong, give --camera-level.")
        return Photos(shots, Cameras(labeller, shots))

    def _first_pass(
        self,
        labeller: Labeller,
        parts: Iterable[Iterable[Shot]],
        source: Source,
        write: Callable[[list[Label]], None],
        kept: list[Shot],
    ) -> list[Label]:
        """Label every image, learn from it, and `write` each batch. A second pass gets `kept`."""
        labels: list[Label] = []
        unknowns, saved = Unknowns(), time.monotonic()
        with progress("Labelling", _length(source)) as advance:
            size = labeller.method.batch_size
            for shots in (batch for part in parts for batch in batched(part, size)):
                with uninterrupted():
                    answers = list(label_shots(labeller, shots, again=False, top=self.top))
                    for item, label in answers:
                        labels.append(label)
                        unknowns.add(None if self.second_pass else item, label)
                        labeller.note(label)
                    write([label for _, label in answers])
                kept += shots if self.second_pass else ()
                advance(len(shots))
                if self.state and time.monotonic() - saved > SAVE_SECONDS:
                    save_labeller(labeller, self.state)
                    saved = time.monotonic()
        unknowns.describe(labeller.classes, labeller.ready())
        return labels

    def _config(self, labeller: Labeller) -> dict[str, object]:
        config = asdict(self)
        config["classes"] = list(labeller.knowledge.names)
        config["events"] = self.events or "time"
        config["fixed_camera"] = labeller.knowledge.fixed_camera
        config["method"] = spec_of(labeller.method)
        config["settings"] = asdict(labeller.method)
        config["seed"] = labeller.method.seed
        if labeller.classes.uses_encoder:
            encoders = labeller.encoders_in_use
            config["encoder"] = encoders.main.name
            config["appearance"] = encoders.appearance and encoders.appearance.name
        return config


def _length(source: Source) -> int | None:
    return len(source) if isinstance(source, StoredSet | list) else None


def _readable(
    results: Iterable[Shot | UnreadableImage], skipped: list[UnreadableImage]
) -> Iterator[Shot]:
    for result in results:
        if isinstance(result, UnreadableImage):
            skipped.append(result)
        else:
            yield result


def _tell_of_skips(skipped: list[UnreadableImage], finder: Finder | None) -> None:
    for error in skipped[:_NAMED]:
        say(f"Skipped {error.item}: {error.reason}.")
    if len(skipped) > _NAMED:
        say(f"Skipped {len(skipped) - _NAMED:,} more; --json lists them all.")
    if isinstance(finder, ListedBoxes):
        finder.warn_of_failures()
        if finder.unlisted:
            say(f"{finder.unlisted:,} photo(s) are not in {finder.path}, and were labelled whole.")
