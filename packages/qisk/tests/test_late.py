"""The store, the trees, and the watch on features."""

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.metrics import log_loss

from qisk import QISKEstimator
from qisk.alerts.watch import Watch
from qisk.benchmark.methods import Qisk
from qisk.benchmark.protocols import Schedule, evaluate
from qisk.benchmark.streams import generate
from qisk.core.boosting import Booster, score_boosted
from qisk.core.compiled import compiled
from qisk.core.forest import Forest, plantings
from qisk.core.history import LAG, History
from qisk.core.trees import vote
from qisk.served.rows import Row
from qisk.served.store import Store
from qisk.storage import file


@pytest.fixture(scope="module")
def boxes():
    """Three classes in boxes of two features, two more that say nothing, and 10% noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    y = np.where(rng.random(3000) < 0.1, rng.integers(3, size=3000), (X[:, :2] > 0).sum(1))
    return X[:2000], y[:2000], X[2000:], y[2000:]


TREES = 32


@compiled()
def fill_votes(forest, X, out):
    for i in range(len(X)):
        vote(forest, X[i], out[i])


@compiled()
def fill_boosted(head, X, out):
    for i in range(len(X)):
        score_boosted(head, X, i, out[i])


def votes(X, y, test_X, step, window=20_000):
    """Those of a forest that was brought up to date after each `step` rows."""
    forest, history = Forest(TREES, window, 0, seed=0), History()
    history.X, history.y = np.ascontiguousarray(X), y
    for end in [*range(step, len(y), step), len(y)]:
        forest.catch_up(history, end, np.zeros(X.shape[1], int))
    fill_votes(forest.arrays(history), test_X, found := np.zeros((len(test_X), 3)))
    return found


def test_the_forest_is_as_good_as_scikit_learn_s_and_knows_its_latest_rows(boxes):
    X, y, test_X, test_y = boxes
    assert (votes(X, y, X[-100:], 50).argmax(1) == y[-100:]).all()
    theirs = ExtraTreesClassifier(TREES, random_state=0).fit(X, y).score(test_X, test_y)
    found = votes(X, y, test_X, 50)
    np.testing.assert_allclose(found.sum(1), 1)
    assert np.mean(found.argmax(1) == test_y) > theirs - 0.03


def test_the_forest_is_the_same_however_often_it_is_brought_up_to_date(boxes):
    X, y, test_X, _ = boxes
    X = np.where(np.abs(X) > 2, X * np.inf, X.round(1))  # with gaps and equal rows
    np.testing.assert_array_equal(*(votes(X, y, test_X, step, window=800) for step in (7, 2000)))


def test_the_ring_of_boosted_trees_is_as_good_as_scikit_learn_s_boosting(boxes):
    X, y, test_X, test_y = boxes
    booster, rng = Booster(4000), np.random.default_rng(0)
    for end in range(100, 2001, 100):
        booster.update(X[:end].astype("f4"), y[:end], 4, 100, rng)
    fill_boosted(booster.arrays(), test_X.astype("f4"), p := np.zeros((1000, 3), "f4"))
    theirs = HistGradientBoostingClassifier(early_stopping=True, random_state=0).fit(X, y)
    assert log_loss(test_y, p) < log_loss(test_y, theirs.predict_proba(test_X)) + 0.02


def test_trees_are_replanted_one_at_a_time_and_all_within_a_period():
    for age in (300, 3606, 3607, 5000, 10**6):
        last, following = plantings(TREES, age, period=5000)
        assert len(set(following)) == TREES
        assert max(age - 5000, age / 4 - 1) <= last.min() <= last.max() <= age < following.min()
        assert (plantings(TREES, following.min(), 5000)[0] != last).sum() == 1


def test_the_store_keeps_its_limit_and_warns_past_it():
    X = np.random.default_rng(0).normal(size=(3100, 128))
    model = QISKEstimator(preset="fast").fit(X[:20], X[:20, 0] > 0)
    model.model_.configure(None, 3000, None)
    model.predict(X[20:3020])
    assert len(model.model_.store.anonymous) == 3000
    model.predict(X[3020:])
    with pytest.warns(UserWarning, match="than the 3,000"):
        model.partial_fit(X[20:21], [True])


def test_equal_rows_get_their_labels_in_order():
    store, found = Store(), []
    for serial, key in enumerate([7, 8, 7, 9, 7]):
        store.add(Row(None, serial, key))
    for key in (8, 7, 9, 7, 7):
        store.set_label(row := store.match(key), 0)
        found.append(row.serial)
    assert (found, store.match(7)) == ([1, 2, 3, 4, 0], None)


def test_a_late_label_is_not_taken_for_that_of_an_equal_row_that_was_just_served():
    X = np.random.default_rng(0).normal(size=(300, 2))
    X[200::2] = X[100:200:2]
    evaluate(learner := Qisk(0), X, (X[:, 0] > 0).astype(int), Schedule(1, label_delay=100))
    lags = learner.model.engine.history_.held_notes[:, LAG]
    assert min(lags[101:]) == 100


def test_a_saved_model_has_the_same_trees(tmp_path):
    stream, model = generate("sea", rows=900), QISKEstimator()
    model.predict_then_fit(stream.X[:300], stream.y[:300])
    evaluate(model, stream.X[300:650], stream.y[300:650], Schedule(50))
    model.predict(stream.X[650:])
    with file.StateFile(tmp_path / "m.npz") as state:
        state.save(model.model_)
    model.model_.journal = None
    copies = [model.model_, file.load(tmp_path / "m.npz")]
    for copy in copies:
        copy.label(stream.y[650:].tolist(), X=stream.X[650:])
    np.testing.assert_array_equal(*(copy.engine.answer(stream.X, 0).p for copy in copies))


FAULTS = {
    "shift": lambda x: x + 1.5,
    "scale": lambda x: 3 * x,
    "stuck": lambda x: 0 * x + x[0],
    "vanished": lambda x: np.nan * x,
    "flipped": lambda x: -x,
}


@pytest.mark.filterwarnings("ignore:.*has been missing")
@pytest.mark.parametrize("kind", FAULTS)
def test_each_fault_names_its_feature_and_no_other(kind):
    X = np.random.default_rng(0).normal(size=(1500, 4))
    y = X[:, :3].sum(1) > 0
    X[1200:, 2] = FAULTS[kind](X[1200:, 2])
    model = QISKEstimator(preset="fast").fit(X, y)
    assert [(alert.kind, alert.feature) for alert in model.alerts_] == [(kind, 2)]
    assert all(drift.moved[0] == 2 for drift in model.drifts_)


def test_stationary_features_of_any_kind_raise_no_alarm_but_a_slow_one_s_step_does():
    rng, n = np.random.default_rng(0), 100_000
    slow = lfilter([(1 - 0.98**2) ** 0.5], [1, -0.98], rng.normal(size=n))
    X = np.c_[
        slow + 5 * (np.arange(n) >= n - 50),
        rng.standard_cauchy(n),
        rng.lognormal(0, 2, n),
        rng.random(n) < 0.02,
        rng.poisson(0.3, n),
        np.where(rng.random(n) < 0.4, np.nan, rng.normal(size=n)),
        np.sin(np.arange(n) / 8),
        np.arange(n),
        np.ones(n),
        np.arange(n) // 900 % 12,  # a month
        np.cumsum(rng.pareto(1, n).round()),  # a serial number with gaps
    ]
    watch = Watch()
    watch.add_features(np.zeros(X.shape[1], bool))
    watch.see(X)
    assert watch.alerts_ == [(n, "shift", 0)]


def test_a_move_in_the_predicted_classes_is_told_without_labels():
    X = np.random.default_rng(0).normal(size=(6000, 2))
    model = QISKEstimator(preset="fast").fit(X[:1000], X[:1000, 0] > X[:1000, 1] + 1)
    model.predict(X[1000:5000])
    assert model.alerts_ == []
    model.predict(np.sort(X[5000:])[:, ::-1])
    assert [alert.feature for alert in model.alerts_ if alert.kind == "predicted"] == [True]
