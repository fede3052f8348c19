"""Rare classes, categories with many values, and explanations."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score
from sklearn.preprocessing import OneHotEncoder

from qisk import QISKClassifier, QISKEstimator
from qisk.benchmark.protocols import Schedule, evaluate
from qisk.core.combiner import newton_step
from qisk.core.heads import CATEGORIES
from qisk.metrics import balanced_accuracy
from qisk.served.ranking import BINS_PER_LOGIT, Ranking


def shops(rows, values, seed=0):
    """Each shop has a rate of its own; the till says nothing."""
    rng = np.random.default_rng(seed)
    X = rng.integers([values, 5], size=(rows, 2))
    chance = expit(rng.normal(-3, 2.5, values))[X[:, 0]]
    return X.astype(float), (rng.random(rows) < chance).astype(np.int64), chance


def test_the_category_head_is_as_good_as_logistic_regression_in_one_batch():
    X, y, _ = shops(12_000, 500)
    stream = QISKEstimator(preset="fast").fit(X[:10_000], y[:10_000]).model_
    p = stream.engine.answer(X[10_000:], 0).scores[:, CATEGORIES, stream.classes.find(1)]
    one_hot = OneHotEncoder().fit_transform(X)
    theirs = LogisticRegression(C=2).fit(one_hot[:10_000], y[:10_000])
    ours = log_loss(y[10_000:], p)
    assert ours < log_loss(y[10_000:], theirs.predict_proba(one_hot[10_000:])) + 0.015


def test_hundreds_of_values_are_told_apart_alike_in_blocks_and_row_by_row():
    X, y, chance = shops(5000, 200)
    blocks, rows = (QISKEstimator(preset="fast") for _ in range(2))
    p = blocks.predict_then_fit(X, y)[:, 1]
    assert roc_auc_score(y[-1500:], p[-1500:]) > roc_auc_score(y[-1500:], chance[-1500:]) - 0.06
    singly = [rows.predict_then_fit(X[i : i + 1], y[i : i + 1], [0, 1])[0, 1] for i in range(130)]
    np.testing.assert_allclose(singly, p[:130], atol=1e-6)


def test_a_newton_step_that_pins_a_weight_equals_a_bounded_solver_s():
    scores = np.array([[0.0, 2.0], [0.0, -1.0]])
    weights = np.array([0.01, 1.0])
    p = softmax(weights @ scores)
    centred = scores - (scores @ p)[:, None]
    gradient = centred[:, 0]
    hessian = (np.outer(gradient, gradient) + (centred * p) @ centred.T) / 2 + np.eye(2)
    expected = minimize(
        lambda step: step @ hessian @ step / 2 - gradient @ step,
        np.zeros(2),
        bounds=[(-weight, None) for weight in weights],
    )
    start = weights.copy()
    newton_step(weights, np.zeros((2, 2)), start, 1.0, scores, 2, 0, 1.0, np.zeros((6, 2)))
    np.testing.assert_allclose(weights, start + expected.x, atol=1e-4)


@given(st.lists(st.tuples(st.integers(-20, 20), st.integers(0, 1)), min_size=2))
def test_the_ranking_scores_equal_scikit_learn_s(rows):
    logits = {}
    for place, label in rows:
        logits.setdefault(str(place), [0, 0])[label] += 1
    ranking = Ranking.of_rarer(logits)
    places, y = np.transpose(rows)
    if y.min() == y.max():
        assert ranking is None
        return
    is_rare, p = y == ranking.label, expit((2 * ranking.label - 1) * places / BINS_PER_LOGIT)
    assert is_rare.mean() <= 0.5
    assert ranking.auc == pytest.approx(roc_auc_score(is_rare, p))
    assert ranking.average_precision == pytest.approx(average_precision_score(is_rare, p))
    for row in ranking.thresholds():
        assert row["precision"] == pytest.approx(is_rare[p >= row["threshold"]].mean())


def test_a_rare_class_leads_the_report(command):
    rng = np.random.default_rng(0)
    app = rng.choice([2, 3, 9, 12, 18, 21, 27, 34, 41], 800)
    frame = pd.DataFrame({"app": app, "age": rng.integers(18, 70, 800), "n": rng.poisson(4, 800)})
    frame.assign(label=(app == 9) & (rng.random(800) < 0.5)).to_csv("in.csv", index=False)
    printed = command("qisk", "run", "in.csv", "--report", "r.html", "--json", "o.json")
    assert printed.out.split()[1:4] == ["Method", "AP", "AUC"]
    assert json.loads(Path("o.json").read_text())["results"][0]["average_precision"] > 0.3
    report = Path("r.html").read_text()
    assert all(text in report for text in ("average precision of", "Thresholds", "and recall"))


@pytest.mark.parametrize("late", [False, True])
def test_an_explanation_names_the_true_cause(late):
    """Web orders are fraud if their sum is high, and the others if their hour is."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1200, 3)), columns=["sum", "hour", "noise"])
    X["shop"] = rng.choice(["web", "north"], 1200)
    y = pd.Series(np.where(X.shop == "web", X["sum"], X.hour) > 0.8)
    model = QISKClassifier(preset="fast")
    if late:
        model.predict_many(X, row_ids=X.index)
        model.learn_late_many(X.index, y)
    else:
        model.learn_many(X, y)
    for shop, cause, other in (("web", "sum", "hour"), ("north", "hour", "sum")):
        x = {"shop": shop, "sum": 1.5, "hour": 1.5, "noise": 1.5}
        why = model.explain(x)
        assert (why.label, next(iter(why.effects))) == (True, cause)
        assert why.effects[cause] > 2 * max(abs(why.effects[name]) for name in (other, "noise"))
        assert why.probability == pytest.approx(model.predict_proba_one(x)[True])
    nearest = model.explain(X.loc[1100].to_dict()).neighbours[0]
    assert nearest == (1101, 1100 if late else None, y[1100], 0)


def test_explaining_adds_two_columns_and_changes_no_answer(command):
    lines = [
        f"o{i},{i * 37 % 101},{i % 3},{'Yes' if i * 37 % 101 > 50 else 'No'}" for i in range(120)
    ]
    Path("in.csv").write_text("\n".join(["id,sum,till,label", *lines]))
    plain, explained = (
        list(
            csv.reader(
                command("qisk", "run", "in.csv", "--id", "id", "--out", "-", *flag).out.splitlines()
            )
        )
        for flag in ([], ["--explain"])
    )
    assert [row[:4] for row in explained] == plain
    why, similar = explained[-1][4:]
    assert (why[:5], similar.split("; ")[0].partition(": ")[2]) == ("sum +", plain[-1][2])


def test_a_small_class_that_stands_apart_is_predicted_with_late_labels():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.01
    X = rng.normal(size=(4000, 5)) + 7 * np.outer(y, [1, 0, 0, 0, 0])
    predicted = evaluate(QISKEstimator(), X, y * 1, Schedule(50, label_delay=1000)).predicted
    assert balanced_accuracy(y[2000:] * 1, predicted[2000:]) > 0.9
