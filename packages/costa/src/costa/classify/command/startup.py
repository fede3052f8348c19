"""Starts a run of ``costa classify``: finds its images, and tells a labeller of the classes."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..._shared.console import say
from ..._shared.errors import InputError, argument
from ..._shared.names import name_key, spellings
from ..._shared.tables import Feed, read_lines, read_names
from ..._shared.vision.images import UnreadableImage, find_images
from ...inputs.advice import obtainable
from ...inputs.encoders import Encoders, single_encoder
from ...inputs.examples import is_stored, read_examples
from ...inputs.image_sets import StoredSet
from ...inputs.prompts import as_templates, read_descriptions
from ...methods import create_method, spec_of
from ...methods.plus import CostaPlus
from ...names import DEFAULT_TEMPLATES
from ..export.folders import check_outside, placed_files
from ..labelling.labeller import Labeller
from ..labelling.state import load_labeller
from ..review.corrections import learn_corrections, read_corrections
from ..supervision.editing import Classes
from .options import Options

Source = StoredSet | Iterable[Path | str]
# A pipe's paths are labelled once so many have come, or so long after the first of them.
_MOST_PIPED = 1024
_PIPE_SECONDS = 0.5


def open_images(options: Options) -> tuple[Source, list[UnreadableImage]]:
    """Return the images to label, and the files that were passed over."""
    photos = options.photos
    if options.folders:
        check_outside(options.folders, options.input_folders)
    if options.from_stdin:
        piped = _paths_on_stdin(placed_files(options.folders) if options.folders else set())
        return list(piped) if options.second_pass else piped, []
    if not photos.exists():
        raise InputError(f"There is no folder or file {photos}.")
    if options.is_stored:
        return StoredSet.load(photos), []
    if photos.is_file():
        return [photos], []
    paths, passed_over = find_images(photos)
    passed_over = [error for error in passed_over if not error.item.lower().endswith(".xmp")]
    if not paths:
        seen = f" It has {passed_over[0].item}: {passed_over[0].reason}." if passed_over else ""
        raise InputError(f"{photos} holds no images.{seen} Name a folder of photos.")
    return paths, passed_over


def _paths_on_stdin(placed: set[Path]) -> Iterator[str]:
    """One path a line, as they come. A folder stands for its images.

    What an earlier run `placed` in ``--folders`` is left out, or each run would sort it again.
    """
    for _, line in read_lines(Path("-")):
        for path in map(str, find_images(Path(line))[0]) if Path(line).is_dir() else [line]:
            if not placed or Path(path).parent.resolve() / Path(path).name not in placed:
                yield path


def as_they_come(photos: Iterable[Path | str]) -> Iterator[list[Path | str]]:
    """A list whole, or a pipe's paths in parts, so that no answer waits for an idle pipe."""
    if isinstance(photos, list):
        yield photos
        return
    feed = Feed(iter(photos))
    while part := feed.take(_MOST_PIPED, _PIPE_SECONDS):
        yield part


def open_labeller(options: Options, source: Source) -> Labeller:
    """Return a labeller with the classes, examples and corrections that the options give."""
    lines = read_names(options.classes) if options.classes else []
    stored = source if isinstance(source, StoredSet) else None
    state = options.state if options.state and options.state.exists() else None
    labeller = _resume(options, state) if state else _begin(options, lines)
    classes = labeller.classes
    before = list(classes.knowledge.names), spec_of(labeller.method)
    knew_encoder = classes.uses_encoder
    if options.fixed_camera:
        classes.use_fixed_cameras()
    settings = {"strictness": options.strictness, "views": options.views}
    labeller.configure(**{key: value for key, value in settings.items() if value is not None})

    if stored:
        shown_by_photo = options.examples and not is_stored(options.examples)
        needs_encoder = lines or options.reject or options.descriptions or shown_by_photo
        if needs_encoder and not (options.encoder or classes.uses_encoder):
            raise InputError(
                f"Name the encoder that made {stored.path} with {argument('encoder')}."
            )
        if options.encoder and not classes.uses_encoder:
            classes.uses_encoder = bool(needs_encoder) or obtainable(classes.encoders.main)
        if options.templates and stored.text is not None and not lines:
            raise InputError(f"{stored.path} brings its own text, so there is no prompt to change.")
        labeller.add_stored(stored)
    elif state and not classes.uses_encoder and not options.encoder:
        raise InputError(f"{state} came from stored embeddings. Name their {argument('encoder')}.")
    else:
        classes.uses_encoder = True
    # An encoder that is named late changes the logits' scale. Only costa-plus can follow that.
    if classes.uses_encoder != knew_encoder and isinstance(labeller.method, CostaPlus):
        classes.changed = True

    _add_classes(options, labeller, lines, stored)
    if (
        state
        and not options.second_pass
        and before != (classes.knowledge.names, spec_of(labeller.method))
    ):
        say("The classes or settings changed. To relabel what is done, add --second-pass.")
    labeller.ready(second_pass=options.second_pass)
    return labeller


