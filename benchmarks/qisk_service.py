"""What a service needs: alerts that are right, quick answers on a pipe, and bounded memory."""

import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from common import Results, parts
from qisk_data import real
from scipy.signal import lfilter

from qisk import QISKClassifier, QISKEstimator

TRIALS = 10
ONSET = 2000
FAULTS = {
    "shift of 5σ": lambda x: x + 5,
    "shift of 1σ": lambda x: x + 1,
    "scale × 3": lambda x: 3 * x,
    "scale ÷ 3": lambda x: x / 3,
    "stuck": lambda x: 0 * x + x[0],
    "vanished": lambda x: np.nan * x,
    "flipped sign": lambda x: -x,
}


def alerts(X, y, labelled):
    """Those of a model that has the labels of the first rows only."""
    model = QISKEstimator(preset="fast").fit(X[:labelled], y[:labelled])
    if labelled < len(y):
        model.predict(X[labelled:])
    return model.alerts_


def faults(results):
    """Eight normal features, of which four make the label. One of those four goes wrong."""
    rows = {}
    for name, fault in FAULTS.items():
        rows[name] = {}
        for case, labelled in (("with labels", ONSET + 500), ("without", ONSET)):
            delays = []
            for seed in range(TRIALS):
                rng = np.random.default_rng(seed)
                X = rng.normal(size=(ONSET + 500, 8))
                y = X[:, :4].sum(1) + rng.normal(0, 0.5, len(X)) > 0
                onset = ONSET + rng.integers(50)
                X[onset:, seed % 4] = fault(X[onset:, seed % 4])
                found = alerts(X, y, labelled)
                if [alert.feature for alert in found] == [seed % 4]:
                    delays.append(found[0].noticed - onset)
            rows[name][f"named, {case}"] = len(delays)
            if delays:
                rows[name][f"rows, {case}"] = np.median(delays)
    results.add("Faults", rows, 0)


def false_alarms(results):
    rng = np.random.default_rng(0)
    shape = 300_000, 10
    X, y = real("credit.arff.zip")
    drawn = rng.integers(len(y), size=shape[0])
    made = {
        "normal": rng.normal(size=shape),
        "Cauchy": rng.standard_cauchy(shape),
        "rare flags": (rng.random(shape) < np.geomspace(0.001, 0.3, 10)).astype(float),
        "autoregressive, 0.9": lfilter([1], [1, -0.9], rng.normal(size=shape), axis=0),
    }
    streams = {name: (X, X[:, -2:].sum(1) > rng.normal(size=len(X))) for name, X in made.items()}
    streams["credit's rows, drawn at random"] = X[drawn], y[drawn]
    rows = {name: {"alerts": len(alerts(X, y, len(y)))} for name, (X, y) in streams.items()}
    results.add("False alarms in 300,000 rows", rows, 0)


def words(results):
    """Each row has ten words that are common and one that is new."""
    rng = np.random.default_rng(0)
    QISKEstimator().fit(rng.normal(size=(300, 2)), np.arange(300) % 2).predict([[0, 0]])
    tracemalloc.start()
    model, rows = QISKClassifier(), {}
    for i in range(1, 9001):
        x = {f"word {k}": 1 for k in (*rng.integers(100, size=10), 100 + i)}
        model.learn_one(x, "word 1" in x)
        if i % 3000 == 0:
            rows[f"{i:,}"] = {"held, MB": tracemalloc.get_traced_memory()[0] / 1e6}
    tracemalloc.stop()
    results.add("Keys that keep coming", rows)


def latency(results):
    """From a row's line to its answer's, at 50 rows a second, from a state. Run it alone."""
    X, y = real("elec.arff")
    header = ",".join(["id", *"abcdefgh", "label"])

    def line(i, label):
        return ",".join(map(str, [i, *X[i], label]))

    rows = {}
    for case in ("labels at once", "labels 200 rows late"):
        with tempfile.TemporaryDirectory() as folder:
            history = Path(folder, "history.csv")
            history.write_text("\n".join([header, *(line(i, y[i]) for i in range(5000))]))
            run = [sys.executable, "-c", "import qisk.cli; qisk.cli.main()", "run", "--id", "id"]
            run += ["--state", f"{folder}/state.npz"]
            subprocess.run([*run, history], check=True, capture_output=True)
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            with subprocess.Popen([*run, "-", "--out", "-"], text=True, **pipes) as job:
                job.stderr.readline()  # it says when it is ready
                print(header, file=job.stdin, flush=True)
                waits = []
                for i in range(5000, 7000):
                    began = time.perf_counter()
                    label = y[i] if case == "labels at once" else ""
                    print(line(i, label), file=job.stdin, flush=True)
                    while not job.stdout.readline()[0].isdigit():  # the header
                        pass
                    waits.append(1000 * (time.perf_counter() - began))
                    if label == "" and i >= 5200:
                        print(f"{i - 200},{y[i - 200]}", file=job.stdin, flush=True)
                        job.stdout.readline()
                    time.sleep(max(0, 0.02 - (time.perf_counter() - began)))
                job.communicate()
        rows[case] = {
            "first, ms": waits[0],
            "median, ms": np.median(waits),
            "99th percentile, ms": np.percentile(waits, 99),
            "longest, ms": max(waits),
            "over 50 ms, of 2,000": sum(wait > 50 for wait in waits),
        }
    results.add("Latency", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = Results(__file__)
    for part in parts(faults, false_alarms, words, latency):
        part(results)
