"""Images a second from stored embeddings and from JPEGs, and a stream of 100,000. Run it alone."""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from common import Results, data, parts
from costa_data import by_name, clip, episodes, siglip, siglip_task

import costa
from costa._shared.vision.embedder import Embedder, embed_images
from costa._shared.vision.images import find_images
from costa.benchmark.evaluation import evaluate
from costa.inputs.encoders import DINO, SIGLIP


def stored_rate(method):
    runs = episodes(by_name("cars"), clip("cars"), clip("flowers"), count=1)
    return np.median([len(e) / evaluate(costa.create_method(method), e).seconds for e in runs])


def two_view_rate(method):
    runs = episodes(siglip_task("birds"), siglip("birds"), siglip("flowers"), share=None, count=1)
    return np.median([len(e) / evaluate(costa.create_method(method), e).seconds for e in runs])


def photo_rate(*models):
    """Reading, decoding, encoding and caching, with the models loaded."""
    paths = find_images(data() / "birds/stream")[0][::33][:66]
    with tempfile.TemporaryDirectory() as folder:
        embedders = [Embedder(model, cache=Path(folder)) for model in models]
        list(embed_images(embedders, paths[:2]))
        began = time.perf_counter()
        list(embed_images(embedders, paths[2:]))
        return len(paths[2:]) / (time.perf_counter() - began)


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
    for part in range(1, 6):
        rows, labels = rng.integers(len(truth), size=20_000), []
        for batch in np.array_split(rows, 313):
            noisy = features[batch] + rng.normal(0, 0.005, (len(batch), 512))
            labels.append(method.step(costa.Batch(10 * noisy)).label)
        if part in (1, 5):
            found[f"Acc_H at {20 * part}k"] = 100 * costa.metrics.acc_h(
                truth[rows], np.concatenate(labels)
            )
            found[f"MB at {20 * part}k"] = tracemalloc.get_traced_memory()[0] / 1e6
    tracemalloc.stop()
    return found


def rates():
    methods = ("zero-shot", "adand", "neglabel", "adaneg", "tda", "dpe", "costa", "costa-plus")
    table = {m: {"images/s": stored_rate(m)} for m in methods}
    table["costa-plus, two views"] = {"images/s": two_view_rate("costa-plus")}
    results.add("Stored embeddings", table, 0)
    choices = {"SigLIP 2": [SIGLIP], "DINOv2-small": [DINO], "both": [SIGLIP, DINO]}
    results.add("Photos", {k: {"images/s": photo_rate(*v)} for k, v in choices.items()})


def long_streams():
    results.add("100,000 images", {name: long_stream(name) for name in ("costa", "costa-plus")})


if __name__ == "__main__":
    results = Results(__file__)
    for part in parts(rates, long_streams):
        part()
