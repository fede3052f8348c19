"""Rows a second on one core beside ARF, and 2 million rows. Run it alone."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from common import Results
from qisk_data import EIGHT, real
from river.forest import ARFClassifier
from threadpoolctl import threadpool_limits

from qisk import QISKClassifier, QISKEstimator
from qisk.benchmark.protocols import Schedule, evaluate
from qisk.benchmark.streams import generate


def one_at_a_time(model, X, y):
    rows, labels = [dict(enumerate(row)) for row in X.tolist()], y.tolist()
    began = time.perf_counter()
    for x, label in zip(rows, labels, strict=True):
        model.predict_one(x)
        model.learn_one(x, label)
    return len(y) / (time.perf_counter() - began)


def rates(X, y):
    arf = one_at_a_time(ARFClassifier(seed=0), X, y)
    found = {}
    for preset in ("default", "fast"):
        blocks = evaluate(QISKEstimator(preset=preset), X, y, Schedule(1)).seconds
        found[f"{preset}, blocks"] = len(y) / blocks / arf
        found[f"{preset}, one row"] = one_at_a_time(QISKClassifier(preset=preset), X, y) / arf
    return {"ARF, rows/s": arf, **found}


def two_million():
    """The same recurring concept throughout, so accuracy shows whether the solves decay."""
    stream, model, rows = generate("recurring", rows=120_000), QISKEstimator(), {}
    rng = np.random.default_rng(0)
    for part in range(1, 18):
        X = stream.X + rng.normal(0, 0.01, stream.X.shape)  # so that no row repeats
        predicted, _, seconds = evaluate(model, X, stream.y, Schedule(1))
        if part in (1, 9, 17):
            with tempfile.TemporaryDirectory() as folder:
                model.model_.save(path := Path(folder, "model.npz"))
                size = path.stat().st_size
            rows[f"{part * len(X):,}"] = {
                "accuracy": 100 * np.mean(predicted == stream.y),
                "µs a row": 1e6 * seconds / len(X),
                "peak memory, MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
                "saved, MB": size / 1e6,
            }
    return rows


if __name__ == "__main__":
    threadpool_limits(1)
    results = Results(__file__)
    rates(*(part[:300] for part in real("elec.arff")))  # compile before the clock starts
    results.add("Two million rows", two_million())
    rows = {name: rates(*real(name)) for name in EIGHT}
    rows["median"] = {key: np.median([row[key] for row in rows.values()]) for key in rows[EIGHT[0]]}
    results.add("Speed as a ratio to ARF", rows, 2)
