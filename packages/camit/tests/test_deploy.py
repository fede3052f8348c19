import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import ndtr
from tiny_models import save_dino

import camit
from camit.classifiers.dated import DatedKernelRidge
from camit.collect.synthetic import write_cars
from camit.deploy.together import Photos, judge_together
from camit.similarity.distances import kid
from shiftkit.maths import unit


def save(path, labels, years, seed=0):
    """Each class has an axis of its own; a's embeddings move along another with the years."""
    label, year = (grid.ravel().repeat(30) for grid in np.meshgrid(labels, years))
    x = np.random.default_rng(seed).normal(0, 0.1, (len(year), 8))
    x[np.arange(len(x)), np.searchsorted(list("abcd"), label)] += 1
    x[:, 7] += 0.25 * (year - 2012) * (label == "a")
    np.savez(path, embedding=x, label=label, year=year, split=np.full(len(x), "train"))
    return x, label, year


def test_kid_matches_a_loop():
    x, y = np.random.default_rng(0).normal(size=(2, 5, 3))

    def average(a, b, same):
        pairs = [(p, q) for i, p in enumerate(a) for j, q in enumerate(b) if not (same and i == j)]
        return np.mean([(p @ q / 3 + 1) ** 3 for p, q in pairs])

    expected = average(x, x, True) + average(y[:4], y[:4], True) - 2 * average(x, y[:4], False)
    assert kid(x, y[:4]) == pytest.approx(expected)
    assert np.isnan(kid(x, y[:1]))


def test_the_class_that_moves_ranks_first():
    save("f.npz", list("bac"), range(2010, 2015))
    first, second, _ = camit.measure_drift("f.npz").results
    assert (first["label"], first["dynamics"] > 20 * abs(second["dynamics"])) == ("a", True)


@pytest.mark.parametrize("budget", [4096, 60])
def test_a_model_dates_says_new_and_learns_a_year_without_the_old_rows(command, refused, budget):
    save("old.npz", list("ab"), range(2010, 2015))
    command("camit", "fit", "old.npz", "--budget", budget)
    x, label, year = save("query.npz", list("abc"), range(2010, 2015), seed=1)
    found = np.array(camit.Model.load("model.npz").predict_embeddings(x), object)
    assert np.mean(found[:, 0] == np.where(label == "c", "new", label)) > 0.92
    assert np.abs(found[:, 2] - year)[label == "a"].mean() < 0.6
    assert 0.7 < np.mean(((found[:, 3] <= year) & (year <= found[:, 4]))[label != "c"]) < 0.95

    before = Path("model.npz").read_bytes()
    Path("old.npz").unlink()
    save("next.npz", list("bc"), [2015])
    command("camit", "update", "model.npz", "next.npz", "--json", "out.json")
    *old, new = json.loads(Path("out.json").read_text())["results"]
    assert (new["before"], new["after"], {r["after"] for r in old}) == (0.5, 1, {1})
    assert Path("model.2014.npz").read_bytes() == before
    Path("model.npz").write_bytes(before)  # as if killed between the copy and the save
    command("camit", "update", "model.npz", "next.npz")
    assert [path.name for path in Path().glob("model.*.npz")] == ["model.2014.npz"]
    assert "already" in command("camit", "update", "model.npz", "next.npz").out
    assert "Name its --encoder" in refused("camit", "predict", "model.npz", ".")


@pytest.mark.slow
def test_from_photos(command, refused, manifest, tiny_dino):
    command("camit", "import", "ds", manifest)
    command("camit", "drift", "ds", "--encoder", tiny_dino, "--report", "r.html")
    assert Path("r.html").read_text().count("image/jpeg") == 18
    command("camit", "fit", "ds", "--encoder", tiny_dino)
    command("camit", "import", "later", write_cars(Path("more"), per_cell=4, years=[2017], size=32))
    command("camit", "update", "model.npz", "later")
    Path("cars/photos/bad.jpg").write_text("x")
    assert "bad.jpg" in command("camit", "predict", "model.npz", "cars/photos").err
    rows = list(csv.DictReader(Path("labels.csv").read_text().splitlines()))
    assert (len(rows), np.mean([row["closest"] in row["item"] for row in rows]) > 0.6) == (
        108,
        True,
    )
    other = ["--encoder", save_dino(Path("other"), seed=1)]
    assert "another encoder" in refused("camit", "predict", "model.npz", "cars/photos", *other)


