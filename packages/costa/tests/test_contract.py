"""What every method must hold to, ours and the baselines alike."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from tiny_models import COLOURS, draw

import costa
from costa._shared.state import load_state, save_state
from costa._shared.vision.embedder import Embedder
from costa.benchmark.evaluation import Episode, evaluate
from costa.benchmark.streams import Stream
from costa.inputs.image_sets import PhotoSet, StoredSet
from costa.inputs.prompts import DEFAULT_TEMPLATES, text_prototypes
from costa.methods import METHODS

ON_PHOTOS = {
    "tent": "tent:batch_size=8",
    "sotta": "sotta:batch_size=8",
    "tpt": "tpt:views=4,augmix=on",
}


@pytest.fixture(params=METHODS)
def case(request, world):
    """A method's name, and a stream long enough to pass its warm-up."""
    name = request.param
    if name in ON_PHOTOS:
        embedder, rng = (
            Embedder(request.getfixturevalue("tiny_clip"), device="cpu"),
            np.random.default_rng(0),
        )
        truth, names = rng.integers(-1, 4, 48), list(COLOURS)
        images = PhotoSet([draw([*names, "stripes"][y], rng) for y in truth], embedder)
        images.prepare(range(len(truth)))
        text = text_prototypes(embedder, names)
        task = costa.Task(names=names, text=text, embedder=embedder, templates=DEFAULT_TEMPLATES)
    else:
        embeddings, truth = world.stream(1900, views=3)
        images, noise = StoredSet(Path(), embeddings), world.rng.normal(size=(8, 64)).astype("f4")
        words = world.words()
        task = costa.Task(
            names=world.names, text=world.text, noise=lambda: noise, nouns=lambda: words
        )
        if name == "fixed-threshold":
            labels = np.arange(32) % 8
            task = replace(
                task, text=None, examples=world.images(labels)[:, 0], example_labels=labels
            )
    spec = (ON_PHOTOS | {"stata": "stata:batch_size=256"}).get(name, name)
    episode = Episode(task, images, images, Stream(truth, np.arange(len(truth))))
    return lambda: costa.create_method(spec, {"views": 3}), episode


def answer(method, episode, start=0, stop=None):
    size = method.batch_size
    starts = range(start * size, len(episode) if stop is None else stop * size, size)
    return costa.Answers.join([method.step(episode.batch(i, i + size)) for i in starts])


def size_of(state):
    return sum(map(size_of, state.values())) if isinstance(state, dict) else np.size(state)


@pytest.mark.slow
def test_seeds_repeat_and_no_answer_depends_on_a_label_or_a_later_batch(case):
    make, episode = case
    method, (truth, rows) = make(), episode.stream
    first = evaluate(method, episode)
    cut = (len(episode) // method.batch_size - 2) * method.batch_size
    other = replace(episode, stream=Stream(truth[::-1], np.r_[rows[:cut], rows[: len(rows) - cut]]))
    second = evaluate(method, other).answers  # the same object, so `start` must forget
    np.testing.assert_array_equal(
        np.array(first.answers[:4])[:, :cut], np.array(second[:4])[:, :cut]
    )
    assert not np.array_equal(first.answers.unknown_score[cut:], second.unknown_score[cut:])
    assert first.scores(truth)["acc_s"] > 0.4


@pytest.mark.slow
def test_state_restores_exactly_and_stops_growing(case):
    make, episode = case
    method, restored = make(), make()
    method.start(episode.task)
    restored.start(episode.task)
    pause = len(episode) // method.batch_size - 2
    answer(method, episode, stop=pause)
    save_state(Path("state"), method.state_dict(), kind="test", version=1)
    restored.load_state_dict(load_state(Path("state"), kind="test", version=1))
    np.testing.assert_equal(*(list(answer(each, episode, pause)) for each in (method, restored)))
    answer(method, episode)
    full = size_of(method.state_dict())
    answer(method, episode)
    # On the short stream of photos, two windows of scores are still filling.
    assert size_of(method.state_dict()) - full <= (2 * len(episode) if len(episode) < 512 else 0)


@pytest.mark.cuda
@pytest.mark.parametrize("spec", ON_PHOTOS.values())
def test_gradient_methods_answer_on_cuda_as_on_the_cpu(spec, photos, tiny_clip):
    labels = []
    for device in ("cpu", "cuda"):
        places = {"id": "stream", "ood": "unknown", "cache": Path(device)}
        setup = costa.Setup(**places, encoder=str(tiny_clip), device=device)
        labels.append(costa.compare(setup, [spec]).samples[0].traces[spec].answers.label)
    assert np.mean(labels[0] == labels[1]) > 0.9
