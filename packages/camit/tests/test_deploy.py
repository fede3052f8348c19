import csv
import json
from pathlib import Path

import numpy as np
import pytest
from tiny_models import save_dino

import camit
from camit.collect.synthetic import write_cars
from camit.support.distances import kid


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
    assert "already" in command("camit", "update", "model.npz", "next.npz").out
    assert "Name its --encoder" in refused("camit", "predict", "model.npz", ".")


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