def shuffle_labels(path, share):
    arrays = dict(np.load(path))
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(arrays["label"]))[: int(share * len(arrays["label"]))]
    right = arrays["label"].copy()
    arrays["label"][rows] = rng.permutation(right[rows])
    np.savez(path, **arrays)
    return set(np.flatnonzero(arrays["label"] != right).tolist())


def test_scores_without_a_row_equal_ridge_regression_on_the_others():
    x, labels = np.random.default_rng(0).normal(size=(20, 6)), np.array(["a", "b"] * 10)
    model = DatedKernelRidge(cosine=False, device="cpu")
    model.learn(x, labels, np.full(20, 2012))
    gram, targets = np.exp(2 * (model.placed(x) @ model.placed(x).T - 1)), np.eye(2)[[0, 1] * 10]
    for row, found in enumerate(model.scores_without(x, labels)):
        rest = np.arange(20) != row
        weights = np.linalg.solve(gram[rest][:, rest] + model.ridge * np.eye(19), targets[rest])
        assert found == pytest.approx(gram[row, rest] @ weights, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("budget", [4096, 60])
def test_an_update_with_shuffled_labels_is_refused_and_they_are_named(command, budget):
    save("old.npz", list("abc"), [2011, 2012])
    command("camit", "fit", "old.npz", "--budget", budget)
    before = Path("model.npz").read_bytes()
    save("next.npz", list("abcd"), [2016], seed=1)  # a new class, and a's look has changed
    assert "dry run" in command("camit", "update", "model.npz", "next.npz", "--dry-run").out
    wrong = shuffle_labels("next.npz", 0.6)
    done = command("camit", "update", "model.npz", "next.npz", "--json", "out.json", status=2)
    assert "--force" in done.err
    named = {int(one["item"]) for one in json.loads(Path("out.json").read_text())["suspects"]}
    assert len(named & wrong) > 0.6 * len(named | wrong)
    assert Path("model.npz").read_bytes() == before

    model = camit.Model.load("model.npz")
    with pytest.raises(camit.InputError, match="look random"):
        model.update("next.npz")
    assert (model.classes, model.years) == (list("abc"), [2011, 2012])
    command("camit", "update", "model.npz", "next.npz", "--force")
    assert camit.Model.load("model.npz").classes == list("abcd")


def test_a_shuffled_label_that_is_right_by_chance_is_not_named():
    save("old.npz", list("abc"), [2011])
    save("next.npz", list("abc"), [2012], seed=1)
    wrong = shuffle_labels("next.npz", 1)
    model = camit.Model()
    model.update("old.npz")
    with pytest.raises(camit.InputError, match="look random"):
        model.update("next.npz")
    named = {int(one["item"]) for one in model.suspects}
    assert named <= wrong
    assert len(named) > 0.9 * len(wrong)


def test_an_update_that_swaps_two_classes_is_refused():
    save("old.npz", list("bc"), [2011])
    model = camit.Model()
    model.update("old.npz")
    x, label, year = save("next.npz", list("bc"), range(2012, 2016), seed=1)
    np.savez("next.npz", embedding=x, label=label[::-1], year=year, split=["train"] * len(x))
    with pytest.raises(camit.InputError, match=r"earlier photos would fall from 100\.0% of"):
        model.update("next.npz")


def test_score_counts_only_photos_that_the_model_has_not_learned(command, refused):
    old = save("old.npz", list("bc"), [2012])
    command("camit", "fit", "old.npz")
    assert "has learned 60" in refused("camit", "score", "model.npz", "old.npz")
    x, label, year = map(
        np.concatenate, zip(old, save("new.npz", list("bcd"), [2013], 1), strict=True)
    )
    label[-40:-30] = "b"
    np.savez("both.npz", embedding=x, label=label, year=year, split=["test"] * 150)
    out = command("camit", "score", "model.npz", "both.npz", "--json", "out.json").out
    found = {one["of"]: one for one in json.loads(Path("out.json").read_text())["results"]}
    assert (found["all"]["photos"], found["d"]["called_new"], 2012 in found) == (90, 30, False)
    assert (found["b"]["photos"], 27 <= found["b"]["right"] <= 30) == (40, True)
    assert (found["d"]["right"], "0.0 (0–11)" in out) == (0, True)


def test_predict_groups_what_is_new_warns_of_age_and_leaves_late_years_open(command):
    save("old.npz", list("ab"), range(2010, 2013))
    command("camit", "fit", "old.npz")
    save("same.npz", list("ab"), range(2010, 2013), seed=1)
    assert "aged" not in command("camit", "predict", "model.npz", "same.npz").err
    rows = list(csv.DictReader(Path("labels.csv").read_text().splitlines()))
    assert {(row["year_to"] == "2012", row["or_later"]) for row in rows} == {
        (True, "1"),
        (False, "0"),
    }

    _, label, _ = save("later.npz", list("bcd"), [2013], seed=1)
    assert "may have aged" in command("camit", "predict", "model.npz", "later.npz").err
    rows = list(csv.DictReader(Path("labels.csv").read_text().splitlines()))
    b, c, d = ([rows[i]["new_group"] for i in np.flatnonzero(label == name)] for name in "bcd")
    assert (b.count("") > 24, all(c + d), set(c) & set(d)) == (True, True, set())


def photos_of(kinds, rng):
    """Kind 7 is new, and lies nearest to class 0."""
    return Photos(unit(np.eye(64)[kinds] + rng.normal(0, 0.1, (len(kinds), 64))), kinds % 7)


def test_photos_that_are_each_a_little_unfamiliar_are_new_together():
    rng, kinds = np.random.default_rng(0), np.arange(400) % 8
    learned = photos_of(np.arange(700) % 7, rng)
    alone = ndtr(rng.normal(1.0 * (kinds == 7)))
    is_new = judge_together(alone, photos_of(kinds, rng), learned) > 0.95
    assert np.mean(alone[kinds == 7] > 0.95) < 0.4
    assert (is_new[kinds == 7].mean() > 0.75, is_new[kinds != 7].mean() < 0.05) == (True, True)


def test_a_flood_of_one_known_class_or_of_copies_is_not_new():
    rng = np.random.default_rng(0)
    learned, alone = photos_of(np.arange(210) % 7, rng), rng.random(300)
    flood = photos_of(np.zeros(300, int), rng)
    assert np.mean(judge_together(alone, flood, learned) > 0.95) < 0.05
    copies = Photos(*(column[:1].repeat(20, 0) for column in flood))
    assert judge_together(np.full(20, 0.9), copies, learned).tolist() == [0.9] * 20


def test_a_model_takes_the_bytes_of_a_file(dataset, tiny_dino):
    model, photo = camit.Model(encoder=tiny_dino), Path("cars/photos/synthetic van/2013/0.png")
    model.update("ds")
    assert list(model.predict(photo.read_bytes())) == list(model.predict(photo))
    bad, good = model.predict([b"no image", photo.read_bytes()])
    assert ("bytes" in str(bad), good.closest) == (True, "synthetic van")


def test_score_and_update_count_alike_and_views_of_one_object_count_as_one(command):
    save("old.npz", list("bc"), [2012])
    command("camit", "fit", "old.npz")
    x, label, year = save("next.npz", list("bcd"), [2013], 1)
    np.savez("next.npz", embedding=x, label=label, year=year, group=np.arange(90) // 5)
    scored = camit.Model.load("model.npz").score("next.npz").results[0]
    assert scored["accuracy"] == pytest.approx(2 / 3)
    assert scored["high"] - scored["low"] > 0.35  # 90 lone photos would give 0.19
    dry = ["--dry-run", "--json", "out.json", "--report", "r.html"]
    command("camit", "update", "model.npz", "next.npz", *dry)
    assert json.loads(Path("out.json").read_text())["results"][-1]["before"] == pytest.approx(2 / 3)
    page = Path("r.html").read_text()
    assert (page.count("would learn"), "New classes: d." in page) == (1, True)


def test_one_probability_allows_for_new():
    from camit.deploy.answers import Prediction

    def probability(label, new_score):
        return Prediction(label, 1.0, 2012, 2012, 2012, new_score, "a").probability

    assert probability("a", 0.1) > 0.99 > probability("a", 0.9) > probability("a", 0.95)
    assert probability("a", 0.95) == pytest.approx(0.5)
    assert 0.5 < probability("new", 0.96) < probability("new", 1) < 1
