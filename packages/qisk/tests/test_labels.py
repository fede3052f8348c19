"""However the labels come, the model is the one that the right labels in order would give."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from qisk import InputError, QISKClassifier, QISKEstimator
from qisk.alerts.errors import Errors
from qisk.core import replay
from qisk.core.history import SERIAL

OLD, NEW, PROBE = slice(0, 1500), slice(1500, 2500), slice(2500, 3000)
_rng = np.random.default_rng(0)
X = pd.DataFrame(_rng.normal(size=(3000, 3)), columns=list("abc"))
Y = pd.Series(X.a + _rng.normal(size=3000) > 2).astype(int)  # 8% are positive


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Gives a copy of a model that has learned the old rows and has answered the new ones."""
    model = QISKClassifier(preset="fast")
    model.learn_many(X[OLD], Y[OLD])
    model.predict_many(X[NEW], row_ids=X.index[NEW])
    model.save(path := tmp_path_factory.mktemp("served") / "model.npz")
    return lambda: QISKClassifier.load(path)


def send(model, labels):
    model.learn_late_many(labels.index, labels)
    return model


def probe(model):
    return model.predict_proba_many(X[PROBE])[1].to_numpy()


@pytest.fixture(scope="module")
def right(served):
    return probe(send(served(), Y[NEW]))


@pytest.mark.parametrize("how", ["correct", "withdraw", "roll back"])
def test_wrong_labels_leave_no_trace(served, right, how):
    model = served()
    model.snapshot("clean")
    assert np.abs(probe(send(model, 1 - Y[NEW])) - right).mean() > 0.2
    if how == "correct":
        model.correct_many(Y.index[NEW], Y[NEW])
    else:
        if how == "withdraw":
            model.correct_many(Y.index[NEW], [None] * 1000)
        else:
            model.roll_back("clean")
        assert model.waiting_ids == list(Y.index[NEW])
        probe(model)
        send(model, Y[NEW])
    np.testing.assert_allclose(probe(model), right, atol=1e-6)


@pytest.mark.parametrize("delay", [0, 200])
def test_labels_that_are_withdrawn_and_given_back_leave_the_model_as_it_was(delay):
    model = QISKClassifier()
    for start in range(0, 2500, 10):
        model.predict_many(X[start : start + 10], row_ids=range(start, start + 10))
        send(model, Y[max(start - delay, 0) : max(start + 10 - delay, 0)])
    before = probe(model)
    model.correct_many(Y.index[500:2000], [None] * 1500)
    assert np.abs(probe(model) - before).max() > 0.05
    np.testing.assert_allclose(probe(send(model, Y[500:2000])), before, atol=1e-6)


def test_a_correction_out_of_reach_gets_a_warning(served, monkeypatch):
    monkeypatch.setattr(replay, "MAX_REACH", 500)
    model = served()
    model.snapshot("long ago")
    send(model, Y[NEW]).correct(2000, 1 - Y[2000])
    with pytest.warns(UserWarning, match="Only the last 500"):
        model.correct(1999, 1 - Y[1999])
    with pytest.raises(InputError, match="older than the last 500"):
        model.roll_back("long ago")


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("at_a_time", [1000, 7])
def test_one_class_first_keeps_the_probabilities(served, right, first, at_a_time):
    model = served()
    # The first labels of a run are learned, since they could still be chance.
    for label, tolerance in ((first, 0.3), (1 - first, 0.2)):
        labels = Y[NEW][Y[NEW] == label].sample(frac=1, random_state=0)
        for start in range(0, len(labels), at_a_time):
            send(model, labels.iloc[start : start + at_a_time])
        assert probe(model).mean() == pytest.approx(right.mean(), rel=tolerance)
    assert (model.drifts, model._stream.engine.rows) == ([], 2500)


def test_classes_that_come_in_runs_are_learned_when_few_rows_get_labels():
    rng, model = np.random.default_rng(0), QISKClassifier(preset="fast")
    y = pd.Series(np.repeat(rng.integers(4, size=100), 30))
    model.predict_many(X, row_ids=y.index)
    send(model, y[rng.random(3000) < 0.5])
    assert model._stream.engine.rows > 1400


