"""Runs methods over every pair of known and unknown sets, for every seed."""

import copy
import hashlib
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from .._shared.console import duration, progress, say
from .._shared.errors import InputError, argument
from .._shared.results import mean_over_seeds, own_version
from .._shared.vision.cache import cache_home
from ..inputs.examples import is_stored
from ..inputs.image_sets import ImageSet, PhotoSet, StoredSet
from ..methods import Method, is_users_own
from ..metrics import UNKNOWN
from ..task import Task
from .comparison import Comparison
from .episodes import Episode, draw_episode
from .evaluation import SCORES, evaluate, second_pass
from .results import Result, Sample
from .setup import Setup, is_near, unknown_names
from .streams import Stream

# For the estimate of time only: a slow method's images a second from stored embeddings, and how
# many photos are embedded first, to see how long the rest will take.
_REPLAY_RATE = 1000
_TIMED_PHOTOS = 32
# The frozen classifier is compared with chance on so many images, if at least so many are known.
_CHANCE_SAMPLE = 2000
_CHANCE_LEAST = 50
# Raise this when a method's state changes, so that no unfinished run is taken up wrongly.
_CHECKPOINT_VERSION = 2


@dataclass
class _Pair:
    """One cell of the grid: its names, its methods by label, and an episode for each seed."""

    known: str
    unknown: str
    methods: dict[str, Method]
    episodes: list[Episode]


