"""costa-plus beside its peers: any share of unknowns, near unknowns, and classes by example."""

from dataclasses import replace

import numpy as np
from common import Results, data
from costa_data import PAIRS, SEEDS, by_name, clip, episodes, rows, scores, seven_pairs

import costa
from costa.benchmark.evaluation import evaluate
from costa.image_sets import StoredSet

BY_NAME = ["zero-shot", "adand", "costa", "costa-plus", "costa-plus:strictness=0.9"]
BY_EXAMPLE = [
    "fixed-threshold",
    "fixed-threshold:percentile=25",
    "costa",
    "costa-plus:strictness=0.3",
    "costa-plus",
    "costa-plus:strictness=0.6",
]


def table(methods, columns):
    return {m: {k: scores(m, runs)[key] for k, (runs, key) in columns.items()} for m in methods}


def near(name):
    """The even classes are known and the odd ones unknown."""
    stored, even = clip(name), clip(name).labels % 2 == 0
    task = costa.Task(names=stored.names[::2], text=stored.text[::2])
    return episodes(task, rows(stored, even, stored.labels // 2), rows(stored, ~even))


def named_columns():
    clean = [
        e for a in ("cars", "dtd") for e in episodes(by_name(a), clip(a), clip("sun"), share=0)
    ]
    return {
        "0%: kept": (clean, "kept"),
        **{f"{s:.0%}": (seven_pairs(share=s), "acc_h") for s in (0.05, 0.25, 0.5, 0.75, 0.9)},
        "100%: Acc_N": (seven_pairs(share=1), "acc_n"),
        "bursts": (seven_pairs(order="bursts"), "acc_h"),
        "classes in turn": (seven_pairs(order="classes"), "acc_h"),
        "near": (near("cars") + near("dtd"), "acc_h"),
    }


def birds():
    """The task, then the birds and each pool as embeddings in memory."""
    pools = [data() / "unknown" / n for n in ("flowers", "scenes", "textures", "other-birds")]
    setup = costa.Setup(id=data() / "birds/stream", ood=pools, examples=data() / "birds/examples")
    ((name, known),) = setup.open_known().items()

    def embedded(photos):
        every = list(range(len(photos)))
        photos.prepare(every)
        return StoredSet(data(), photos.embedding(every)[:, None], photos.labels)

    unknown = {
        p.name: embedded(s) for p, s in zip(pools, setup.open_unknown().values(), strict=True)
    }
    return setup.task(name, known), embedded(known), unknown


def few_classes(task, known, pool, counts, *, narrow_task):
    """Streams of a few random classes; the task has only those, or still all 40."""
    rng, runs = np.random.default_rng(0), []
    for count in counts:
        chosen = np.sort(rng.choice(len(task.names), count, replace=False))
        own, labels = task, known.labels
        if narrow_task:
            shown = np.isin(task.example_labels, chosen)
            own = costa.Task(
                names=[task.names[c] for c in chosen],
                examples=task.examples[shown],
                example_labels=np.searchsorted(chosen, task.example_labels[shown]),
            )
            labels = np.searchsorted(chosen, known.labels)
        runs += episodes(own, rows(known, np.isin(known.labels, chosen), labels), pool, share=0)[:1]
    return runs


def example_columns(task, known, pools):
    flowers = pools["flowers"]
    wrong = replace(
        task,
        examples=np.vstack([task.examples, flowers.image[0]]),
        example_labels=np.append(task.example_labels, 0),
    )
    return {
        **{k: (episodes(task, known, pool, share=None), "acc_h") for k, pool in pools.items()},
        "none: kept": (episodes(task, known, flowers, share=0), "kept"),
        "2 to 5 classes": (
            few_classes(task, known, flowers, [2, 3, 4, 5] * 10, narrow_task=True),
            "kept",
        ),
        "3 of 40 occur": (few_classes(task, known, flowers, [3] * 20, narrow_task=False), "kept"),
        "20 photos": (episodes(task, known, flowers, limit=20), "acc_h"),
        "a wrong example": (episodes(wrong, known, flowers, share=None), "acc_h"),
    }


def second_pass(runs):
    found = []
    for episode in runs:
        method, truth = costa.create_method("costa-plus"), episode.stream.truth
        online = evaluate(method, episode).answers.label
        again = method.revisit(episode.batch(0, len(episode))).label
        found.append([100 * costa.metrics.acc_h(truth, label) for label in (online, again)])
    return dict(zip(("online", "second pass"), np.mean(found, 0), strict=True))


def word_calibrated():
    """The level from 200 everyday nouns, as for an encoder whose scale is not built in."""
    words = np.load(data() / "clip-vit-b-32/vocabulary.npz")["text"].astype(np.float32)
    words = np.random.default_rng(0).choice(words, 200, replace=False)
    tasks = {a: replace(by_name(a), vocabulary=lambda: words) for a in ("cars", "dtd")}
    return {
        label: ([e for a, b in PAIRS for e in episodes(tasks[a], clip(a), clip(b), share=s)], key)
        for label, s, key in (
            ("0%: kept", 0, "kept"),
            ("50%", 0.5, "acc_h"),
            ("100%: Acc_N", 1, "acc_n"),
        )
    }


if __name__ == "__main__":
    results = Results(__file__, seeds=SEEDS)
    task, known, pools = birds()
    results.add("By example", table(BY_EXAMPLE, example_columns(task, known, pools)))
    runs = {
        "CLIP pairs": seven_pairs(),
        "birds": episodes(task, known, pools["flowers"], share=None),
    }
    results.add("Second pass", {name: second_pass(each) for name, each in runs.items()})
    results.add("Level from everyday words", table(["costa-plus"], word_calibrated()))
    results.add("By name", table(BY_NAME, named_columns()))
