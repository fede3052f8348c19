import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import GaussianNB

import qisk
from qisk.benchmark.methods import METHODS
from qisk.benchmark.protocols import Schedule, evaluate
from qisk.benchmark.streams import GENERATORS, generate
from qisk.core.heads import CATEGORY, NUMBER_OR_CODE


class Spy:
    """Each row holds its own index, so the spy can tell what it was shown and when."""

    classes_ = (0,)

    def __init__(self):
        self.learned, self.asked = [], {}

    def partial_fit(self, X, y):
        self.learned += X[:, 0].tolist()

    def predict_proba(self, X):
        self.asked |= dict.fromkeys(X[:, 0].tolist(), self.learned[-1])
        return np.ones((len(X), 1))


@pytest.mark.parametrize(("batch", "latest"), [(1, 389), (50, 349), (None, 359)])
def test_a_method_sees_only_earlier_labels(batch, latest):
    spy, schedule = Spy(), Schedule(batch)
    evaluate(spy, np.arange(650)[:, None], np.zeros(650, int), schedule)
    assert all(newest < row for row, newest in spy.asked.items())
    assert spy.asked[390] == latest
    assert set(schedule.scored(650)) <= spy.asked.keys()
    assert batch or not spy.asked.keys() & set(spy.learned)


@pytest.mark.parametrize("name", GENERATORS)
def test_generators_have_their_stated_noise(name):
    stream = generate(name, rows=20_000)
    noise = 0.1 if name == "sea" else 0.05
    assert np.mean(stream.y != stream.concept) == pytest.approx(noise, abs=0.006)
    assert f"{noise:.0%} noise" in stream.about


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.slow
def test_every_method_learns_and_repeats_with_its_seed(name):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(12) % 3, 40)
    X = rng.normal(size=(480, 5)) + 4 * np.eye(5)[y]
    X[::17, 4] = np.nan
    schedule = Schedule(1 if name == "last-label" else 8 if "qisk" in name else 20)
    first, second = (evaluate(METHODS[name](1), X, y, schedule).predicted for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert np.mean(first[200:] == y[200:]) > 0.8


@pytest.mark.slow
def test_results_do_not_depend_on_the_number_of_workers():
    def scores(jobs):
        setup = qisk.Setup(streams=["sea"], seeds=2, rows=600, jobs=jobs)
        results = qisk.compare(setup, ["arf", "qisk-paper"]).results
        return [(seed["window_accuracy"], seed["macro_f1"]) for r in results for seed in r["seeds"]]

    assert scores(1) == scores(2)


@pytest.mark.slow
def test_the_command_gives_the_table_the_tests_and_the_figures(command):
    options = [
        "--seeds",
        2,
        "--rows",
        1200,
        "--jobs",
        1,
        "--json",
        "out.json",
        "--report",
        "r.html",
    ]
    printed = command("qisk", "bench", *options, "--format", "csv")
    document = json.loads(Path("out.json").read_text())
    sea = {r["method"]: r for r in document["results"] if r["stream"] == "sea"}
    assert list(sea) == [
        "rbf-svm",
        "fixed-kernel",
        "arf",
        "hat",
        "qisk-paper",
        "qisk",
        "true concept",
    ]
    worst = [min(seed["window_accuracy"]) for seed in sea["qisk"]["seeds"]]
    assert sea["qisk"]["worst_accuracy"] == pytest.approx(np.mean(worst))
    assert len(document["tests"]) == 10
    assert "sea,true concept," in printed.out
    assert Path("r.html").read_text().count('class="plot"') == 3


@pytest.mark.slow
def test_ablations(command):
    options = ["--stream", "sea", "--seeds", 1, "--rows", 400, "--jobs", 1, "--json", "out.json"]
    assert "trainable RBF" in command("qisk", "bench", "--ablations", *options).out
    kept = [row["fidelity"] for row in json.loads(Path("out.json").read_text())["fidelity"]]
    assert 0.8 < kept[0] < kept[1] < kept[2] <= 1


def test_bad_input(refused):
    assert "one of: sea" in refused("qisk", "bench", "--stream", "ocean")
    assert "did you mean 'arf'" in refused("qisk", "bench", "--method", "arff")
    assert "too few" in refused("qisk", "bench", "--rows", 100)


def test_a_delayed_label_comes_exactly_that_late():
    spy, schedule = Spy(), qisk.Setup(label_delay=30).schedule
    evaluate(spy, np.arange(650)[:, None], np.zeros(650, int), schedule)
    assert spy.asked == {row: row - 31 for row in range(31, 650)}
    assert schedule.scored(650)[0] == 230


def test_frames_and_scikit_learn_s_classifiers_beside_built_in_names():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"order": range(600), "x": rng.normal(size=600), "leak": 0})
    frame["zip"] = pd.Categorical(rng.integers(4, size=600))
    frame["label"] = frame["leak"] = (frame.x > 1) | (frame.zip == 2)
    frame.loc[::9, "x"] = np.nan
    setup = qisk.Setup(streams=[frame], seeds=1, label_batch=20, id="order", drop=["leak"], jobs=1)
    methods = ["qisk", "one-hot-logistic", GaussianNB, {"sgd": SGDClassifier()}]
    comparison = qisk.compare(setup, methods)
    assert comparison.streams["frame 1"].roles == (NUMBER_OR_CODE, CATEGORY)
    found = {result["method"]: result for result in comparison.results}
    assert list(found) == ["qisk", "one-hot-logistic", "GaussianNB", "sgd"]
    assert all(r["auc"] > 0.8 and r["average_precision"] > 0.7 for r in found.values())
    comparison.write_json("out.json")
    assert json.loads(Path("out.json").read_text())["config"]["streams"] == ["frame 1"]
