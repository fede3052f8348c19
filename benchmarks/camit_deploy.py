"""Is the deployed model safe to update, and does it say what is new and when it has aged?

Name ``new``, ``guard`` or ``aged`` to run one.
"""

import copy
from dataclasses import replace

import numpy as np
from camit_data import porsches, stored
from common import Results, mean_of, parts
from sklearn.metrics import roc_auc_score

import camit
from camit.dataset.features import Features
from camit.dataset.splitting import hold_out
from camit.deploy.model import HarmfulUpdate
from shiftkit.maths import unit

MOST_LEFT_OUT = 24
SHUFFLED = (0.25, 0.5, 1.0)


def stanford_cars(seed=0):
    """Half are test photos. They have no dates, so the years are dealt at random.

    Each class has a first year, so that every update brings new classes.
    """
    cars, rng = stored("siglip2-base/cars"), np.random.default_rng(seed)
    first = rng.choice(5, cars.label.max() + 1, p=[0.6, 0.1, 0.1, 0.1, 0.1])
    years = 2010 + rng.integers(first[cars.label], 5)
    return Features(cars.x, cars.label.astype(str), years, rng.random(len(years)) < 0.5)


SETS = {
    "Porsches, SigLIP 2": lambda: porsches(0)[0],
    "Stanford Cars, SigLIP 2": stanford_cars,
}


def new(results):
    """Each Porsche, or every fourth Stanford car, is left out in turn.

    The test photos of all classes are asked about."""
    rows = {}
    for title, load in SETS.items():
        features, runs = load(), {}
        test, names = features.take(features.is_test), np.unique(features.label)
        for name in names[:: max(1, len(names) // MOST_LEFT_OUT)]:
            train = features.take(~features.is_test & (features.label != name))
            model, is_new = camit.Model(), test.label == name
            model.update(train)
            found = {"nearest photo": by_nearest(train, test)}
            for how, alone in (("alone", True), ("together", False)):
                answers = model.predict_embeddings(test.embedding, alone=alone)
                said = np.array([answer.label == "new" for answer in answers])
                found[how] = [answer.new_score for answer in answers], said
            for how, (scores, said) in found.items():
                runs.setdefault(how, []).append(
                    {
                        "AUROC × 100": 100 * roc_auc_score(is_new, scores),
                        "left out, called new, %": 100 * said[is_new].mean(),
                        "known, called new, %": 100 * said[~is_new].mean(),
                    }
                )
        for how, own in runs.items():
            worst = min(run["AUROC × 100"] for run in own)
            rows[f"{title}, {how}"] = {**mean_of(own), "worst AUROC × 100": worst}
    results.add("One model left out", rows)


def by_nearest(train, test):
    """The peer: the distance to the nearest learned photo, cut where 5% of known ones are new."""
    held = hold_out(train, seed=0)
    learned = unit(train.embedding[~held])
    known, asked = (
        1 - (unit(x) @ learned.T).max(1) for x in (train.embedding[held], test.embedding)
    )
    return asked, asked > np.quantile(known, 0.95)


def shuffled(rows, share, rng):
    chosen = rng.permutation(len(rows.label))[: round(share * len(rows.label))]
    labels = rows.label.copy()
    labels[chosen] = rng.permutation(labels[chosen])
    return replace(rows, label=labels)


def is_refused(model, rows):
    try:
        model.update(rows)
    except HarmfulUpdate:
        return True
    return False


def guard(results):
    """Each year's update is tried with shuffled labels, on its hardest photos, and as it is."""
    rows, rng = {}, np.random.default_rng(0)
    for title, load in SETS.items():
        features = load()
        train = features.take(~features.is_test)
        model, refused, named = camit.Model(), {}, []
        model.update(train.take(train.year == train.years[0]))
        for year in train.years[1:]:
            honest = train.take(train.year == year)
            confidence = [one.confidence for one in model.predict_embeddings(honest.embedding)]
            hardest = honest.take(confidence <= np.quantile(confidence, 0.2))
            # An update replaces the model's parts, so a shallow copy leaves the original alone.
            refused.setdefault("least sure fifth", []).append(is_refused(copy.copy(model), hardest))
            for share in SHUFFLED:
                trial, spoiled = copy.copy(model), shuffled(honest, share, rng)
                refused.setdefault(f"{share:.0%} shuffled", []).append(is_refused(trial, spoiled))
                if share == 0.5:
                    listed = np.isin(
                        range(len(honest.label)), [int(s["item"]) for s in trial.suspects]
                    )
                    named.append(np.c_[listed, spoiled.label != honest.label])
            refused.setdefault("honest", []).append(is_refused(model, honest))
            model.update(honest, force=True)
        listed, wrong = np.concatenate(named).T
        rows[title] = {
            "updates": len(train.years) - 1,
            "honest": sum(refused.pop("honest")),
            **{name: sum(own) for name, own in refused.items()},
            "bad labels named, %": 100 * listed[wrong].mean(),
            "named that are bad, %": 100 * wrong[listed].mean(),
        }
    results.add("Updates refused", rows)


def aged(results):
    """A model of the Porsches up to 2012, on the test photos of those years and of later ones."""
    features, rows = porsches(0)[0], {}
    model = camit.Model()
    model.update(features.take(~features.is_test & (features.year <= 2012)))
    for title, years in {
        "up to 2012": features.year <= 2012,
        "later": features.year > 2012,
    }.items():
        test = features.take(features.is_test & years)
        health, answers = model.health(test.embedding), model.predict_embeddings(test.embedding)
        inside = [
            answer.year_from <= year and (answer.or_later or year <= answer.year_to)
            for answer, year in zip(answers, test.year, strict=True)
        ]
        rows[title] = {
            "photos": health["photos"],
            "called new, %": 100 * health["unfamiliar"],
            "confidence, %": 100 * health["confidence"],
            "warnings": int(bool(health["warning"])),
            "open-ended, %": 100 * np.mean([answer.or_later for answer in answers]),
            "year inside the range, %": 100 * np.mean(inside),
        }
    results.add("A model of 2012", rows)


if __name__ == "__main__":
    for part in parts(new, guard, aged):
        part(Results(__file__))
