"""FeCAM, RanDumb and RanPAC beside direct transcriptions of their formulas. Run it alone.

One year of generated features: 190 classes, 768 dimensions, 30 rows a class to learn and 30 to
predict. Both sides work in float32, on the same threads and the same random features.
"""

import sys
import time
from pathlib import Path

import torch
from common import Results

from camit.classifiers import FeCAM, RanDumb, RanPAC

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import direct

CLASSES, DIMENSIONS, EACH = 190, 768, 30


def timed(work, *args):
    began = time.perf_counter()
    return work(*args), time.perf_counter() - began


def ours(model, x, y, queries):
    return torch.from_numpy(model.partial_fit(x, y.numpy()).predict(queries))


def transcribed(model, x, y, queries):
    if isinstance(model, FeCAM):
        return direct.fecam(x, y, queries).argmax(1)
    features = model.features(x), y, model.features(queries)
    if isinstance(model, RanDumb):
        return direct.randumb(*features).argmax(1)
    return direct.ranpac(*features, order=torch.randperm(len(y))).argmax(1)


if __name__ == "__main__":
    torch.manual_seed(0)
    y, centres = torch.arange(CLASSES).repeat(EACH), 0.2 * torch.randn(CLASSES, DIMENSIONS)
    x, queries = centres[y] + torch.randn(2, len(y), DIMENSIONS)
    rows = {}
    for model in (FeCAM(device="cpu"), RanDumb(device="cpu"), RanPAC(cosine=False, device="cpu")):
        (found, seconds), (expected, slow) = (
            timed(f, model, x, y, queries) for f in (ours, transcribed)
        )
        rows[type(model).__name__] = {
            "seconds": seconds,
            "direct, seconds": slow,
            "times as fast": slow / seconds,
            "same predictions, %": 100 * float((found == expected).float().mean()),
            "accuracy, %": 100 * float((found == y).float().mean()),
        }
    Results(__file__, threads=torch.get_num_threads()).add("Speed", rows)
