"""Peak memory of ``camit evaluate`` at the paper's size: 693,000 × 768 to learn over 17 years.

The features are generated. Two rows a cell are tested where the paper has 30, to save hours.
"""

import os
import subprocess
import sys
import tempfile
from multiprocessing import Process
from pathlib import Path

import numpy as np
from common import Results

from camit.classifiers import CLASSIFIERS

TRAIN, CLASSES, YEARS, DIMENSIONS = 693_000, 190, 17, 768


def write_features(path):
    rng, row = np.random.default_rng(0), np.arange(TRAIN + 2 * CLASSES * YEARS)
    label, year = row % CLASSES, 2007 + row // CLASSES % YEARS
    embedding = rng.standard_normal((len(row), DIMENSIONS), np.float32)
    embedding += 0.2 * rng.standard_normal((CLASSES, DIMENSIONS), np.float32)[label]
    split = np.where(row < TRAIN, "train", "test")
    np.savez(path, embedding=embedding, label=label, year=year, split=split)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, or a child's peak would start at this one's.
        writer = Process(target=write_features, args=[features := Path(folder) / "features.npz"])
        writer.start()
        writer.join()
        rows = {}
        for name in [name for name in CLASSIFIERS if name != "probe"]:  # it keeps every row
            camit = Path(sys.executable).with_name("camit")
            child = subprocess.Popen([camit, "evaluate", features, "--classifier", name])
            _, status, usage = os.wait4(child.pid, 0)
            assert status == 0, name
            rows[name] = {
                "peak, GB": usage.ru_maxrss * 1024 / 1e9,
                "CPU minutes": usage.ru_utime / 60,
            }
            Results(__file__).add("Full size", rows)
