"""How each classifier ages on the real cars, and what the deployed model adds. Run it alone."""

import tempfile
from pathlib import Path

import numpy as np
from common import Results, data
from sklearn.metrics import roc_auc_score

import camit
from camit.ageing.evaluation import year_by_year
from camit.ageing.features import embed_dataset
from camit.classifiers import CLASSIFIERS, KernelRidge
from camit.dataset.features import Features

SCORES = ("a_avg", "a_crt", "a_bck", "a_fwd", "forward_error_new", "forward_error_changed")


def splits():
    with tempfile.TemporaryDirectory() as dataset:
        camit.import_photos(dataset, data() / "cars/manifest.csv")
        for seed in range(3):
            camit.split(dataset, test_per_cell=16, seed=seed)
            yield seed, embed_dataset(Path(dataset), camit.Model().embedder)


def ageing(features, seed):
    models = {name: kind(seed=seed) for name, kind in CLASSIFIERS.items()}
    models["kernel, half the rows"] = KernelRidge(
        budget=int(np.sum(~features.is_test)) // 2, seed=seed
    )
    found = {name: year_by_year(model, features) for name, model in models.items()}
    return {
        n: {**{k: 100 * r[k] for k in SCORES}, "seconds": r["seconds"]} for n, r in found.items()
    }


def deployed(features, seed):
    """Updated year by year. It calibrates on training photos that it holds out itself."""
    model, test = camit.Model(seed=seed), features.is_test
    label, year, groups, aurocs = (
        features.label[test],
        features.year[test],
        np.array(features.groups),
        [],
    )
    for now in features.years:
        rows = ~test & (features.year == now)
        columns = (x[rows] for x in (features.embedding, features.label, features.year, test))
        model.update(Features(*columns, groups=groups[rows].tolist()))
        answers = np.array(model.predict_embeddings(features.embedding[test]), object)
        new, score = ~np.isin(label, model.classifier.classes_), answers[:, 5].astype(float)
        if new.any():
            later = year > now
            aurocs.append([roc_auc_score(new, score), roc_auc_score(new[later], score[later])])
    median = [np.median(features.year[~test & (features.label == name)]) for name in label]
    return {
        "new: AUROC × 100, against all known photos": 100 * np.mean(aurocs, 0)[0],
        "new: the same, against later years' only": 100 * np.mean(aurocs, 0)[1],
        "known photos called new, %": 100 * np.mean(answers[:, 0] == "new"),
        "year error": np.abs(answers[:, 2] - year).mean(),
        "year error of the true model's median": np.abs(median - year).mean(),
        "true year inside the range, %": 100
        * np.mean((answers[:, 3] <= year) & (year <= answers[:, 4])),
    }


def mean_of(runs):
    return {key: np.mean([run[key] for run in runs]) for key in runs[0]}


if __name__ == "__main__":
    results = Results(__file__, encoder="facebook/dinov2-small", splits=3)
    aged, used = zip(*((ageing(f, seed), deployed(f, seed)) for seed, f in splits()), strict=True)
    results.add("Ageing", {name: mean_of([run[name] for run in aged]) for name in aged[0]})
    results.add("Deployed", {key: {"value": value} for key, value in mean_of(used).items()})
