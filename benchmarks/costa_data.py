"""The streams that the costa benchmarks share."""

from dataclasses import replace
from functools import cache

import numpy as np
from common import data

import costa
from costa.benchmark.evaluation import Episode, evaluate
from costa.benchmark.streams import mix
from costa.image_sets import StoredSet

SEEDS = 3
PAIRS = [("cars", pool) for pool in ("flowers", "dtd", "sun", "pets")]
PAIRS += [("dtd", pool) for pool in ("flowers", "sun", "pets")]


@cache
def clip(name):
    return StoredSet.load(data() / "clip-vit-b-32" / f"{name}.npz")


def by_name(name):
    return costa.Task(names=clip(name).names, text=clip(name).text)


def episodes(task, known, unknown, **mixing):
    streams = (mix(known.labels, len(unknown), seed=seed, **mixing) for seed in range(SEEDS))
    return [Episode(task, known, unknown, stream) for stream in streams]


def seven_pairs(**mixing):
    return [e for a, b in PAIRS for e in episodes(by_name(a), clip(a), clip(b), **mixing)]


def rows(stored, keep, labels=None):
    labels = stored.labels if labels is None else labels
    return replace(stored, image=stored.image[keep], labels=labels[keep])


def scores(method, runs):
    """Means over `runs`, in %. ``kept`` is Acc_S as a share of frozen closed-set accuracy."""
    found = []
    for i, episode in enumerate(runs):
        fresh = costa.create_method(method) if isinstance(method, str) else method()
        fresh.seed = i % SEEDS
        truth = episode.stream.truth
        result = evaluate(fresh, episode).scores(truth)
        frozen = episode.task.logits(episode.batch(0, len(episode)).features).argmax(1)
        found.append({**result, "closed": costa.metrics.acc_s(truth, frozen)})
    means = {key: 100 * np.mean([run[key] for run in found]) for key in found[0]}
    return {**means, "kept": 100 * means["acc_s"] / means["closed"]}
