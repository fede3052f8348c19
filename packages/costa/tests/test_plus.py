from dataclasses import replace

import numpy as np
import pytest
from labels_file import read
from scipy.special import softmax

import costa
from costa.maths import unit
from costa.methods.parts.exemplars import misfits
from costa.methods.plus import memory
from costa.methods.stata import assignments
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
    if task.text is None and len(task.examples) == len(task.names):
        # One example shows no class's scatter, so only unknowns of another family can be told.
        images[truth < 0] -= 5 * world.common.astype("f4")
    found = labels(task, images)
    if share < 1:
        assert acc_s(truth, found) > 0.8
    if share > 0:
        assert acc_n(truth, found) > 0.8


def test_a_class_that_dominates_the_stream_is_not_rejected(world, task):
    assert np.mean(labels(task, world.images(np.zeros(600, int))) == 0) > 0.9


def test_strictness_only_ever_rejects_more(world, task):
    blur = world.rng.uniform(0, 1.2, (300, 1, 1))  # so that some images are doubtful
    images = (world.stream(300)[0] + world.rng.normal(0, blur, (300, 1, 64))).astype("f4")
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
    with pytest.raises(costa.InputError, match="neither SigLIP 2"):
        labels(task, images)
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


def test_a_full_memory_keeps_a_rare_class_that_came_first(world, monkeypatch):
    monkeypatch.setattr(memory, "SIZE", 256)
    (method := costa.create_method("costa-plus")).start(
        costa.Task(names=world.names, text=world.text)
    )
    images = world.images(np.repeat([1, 0], [20, 1000]))[:, 0]
    for start in range(0, len(images), 60):
        method.step(costa.Batch(images[start : start + 60]))
    remembered = method.memory_.rows()[0]
    assert len(remembered) < 400
    assert np.sum((remembered @ world.text.T).argmax(1) == 1) == 20


def test_a_second_pass_learns_nothing(world, task):
    images = world.stream(200)[0][:, 0]
    (method := costa.create_method("costa-plus")).start(task)
    method.step(costa.Batch(images[:150]))
    method.step(costa.Batch(images[150:160]))
    before = method.state_dict()
    first = method.revisit(costa.Batch(images))
    np.testing.assert_equal(method.state_dict(), before)
    np.testing.assert_equal(list(method.revisit(costa.Batch(images))), list(first))


def test_a_second_view_tells_apart_what_the_first_cannot(world):
    truth, shown = np.arange(400) % 2, np.arange(8) % 2

    def looks(labels):
        return np.eye(16)[labels] + world.rng.normal(0, 0.15, (len(labels), 16))

    task = costa.Task(
        names=["a", "b"],
        examples=world.images(0 * shown)[:, 0],
        example_labels=shown,
        example_appearance=looks(shown),
        appearance_width=16,
    )
    (method := costa.create_method("costa-plus")).start(task)
    answers = method.step(costa.Batch(world.images(0 * truth)[:, 0], appearance=looks(truth)))
    assert acc_s(truth, answers.label) > 0.9
    with pytest.raises(costa.InputError, match="second view"):
        method.step(costa.Batch(world.images(truth)[:, 0]))


@pytest.mark.data
def test_broad_names_on_clip_embeddings_with_no_encoder(data):
    words = np.load(data / "clip-vit-b-32/vocabulary.npz")
    text = words["text"][np.isin(words["class_names"], ["cat", "dog"])]
    task = costa.Task(names=["cat", "dog"], text=text)
    for name, rejected in (("pets", (0, 0.05)), ("flowers", (0.95, 1))):
        images = np.load(data / f"clip-vit-b-32/{name}.npz")["image"][::4, None]
        assert rejected[0] <= np.mean(labels(task, images) < 0) <= rejected[1]


@pytest.mark.data
def test_the_default_encoder_s_embeddings_are_known_without_its_name(data):
    files = {"id": data / "siglip2-base/birds.npz", "ood": data / "siglip2-base/flowers.npz"}
    assert costa.compare(costa.Setup(**files), ["costa-plus"]).results[0]["acc_h"] > 0.8


@pytest.mark.data
def test_a_strict_setting_keeps_most_known_clip_embeddings(data):
    files = {"id": data / "clip-vit-b-16/pets.npz", "ood": data / "clip-vit-b-16/flowers.npz"}
    (found,) = costa.compare(costa.Setup(**files), ["costa-plus:strictness=0.8"]).results
    assert found["acc_s"] > 0.7


@pytest.mark.data
@pytest.mark.parametrize("subject", ["clothing", "aerial", "pests", "night-boxes"])
def test_a_folder_with_no_unknowns_is_no_worse_than_the_frozen_model(data, command, subject):
    file = np.load(path := data / f"siglip2-base/subjects/{subject}.npz")
    command("costa", "classify", path, "--second-pass")
    truth = file["class_names"][file["label"]]
    frozen = (file["image"].astype("f4") @ file["text"].T.astype("f4")).argmax(1) == file["label"]
    assert np.mean([row["label"] for row in read()] == truth) > frozen.mean() - 0.02


@pytest.mark.data
def test_names_that_say_little_are_pointed_out(data, command):
    def warned(subject):
        printed = command("costa", "classify", data / f"siglip2-base/subjects/{subject}.npz")
        return "hardly tell these photos apart" in " ".join(printed.err.split())

    assert warned("tomato-diseases")
    assert not warned("clothing")


def test_stata_matches_a_plain_loop(world):
    x = unit(world.images(np.arange(12) % 3)[:, 0]).astype(float)
    text, logits = world.text[:3], 20 * x @ world.text[:3].T
    graph = np.zeros((12, 12))
    for i in range(12):
        for j in np.argsort(-x @ x[i])[1:4]:
            graph[i, j] += x[i] @ x[j] / 6
            graph[j, i] += x[i] @ x[j] / 6
    z = softmax(logits, 1)
    anchor = sum(z[:, c] @ (x - text[c]) ** 2 for c in range(3)) / 12
    means, variances = text.copy(), [anchor] * 3
    for _ in range(11):
        fit = np.stack([-((x - m) ** 2 / v).sum(1) / 2 for m, v in zip(means, variances)], 1)  # noqa: B905
        for _ in range(5):
            z = softmax(logits + fit / 50 + graph @ z, 1)
        for c in range(3):
            beta = np.sum(z.argmax(1) == c) / (np.sum(z.argmax(1) == c) + 1)
            means[c] = unit(beta * unit(z[:, c] @ x) + (1 - beta) * text[c])
            own = z[:, c] @ (x - means[c]) ** 2 / z[:, c].sum()
            variances[c] = beta * own + (1 - beta) * (anchor + (text[c] - means[c]) ** 2)
    np.testing.assert_allclose(assignments(x, text, logits, 1), z, atol=1e-4)
