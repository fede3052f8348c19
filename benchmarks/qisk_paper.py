"""The paper's Table 2 and ablations as measured."""

from common import Results

import qisk
from qisk.benchmark.runner import ablate

SEEDS = 10


def table(comparison, keys):
    rows = {}
    for result in comparison.results:
        row = {f"{result['stream']} {name}": 100 * result[key] for name, key in keys.items()}
        rows.setdefault(result["method"], {}).update(row)
    return rows


if __name__ == "__main__":
    results, setup = Results(__file__, seeds=SEEDS), qisk.Setup(seeds=SEEDS, jobs=1)
    scores = {"mean": "mean_accuracy", "worst": "worst_accuracy", "F1": "macro_f1"}
    results.add("Table 2", table(qisk.compare(setup), scores))
    results.add("Ablations", table(ablate(setup), {"balanced": "balanced_accuracy"}))
