"""Rows a second beside ARF, whole runs of the command, and the service. Run it alone."""

import gc
import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import Results, parts
from qisk_data import EIGHT, TABLES, raw, real
from river.forest import ARFClassifier
from threadpoolctl import threadpool_limits

from qisk import QISKClassifier, QISKEstimator
from qisk.stream import warm_up

QISK = [sys.executable, "-c", "import qisk.cli; qisk.cli.main()"]
DELAY = 200
PRESETS = {"qisk-fast": "fast", "qisk": "default"}
REQUESTS = 5000


def row_by_row(model, X, y, delay):
    """The CPU seconds of each step, which predicts a row and learns the one `delay` before it."""
    rows, labels = [dict(enumerate(row)) for row in X.tolist()], y.tolist()
    clock = np.zeros(len(y) + 1)
    gc.collect()
    gc.freeze()  # as the command does on a pipe
    clock[0] = time.process_time()
    for i, x in enumerate(rows):
        model.predict_one(x)
        if i >= delay:
            model.learn_one(rows[i - delay], labels[i - delay])
        clock[i + 1] = time.process_time()
    gc.unfreeze()
    return np.diff(clock)


def in_blocks(model, X, y):
    began = time.process_time()
    for i in range(0, len(y), 1000):
        model.predict_then_fit(X[i : i + 1000], y[i : i + 1000])
    return time.process_time() - began


def throughput(results):
    """Rows a second of CPU time, over those of ARF in the same case and on the same stream."""
    ratios = defaultdict(partial(defaultdict, list))
    longest = defaultdict(float)
    for name in EIGHT:
        X, y = real(name)
        for case, delay in {"one row": 0, f"{DELAY} rows late": DELAY}.items():
            arf = row_by_row(ARFClassifier(seed=0), X, y, delay).sum()
            for method, preset in PRESETS.items():
                steps = row_by_row(QISKClassifier(preset=preset), X, y, delay)
                ratios[method][case].append(arf / steps.sum())
                longest[method] = max(longest[method], 1000 * steps.max())
                if not delay:
                    seconds = in_blocks(QISKEstimator(preset=preset), X, y)
                    ratios[method]["blocks"].append(arf / seconds)
    rows = {m: {case: np.median(r) for case, r in own.items()} for m, own in ratios.items()}
    rows = {m: row | {"longest step, ms": round(longest[m])} for m, row in rows.items()}
    results.add("Speed as a ratio to ARF", rows)


def children_seconds():
    return os.times().children_user + os.times().children_system


def runs(results):
    """The CPU time of a whole `qisk run`. The first has nothing compiled."""
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.choice(list("abcdefghijklmnopqrst"), (12_000, 200))).add_prefix("c")
    frames = {
        "50 rows, the first time": raw("access")[:50],
        "50 rows": raw("access")[:50],
        **{f"{name}, 15,000 rows": raw(name) for name in TABLES},
        "200 categories, 12,000 rows": wide.assign(label=(wide.c0 < "h") ^ (wide.c1 < "c")),
    }
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        for name, frame in frames.items():
            frame.to_csv(path := Path(folder, "rows.csv"), index=False)
            before = children_seconds()
            subprocess.run([*QISK, "run", path], check=True, capture_output=True, env=environment)
            rows[name] = {"CPU, s": children_seconds() - before}
    results.add("Whole runs", rows)


def service(results):
    """One client sends single rows of no-shows, and each label 200 rows later."""
    frame = raw("no-shows")
    rows = frame[-REQUESTS:].drop(columns="label").to_dict("records")
    labels = frame.label[-REQUESTS:].tolist()
    requests = []
    for i, features in enumerate(rows):
        requests.append(("/predict", {"id": i, "features": features}))
        requests += [("/label", {"id": i - DELAY, "label": labels[i - DELAY]})] * (i >= DELAY)
    with tempfile.TemporaryDirectory() as folder:
        history, state = Path(folder, "history.csv"), Path(folder, "state.npz")
        frame[:-REQUESTS].to_csv(history, index=False)
        subprocess.run([*QISK, "run", history, "--state", state], check=True, capture_output=True)
        command = [*QISK, "serve", state, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
            port = int(job.stderr.readline().strip("/\n").rpartition(":")[2])
            client, waits = http.client.HTTPConnection("127.0.0.1", port), []
            for path, body in [("/predict", {"features": rows[0]}), *requests]:
                began = time.perf_counter()
                client.request("POST", path, json.dumps(body).encode())
                assert b"detail" not in client.getresponse().read()
                waits.append(1000 * (time.perf_counter() - began))
            job.kill()
        lost = DELAY - len(QISKClassifier.load(state).waiting_ids)
    waits = waits[1:]  # the first waited for the server to start
    row = {
        "requests a second": round(1000 / np.mean(waits)),
        "median, ms": np.median(waits),
        "99th percentile, ms": np.percentile(waits, 99),
        "longest, ms": max(waits),
        "rows lost to kill -9": abs(lost),
    }
    results.add("Service", {"qisk serve": row})


if __name__ == "__main__":
    threadpool_limits(1)
    results = Results(__file__)
    warm_up()  # compile before the clock starts
    for part in parts(throughput, runs, service):
        part(results)