def test_rare_errors_of_a_steady_stream_are_no_jump_but_a_real_rise_is():
    rng, errors = np.random.default_rng(0), Errors()
    assert not any(errors.jump((rng.random(100) < 0.06).astype(float)) for _ in range(2000))
    assert any(errors.jump((rng.random(100) < 0.25).astype(float)) for _ in range(2))


def test_spellings_of_a_class_and_of_an_id(served):
    model = served()
    model.learn_late_many(["1500", 1501.0, 1502, 1503], ["1", True, "false", "0.0"])
    assert (set(model.predict_proba_one({"a": 0})), len(model.waiting_ids)) == ({0, 1}, 996)
    with pytest.warns(UserWarning, match="'yes' is a third class, beside 0 and 1"):
        model.learn_late(1504, "yes")
    with pytest.raises(InputError, match="Is it 1505"):
        model.learn_late("001505", 0)
    assert model.learn_late_many([1500, 7, 1505], [0, 0, 0], skip_stale=True) == [1500, 7]
    estimator = QISKEstimator().fit(X[:30], np.arange(30) % 2).partial_fit(X[:2], ["1", "true"])
    assert estimator.classes_.tolist() == [0, 1]


def test_a_threshold_decides_and_is_saved(served):
    model = served()
    model.threshold = 1, 0.1
    model.save("model.npz")
    model = QISKClassifier.load("model.npz")
    assert model.predict_many(X[PROBE]).tolist() == (probe(model) >= 0.1).tolist()


def test_a_category_column_of_digits_is_categories():
    codes = pd.DataFrame({"zip": pd.Categorical(np.arange(300) * 7 % 10)})
    y = pd.Series(codes.zip.astype(int) % 2)
    (model := QISKClassifier()).learn_many(codes, y)
    expected = QISKEstimator().fit(codes, y).predict_proba(codes)
    np.testing.assert_allclose(model.predict_proba_many(codes), expected)


@pytest.mark.parametrize("after", [200, "200m"])
@pytest.mark.slow
def test_silence_gives_a_label_and_a_later_one_corrects_it(after):
    model = QISKClassifier(preset="fast", assume=0, after=after)
    for start in range(0, 2500, 50):
        ids = X.index[start : start + 50]
        model.predict_many(X.loc[ids], row_ids=ids, times=pd.to_datetime(ids, unit="m"))
        send(model, Y[ids][Y[ids] == 1])
    assert model.waiting_ids == [i for i in range(2300, 2500) if not Y[i]]
    assert probe(model).mean() == pytest.approx(Y.mean(), rel=0.3)
    model.learn_late(silent := int(Y.idxmin()), 1)
    with pytest.raises(InputError, match="already has the label 1"):
        model.learn_late(silent, 1)


@pytest.mark.parametrize("wrong_rows", [1, 3])
def test_a_date_years_ahead_does_not_stop_labels_by_silence(wrong_rows, recwarn):
    model = QISKClassifier(preset="fast", assume=0, after="100m")
    for i in range(400):
        ahead = 1e8 * (150 <= i < 150 + wrong_rows)
        model.predict_one(X.loc[i].to_dict(), row_id=i, time=60 * i + ahead)
        assert wrong_rows > 1 or len(model.waiting_ids) >= min(i, 100)
    assert "far ahead" in str(recwarn.pop().message)
    assert model.waiting_ids == list(range(300, 400))


def test_under_silence_no_positive_is_learned_ahead_of_the_rows_before_it():
    model = QISKClassifier(preset="fast", assume=0, after=600)
    for start in range(0, 1000, 50):
        ids = X.index[start : start + 50]
        model.predict_many(X.loc[ids], row_ids=ids)
        send(model, Y[ids][Y[ids] == 1])
    learned = model._stream.engine.history_.held_notes[:, SERIAL].tolist()
    assert learned == list(range(model.waiting_ids[0]))


