"""Runs methods over every pair of known and unknown sets, for every seed."""

import copy
import hashlib
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from .._shared.console import duration, progress, say
from .._shared.errors import InputError
from .._shared.results import mean_over_seeds
from .._shared.vision.cache import cache_home
from ..image_sets import ImageSet, PhotoSet, StoredSet
from ..methods import Method
from ..task import Task
from .comparison import Comparison, Sample
from .evaluation import SCORES, Episode, evaluate
from .setup import Setup
from .streams import Stream, mix

# For the estimate of time only: a slow method's images a second from stored embeddings.
_REPLAY_RATE = 2000


@dataclass
class _Pair:
    """One cell of the grid: its names, its methods by label, and an episode for each seed."""

    known: str
    unknown: str
    methods: dict[str, Method]
    episodes: list[Episode]


def compare(setup: Setup, methods: Sequence[str | Method]) -> Comparison:
    """Run each method on the same streams, with the same prompts.

    A method is a name such as ``"costa"`` or ``"costa:alpha=2"``, or a `Method` of your own.
    If a run is stopped, the same call takes the named methods up where they were.
    """
    pairs = list(_plan(setup, methods))
    result = Comparison(setup)
    _embed(setup, pairs, result)
    checkpoints: list[Path] = []
    total = sum(len(episode) * len(pair.methods) for pair in pairs for episode in pair.episodes)
    with progress("Running methods", total) as advance:
        for pair in pairs:
            digests = [episode.digest() for episode in pair.episodes]
            sample = Sample(pair.known, pair.unknown, pair.episodes[0], {})
            for label, blank in pair.methods.items():
                seeds = []
                for seed, episode in enumerate(pair.episodes):
                    method = copy.copy(blank)
                    method.seed = seed
                    # A user's own code may have changed since the last run, so it starts afresh.
                    path = _checkpoint(setup, method, digests[seed]) if label in methods else None
                    checkpoints += [path] if path else []
                    trace = evaluate(method, episode, checkpoint=path, advance=advance)
                    speed = {"seconds": trace.seconds, "images": len(episode)}
                    seeds.append({"seed": seed, **trace.scores(episode.stream.truth), **speed})
                    sample.traces.setdefault(label, trace)
                names = {"id": pair.known, "ood": pair.unknown, "method": label}
                about = {"caveat": method.caveat(), "settings": asdict(blank)}
                means = mean_over_seeds(seeds, (*SCORES, "seconds", "images"))
                result.results.append({**names, **about, **means})
            result.samples.append(sample)
    for path in checkpoints:
        path.unlink(missing_ok=True)
    return result


def _plan(setup: Setup, methods: Sequence[str | Method]) -> Iterator[_Pair]:
    """Everything that can be refused is refused here, before the long work starts."""
    if not methods:
        raise InputError("Name at least one method.")
    knowns, unknowns = setup.open_known(), setup.open_unknown()
    for name, known in knowns.items():
        built: dict[str, Method] = {}
        for method in methods:
            if isinstance(method, str):
                built[method] = setup.method(method, name, known)
            else:
                title = type(method).__name__
                built[repr(method) if title in built else title] = method
        task = setup.task(name, known)
        assert known.labels is not None
        for pool_name, pool in unknowns.items():
            _check_fit(setup, task, built, known, pool)
            streams = (
                mix(
                    known.labels,
                    len(pool),
                    share=setup.unknown_share,
                    repeat=setup.is_paper(name),
                    limit=setup.limit,
                    order=setup.order,
                    seed=seed,
                )
                for seed in range(setup.seeds)
            )
            yield _Pair(name, pool_name, built, [Episode(task, known, pool, s) for s in streams])


def _check_fit(setup: Setup, task: Task, methods: dict[str, Method], *sets: ImageSet) -> None:
    width = task.prototypes.shape[1]
    for images in sets:
        if isinstance(images, StoredSet):
            if any(isinstance(other, PhotoSet) for other in sets):
                setup.check_mixable(images, "is to be mixed with photos")
            found, name = images.image.shape[2], str(images.path)
        else:
            if task.embedder and not Path(setup.examples or "").is_file():
                continue  # one encoder made both
            found, name = _width(images), setup.embedder.name
        if found != width:
            raise InputError(
                f"{name} gives {found} dimensions, but the classes have {width}. "
                "Embed everything with one encoder."
            )
    for method in methods.values():
        copy.copy(method).start(task)
        for images in sets:
            if isinstance(images, StoredSet):
                images.crops(0, getattr(method, "views", 1) - 1)


