"""`qisk run` on raw tables and on a click log, with no flag but the delay, beside LightGBM."""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from common import Results, data, parts
from lightgbm import LGBMClassifier
from qisk_data import TABLES, raw
from sklearn.metrics import average_precision_score, roc_auc_score
from skrub import TableVectorizer
from threadpoolctl import threadpool_limits

from qisk.benchmark import peers
from qisk.run.job import run_job
from qisk.run.options import Options

DELAY = 1000
SCORED_FROM = 3000
HISTORY = 10_000
HOUR = 3600


def served(*frames, **options):
    """The last frame's probabilities by class, when each is the next file of one state."""
    with tempfile.TemporaryDirectory() as folder:
        file, out, state = (Path(folder, name) for name in ("in.csv", "out.csv", "state.npz"))
        for frame in frames:
            frame.to_csv(file, index=False)
            run_job(Options(file=file, out=out, state=state, probabilities=True, **options))
        return pd.read_csv(out).filter(regex="^p_").rename(columns=lambda name: name[2:]).fillna(0)


def auc(labels, p):
    """In %: each class against the rest, weighted by the classes' sizes."""
    shares = labels.value_counts(normalize=True)
    return 100 * sum(share * roc_auc_score(labels == k, p[k]) for k, share in shares.items())


def vectorised(learned, asked):
    columns = TableVectorizer()
    X = columns.fit_transform(learned.drop(columns="label")).to_numpy()
    return X, learned.label, columns.transform(asked.drop(columns="label")).to_numpy()


def boosted(X, y, asked, **settings):
    model = LGBMClassifier(verbose=-1, n_jobs=1, **settings).fit(X, y)
    return pd.DataFrame(model.predict_proba(asked), columns=model.classes_)


def with_means(rows):
    return {name: row | {"mean": np.mean(list(row.values()))} for name, row in rows.items()}


def tables(results):
    gentle = {"learning_rate": 0.05, "num_leaves": 15, "reg_lambda": 5, "colsample_bytree": 0.4}
    rows = defaultdict(dict)
    for name in TABLES:
        frame = raw(name)
        starts = range(SCORED_FROM, len(frame), DELAY)
        refits = [vectorised(frame[: i - DELAY], frame[i : i + DELAY]) for i in starts]
        found = {
            "skrub, LightGBM": pd.concat(boosted(*refit) for refit in refits),
            "the same, regularised": pd.concat(boosted(*refit, **gentle) for refit in refits),
            "qisk": served(frame, label_delay=DELAY)[SCORED_FROM:],
            "qisk, with prompt labels": served(frame)[SCORED_FROM:],
        }
        for method, p in found.items():
            rows[method][name] = auc(frame.label[SCORED_FROM:], p.fillna(0))
    results.add("Raw tables, AUC", with_means(rows))


def recipe(results):
    """A history is learned into a state, and the rest of the table is served with no labels."""
    rows = {"skrub, LightGBM": {}, "qisk": {}, "qisk, history replayed late": {}}
    for name in TABLES:
        frame = raw(name)
        history, today = frame[:HISTORY], frame[HISTORY:]
        unlabelled = today.drop(columns="label")
        found = [
            boosted(*vectorised(history, today)),
            *(served(history, unlabelled, label_delay=d) for d in (0, DELAY)),
        ]
        for row, p in zip(rows.values(), found, strict=True):
            row[name] = auc(today.label, p)
    results.add("From history, AUC", with_means(rows))


def refitted(learner, X, y, times):
    """Refit every other hour, on all the rows that were 6 hours old at its first row."""
    p, learned = np.zeros(len(y)), 0
    for hour in np.unique(times // (2 * HOUR)):
        rows = np.flatnonzero(times // (2 * HOUR) == hour)
        if (end := np.searchsorted(times, times[rows[0]] - 6 * HOUR, "right")) > learned:
            learner.partial_fit(X[learned:end], y[learned:end])
            learned = end
        if 1 in learner.classes_:
            p[rows] = learner.predict_proba(X[rows])[:, learner.classes_.index(1)]
    return p


def clicks(results):
    """The peers are told that the four codes are categories. All but the first day counts."""
    log = pd.read_csv(data() / "streams/clicks.csv.gz", parse_dates=["click_time"])
    times = (log.click_time - log.click_time[0]).dt.total_seconds().to_numpy()
    X, y = log[["app", "device", "os", "channel"]].to_numpy(float), log.is_attributed.to_numpy()
    given = {"window": 1, "history": len(y), "categorical": [True] * 4}
    found = {
        "boosting": refitted(peers.Boosting(rounds=150, rate=0.05, **given), X, y, times),
        "one-hot logistic": refitted(peers.OneHotLogistic(**given), X, y, times),
        "qisk": served(log, time="click_time", label_delay="6h")["1"].to_numpy(),
    }
    scored = times >= 24 * HOUR
    rows = {
        name: {
            "AUC": roc_auc_score(y[scored], p[scored]),
            "AP": average_precision_score(y[scored], p[scored]),
            "mean probability ÷ base rate": p[scored].mean() / y[scored].mean(),
        }
        for name, p in found.items()
    }
    results.add("Clicks, labels 6 hours late", rows, 3)


if __name__ == "__main__":
    threadpool_limits(1)
    np.random.seed(0)  # noqa: NPY002 (skrub's encoder of text draws from it)
    results = Results(__file__, seeds=1)
    for part in parts(tables, recipe, clicks):
        part(results)
