import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, compose, datasets, evaluate, metrics, preprocessing
from sklearn.utils.estimator_checks import parametrize_with_checks

from qisk import InputError, QISKClassifier, QISKEstimator
from qisk.metrics import balanced_accuracy


def orders(count, seed=0):
    """The label depends on a text column and a number; ``noise`` says nothing."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        x = {
            "shop": str(rng.choice(["north", "south", "web"])),
            "sum": rng.normal(),
            "noise": rng.normal(),
        }
        yield x, "late" if (x["shop"] == "web") != (x["sum"] > 0) else "on time"


def run(model, rows):
    right = []
    for x, y in rows:
        right.append(model.predict_one(x) == y)
        model.learn_one(x, y)
    return right


@pytest.mark.parametrize(
    "check", list(checks.yield_checks(QISKClassifier())), ids=lambda c: c.__name__
)
@pytest.mark.slow
def test_rivers_checks(check):
    check(QISKClassifier())


@parametrize_with_checks([QISKEstimator()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_in_a_river_pipeline():
    model = compose.Pipeline(preprocessing.StandardScaler(), QISKClassifier(preset="fast"))
    assert (
        evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.88
    )


def test_text_categories_and_importances():
    model = QISKClassifier()
    right = run(model, orders(800))
    assert np.mean(right[20:60]) > 0.6
    assert np.mean(right[-200:]) > 0.95
    assert list(model.feature_importances)[-1] == "noise"


def test_features_and_categories_come_and_go():
    model, rng = QISKClassifier(), np.random.default_rng(0)
    run(model, orders(1300))
    later = [
        ({"shop": "depot" if y else "web", "new": y + rng.normal(0, 0.2)}, y)
        for y in rng.integers(2, size=500)
    ]
    with pytest.warns(UserWarning, match="has been missing") as caught:
        assert np.mean(run(model, later)[150:]) > 0.97
    assert len(caught) == 3  # two features have gone, and a third class has come


def test_all_kinds_of_missing_are_one_and_a_missing_label_teaches_nothing():
    model = QISKClassifier()
    run(model, orders(120))
    expected = model.predict_proba_one({"shop": "web"})
    for gap in (None, np.nan, np.inf, -np.inf, pd.NA):
        model.learn_one({"shop": "web", "sum": 3.0}, gap)
        assert model.predict_proba_one({"shop": "web", "sum": gap}) == expected
    run(model, [({"sum": 1e308 * (-1) ** i}, "late") for i in range(100)])
    assert sum(model.predict_proba_one({"sum": 1e308}).values()) == pytest.approx(1)


def test_late_labels_find_their_rows_even_through_a_file():
    rows, model = list(orders(400)), QISKClassifier()
    for i, (x, _) in enumerate(rows):
        model.predict_one(x, row_id=("order", i))
    model.save("model.npz")
    model = QISKClassifier.load("model.npz")
    for i in reversed(range(400)):
        model.learn_late(("order", i), rows[i][1])
    assert np.mean([model.predict_one(x) == y for x, y in orders(100, seed=1)]) > 0.9
    with pytest.raises(InputError, match="already has the label"):
        model.learn_late(("order", 0), "late")


def test_a_saved_or_pickled_model_goes_on_exactly():
    model = QISKClassifier()
    run(model, orders(333))
    model.save("model.npz")
    copies = [model, QISKClassifier.load("model.npz"), pickle.loads(pickle.dumps(model))]
    for copy in copies:
        run(copy, orders(400, seed=1))
    first, *others = (copy.predict_proba_one({"shop": "web", "sum": 0.1}) for copy in copies)
    assert others == [first, first]


def test_both_front_ends_agree_on_a_frame():
    X, y = zip(*orders(500), strict=True)
    X, y = pd.DataFrame(X)[["noise", "shop", "sum"]], pd.Series(y)
    (model := QISKClassifier()).learn_many(X, y)
    estimator = QISKEstimator().fit(X, y)
    np.testing.assert_allclose(
        model.predict_proba_many(X)[estimator.classes_], estimator.predict_proba(X)
    )


def test_balanced_finds_the_rare_class():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.05
    X = rng.normal(size=(4000, 2)) + y[:, None]
    models = [QISKEstimator(balanced=b).fit(X[:2000], y[:2000]) for b in (False, True)]
    plain, balanced = (balanced_accuracy(y[2000:], m.predict(X[2000:])) for m in models)
    assert models[1].predict_proba(X)[:, 1].mean() == pytest.approx(0.05, abs=0.015)
    assert balanced > max(0.7, plain + 0.1)


def test_numbers_as_text_are_numbers_and_other_text_among_them_gets_a_warning():
    rows = [({**x, "sum": str(x["sum"]) if i else "?"}, y) for i, (x, y) in enumerate(orders(600))]
    model = QISKClassifier()
    assert np.mean(run(model, rows)[-200:]) > 0.9
    with pytest.warns(UserWarning, match="'many' does not fit the feature 'sum'"):
        model.predict_one({"sum": "many"})


def test_the_estimator_skips_missing_labels_and_takes_1_and_1_point_0_as_one_category():
    X = np.random.default_rng(0).integers(4, size=(300, 1))
    y = np.where(np.arange(300) % 7, X[:, 0] % 2, np.nan)
    model = QISKEstimator(categorical_features=[0]).partial_fit(X, y)
    assert model.score(X.astype(float), X[:, 0] % 2) == 1


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_take_ids_and_answer_in_their_own_library(library):
    X, y = zip(*orders(400), strict=True)
    frame, model = library.DataFrame(list(X)), QISKClassifier()
    model.learn_many(frame[:200], library.Series(y[:200]))
    p = model.predict_proba_many(frame[200:], row_ids=range(200))
    assert (type(p), sorted(p.columns)) == (library.DataFrame, ["late", "on time"])
    with pytest.raises(InputError, match="id 200"):
        model.learn_late_many([0, 200], ["late", "late"])
    model.learn_late_many(range(200), library.Series(y[200:]))
    assert np.mean(np.array(model.predict_many(frame).to_list()) == y) > 0.95
    assert QISKEstimator().fit(frame, library.Series(y)).score(frame, y) > 0.95


@pytest.mark.filterwarnings("ignore:.*has been missing")
@pytest.mark.slow
def test_keys_that_keep_coming_take_bounded_room_and_still_teach():
    rng, rows = np.random.default_rng(0), []
    for i in range(900):
        y = bool(rng.integers(2))
        rows.append(({f"word {i}": 1, f"rare {i}": 1, f"{y} {i // 450}": 1}, y))
    model = QISKClassifier(preset="fast")
    with pytest.warns(UserWarning, match="share 128 columns"):
        right = run(model, rows)
    assert len(model.feature_importances) < 400
    assert min(np.mean(right[350:450]), np.mean(right[-100:])) > 0.9


def test_the_estimator_takes_scikit_learn_s_ways_to_name_columns_and_seeds():
    X = np.random.default_rng(0).integers(5, size=(120, 3))
    found = [
        QISKEstimator(categorical_features=columns, random_state=np.random.RandomState(1))
        .fit(X, X[:, 2] % 2)
        .predict_proba(X)
        .tolist()
        for columns in ([2], [-1], [False, False, True], np.array([False, False, True]), [0, 1])
    ]
    assert [each == found[0] for each in found] == [True, True, True, True, False]
    with pytest.raises(InputError, match="no column"):
        QISKEstimator(categorical_features=[3]).fit(X, X[:, 2])
