"""Images a second from stored embeddings and from JPEGs, and a stream of 200,000. Run it alone."""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from common import Results, data
from costa_data import by_name, clip, episodes

import costa
from costa._shared.vision.embedder import Embedder
from costa._shared.vision.images import find_images
from costa.benchmark.evaluation import evaluate


def stored_rate(method):
    runs = episodes(by_name("cars"), clip("cars"), clip("flowers"))
    return np.median([len(e) / evaluate(costa.create_method(method), e).seconds for e in runs])


def jpeg_rates():
    """Decoding, embedding, caching and COSTA, beside the model alone on ready pixels."""
    paths = find_images(data() / "birds/stream")[0][::11][:192]
    task = costa.Task(
        names=list(map(str, range(200))), text=np.random.default_rng(0).normal(size=(200, 384))
    )
    seconds = np.zeros(2)
    with tempfile.TemporaryDirectory() as folder:
        embedder, method = (
            Embedder("facebook/dinov2-small", cache=Path(folder)),
            costa.create_method("costa"),
        )
        method.start(task)
        pixels = np.random.default_rng(0).integers(0, 256, (32, 3, 224, 224), np.uint8)
        embedder.encoder.encode(pixels)
        for part in (paths[:96], paths[96:]):  # in turns, so that a busy moment hits both
            began = time.perf_counter()
            for _ in range(3):
                embedder.encoder.encode(pixels)
            middle = time.perf_counter()
            method.step(costa.Batch(np.stack(list(embedder.embed(part)))))
            seconds += middle - began, time.perf_counter() - middle
    bare, whole = len(paths) / seconds
    return {"bare encoder": bare, "from JPEGs": whole, "share, %": 100 * whole / bare}


def long_stream(name):
    """Real embeddings drawn again and again with fresh noise, since no real set is this long."""
    rng, (episode, *_) = (
        np.random.default_rng(0),
        episodes(by_name("cars"), clip("cars"), clip("sun")),
    )
    features, truth = episode.batch(0, len(episode)).features, episode.stream.truth
    method, found = costa.create_method(name), {}
    tracemalloc.start()
    method.start(episode.task)
    for part in range(1, 11):
        rows, labels = rng.integers(len(truth), size=20_000), []
        for batch in np.array_split(rows, 313):
            noisy = features[batch] + rng.normal(0, 0.005, (len(batch), 512))
            labels.append(method.step(costa.Batch(10 * noisy)).label)
        if part in (1, 5, 10):
            found[f"Acc_H at {20 * part}k"] = 100 * costa.metrics.acc_h(
                truth[rows], np.concatenate(labels)
            )
            found[f"MB at {20 * part}k"] = tracemalloc.get_traced_memory()[0] / 1e6
    tracemalloc.stop()
    return found


if __name__ == "__main__":
    results = Results(__file__)
    methods = ("zero-shot", "adand", "tda", "dpe", "costa", "costa:residuals=exact", "costa-plus")
    results.add("Stored, 196 classes", {m: {"images/s": stored_rate(m)} for m in methods}, 0)
    results.add("JPEGs, images/s", {"dinov2-small": jpeg_rates()})
    results.add("200,000 images", {name: long_stream(name) for name in ("costa", "costa-plus")})
