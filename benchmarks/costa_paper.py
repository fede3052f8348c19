"""COSTA on the paper's encoder, CLIP ViT-B/16, beside the figures of the paper's appendix.

Name ``methods``, ``caches``, ``cost``, ``learning`` or ``views`` to run one part.
The figures in `PAPER` are the paper's; all others are measured here.
"""

import shutil
from functools import cache, partial
from unittest.mock import patch

import numpy as np
from common import Results, data, mean_of, parts, workspace
from costa_data import ACCURACIES, SEEDS

import costa
from costa._shared.vision.images import find_images
from costa.benchmark.datasets import KNOWN
from costa.benchmark.episodes import draw_episode
from costa.benchmark.evaluation import evaluate
from costa.inputs.encoders import CLIP
from costa.maths import affinity, class_sums, unit
from costa.methods.costa import Costa
from costa.methods.parts.threshold import AdaptiveThreshold

CUB, PETS, MOSTLY_UNKNOWN = "CUB, 50% unknown", "Pets, 25% unknown", "Pets, 75% unknown"
MIXED = "Pets with mixed unknowns, 50% unknown"
STREAMS = {CUB: ("cub", 0.5), PETS: ("pets", 0.25), MOSTLY_UNKNOWN: ("pets", 0.75)}
SETTINGS = {"cub": KNOWN["cub"].settings, "pets": KNOWN["pet"].settings}
GULLS, PHOTOS_A_GULL = "*_Gull", 30

# Acc_S, Acc_N and Acc_H, from the appendix's tables 7 to 10.
PAPER = {
    f"{CUB}: costa": (57.19, 97.33, 72.04),
    f"{PETS}: adand": (85.39, 96.94, 90.80),
    f"{PETS}: costa": (90.08, 97.25, 93.53),
    f"{MOSTLY_UNKNOWN}: adand": (85.89, 97.59, 91.36),
    f"{MOSTLY_UNKNOWN}: costa": (90.66, 99.26, 94.76),
    "entropy cache 5": (57.03, 97.34, 71.92),
    "entropy cache 10, prototype cache 60": (57.19, 97.33, 72.04),
    "entropy cache 20": (57.17, 97.33, 72.03),
    "prototype cache 40": (57.03, 97.39, 71.94),
    "prototype cache 80": (57.18, 97.32, 72.04),
}
PAPER_ACC_S_BY_VIEWS = {8: 55.68, 16: 56.82, 32: 57.19, 64: 57.39}
PAPER_MINUTES = {"COSTA, 32 views": 171, "COSTA, 2 views": 87, "TDA": 51}

results = Results(__file__, seeds=SEEDS)


def with_constants(**constants):
    return type("Variant", (Costa,), constants)


@cache
def episode(name, share, seed=0, encoder=None, unknowns=("flowers",)):
    """The paper's mixing, by default with flowers. `encoder` gives costa-plus its words."""
    known, *others = (data() / f"clip-vit-b-16/{key}.npz" for key in (name, *unknowns))
    setup = costa.Setup(id=known, ood=others, encoder=encoder)
    ((title, images),), pools = setup.open_known().items(), list(setup.open_unknown().values())
    task = setup.task(title, images)
    return draw_episode(task, images, pools, seed=seed, share=share, repeat=True)


def published(spec, name):
    """A method with the settings that its paper gives for this set."""
    return costa.create_method(spec, SETTINGS[name].get(spec.partition(":")[0]))


def percent(trace, stream):
    found = trace.scores(stream.stream.truth)
    return {column: 100 * found[key] for column, key in ACCURACIES.items()}


@cache
def run(title, spec, seed=0, encoder=None):
    name, share = ("pets", 0.5) if title == MIXED else STREAMS[title]
    unknowns = ("flowers", "scenes", "textures") if title == MIXED else ("flowers",)
    method, stream = published(spec, name), episode(name, share, seed, encoder, unknowns)
    method.seed = seed
    return evaluate(method, stream), stream


def beside_the_paper(rows):
    columns = [f"paper's {column}" for column in ACCURACIES]
    theirs = {key: dict(zip(columns, scores, strict=True)) for key, scores in PAPER.items()}
    return {key: row | theirs.get(key, {}) for key, row in rows.items()}


def methods():
    """The appendix's table 10, and its main run on CUB."""
    specs = {
        name: (name, None) for name in ("zero-shot", "max-cosine", "adand", "costa", "costa-plus")
    }
    specs["costa-plus, with --encoder"] = "costa-plus", CLIP
    rows = {
        f"{title}: {name}": mean_of(
            [percent(*run(title, spec, seed, encoder)) for seed in range(SEEDS)]
        )
        for title in STREAMS
        for name, (spec, encoder) in specs.items()
    }
    results.add("Beside the paper", beside_the_paper(rows))


def caches():
    """Its tables 7 and 8."""
    specs = {"entropy cache 10, prototype cache 60": "costa"}
    specs |= {f"entropy cache {size}": f"costa:entropy_size={size}" for size in (5, 20)}
    specs |= {f"prototype cache {size}": f"costa:proto_size={size}" for size in (40, 80)}
    rows = {name: percent(*run(CUB, spec)) for name, spec in specs.items()}
    results.add("Cache sizes", beside_the_paper(rows), 2)


