"""The open-set model on generated embeddings, and its maths against plain loops."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression

from shiftkit.maths import unit
from shiftkit.openset import UNKNOWN, UNLABELLED, Names, OpenSet
from shiftkit.openset.checks import Correction, Smoother, best_power
from shiftkit.openset.constants import SETTINGS, fitted_weights
from shiftkit.openset.maths import cosine_to_means
from shiftkit.openset.space import Neighbours
from shiftkit.openset.unknown import estimate_share

# How far the names lie from the everyday words: "shirt" is one of them, and a species is not.
BREADTHS = {"broad": 0, "middling": 0.1, "fine": 0.2}
CLASSES, WIDTH = 10, 128


class Species:
    """Listed kinds from 0, then for each a look-alike that shares most of its meaning."""

    def __init__(self, breadth="broad", seed=0):
        self.rng = rng = np.random.default_rng(seed)
        axes = np.linalg.qr(rng.normal(size=(WIDTH, WIDTH)))[0]
        self.common, wording, listed, own = axes[0], axes[1], axes[2:12], axes[12:22]
        self.meanings = np.vstack([listed, 0.7 * listed + 0.7 * own])
        words = wording + 0.3 * unit(rng.normal(size=(200, WIDTH)))
        text = unit(wording + 0.3 * listed + BREADTHS[breadth] * axes[22]).astype("f4")
        self.axes = axes
        self.names = Names(text, 100.0, unit(words).astype("f4"))
        self.wording = wording

    def images(self, kinds, noise=0.03):
        noise = self.rng.normal(0, noise, (len(kinds), WIDTH))
        noise -= np.outer(noise @ self.wording, self.wording)
        return unit(0.5 * self.common + 0.6 * self.meanings[kinds] + noise).astype("f4")

    def model(self):
        return OpenSet(CLASSES, [WIDTH], self.names)


@pytest.mark.parametrize("given", [*BREADTHS, "examples"])
@pytest.mark.parametrize("share", [0, 0.35, 0.5])
def test_look_alikes_are_rejected_and_a_clean_stream_is_kept(given, share):
    world = Species("broad" if given == "examples" else given)
    kinds = np.arange(400) % CLASSES + CLASSES * (np.arange(400) < 400 * share)
    x, labels, model = world.images(kinds), None, world.model()
    if given == "examples":
        shown = np.arange(40) % CLASSES
        x, labels = np.vstack([x, world.images(shown)]), np.r_[np.full(400, UNLABELLED), shown]
        model = OpenSet(CLASSES, [WIDTH])
    p = model.fit(x, labels)[:400]
    np.testing.assert_allclose(p.sum(1), 1, atol=1e-4)
    right = p.argmax(1) == np.minimum(kinds, CLASSES)
    assert right[kinds < CLASSES].mean() > 0.95
    assert not share or right[kinds >= CLASSES].mean() > 0.9


@pytest.mark.parametrize("breadth", BREADTHS)
def test_far_unknowns_do_not_make_known_rows_suspect(breadth):
    """Far unknowns also have the signs of a look-alike."""
    world = Species(breadth)
    far = world.axes[30:36][np.arange(600) % 6] + world.rng.normal(0, 0.04, (600, WIDTH))
    x = np.vstack([world.images(np.arange(200) % CLASSES), unit(far).astype("f4")])
    unknown = world.model().fit(x)[:, -1]
    assert unknown[:200].max() < 0.1
    assert unknown[200:].min() > 0.9


@pytest.mark.parametrize("breadth", BREADTHS)
def test_a_class_with_several_looks_keeps_them_all(breadth):
    """Jeans and slacks are both pants. Each look is a cluster, and fits the name a little less."""
    world = Species(breadth)
    kinds, look = np.arange(600) % CLASSES, np.arange(600) // 200
    x = world.images(kinds) + 0.25 * (1 + look[:, None]) ** 0.5 * world.axes[40 + 3 * kinds + look]
    assert np.mean(world.model().fit(unit(x).astype("f4")).argmax(1) == kinds) > 0.95


@pytest.mark.parametrize("classes", [1, 2])
@pytest.mark.parametrize("share", [0, 0.4])
def test_one_or_two_classes(classes, share):
    world = Species()
    kinds = np.arange(200) % classes + CLASSES * (np.arange(200) < 200 * share)
    names = replace(world.names, text=world.names.text[:classes])
    found = OpenSet(classes, [WIDTH], names).fit(world.images(kinds)).argmax(1)
    assert np.mean(found == np.minimum(kinds, classes)) > 0.85


def test_checks_overrule_names_that_they_contradict_and_the_confidence_is_honest():
    world = Species()
    kinds = np.arange(400) % CLASSES
    truth = np.where(kinds < 2, 1 - kinds, kinds)  # the names of two classes are swapped
    labels = np.where(np.arange(400) < 30, truth, UNLABELLED)
    p = world.model().fit(world.images(kinds, noise=0.06), labels)[30:]
    right = p.argmax(1) == truth[30:]
    assert right[kinds[30:] < 2].mean() > 0.9
    assert p.max(1).mean() == pytest.approx(right.mean(), abs=0.1)


def test_names_that_say_nothing_give_a_low_confidence():
    world = Species()
    text = unit(world.wording + 0.3 * world.common + 0.02 * world.rng.normal(size=(10, WIDTH)))
    model = OpenSet(CLASSES, [WIDTH], replace(world.names, text=text.astype("f4")))
    p = model.fit(world.images(np.arange(400) % CLASSES, noise=0.1))
    assert model.separation < 0
    assert p.max(1).mean() < 0.6


def test_there_are_at_most_sixty_fitted_weights():
    assert sum(map(len, fitted_weights().values())) <= 60


def test_a_label_of_unknown_spreads_to_the_images_like_it():
    world = Species()
    kinds = np.r_[np.arange(200) % CLASSES]
    labels = np.where((kinds == 3) & (np.arange(200) < 80), UNKNOWN, UNLABELLED)
    unknown = world.model().fit(world.images(kinds), labels)[80:, -1]
    assert unknown[kinds[80:] == 3].min() > 0.5 > unknown[kinds[80:] != 3].max()


def test_copies_are_no_new_evidence():
    world = Species()
    x = world.images(np.arange(150) % 15)
    once = world.model().fit(x)
    thrice = world.model().fit(np.vstack([x, x, x]))
    np.testing.assert_allclose(thrice, np.tile(once, (3, 1)), atol=0.1)


def test_the_clear_frame_of_an_event_names_the_dark_ones():
    world = Species()
    kinds, events = np.arange(240) // 4 % CLASSES, np.arange(240) // 4
    scenes = world.rng.normal(0, 0.06, (60, WIDTH))[events]
    is_dark = np.arange(240) % 4 > 0
    clear = world.images(kinds)
    dark = 0.5 * world.common + 0.15 * clear + world.rng.normal(0, 0.03, clear.shape)
    x = unit(np.where(is_dark[:, None], dark, clear) + scenes).astype("f4")
    assert np.mean(world.names.cosines(x).argmax(1)[is_dark] == kinds[is_dark]) < 0.6
    assert np.mean(world.model().fit(x, events=events).argmax(1) == kinds) > 0.85


def test_events_that_are_mixed_do_no_harm():
    world = Species()
    kinds = world.rng.integers(CLASSES, size=300)
    p = world.model().fit(world.images(kinds), events=np.arange(300) // 5)
    assert np.mean(p.argmax(1) == kinds) > 0.98


def test_predicting_changes_nothing_and_equals_adding():
    world = Species()
    x, model = world.images(np.arange(260) % 14), world.model()
    before = model.fit(x[:200])
    predicted = [model.predict(x[200:], np.arange(200, 260)) for _ in range(2)]
    np.testing.assert_array_equal(model.answers(), before)
    for p in predicted:
        np.testing.assert_array_equal(p, predicted[0])
    np.testing.assert_array_equal(model.add(x[200:], np.arange(200, 260)), predicted[0])


@pytest.mark.parametrize("seed", range(3))
def test_neighbour_averages_match_a_loop(seed):
    rng = np.random.default_rng(seed)
    rows, values = unit(rng.normal(size=(30, 5))).astype("f4"), rng.normal(size=(30, 2))
    found = Neighbours.find(rows[20:], rows).average(values)
    for i in range(20, 30):
        others = sorted(set(range(30)) - {i}, key=lambda j: -rows[i] @ rows[j])
        others = others[: SETTINGS.neighbours]
        weights = [np.clip(rows[i] @ rows[j] / SETTINGS.close, 0, 1) ** 3 for j in others]
        expected = np.average(values[[i, *others]], 0, [1, *weights])
        np.testing.assert_allclose(found[i - 20], expected, atol=1e-5)


def test_a_class_mean_leaves_the_row_itself_out():
    rng = np.random.default_rng(0)
    points, members = unit(rng.normal(size=(12, 6))), rng.dirichlet(np.ones(3), 12)
    found = cosine_to_means(points, members, members.T @ points, 0)[0]
    for i in range(12):
        means = unit(np.delete(members, i, 0).T @ np.delete(points, i, 0))
        np.testing.assert_allclose(found[i], means @ points[i], atol=1e-9)


def test_the_share_maximises_the_posterior():
    rng = np.random.default_rng(0)
    ratio = rng.normal(np.where(np.arange(500) < 150, 4.5, -4.5), 3)

    def loss(share):
        prior = 2 * np.log(share) + 5 * np.log(1 - share)
        return -np.log(share * np.exp(ratio) + 1 - share).sum() - prior

    found = estimate_share(ratio, np.ones(500), (5, 2)).item()
    assert found == pytest.approx(minimize_scalar(loss, bounds=(0.01, 0.99)).x, abs=1e-4)


def test_the_smoother_is_kernel_ridge():
    rng = np.random.default_rng(0)
    rows, values = unit(rng.normal(size=(30, 6))), rng.normal(size=20)
    peer = KernelRidge(SETTINGS.ridge, kernel="rbf", gamma=SETTINGS.kernel_sharpness / 2)
    expected = peer.fit(rows[:20], values).predict(rows[20:])
    found = Smoother(rows[:20]).spread(values, rows[20:])
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_correction_is_logistic_regression_and_leaves_each_label_out():
    rng = np.random.default_rng(0)
    rows = unit(rng.normal(size=(60, 4))).astype("f4")
    labels = (rows[:, :3] + rng.normal(0, 0.7, (60, 3))).argmax(1)

    def peer(chosen):
        model = LogisticRegression(C=1 / SETTINGS.penalty, fit_intercept=False, tol=1e-8)
        return model.fit(rows[chosen], labels[chosen]).decision_function(rows)

    found = Correction(rows, np.zeros((60, 3)), np.eye(3)[labels])
    np.testing.assert_allclose(found.shifts(rows), peer(np.arange(60)), atol=0.01)
    left_out = np.array([peer(np.arange(60) != i)[i] for i in range(60)])
    error = np.abs(found.left_out - left_out).mean()
    assert error < np.abs(found.shifts(rows) - left_out).mean() / 2


def test_checks_undo_a_known_overconfidence():
    rng = np.random.default_rng(0)
    true = rng.dirichlet(np.ones(4), 3000)
    labels = (true.cumsum(1) < rng.random((3000, 1))).sum(1)
    assert best_power(2 * np.log(true), labels) == pytest.approx(0.5, rel=0.15)
