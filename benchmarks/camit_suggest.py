"""``camit suggest`` on stored embeddings: the review loop, few labels, and "none of these".

Name ``loop``, ``shots`` or ``none`` to run one.
"""

import numpy as np
from camit_data import stored
from common import Results, data, parts
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from camit.annotate.suggester import NO_CLASS, UNLABELLED, Pool, review_order, suggest_labels

SEEDS = 3
PAGE, PAGES = 25, 6
SETS = {
    "Porsches": "siglip2-base/porsche",
    "Stanford Cars, 97": "siglip2-base/cars",
    "CUB, 100": "siglip2-base/birds",
    "Oxford Pets, 37": "siglip2-base/pets",
    "Stanford Cars, 196, CLIP": "clip-vit-b-32/cars",
    "DTD, 47, CLIP": "clip-vit-b-32/dtd",
}


def suggest(photos, labels, *, names=True, seed=0):
    classes = len(photos.names.names)
    text = photos.names if names else None
    return suggest_labels(Pool(photos.x, labels, classes, photos.group, photos.year, text), seed)


def probe(photos, labels):
    """Probabilities of the labelled classes, and those classes."""
    known = labels >= 0
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
    return model.fit(photos.x[known], labels[known]).predict_proba(photos.x), model.classes_


def by_suggest(photos, labels, seed):
    found = suggest(photos, labels, seed=seed)
    return found.label, review_order(found, photos.group)


def by_probe(photos, labels, seed):
    """It starts from a random page, since it cannot read names."""
    if len(np.unique(labels[labels >= 0])) < 2:
        return labels, np.random.default_rng(seed).permutation(len(labels))
    probabilities, classes = probe(photos, labels)
    margins = np.diff(np.sort(probabilities)[:, -2:])[:, 0]
    return np.where(labels >= 0, labels, classes[probabilities.argmax(1)]), margins.argsort()


def by_names(photos, labels, seed):
    logits = photos.names.logits(photos.x)
    margins = np.diff(np.sort(logits)[:, -2:])[:, 0]
    return np.where(labels >= 0, labels, logits.argmax(1)), margins.argsort()


def review(photos, method, seed, *, random):
    """A verdict gives a photo's true class. Photos that have one count as right."""
    labels = np.full(len(photos.x), UNLABELLED)
    right = {}
    for page in range(PAGES + 1):
        guessed, order = method(photos, labels, seed)
        if page % 2 == 0:
            right[f"{page * PAGE} verdicts"] = 100 * np.mean(guessed == photos.label)
        if random:
            order = np.random.default_rng(seed).permutation(len(labels))
        shown = order[labels[order] == UNLABELLED][:PAGE]
        labels[shown] = photos.label[shown]
    return right


def mean_of(runs):
    return {key: np.mean([run[key] for run in runs]) for key in runs[0]}


def loop(results):
    cars = stored(SETS["Porsches"])
    bare = cars._replace(year=0 * cars.year, group=np.arange(len(cars.x)))
    ways = {
        "suggest": (cars, by_suggest, False, 1),
        "suggest, random order": (cars, by_suggest, True, SEEDS),
        "suggest, without years and adverts": (bare, by_suggest, False, 1),
        "suggest, without them, random order": (bare, by_suggest, True, SEEDS),
        "zero-shot, least sure first": (cars, by_names, False, 1),
        "linear probe, least sure first": (cars, by_probe, False, SEEDS),
        "linear probe, random order": (cars, by_probe, True, SEEDS),
    }
    rows = {
        name: mean_of([review(photos, method, seed, random=random) for seed in range(seeds)])
        for name, (photos, method, random, seeds) in ways.items()
    }
    results.add("Porsches right, %", rows)


def calibration_error(confidence, right):
    """The expected gap between confidence and accuracy, over ten bins."""
    bins = np.minimum((10 * confidence).astype(int), 9)
    return 100 * np.abs(np.bincount(bins, confidence - right)).sum() / len(right)


def shots(results):
    accuracy, calibration = {}, {}
    for name, file in SETS.items():
        photos = stored(file)
        rng = np.random.default_rng(0)
        none = np.full(len(photos.x), UNLABELLED)
        few = none.copy()
        for label in np.unique(photos.label):
            few[rng.permutation(np.flatnonzero(photos.label == label))[:5]] = label
        probabilities, classes = probe(photos, few)
        runs = {
            "names": (none, suggest(photos, none)),
            "5 labels": (few, suggest(photos, few, names=False)),
            "both": (few, suggest(photos, few)),
        }
        zero_shot = photos.names.logits(photos.x).argmax(1) == photos.label
        probed = (classes[probabilities.argmax(1)] == photos.label)[few == UNLABELLED]
        accuracy[name] = {
            "zero-shot": 100 * zero_shot.mean(),
            "probe, 5 labels": 100 * probed.mean(),
        }
        calibration[name] = {}
        for way, (labels, found) in runs.items():
            rest = labels == UNLABELLED
            right = (found.label == photos.label)[rest]
            accuracy[name][way] = 100 * right.mean()
            calibration[name][way] = calibration_error(found.confidence[rest], right)
    results.add("Unlabelled photos right, %", accuracy)
    results.add("Calibration error, points", calibration)


def none(results):
    """From names alone, with photos of no class among the others."""
    others = [
        np.load(data() / f"siglip2-base/{name}.npz") for name in ("flowers", "scenes", "textures")
    ]
    far = np.concatenate([file["image"][::4] for file in others])
    rows = {}
    for name in ("Stanford Cars, 97", "CUB, 100"):
        photos = stored(SETS[name])
        x = np.r_[photos.x, far]
        # The classes from the 81st on are left off the list.
        listed = photos.names.of(photos.names.names[:80])
        mixed = photos._replace(x=x, year=np.zeros(len(x)), group=np.arange(len(x)), names=listed)
        said_none = suggest(mixed, np.full(len(x), UNLABELLED)).label == NO_CLASS
        own, foreign = np.split(said_none, [len(photos.x)])
        rows[name] = {
            "listed classes": 100 * own[photos.label < 80].mean(),
            "classes left off": 100 * own[photos.label >= 80].mean(),
            "flowers, scenes, textures": 100 * foreign.mean(),
        }
    results.add('Called "none of these", %', rows)


if __name__ == "__main__":
    for part in parts(loop, shots, none):
        part(Results(__file__))
