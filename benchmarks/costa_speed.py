"""Images a second from stored embeddings. Run it alone."""

import time

import numpy as np
from common import Results
from costa_data import by_name, clip, episode, siglip, siglip_task

import costa
from costa.benchmark.evaluation import evaluate

MARKS = 10_000, 100_000


def rate(method, stream):
    return len(stream) / evaluate(costa.create_method(method), stream).seconds


def cars():
    return episode(by_name("cars"), clip("cars"), clip("flowers"))


def long_rates(name):
    """The rate over the 6,144 images that follow each mark. Noise makes every image a new one."""
    stream = cars()
    features, rng = stream.batch(0, len(stream)).features, np.random.default_rng(0)
    (method := costa.create_method(name)).start(stream.task)
    seconds = []
    while 64 * len(seconds) < MARKS[-1] + 6144:
        noisy = features[rng.integers(len(features), size=64)] + rng.normal(0, 0.02, (64, 512))
        began = time.perf_counter()
        method.step(costa.Batch(10 * noisy))
        seconds.append(time.perf_counter() - began)
    return {f"after {mark:,}": 6144 / sum(seconds[mark // 64 :][:96]) for mark in MARKS}


def stored(results):
    methods = ("max-cosine", "adaneg", "tda", "dpe", "costa", "costa-plus")
    table = {m: {"images/s": rate(m, cars())} for m in methods}
    birds = episode(siglip_task("birds"), siglip("birds"), siglip("flowers"), share=None)
    table["costa-plus, two views"] = {"images/s": rate("costa-plus", birds)}
    table["costa-plus, batches of 512"] = {"images/s": rate("costa-plus:batch_size=512", cars())}
    for method in ("costa", "costa-plus"):
        table[method] |= long_rates(method)
    results.add("Stored embeddings", table, 0)


if __name__ == "__main__":
    stored(Results(__file__))
