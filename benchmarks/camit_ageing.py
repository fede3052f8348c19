"""How each classifier ages on the real cars, over three splits."""

import tempfile

import numpy as np
from common import Results, data

import camit

if __name__ == "__main__":
    runs = []
    with tempfile.TemporaryDirectory() as dataset:
        camit.import_photos(dataset, data() / "cars/manifest.csv")
        for seed in range(3):
            camit.split(dataset, test_per_cell=16, seed=seed)
            runs.append(camit.evaluate(dataset, seed=seed).results)
    keys = ("a_avg", "a_crt", "a_bck", "a_fwd", "forward_error_new", "forward_error_changed")
    rows = {
        splits[0]["classifier"]: {key: 100 * np.mean([r[key] for r in splits]) for key in keys}
        for splits in zip(*runs, strict=True)
    }
    Results(__file__, encoder="facebook/dinov2-small", splits=3).add("Ageing", rows)