def cost():
    """Its table 6. COSTA encodes the crops of the images that it accepts after its warm-up."""
    rows = {}
    for (name, minutes), views in zip(PAPER_MINUTES.items(), (32, 2, 1), strict=True):
        trace, stream = run(CUB, "costa" if views > 1 else "tda")
        accepted = np.sum(trace.answers.label[Costa.WARM_UP :] != costa.UNKNOWN)
        passes = 1 + (views - 1) * accepted / len(stream)
        rows[name] = {"encoder passes an image": passes, "paper's minutes": minutes}
    results.add("Cost", rows)


def closed_set(method, stream):
    """Whether each image is named rightly, when the method is not allowed to reject any."""
    with patch.object(AdaptiveThreshold, "push", lambda *_: np.inf):
        return evaluate(method, stream).answers.label == stream.stream.truth


def with_true_labels(stream, alpha, beta):
    """A bound, not a method: each visual prototype is the mean of its class's other images."""
    f, truth = stream.batch(0, len(stream)).features, stream.stream.truth
    sums, rows = class_sums(f, truth, len(stream.task.names)), np.arange(len(f))
    cosines = f @ unit(sums).T
    cosines[rows, truth] = np.sum(f * unit(sums[truth] - f), 1)
    return (stream.task.logits(f) + affinity(cosines, alpha, beta)).argmax(1) == truth


def learning():
    """What the caches add: in the paper's streams, and with no unknowns beside TDA and DPE."""
    specs = {
        "α = 0": "costa:alpha=0",
        "bonus on the logit": "costa:bonus=logit",
        "bonus on the cosine": "costa",
    }
    rows = {name: {} for name in specs}
    for name, spec in specs.items():
        for title in (CUB, PETS, MIXED):
            right = []
            for seed in range(SEEDS):
                trace, stream = run(title, spec, seed)
                truth = stream.stream.truth
                right.append((trace.answers.label == truth)[truth != costa.UNKNOWN])
            rows[name][title.partition(",")[0]] = 100 * np.mean(right)
    results.add("What the caches add, Acc_S", rows)

    rows = {}
    for title, name in (("CUB", "cub"), ("Pets", "pets")):
        stream, own = episode(name, 0), SETTINGS[name]["costa"]
        specs = ("zero-shot", "tda", "dpe", "costa:bonus=logit", "costa")
        right = {spec: closed_set(published(spec, name), stream) for spec in specs}
        for place, scale in (("logit", 1), ("cosine", stream.task.scale)):
            bound = with_true_labels(stream, scale * own["alpha"], own["beta"])
            right[f"true labels in the caches, bonus on the {place}"] = bound
        for spec, values in right.items():
            rows.setdefault(spec, {})[title] = 100 * values.mean()
    results.add("No unknowns, right, %", rows)


def official_layouts():
    """CUB's layout with five of its gulls, and iNaturalist's with some flowers."""
    root = workspace(__file__) / "data"
    shutil.rmtree(root, ignore_errors=True)
    cub, lists = root / "CUB_200_2011", {"classes": [], "images": [], "image_class_labels": []}
    for number, folder in enumerate(sorted((data() / "birds/stream").glob(GULLS)), 1):
        (cub / "images" / folder.name).mkdir(parents=True)
        lists["classes"].append(folder.name)
        for photo in find_images(folder)[0][:PHOTOS_A_GULL]:
            shutil.copyfile(photo, cub / "images" / folder.name / photo.name)
            lists["images"].append(f"{folder.name}/{photo.name}")
            lists["image_class_labels"].append(number)
    for name, values in lists.items():
        (cub / f"{name}.txt").write_text("".join(f"{i} {v}\n" for i, v in enumerate(values, 1)))
    (pool := root / "ImageNet_OOD_dataset/iNaturalist/images").mkdir(parents=True)
    for photo in find_images(data() / "unknown/flowers")[0][::30]:
        shutil.copyfile(photo, pool / photo.name)
    return root


def views():
    """Its table 9, on the gulls with no unknowns and no warm-up, in ten orders."""
    setup = costa.Setup(id="cub", ood="inat", data_root=official_layouts())
    ((name, gulls),) = setup.open_known().items()
    gulls.prepare(range(len(gulls)))
    task, pools = setup.task(name, gulls), list(setup.open_unknown().values())
    streams = [draw_episode(task, gulls, pools, seed=seed, share=0) for seed in range(10)]
    make = partial(with_constants(WARM_UP=0), detector=False, **SETTINGS["cub"]["costa"])
    ways = {"α = 0": {"alpha": 0}, "bonus on the logit": {"bonus": "logit"}, "COSTA": {}}
    rows = {
        f"{count} view{'s' * (count > 1)}": {
            way: 100 * np.mean([closed_set(make(views=count, **own), one) for one in streams])
            for way, own in ways.items()
        }
        for count in (1, 8)
    }
    for count, score in PAPER_ACC_S_BY_VIEWS.items():
        rows.setdefault(f"{count} views", {})["paper's Acc_S, all of CUB"] = score
    results.add("Views", rows)


if __name__ == "__main__":
    for part in parts(methods, caches, cost, learning, views):
        part()