@pytest.mark.slow
def test_python_and_the_command_share_a_file(served, command):
    served().save("s.npz")
    Y[NEW].rename("fraud").rename_axis("order").to_csv("labels.csv")
    command("qisk", "run", "labels.csv", "--id", "order", "--state", "s.npz", "--json", "o.json")
    assert json.loads(Path("o.json").read_text())["labels"]["late"] == 1000
    model = QISKClassifier.load("s.npz")
    np.testing.assert_allclose(probe(model), probe(send(served(), Y[NEW])))

    days = pd.date_range("2024-01-01", periods=200)
    pd.DataFrame({"day": days, "closed": days.weekday > 4}).to_csv("days.csv", index=False)
    command("qisk", "run", "days.csv", "--state", "days.npz")
    model = QISKClassifier.load("days.npz")
    assert model.predict_one({"day": "2024-07-20"}) is True
    assert model.predict_one({"day": pd.Timestamp("2024-07-23")}, row_id=1) is False
    model.save("days.npz")
    assert "after row 200" in command("qisk", "run", "days.csv", "--state", "days.npz").err


class Service(RuleBasedStateMachine):
    """The reference is a dict of labels, a dict of answers, and a twin that is never killed."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name, "model.npz")
        self.model, self.twin = QISKClassifier(preset="fast"), QISKClassifier(preset="fast")
        self.answers, self.labels, self.snapshot = {}, {}, None
        self.save()

    def both(self, method, *arguments):
        return [getattr(model, method)(*arguments) for model in (self.model, self.twin)]

    @rule(count=st.integers(1, 40))
    def serve(self, count):
        ids = range(len(self.answers), len(self.answers) + count)
        ours, twins = self.both("predict_proba_many", X.loc[ids], ids)
        pd.testing.assert_frame_equal(ours, twins)
        self.answers |= {i: dict(p) if p.sum() else {} for i, p in ours.iterrows()}

    @precondition(lambda self: len(self.labels) < len(self.answers))
    @rule(random=st.randoms(use_true_random=True), share=st.sampled_from([0.1, 0.6, 1]))
    def label(self, random, share):
        ids = [i for i in self.answers if i not in self.labels and random.random() < share]
        random.shuffle(ids)
        labels = {i: int(X.a[i] > 0) for i in ids}
        self.both("learn_late_many", ids, labels.values())
        self.labels |= labels

    @precondition(lambda self: self.labels)
    @rule(random=st.randoms(use_true_random=True), label=st.sampled_from([0, 1, None]))
    def correct(self, random, label):
        self.both("correct", row_id := random.choice(list(self.labels)), label)
        self.labels[row_id] = label
        if label is None:
            del self.labels[row_id]

    @rule()
    def take_or_return_to_a_snapshot(self):
        self.both("snapshot" if self.snapshot is None else "roll_back", "mark")
        if self.snapshot is None:
            self.snapshot = dict(self.labels)
        else:
            self.labels, self.snapshot = self.snapshot, None

    @rule()
    def save(self):
        self.model.save(self.path, journal=True)

    @rule()
    def kill_and_load(self):
        with self.model._stream.journal.path.open("a") as journal:
            journal.write('0123abcd [["serve", {"cut sh')
        self.model = QISKClassifier.load(self.path)
        self.save()

    @invariant()
    def rows_wait_until_labelled_and_keep_their_answers(self):
        assert set(self.model.waiting_ids) == self.answers.keys() - self.labels.keys()
        for row_id in list(self.answers)[::9]:
            p = self.model.served(row_id)[1]
            assert {k: v for k, v in p.items() if v} == {
                k: v for k, v in self.answers[row_id].items() if v
            }

    def teardown(self):
        """Each label is learned once, or held; and the engine is what its history makes it."""
        model = self.model._stream
        model.engine.replay()
        history, names = model.engine.history_, model.classes.names
        rows, y = history.rows(0, history.end)
        serials = history.held_notes[:, SERIAL].tolist()
        known = [(serial, names[k]) for serial, k in zip(serials, y, strict=True)]
        held = [(row.serial, names[row.label]) for row in model.store.arrived]
        assert sorted(known + held) == sorted(self.labels.items())
        if known:
            np.testing.assert_array_equal(rows, X.to_numpy()[serials])
            fresh = QISKClassifier(preset="fast")._stream.engine
            fresh.add_features(model.engine.kinds_)
            fresh.add_classes(model.engine.classes_)
            fresh.learn(rows, history.held_notes, history.scores[: len(y)].copy())
            ours, theirs = (engine.answer(rows, 0).p for engine in (model.engine, fresh))
            np.testing.assert_allclose(ours, theirs, atol=1e-6)
        self.folder.cleanup()


TestService = pytest.mark.slow(Service.TestCase)
TestService.settings = settings(max_examples=10, stateful_step_count=20)
