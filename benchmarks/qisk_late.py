"""qisk beside its peers on real streams, with prompt and late labels. The peers' runs are kept."""

from functools import partial
from itertools import product

import numpy as np
from common import Results, parts, workspace
from lightgbm import LGBMClassifier
from qisk_data import EIGHT, real
from threadpoolctl import threadpool_limits

from qisk import metrics
from qisk.benchmark import peers
from qisk.benchmark.methods import Qisk
from qisk.benchmark.protocols import Schedule, evaluate

REFIT = 200
DELAYS = (0, 1000)
SCORES = {"": metrics.accuracy, ", balanced": metrics.balanced_accuracy}


class LightGbm(peers.OnRecentRows):
    """Without its L2 penalty it diverges where there are many rare classes."""

    def _new_model(self, is_category):
        settings = {"n_estimators": 50, "learning_rate": 0.15, "num_leaves": 15, "reg_lambda": 1}
        return LGBMClassifier(verbose=-1, n_jobs=1, **settings)


METHODS = {
    "nearest, 4,000": partial(peers.NearestNeighbour, 4000),
    "arf": partial(peers.arf, 0),
    "logistic, 2,000": partial(peers.OneHotLogistic, window=REFIT),
    "extra-trees, 2,000": partial(peers.ExtraTrees, window=REFIT),
    "LightGBM, all rows": partial(LightGbm, window=REFIT, history=10**6),
    "qisk": partial(Qisk, 0),
}


def predictions(learner, X, y):
    """For each of DELAYS. One fit of a refitted peer serves both."""
    if not isinstance(model := learner(), peers.OnRecentRows):
        return [evaluate(learner(), X, y, Schedule(1, label_delay=d)).predicted for d in DELAYS]
    predicted = np.full((len(DELAYS), len(y)), -1)
    for known in range(REFIT, len(y), REFIT):
        model.partial_fit(X[known - REFIT : known], y[known - REFIT : known])
        for i, delay in enumerate(DELAYS):
            if len(rows := X[known + delay :][:REFIT]):
                choices = np.take(model.classes_, model.predict_proba(rows).argmax(1))
                predicted[i, known + delay :][:REFIT] = choices
    return predicted


def compare(results, title, streams):
    found = {}
    for method, learner in METHODS.items():
        for name, (X, y) in streams.items():
            path = workspace(__file__) / f"{title} {method} {name}.npy"
            if method == "qisk" or not path.exists():
                np.save(path, predictions(learner, X, y))
            found[method, name] = np.load(path)
    rows = {method: {} for method in METHODS}
    for (i, delay), method in product(enumerate(DELAYS), METHODS):
        scored, case = slice(REFIT + delay, None), "late" if delay else "prompt"
        runs = [(y[scored], found[method, name][i, scored]) for name, (_, y) in streams.items()]
        for column, score in SCORES.items():
            rows[method][f"{case}{column}"] = 100 * np.mean([score(*run) for run in runs])
    results.add(title, rows)


def first_rows(results):
    names = [*(name for name in EIGHT if name != "powersupply.arff"), "credit.arff.zip"]
    compare(results, "Streams", {name.split(".")[0]: real(name) for name in names})


def unseen(results):
    """Later rows, which played no part in choosing the defaults."""
    names = ("elec.arff", "cicids.csv", "credit.arff.zip")
    streams = {name.split(".")[0]: real(name, start=20_000, rows=8000) for name in names}
    compare(results, "Unseen rows", streams)


if __name__ == "__main__":
    threadpool_limits(1)
    results = Results(__file__, seeds=1)
    for part in parts(first_rows, unseen):
        part(results)
