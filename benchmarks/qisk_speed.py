"""Rows a second on one core beside ARF, and 2 million rows. Run it alone."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from common import Results, parts
from qisk_data import EIGHT, real
from river.forest import ARFClassifier
from threadpoolctl import threadpool_limits

from qisk import QISKClassifier, QISKEstimator
from qisk.benchmark import peers
from qisk.benchmark.methods import Qisk
from qisk.benchmark.protocols import Schedule, evaluate
from qisk.benchmark.streams import generate
from qisk.model import warm_up


def one_at_a_time(model, X, y):
    rows, labels = [dict(enumerate(row)) for row in X.tolist()], y.tolist()
    began = time.perf_counter()
    for x, label in zip(rows, labels, strict=True):
        model.predict_one(x)
        model.learn_one(x, label)
    return len(y) / (time.perf_counter() - began)


def in_blocks(model, X, y):
    """Each row's probabilities from before its label, and the seconds that they took."""
    began = time.perf_counter()
    starts = range(0, len(y), 1000)
    blocks = [model.predict_then_fit(X[i : i + 1000], y[i : i + 1000]) for i in starts]
    return blocks, time.perf_counter() - began


def rates(X, y):
    arf = one_at_a_time(ARFClassifier(seed=0), X, y)
    found = {}
    for preset in ("default", "fast"):
        _, blocks = in_blocks(QISKEstimator(preset=preset), X, y)
        found[f"{preset}, blocks"] = len(y) / blocks / arf
        found[f"{preset}, one row"] = one_at_a_time(QISKClassifier(preset=preset), X, y) / arf
    return {"ARF, rows/s": arf, **found}


def two_million(results):
    """The same recurring concept throughout, so accuracy shows whether the solves decay."""
    stream, model, rows = generate("recurring", rows=120_000), QISKEstimator(), {}
    rng = np.random.default_rng(0)
    for part in range(1, 18):
        X = stream.X + rng.normal(0, 0.01, stream.X.shape)  # so that no row repeats
        blocks, _ = in_blocks(model, X, stream.y)
        predicted = np.concatenate(blocks).argmax(1)
        if part in (1, 9, 17):
            with tempfile.TemporaryDirectory() as folder:
                model.model_.save(path := Path(folder, "model.npz"))
                size = path.stat().st_size
            rows[f"{part * len(X):,}"] = {
                "accuracy": 100 * np.mean(predicted == stream.y),
                "peak memory, MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
                "saved, MB": size / 1e6,
            }
    results.add("Two million rows", rows)


def with_median(rows):
    keys = next(iter(rows.values()))
    return rows | {"median": {key: np.median([row[key] for row in rows.values()]) for key in keys}}


def prompt(results):
    rows = {name: rates(*real(name)) for name in EIGHT}
    results.add("Speed as a ratio to ARF", with_median(rows), 2)


def late(results):
    """With the trees at work, on the first 10,000 rows."""
    schedules = {"delay 200": Schedule(1, label_delay=200), "batches of 200": Schedule(200)}
    rows = {}
    for name in ("elec.arff", "phishing.csv", "covertype.csv.gz"):
        X, y = (part[:10_000] for part in real(name))
        rows[name] = {
            when: evaluate(peers.arf(0), X, y, each).seconds / evaluate(Qisk(0), X, y, each).seconds
            for when, each in schedules.items()
        }
    results.add("Speed with late labels, as a ratio to ARF", with_median(rows), 2)


if __name__ == "__main__":
    threadpool_limits(1)
    results = Results(__file__)
    warm_up(late=True)  # compile before the clock starts
    for part in parts(two_million, prompt, late):
        part(results)
