"""Raw tables under default flags: types, leaks, importance, baselines and the order of time."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from qisk import QISKClassifier, QISKEstimator
from qisk.classes import Classes
from qisk.features.durations import duration

N = 2000


@pytest.fixture
def run(command):
    def go(frame, *options):
        frame.to_csv("in.csv", index=False)
        go.printed = command("qisk", "run", "in.csv", "--json", "o.json", *options)
        return json.loads(Path("o.json").read_text())

    return go


def hidden(kind):
    """A table whose label only one reading of a column tells, beside a serial number."""
    rng = np.random.default_rng(0)
    y = rng.random(N) < 0.5
    start = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(3000, size=N), "D")
    stay = pd.to_timedelta(rng.integers(1, 80_000, N) + 80_000 * y, "s")
    codes = rng.permutation(100_000)[:200].reshape(2, 100)[y * 1, rng.integers(100, size=N)]
    notes = [f"Call {i}: {'REFUND' if is_bad else 'thanks'}, {i * 7}" for i, is_bad in enumerate(y)]
    columns = {
        "codes": {"shop": codes},
        "words": {"note": notes},
        "durations": {"stay": stay},
        "two dates": {"start": start, "end": start + stay},
    }
    return pd.DataFrame({"n": range(N), **columns[kind], "label": y})


@pytest.mark.parametrize("kind", ["codes", "words", "durations", "two dates"])
def test_no_column_needs_a_type_in_the_command_or_in_python(run, kind):
    frame = hidden(kind)
    document = run(frame, "--out", "out.csv")
    predicted = pd.read_csv("out.csv").prediction[-500:]
    assert np.mean(predicted == frame.label[-500:]) > 0.97
    assert (document["alerts"], next(iter(document["feature_importances"])) != "n") == ([], True)
    X, y = frame.drop(columns="label"), frame.label
    p = QISKEstimator().predict_then_fit(X, y).max(1)
    np.testing.assert_allclose(p[1:], pd.read_csv("out.csv").probability[1:], atol=1e-5)
    assert QISKEstimator().fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.97
    model = QISKClassifier()
    for x, label in zip(X[:1500].to_dict("records"), y, strict=False):
        model.learn_one(x, label)
    assert np.mean(model.predict_many(X[1500:]) == y[1500:]) > 0.97


@given(st.timedeltas(pd.Timedelta(days=-999), pd.Timedelta(days=999)))
def test_a_duration_reads_as_python_and_pandas_write_it(span):
    texts = [str(span), str(pd.Timedelta(span))]
    texts += [pd.Timedelta(span).isoformat()] if span.days >= 0 else []
    assert list(map(duration, texts)) == pytest.approx(
        [span.total_seconds()] * len(texts), abs=1e-5
    )


def test_letter_case_and_a_database_s_booleans_change_nothing(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": rng.choice(["web", "north"], 300), "new": rng.random(300) < 0.5})
    frame["label"] = (frame.shop == "web") ^ frame.new
    run(frame[:200], "--state", "s.npz")
    letters = {True: "t", False: "f"}
    later = frame[200:].assign(shop=frame.shop.str.upper(), new=frame.new.map(letters))
    document = run(later.assign(label=frame.label.map(letters)), "--state", "s.npz")
    assert (document["results"][0]["mean_accuracy"], "Warning" in run.printed.err) == (1, False)
    assert Classes("01ab").find("f") is None


def orders():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(N, 3)).round(3), columns=["sum", "age", "noise"])
    frame["customer"] = rng.permutation(N)
    return frame.assign(label=2 * frame["sum"] + frame.age + rng.logistic(size=N) > 3)


def test_importance_is_the_rise_in_loss_and_the_baseline_is_the_better_one(run):
    document = run(frame := orders())
    rises = document["feature_importances"]
    assert list(rises)[:2] == ["sum", "age"]
    assert max(rises["noise"], rises["customer"]) < rises["age"] / 5
    baseline = document["results"][1]
    assert (baseline["method"], document["leaks"]) == ("commonest-class", [])
    assert baseline["mean_accuracy"] == pytest.approx(1 - frame.label.mean(), abs=0.005)


@pytest.mark.parametrize("kind", ["status", "amount", "partly filled"])
def test_a_leak_is_named(run, kind):
    frame, rng = orders(), np.random.default_rng(1)
    status = frame.label.map({True: "refunded", False: "closed"})
    leak = {
        "status": status,
        "amount": frame.label * rng.uniform(1, 99, N),
        "partly filled": status.where(rng.random(N) < 0.4),
    }
    document = run(frame.assign(after=leak[kind]), "--report", "r.html")
    assert [each["column"] for each in document["leaks"]] == ["after"]
    assert "Likely leaks" in run.printed.out
    assert "Likely leak:" in Path("r.html").read_text()


def test_rows_that_lack_what_matters_get_a_warning_and_an_estimate_of_their_accuracy(run):
    frame = orders()
    run(frame[:1000], "--state", "s.npz")
    ours = run(frame[1000:].assign(label="", noise=""), "--state", "s.npz", "--out", "out.csv")
    assert "matters" not in run.printed.err
    right = np.mean(pd.read_csv("out.csv").prediction.to_numpy() == frame.label[1000:])
    assert ours["results"][0]["estimated_accuracy"] == pytest.approx(right, abs=0.03)
    assert "That is an estimate" in run.printed.out
    run(frame[:1].assign(label="", sum=""), "--state", "s.npz")
    assert "'sum' matters, and is missing" in run.printed.err
    with pytest.warns(UserWarning, match="'sum' matters"):
        QISKClassifier.load("s.npz").predict_one({"SUM": 1, "age": 0, "noise": 0, "customer": 1})


def readings():
    """A load every half hour, and an alarm that comes in runs which the load says nothing of."""
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-01-01", periods=600, freq="30min")
    return pd.DataFrame(
        {"at": times, "load": rng.random(600), "label": np.repeat(rng.random(30) < 0.5, 20)}
    )


@pytest.mark.parametrize(
    ("disorder", "line"),
    [
        (lambda frame: frame[::-1], 2),
        (lambda frame: pd.concat([frame[::2], frame[1::2]]), 301),
        (lambda frame: frame.assign(at=frame["at"].mask(frame.index == 400, "2042-01-01")), 402),
    ],
    ids=["newest first", "by site", "one date ahead"],
)
def test_time_that_runs_backwards_is_refused_before_anything_is_learned(refused, disorder, line):
    disorder(readings()).to_csv("in.csv", index=False)
    options = ["--time", "at", "--label-delay", "2d", "--state", "s.npz"]
    assert f"backwards from line {line}." in refused("qisk", "run", "in.csv", *options)
    assert not Path("s.npz").exists()


def test_a_log_that_is_slightly_out_of_order_reveals_no_label_early(run):
    frame = readings()
    frame["at"] += pd.to_timedelta(np.random.default_rng(0).integers(-90, 90, 600), "min")
    frame.loc[300, "at"] = pd.Timestamp("1970-01-01")
    run(frame, "--time", "at", "--label-delay", "2d", "--out", "out.csv")
    assert pd.read_csv("out.csv").prediction.first_valid_index() > 90


@pytest.mark.data
@pytest.mark.slow
def test_a_model_that_learned_from_history_is_ready_for_late_labels(data, run):
    frame = pd.read_csv(data / "tables/no-shows.csv.gz")
    history, today, found = frame[:10_000], frame[10_000:], []
    for delay in (0, 1000):
        run(history, "--label-delay", delay, "--state", f"{delay}.npz")
        new = today.drop(columns="No-show")
        run(new, "--state", f"{delay}.npz", "--probabilities", "--out", "out.csv")
        found.append(roc_auc_score(today["No-show"] == "Yes", pd.read_csv("out.csv").p_Yes))
    assert found[0] > found[1] - 0.005