def compare(setup: Setup, methods: Sequence[str | Method]) -> Comparison:
    """Run each method on the same streams, with the same prompts.

    If a run is stopped, the same call takes the built-in methods up where they were.

    Args:
        setup: The images, the classes and the streams.
        methods: Names such as ``"costa"`` or ``"costa:alpha=2"``, or a `Method` of your own.

    Returns:
        The scores in `results`, with `tables`, `write_json` and `write_report`.

    Examples:
        >>> label = np.arange(40) % 2
        >>> np.savez("known.npz", image=np.eye(3)[label], label=label, text=np.eye(3)[:2])
        >>> np.savez("unknown.npz", image=np.eye(3)[[2] * 40])
        >>> comparison = compare(Setup(id="known.npz", ood="unknown.npz"), ["zero-shot"])
        >>> comparison.results[0]["acc_h"]
        1.0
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
                    # A user's own code may have changed since the last run, so it starts afresh,
                    # and a second pass needs the state, which a finished checkpoint drops.
                    resumable = label in methods and not is_users_own(label)
                    path = None
                    if resumable and not setup.second_pass:
                        path = _checkpoint(setup, method, digests[seed])
                        checkpoints.append(path)
                    trace = evaluate(method, episode, checkpoint=path, advance=advance)
                    if setup.second_pass:
                        trace = second_pass(method, episode, trace)
                    speed = {"seconds": trace.seconds, "images": len(episode)}
                    seeds.append({"seed": seed, **trace.scores(episode.stream.truth), **speed})
                    sample.traces.setdefault(label, trace)
                names = {"id": pair.known, "ood": pair.unknown, "method": label}
                about = {"caveat": method.caveat(), "settings": asdict(blank)}
                means = mean_over_seeds(seeds, (*SCORES, "seconds", "images"))
                result.results.append(cast(Result, {**names, **about, **means}))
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
        pools = {pool: None if is_near(pool) else unknowns[pool] for pool in unknown_names(setup)}
        groups = [list(pools)] if setup.order == "kinds" else [[pool] for pool in pools]
        for group in groups:
            sets = [images for pool in group if (images := pools[pool]) is not None]
            own = task
            if any(images.appearance_width != task.appearance_width for images in sets):
                own = replace(task, appearance_width=0)
            _check_fit(setup, own, built, known, *sets)
            episodes = [
                draw_episode(
                    own,
                    known,
                    [pools[pool] for pool in group],
                    share=setup.share,
                    repeat=setup.repeats(name),
                    limit=setup.limit,
                    order=setup.order,
                    seed=seed,
                )
                for seed in range(setup.seeds)
            ]
            yield _Pair(name, ", then ".join(group), built, episodes)


def _check_fit(setup: Setup, task: Task, methods: dict[str, Method], *sets: ImageSet) -> None:
    width = task.prototypes.shape[1]
    for images in sets:
        if isinstance(images, StoredSet):
            if any(isinstance(other, PhotoSet) for other in sets):
                setup.check_mixable(images, "is to be mixed with photos")
            found, name = images.image.shape[2], str(images.path)
        else:
            if task.embedder and not is_stored(setup.examples):
                continue  # one encoder made both
            found, name = images.embedder.width, setup.embedder.name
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


def _embed(setup: Setup, pairs: list[_Pair], result: Comparison) -> None:
    """Embed each photo that some stream uses, once, and drop the unreadable from the streams."""
    wanted: dict[int, tuple[PhotoSet, set[int]]] = {}
    for episode in (episode for pair in pairs for episode in pair.episodes):
        for images, row in episode.places(0, len(episode)):
            if isinstance(images, PhotoSet):
                wanted.setdefault(id(images), (images, set()))[1].add(row)
    todo = [(photos, sorted(rows)) for photos, rows in wanted.values()]
    total = sum(len(rows) for _, rows in todo)
    began = time.perf_counter()
    _say_time(setup, pairs, total, _time_embedding(todo))
    if total:
        with progress("Embedding photos", total) as advance:
            for photos, rows in todo:
                advance(len(photos.keys) + len(photos.unreadable))
                photos.prepare(rows, advance)
        result.embedding_seconds = time.perf_counter() - began
    for photos, _ in todo:
        for error in photos.unreadable.values():
            warnings.warn(f"{error} Skipped.", stacklevel=3)
            result.skipped.append(error.item)
    for pair in pairs:
        pair.episodes = [_readable(episode) for episode in pair.episodes]
        _warn_at_chance(pair.known, pair.episodes[0])


def _time_embedding(todo: list[tuple[PhotoSet, list[int]]]) -> float:
    """Seconds for all the photos, from an even sample of each set, which may be cached or not."""
    seconds = 0.0
    for photos, rows in todo:
        step = max(2, len(rows) // _TIMED_PHOTOS)
        photos.prepare(rows[1::step][:: _TIMED_PHOTOS // 4])  # loading the model is not counted
        sample = rows[::step]
        began = time.perf_counter()
        photos.prepare(sample)
        seconds += (time.perf_counter() - began) * len(rows) / len(sample)
    return seconds


def _readable(episode: Episode) -> Episode:
    truth, rows = episode.stream
    places = episode.places(0, len(episode))
    bad = np.array([isinstance(s, PhotoSet) and row in s.unreadable for s, row in places], bool)
    if bad.all():
        raise InputError(
            f"The stream holds no readable image. Check {argument('id')} and {argument('ood')}."
        )
    return replace(episode, stream=Stream(truth[~bad], rows[~bad]))


def _warn_at_chance(name: str, episode: Episode) -> None:
    truth = episode.stream.truth[:_CHANCE_SAMPLE]
    guess = episode.task.logits(episode.batch(0, _CHANCE_SAMPLE).features).argmax(1)
    right = (guess == truth)[truth != UNKNOWN]
    chance = 1 / len(episode.task.names)
    if len(right) < _CHANCE_LEAST:
        return
    standard_error = (chance * (1 - chance) / len(right)) ** 0.5
    if right.mean() < chance + 2 * standard_error:
        warnings.warn(
            f"Closed-set accuracy on {name} is {right.mean():.1%}, about chance. Check that the "
            "labels follow the order of the classes, and that one encoder made all embeddings.",
            stacklevel=4,
        )


def _say_time(setup: Setup, pairs: list[_Pair], photos: int, embedding_seconds: float) -> None:
    steps = sum(len(episode) * len(pair.methods) for pair in pairs for episode in pair.episodes)
    passes = sum(
        len(episode) * method.encoder_passes(len(episode.task.names))
        for pair in pairs
        for episode in pair.episodes
        for method in pair.methods.values()
        if episode.task.embedder
    )
    seconds = embedding_seconds + steps / _REPLAY_RATE
    if passes:
        encoder = setup.embedder.encoder
        pixels = np.zeros((max(2, encoder.batch_size // 4), 3, encoder.size, encoder.size), "u1")
        encoder.encode(pixels[:2])  # the first call is slow
        began = time.perf_counter()
        encoder.encode(pixels)
        seconds += passes * (time.perf_counter() - began) / len(pixels)
    work = f"{photos:,} photos to embed, then " if photos else ""
    say(f"{work}{steps:,} answers to give: {'at most' if passes else 'about'} {duration(seconds)}.")


def _checkpoint(setup: Setup, method: Method, digest: str) -> Path:
    about = f"{own_version()} {_CHECKPOINT_VERSION} {method!r} {digest}"
    key = hashlib.sha256(about.encode()).hexdigest()[:32]
    return (setup.cache or cache_home()) / "unfinished-runs" / f"{key}.npz"
