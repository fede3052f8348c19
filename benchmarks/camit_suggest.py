"""``camit suggest`` on stored embeddings: the review loop, few labels, and "none of these".

Name ``loop``, ``shots``, ``held_out`` or ``none`` to run one.
``held_out`` needs ``openset_fit.py``.
"""

import json
from unittest.mock import patch

import numpy as np
from camit_data import stored
from common import Results, calibration_error, data, mean_of, parts, workspace
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.preprocessing import StandardScaler

from camit.annotate.suggester import NO_CLASS, UNLABELLED, Pool, review_order, suggest_labels

PAGE, PAGES = 25, 6
YEAR_WEIGHT = 30  # in the probe, against 1 for each other feature; the best of 0, 3, 10 and 30
PENALTY = 100  # the probe's; near the best of 10 to 1,000 on the Porsches and on CUB
SETS = {
    "Porsches": "siglip2-base/porsche",
    "Stanford Cars, 97": "siglip2-base/cars",
    "CUB, 100": "siglip2-base/birds",
    "Oxford Pets, 37": "siglip2-base/pets",
    "Stanford Cars, 196, CLIP": "clip-vit-b-32/cars",
    "DTD, 47, CLIP": "clip-vit-b-32/dtd",
}
SUBJECTS = {
    "Porsches": "things",
    "Stanford Cars, 97": "things",
    "CUB, 100": "animals",
    "Oxford Pets, 37": "animals",
}


def suggest(photos, labels, *, names=True):
    classes = len(photos.names.names)
    text = photos.names if names else None
    return suggest_labels(Pool(photos.x, labels, classes, photos.group, photos.year, text))


def probe(photos, labels, *, names):
    """Probabilities of logistic regression on the embedding and the year.

    With `names`, it learns a correction to the zero-shot logits, so it knows what `suggest` knows.
    """
    x = StandardScaler().fit_transform(np.c_[photos.x, photos.year]).astype(np.float64)
    x[:, -1] *= YEAR_WEIGHT
    offset = photos.names.logits(photos.x) * names
    rows, truth = x[labels >= 0], np.eye(offset.shape[1])[labels[labels >= 0]]
    # The weights are a combination of the labelled rows, so they are sought in that span.
    basis = (
        np.linalg.svd(rows, full_matrices=False)[2].T if len(rows) else np.zeros((x.shape[1], 1))
    )
    rows, shape = rows @ basis, (basis.shape[1], offset.shape[1])

    def loss(flat):
        log_p = log_softmax(offset[labels >= 0] + rows @ flat.reshape(shape), 1)
        slope = (rows.T @ (np.exp(log_p) - truth)).ravel()
        return PENALTY * flat @ flat / 2 - (truth * log_p).sum(), PENALTY * flat + slope

    weights = minimize(loss, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B", tol=1e-6).x
    return softmax(offset + x @ (basis @ weights.reshape(shape)), 1)


def by_suggest(photos, labels):
    found = suggest(photos, labels)
    return found.label, review_order(found, photos.group)


def by_group(photos, scores):
    """Each photo gets the mean of its advert's scores (photos, classes)."""
    sums = np.zeros((photos.group.max() + 1, scores.shape[1]))
    np.add.at(sums, photos.group, scores)
    return (sums / np.bincount(photos.group)[:, None])[photos.group]


def with_adverts(photos, labels):
    """A verdict on one photo of an advert holds for all of them."""
    of_group = np.full(photos.group.max() + 1, UNLABELLED)
    of_group[photos.group[labels >= 0]] = labels[labels >= 0]
    return of_group[photos.group]


def least_sure_first(photos, labels, scores):
    """A peer's labels, and its order of review: by margin, and one photo of each advert."""
    scores = by_group(photos, scores)
    margins = np.diff(np.sort(scores)[:, -2:])[:, 0]
    margins[labels >= 0] = np.inf
    firsts = np.unique(photos.group, return_index=True)[1]
    guessed = np.where(labels >= 0, labels, scores.argmax(1))
    return guessed, firsts[margins[firsts].argsort()]


def by_probe(photos, labels, *, names=True):
    labels = with_adverts(photos, labels)
    return least_sure_first(photos, labels, probe(photos, labels, names=names))


def by_names(photos, labels):
    return least_sure_first(photos, with_adverts(photos, labels), photos.names.logits(photos.x))


def review(photos, method):
    """A verdict gives a photo's true class. Photos that have one count as right."""
    labels = np.full(len(photos.x), UNLABELLED)
    right = {}
    for page in range(PAGES + 1):
        guessed, order = method(photos, labels)
        if page % 2 == 0:
            right[f"{page * PAGE} verdicts"] = 100 * np.mean(guessed == photos.label)
        shown = order[labels[order] == UNLABELLED][:PAGE]
        labels[shown] = photos.label[shown]
    return right


def loop(results):
    cars = stored(SETS["Porsches"])
    bare = cars._replace(year=0 * cars.year, group=np.arange(len(cars.x)))
    methods = {"suggest": by_suggest, "probe with names": by_probe, "zero-shot": by_names}
    rows = {
        prefix + name: review(photos, method)
        for prefix, photos in (("", cars), ("pixels only: ", bare))
        for name, method in methods.items()
    }
    results.add("Porsches right, %", rows)


def shots(results):
    accuracy, calibration = {}, {}
    for name, file in SETS.items():
        photos = stored(file)
        rng = np.random.default_rng(0)
        none = np.full(len(photos.x), UNLABELLED)
        few = none.copy()
        for label in np.unique(photos.label):
            few[rng.permutation(np.flatnonzero(photos.label == label))[:5]] = label
        runs = {
            "names": (none, suggest(photos, none)),
            "5 labels": (few, suggest(photos, few, names=False)),
            "both": (few, suggest(photos, few)),
        }
        zero_shot = by_names(photos, none)[0] == photos.label
        peers = {"names": 100 * zero_shot.mean()}
        for way, names in (("5 labels", False), ("both", True)):
            probed = by_probe(photos, few, names=names)[0] == photos.label
            peers[way] = 100 * probed[few == UNLABELLED].mean()
        accuracy[name] = {}
        calibration[name] = {}
        for way, (labels, found) in runs.items():
            rest = labels == UNLABELLED
            right = (found.label == photos.label)[rest]
            accuracy[name] |= {way: 100 * right.mean(), f"peer, {way}": peers[way]}
            calibration[name][way] = calibration_error(found.confidence[rest], right)
    results.add("Unlabelled photos right, %", accuracy)
    results.add("Calibration error, points", calibration)


def held_out(results):
    """From names alone, with open-set weights that were fitted without the set's subject."""
    rows = {}
    for name, subject in SUBJECTS.items():
        photos = stored(SETS[name])
        labels = np.full(len(photos.x), UNLABELLED)
        weights = json.loads((workspace("openset_fit.py") / f"{subject}.json").read_text())
        with patch("camit._shared.openset.model.fitted_weights", return_value=weights):
            found = {"zero-shot": by_names(photos, labels), "suggest": by_suggest(photos, labels)}
        rows[name] = {key: 100 * np.mean(run[0] == photos.label) for key, run in found.items()}
    rows["mean"] = mean_of(list(rows.values()))
    by_method = {key: {name: row[key] for name, row in rows.items()} for key in rows["mean"]}
    results.add("From names, held out, right, %", by_method)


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
    for part in parts(loop, shots, held_out, none):
        part(Results(__file__))
