"""Each formula against autograd, torch's optimisers, or a plain loop."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from tiny_models import COLOURS, draw
from torch.nn import functional as F

import costa
from costa._shared.vision.embedder import Embedder
from costa.crops import crop_box, random_crops
from costa.inputs.prompts import DEFAULT_TEMPLATES, text_prototypes
from costa.maths import unit
from costa.methods.parts.caches import EntropyCache
from costa.methods.parts.detector import LinearDetector
from costa.methods.parts.optimisers import Adam, Nesterov
from costa.methods.parts.residuals import Prototypes
from costa.methods.parts.threshold import two_means_cut


@given(st.lists(st.integers(0, 999), min_size=2, max_size=40, unique=True), st.booleans())
def test_the_threshold_has_the_least_variance(values, grid):
    s = np.array(values) / 1000 + 0.0003

    def cost(t):
        sides = s[s < t], s[s >= t]
        return sum(len(x) * x.var() for x in sides) if all(map(len, sides)) else np.inf

    best = min(map(cost, np.arange(100) / 100 if grid else s))
    found = two_means_cut(s, grid=grid)
    assert found == 0.5 if best == np.inf else cost(found) == pytest.approx(best)


@pytest.mark.parametrize(("symmetric", "temperature"), [(True, 1.0), (False, 0.01)])
@pytest.mark.parametrize("scale", [5.0, 60.0])
def test_the_closed_form_residual_step_equals_adamw_with_autograd(symmetric, temperature, scale):
    rng = np.random.default_rng(0)
    text, visual, views = (unit(rng.normal(size=(n, 12))) for n in (6, 6, 3))
    views = unit(views + 5 * text[0]) if scale > 10 else views  # confident, so that T is merged
    seen = np.array([1, 1, 0, 1, 1, 0], bool)
    ours = Prototypes(
        text_=text.copy(), scale=scale, alpha=2.0, beta=3.0, lr=0.01, alignment=0.5,
        temperature=temperature, symmetric=symmetric, exact=True,
    )  # fmt: skip
    for label in np.flatnonzero(seen):
        ours.see(label, visual[label])

    f, residuals = (
        torch.tensor(views),
        torch.zeros(2, 6, 12, dtype=torch.float64, requires_grad=True),
    )

    def forward():
        t, v = F.normalize(torch.tensor(np.stack([text, visual])) + residuals, dim=-1)
        logits = scale * f @ t.T + 2 * torch.exp(-3 * (1 - f @ v.T)) * torch.tensor(seen)
        return logits.softmax(1).mean(0), t, v

    p, t, v = forward()
    match, order = v[seen] @ t[seen].T / temperature, torch.arange(4)
    align = F.cross_entropy(match, order) + symmetric * F.cross_entropy(match.T, order)
    (-(p * p.log()).sum() + 0.5 * align).backward()
    torch.optim.AdamW([residuals], lr=0.01, eps=1e-3, weight_decay=0.1).step()
    p, t, _ = (x.detach().numpy() for x in forward())

    np.testing.assert_allclose(ours.adapt(views, views), p, rtol=1e-7)
    np.testing.assert_allclose(ours.text_, unit(text + t) if scale > 10 else text, atol=1e-9)


def test_the_fast_step_stays_close_to_the_exact_one(world):
    task, batch = (
        costa.Task(names=world.names, text=world.text),
        costa.Batch(world.stream(900)[0][:, 0]),
    )
    answers = []
    for step in ("fast", "exact"):
        (method := costa.create_method(f"costa:residuals={step}")).start(task)
        answers.append(method.step(batch))
    assert np.mean(answers[0].label == answers[1].label) > 0.995
    # A step moves a logit by at most 100·lr·√D = 0.08, and so a probability by at most 0.04.
    np.testing.assert_allclose(answers[0].confidence, answers[1].confidence, atol=0.04)


@pytest.mark.parametrize("kind", ["adam", "sgd"])
def test_optimisers_match_torch(kind):
    weights, theirs = np.ones(5, "f4"), torch.ones(5, requires_grad=True)
    ours = Adam(5, 0.1, decay=0.05) if kind == "adam" else Nesterov(5, 0.1)
    reference = (
        torch.optim.Adam([theirs], 0.1, weight_decay=0.05)
        if kind == "adam"
        else torch.optim.SGD([theirs], 0.1, momentum=0.9, nesterov=True)
    )
    for gradient in np.random.default_rng(0).normal(size=(6, 5)).astype("f4"):
        ours.step(weights, gradient)
        theirs.grad = torch.tensor(gradient)
        reference.step()
    np.testing.assert_allclose(weights, theirs.detach(), atol=1e-5)


def test_the_detector_matches_a_torch_linear_layer():
    rng = np.random.default_rng(0)
    ours, layer = LinearDetector(6, rng, lr=0.05), torch.nn.Linear(6, 2)
    layer.load_state_dict(
        {"weight": torch.tensor(ours.weights_[:-1].T), "bias": torch.tensor(ours.weights_[-1])}
    )
    optimiser = torch.optim.Adam(layer.parameters(), 0.05)
    for x in rng.normal(size=(5, 20, 6)).astype("f4"):
        ours.learn(x, x[:, 0] > 0)
        optimiser.zero_grad()
        F.cross_entropy(layer(torch.tensor(x)), torch.tensor(x[:, 0] <= 0).long()).backward()
        optimiser.step()
    np.testing.assert_allclose(
        ours.score(x), layer(torch.tensor(x)).softmax(1)[:, 0].detach(), atol=1e-5
    )


def test_a_full_cache_takes_only_what_is_surer_and_nearer():
    cache, (east, north) = EntropyCache(1, 2, 2), np.eye(2, dtype="f4")
    assert [cache.offer(0, north, h, i, centre=east) for i, h in enumerate((0.5, 0.9))] == [0, 1]
    assert cache.offer(0, east, 0.9, 2, centre=east) is None
    assert cache.offer(0, -east, 0.1, 3, centre=east) is None
    assert cache.offer(0, east, 0.6, 4, centre=east) == 1
    assert cache.sums_[0].tolist() == [1, 1]


def test_tda_matches_a_transcription(world):
    features = unit(world.stream(150)[0][:, 0] + world.rng.normal(0, 0.8, (150, 64))).astype("f4")
    (method := costa.create_method("tda")).start(costa.Task(names=world.names, text=world.text))
    positive, negative, expected = {}, {}, []
    for f in features:
        z = torch.tensor(100 * world.text @ f)
        p = z.softmax(0).numpy()
        h = -(p * np.log(p)).sum()
        for queue, size, admit in ((positive, 3, True), (negative, 2, 0.2 < h / 3 < 0.5)):
            if admit:
                entries = [*queue.get(p.argmax(), []), (h, f, p > 0.03)]
                queue[p.argmax()] = sorted(entries, key=lambda entry: entry[0])[:size]
        for c, entries in positive.items():
            z[c] += sum(2 * np.exp(-5 * (1 - f @ k)) for _, k, _ in entries)
        for _, k, mask in (entry for entries in negative.values() for entry in entries):
            z -= torch.tensor(0.117 * np.exp(f @ k - 1) * mask)
        expected.append(z.softmax(0).max())
    assert negative
    np.testing.assert_allclose(method.step(costa.Batch(features)).confidence, expected, atol=1e-3)


def test_costa_learns_nothing_from_a_rejected_image_and_encodes_no_view_of_it(world):
    images, _ = world.stream(400, views=3)
    (method := costa.create_method("costa:views=3")).start(
        costa.Task(names=world.names, text=world.text)
    )
    asked = []
    answers = method.step(
        costa.Batch(images[:, 0], crops=lambda i, n: asked.append(i) or images[i, 1:])
    )
    accepted = [i for i in range(128, 400) if answers.label[i] >= 0]
    assert asked == accepted
    assert 50 < len(accepted) < 250
    assert set(method.remembered()[0]) <= set(accepted)


@pytest.mark.slow
def test_costas_caches_correct_names_that_fit_loosely(world):
    text = unit(world.text + world.rng.normal(0, 0.08, (8, 8)) @ world.meaning[:8])
    images, truth = world.stream(1000)
    errors = {}
    for setting in ("bonus=cosine", "bonus=logit", "alpha=0"):
        method = costa.create_method(f"costa:detector=off,{setting}")
        method.start(costa.Task(names=world.names, text=text))
        said = method.step(costa.Batch(images[:, 0])).label
        errors[setting] = np.mean((said != truth)[(truth >= 0) & (said >= 0)])
    assert errors["bonus=cosine"] < min(errors["bonus=logit"], errors["alpha=0"]) / 2


def test_crops_match_pillow():
    ramp = np.add.outer(np.arange(90), np.arange(120)).astype(np.uint8)
    image = Image.fromarray(ramp).convert("RGB")
    flips = 0
    for seed, crop in enumerate(random_crops(image, range(12), 16, torch.device("cpu"))):
        box = crop_box(120, 90, np.random.default_rng(seed))
        expected = np.array(image.resize((16, 16), Image.Resampling.BILINEAR, box))[..., 0]
        errors = [np.abs(crop[0].numpy() - side).max() for side in (expected, expected[:, ::-1])]
        assert min(errors) < 2.5
        flips += np.argmin(errors)
    assert 0 < flips < 12


@pytest.fixture
def blurred(tiny_clip):
    """A task on the tiny CLIP, and images between two colours, so that there is entropy to lose."""
    embedder, rng, names = (
        Embedder(tiny_clip, device="cpu"),
        np.random.default_rng(0),
        list(COLOURS),
    )
    images = [Image.blend(draw("red", rng), draw("green", rng), 0.5) for _ in range(12)]
    text = text_prototypes(embedder, names)
    task = costa.Task(names=names, text=text, embedder=embedder, templates=DEFAULT_TEMPLATES)
    return task, costa.Batch(np.stack(list(embedder.embed(images))), images=images)


def test_tent_matches_training_a_copy_of_the_model_and_leaves_the_shared_one_alone(blurred):
    import copy

    task, batch = blurred
    encoder = copy.deepcopy(task.embedder.exact_encoder.backend.model.visual)
    (method := costa.create_method("tent:lr=0.01,optimiser=sgd")).start(task)
    before = method.weights_.copy()
    accepted = method.step(batch).label >= 0
    norms = [
        p for m in encoder.modules() if isinstance(m, torch.nn.LayerNorm) for p in m.parameters()
    ]
    optimiser = torch.optim.SGD([p.requires_grad_() for p in norms], 0.01, 0.9, nesterov=True)
    pixels = torch.tensor(np.stack(batch.images)[accepted]).permute(0, 3, 1, 2) / 127.5 - 1
    logits = 100 * F.normalize(encoder(pixels)) @ torch.tensor(task.prototypes).T
    torch.distributions.Categorical(logits=logits).entropy().mean().backward()
    optimiser.step()
    np.testing.assert_allclose(method.weights_, torch.cat(norms).detach(), atol=1e-5)
    assert np.abs(method.weights_ - before).max() > 1e-4
    np.testing.assert_array_equal(method.model.initial(), before)


def test_tpt_tunes_the_four_context_words_and_lowers_the_entropy(blurred):
    task, batch = blurred
    (method := costa.create_method("tpt:lr=0.0001")).start(task)
    assert method.prompts[0].slots.tolist() == [1, 2, 3, 4]
    np.testing.assert_allclose(method.text, task.prototypes, atol=1e-5)

    def entropy(text, views):
        return torch.distributions.Categorical(logits=torch.tensor(100 * views @ text.T)).entropy()

    view = batch.features[[entropy(method.text, batch.features).argmax()]]
    assert entropy(method._classifier(method.tuned_context(view)), view) < entropy(
        method.text, view
    )


@pytest.mark.slow
def test_tpt_starts_from_the_same_ensemble_of_templates_as_the_others(blurred):
    task, templates = blurred[0], ["a photo of a {}.", "art of {}", "{}"]
    (method := costa.create_method("tpt")).start(replace(task, templates=templates))
    expected = text_prototypes(task.embedder, task.names, templates)
    np.testing.assert_allclose(method.text, expected, atol=1e-5)
    assert not torch.equal(method.tuned_context(blurred[1].features), method.context)


def test_sotta_leaves_the_norms_of_the_top_blocks_alone(tiny_dino):
    task = costa.Task(names=["a", "b"], text=np.eye(2, 48), embedder=Embedder(tiny_dino))
    tuned = {}
    for spec in ("tent", "sotta"):
        (method := costa.create_method(spec)).start(task)
        tuned[spec] = set(method.model.original)
    assert tuned["tent"] - tuned["sotta"] == {n for n in tuned["tent"] if ".layer.1." in n} != set()


def test_sotta_keeps_its_memory_balanced(blurred):
    (method := costa.create_method("sotta:memory_size=6")).start(blurred[0])
    for label in [0] * 20 + [1] * 20 + [2] * 20:
        method.labels_[method._slot(label)] = label
    assert np.bincount(method.labels_).tolist() == [2, 2, 2]


@pytest.mark.slow
def test_costas_detector_separates_the_stream_once_it_has_been_taught(world):
    images, truth = world.stream(5000)  # in 64 dimensions it learns slower than in 512
    (method := costa.create_method("costa")).start(costa.Task(names=world.names, text=world.text))
    label = method.step(costa.Batch(images[:, 0])).label
    assert costa.metrics.acc_h(truth[-500:], label[-500:]) > 0.95
