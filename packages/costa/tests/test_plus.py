from dataclasses import replace

import numpy as np
import pytest

import costa
from costa.maths import unit
from costa.methods.exemplars import misfits
from costa.metrics import acc_n, acc_s


def labels(task, images, spec="costa-plus"):
    (method := costa.create_method(spec)).start(task)
    batches = (costa.Batch(images[i : i + 64, 0]) for i in range(0, len(images), 64))
    return np.concatenate([method.step(batch).label for batch in batches])


@pytest.fixture(params=["names", "examples", "one example", "both"])
def task(request, world):
    shown = np.arange(8 if request.param == "one example" else 32) % 8
    parts = {"examples": world.images(shown)[:, 0], "example_labels": shown}
    text = world.text if request.param in ("names", "both") else None
    return costa.Task(names=world.names, text=text, **({} if request.param == "names" else parts))


@pytest.mark.parametrize(
    ("size", "share"), [(600, 0), (600, 0.05), (600, 0.9), (600, 1), (20, 0.5)]
)
def test_any_share_of_unknowns_and_no_warm_up(world, task, size, share):
    images, truth = world.stream(size, share)
    found = labels(task, images)
    assert not acc_s(truth, found) < 0.8  # undefined where a side is absent
    assert not acc_n(truth, found) < 0.8


def test_a_class_that_dominates_the_stream_is_not_rejected(world, task):
    assert np.mean(labels(task, world.images(np.zeros(600, int))) == 0) > 0.9


def test_strictness_only_ever_rejects_more(world, task):
    images = world.stream(300)[0] + world.rng.normal(0, 0.3, (300, 1, 64)).astype("f4")
    rejected = [labels(task, images, f"costa-plus:strictness={s}") < 0 for s in (0, 0.5, 1)]
    assert (rejected[0] <= rejected[1]).all()
    assert (rejected[1] <= rejected[2]).all()
    assert rejected[0].sum() < rejected[2].sum()


def test_it_corrects_a_biased_classifier_as_it_runs(world):
    text = world.text.copy()
    text[0] += 0.25 * world.common  # class 0 now attracts the others
    task, (images, truth) = costa.Task(names=world.names, text=text), world.stream(1500, 0)
    frozen = task.logits(unit(images[:, 0])).argmax(1)
    assert acc_s(truth[-500:], labels(task, images)[-500:]) > acc_s(truth, frozen) + 0.05


def test_everyday_words_find_the_level_of_an_encoder_with_other_cosines(world):
    def shifted(text):  # every cosine falls by about 0.15
        return unit(text - 0.2 * world.common)

    words = unit(0.2 * world.common + 0.9 * world.wording + world.rng.normal(0, 0.035, (200, 64)))
    task, (images, truth) = (
        costa.Task(names=world.names, text=shifted(world.text)),
        world.stream(400),
    )
    assert acc_s(truth, labels(task, images)) < 0.1
    found = labels(replace(task, vocabulary=lambda: shifted(words)), images)
    assert min(acc_s(truth, found), acc_n(truth, found)) > 0.85


@pytest.mark.parametrize("stray", [-1, 5])
def test_a_wrong_example_is_found_and_does_no_harm(world, stray):
    shown = np.arange(33) % 8
    examples = world.images(np.r_[shown[:-1], stray])[:, 0]
    assert np.flatnonzero(misfits(unit(examples), shown)).tolist() == [32]
    images, truth = world.stream(400)
    found = labels(costa.Task(names=world.names, examples=examples, example_labels=shown), images)
    assert min(acc_s(truth, found), acc_n(truth, found)) > 0.95


def test_only_doubtful_images_get_more_views(world):
    images, _ = world.stream(40, 0, views=32)
    images[7] = (world.images(np.array([0]), 32) + world.images(np.array([1]), 32)) / 2
    images[7] += 10 * np.outer(np.ones(32), 0.1 * world.common)
    gap = unit(world.text[0] - world.text[1])
    images[7] -= np.outer(images[7] @ gap, gap)
    (method := costa.create_method("costa-plus:views=32,strictness=0")).start(
        costa.Task(names=world.names, text=world.text)
    )
    asked = set()
    method.step(costa.Batch(images[:, 0], crops=lambda i, n: asked.add(i) or images[i, 1 : n + 1]))
    assert asked == {7}


@pytest.mark.data
def test_real_clip_embeddings_with_and_without_unknowns(data):
    files = {"id": data / "clip-vit-b-32/dtd.npz", "ood": data / "clip-vit-b-32/pets.npz"}
    clean, mixed = (
        costa.compare(costa.Setup(**files, unknown_share=s), ["costa-plus"]) for s in (0, 0.5)
    )
    assert clean.results[0]["acc_s"] > 0.448  # the frozen classifier's closed-set accuracy
    assert mixed.results[0]["acc_h"] > 0.62  # what perfect rejection would give that one