def _width(photos: PhotoSet) -> int:
    vectors = (x for x in photos.embedder.embed(photos.images[:8]) if isinstance(x, np.ndarray))
    return len(next(vectors, ()))


def _embed(setup: Setup, pairs: list[_Pair], result: Comparison) -> None:
    """Embed each photo that some stream uses, once, and drop the unreadable from the streams."""
    wanted: dict[int, tuple[PhotoSet, set[int]]] = {}
    for episode in (episode for pair in pairs for episode in pair.episodes):
        truth, rows = episode.stream
        for side, taken in ((episode.known, truth >= 0), (episode.unknown, truth < 0)):
            if isinstance(side, PhotoSet):
                wanted.setdefault(id(side), (side, set()))[1].update(rows[taken].tolist())
    todo = [(photos, photos.missing(sorted(rows))) for photos, rows in wanted.values()]
    missing = sum(len(rows) for _, rows in todo)
    _say_time(setup, pairs, missing)
    if missing:
        began = time.perf_counter()
        with progress("Embedding photos", missing) as advance:
            for photos, missing_rows in todo:
                photos.prepare(missing_rows, advance)
        result.embedding_seconds = time.perf_counter() - began
    for photos, _ in todo:
        for error in photos.unreadable.values():
            warnings.warn(f"{error} Skipped.", stacklevel=3)
            result.skipped.append(error.item)
    for pair in pairs:
        pair.episodes = [_readable(episode) for episode in pair.episodes]
        _warn_at_chance(pair.known, pair.episodes[0])


def _readable(episode: Episode) -> Episode:
    truth, rows = episode.stream
    bad = np.zeros(len(rows), bool)
    for side, taken in ((episode.known, truth >= 0), (episode.unknown, truth < 0)):
        if isinstance(side, PhotoSet):
            bad |= taken & np.isin(rows, list(side.unreadable))
    if bad.all():
        raise InputError("The stream holds no readable image. Check --id and --ood.")
    return replace(episode, stream=Stream(truth[~bad], rows[~bad]))


def _warn_at_chance(name: str, episode: Episode) -> None:
    truth = episode.stream.truth[:2000]
    guess = episode.task.logits(episode.batch(0, 2000).features).argmax(1)
    right, chance = (guess == truth)[truth >= 0], 1 / len(episode.task.names)
    if len(right) >= 50 and right.mean() < chance + 2 * (chance * (1 - chance) / len(right)) ** 0.5:
        warnings.warn(
            f"Closed-set accuracy on {name} is {right.mean():.1%}, about chance. Check that the "
            "labels follow the order of the classes, and that one encoder made all embeddings.",
            stacklevel=4,
        )


def _say_time(setup: Setup, pairs: list[_Pair], missing: int) -> None:
    steps = sum(len(episode) * len(pair.methods) for pair in pairs for episode in pair.episodes)
    passes = sum(
        len(episode) * method.encoder_passes(len(episode.task.names))
        for pair in pairs
        for episode in pair.episodes
        for method in pair.methods.values()
        if episode.task.embedder
    )
    seconds = steps / _REPLAY_RATE
    if missing or passes:
        encoder = setup.embedder.encoder
        pixels = np.zeros((8 if encoder.device.type == "cpu" else 32, 3, *[encoder.size] * 2), "u1")
        encoder.encode(pixels[:2])  # the first call is slow
        began = time.perf_counter()
        encoder.encode(pixels)
        seconds += (missing + passes) * (time.perf_counter() - began) / len(pixels)
    bound = "at most" if passes or not missing else "about"
    work = f"{missing:,} photos to embed, then " if missing else ""
    say(f"{work}{steps:,} answers to give: {bound} {duration(seconds)}.")


def _checkpoint(setup: Setup, method: Method, digest: str) -> Path:
    key = hashlib.sha256(f"{version('costa')} {method!r} {digest}".encode()).hexdigest()[:32]
    return (setup.cache or cache_home()) / "unfinished-runs" / f"{key}.npz"