def _begin(options: Options, lines: list[str]) -> Labeller:
    method = create_method(options.method or "costa-plus", {"seed": options.seed or 0})
    encoder = options.encoder
    if encoder is None and (options.is_stored or is_stored(options.examples)):
        encoder = single_encoder(needs_text=bool(lines))
    encoders = Encoders.for_method(
        method, encoder, options.appearance, device=options.device, resolution=options.resolution
    )
    templates = as_templates(options.templates or DEFAULT_TEMPLATES)
    return Labeller(Classes(encoders, templates), method)


def _resume(options: Options, state: Path) -> Labeller:
    labeller = load_labeller(
        state,
        encoder=options.encoder,
        appearance=options.appearance,
        resolution=options.resolution,
        device=options.device,
        method=options.method,
    )
    templates, method = labeller.classes.templates, labeller.method
    if options.templates and sorted(options.templates) != sorted(templates):
        raise InputError(
            f"{state} was learned with {argument('templates', '--template')} "
            f"{', '.join(map(repr, templates))}. Leave that out, or use a new state file."
        )
    if options.seed is not None and options.seed != method.seed:
        if labeller.seed_is_known:
            raise InputError(
                f"{state} was learned with {argument('seed')} {method.seed}. "
                "Leave that out, or use a new state file."
            )
        method.seed = options.seed
    say(f"Going on from {state}: {len(labeller.history.answered):,} images are done.")
    if taken := options.recall(labeller.runs, state):
        say(f"As before: {' '.join(taken)}")
    return labeller


def _add_classes(
    options: Options, labeller: Labeller, lines: list[str], stored: StoredSet | None
) -> None:
    classes = labeller.classes
    shown = read_examples(options.examples, classes.encoders) if options.examples else []
    names = [*classes.knowledge.names, *(spellings(line)[0] for line in lines)]
    by_name = bool(lines or classes.knowledge.text)
    if (options.templates or options.descriptions) and not by_name:
        raise InputError(f"Prompts need classes by name. Give {argument('classes')}.")
    described = None
    if options.descriptions:
        distinct = {name_key(name): name for name in [*names, *(name for name, _ in shown)]}
        for name in classes.knowledge.non_classes:
            distinct.pop(name, None)
        described = read_descriptions(options.descriptions, list(distinct.values()))
    classes.add(lines, shown, options.reject or (), described)
    if options.corrections:
        learned = learn_corrections(
            labeller, read_corrections(options.corrections, options.root), stored
        )
        say(f"Learned from {learned.corrections} correction(s).")
        if not (learned.corrections or learned.renamed):
            warnings.warn(
                f"{options.corrections} holds nothing new.",
                stacklevel=2,
            )
        for old, new in learned.renamed:
            say(f"Renamed {old} to {new}.")
        if learned.replaced:
            say(f"{learned.replaced} of them replaced an earlier correction.")
        if learned.new_classes:
            say(f"New classes: {', '.join(learned.new_classes)}.")
    for pair in options.rename or ():
        split = pair.index("=", 1)
        labeller.rename(pair[:split].strip(), pair[split + 1 :].strip())
