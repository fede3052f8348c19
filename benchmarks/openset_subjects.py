"""costa-plus on six kinds of folder of every subject, with weights that never saw the subject.

Run ``openset_fit.py`` first. The parts are ``kinds``, ``checks`` and ``examples``.
"""

import json
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from common import Results, calibration_error, parts, seeds, workspace
from openset_data import (
    BY_CLIP,
    CHECKS,
    ELEVEN,
    FINE,
    KINDS,
    REGROUPED,
    SIGLIP2,
    SUBJECTS,
    draw,
    embedder,
    with_checks,
)
from scipy.optimize import minimize

import costa
from costa.inputs.vocabulary import Vocabulary
from shiftkit.maths import group_sums, unit
from shiftkit.openset.maths import softmax

SEEDS = seeds(2)
GROUPS = {"eleven": ELEVEN, "fine": FINE, "regrouped": REGROUPED, "CLIP": BY_CLIP}
NO_UNKNOWNS = KINDS[:4]
results = Results(__file__, seeds=SEEDS)


def weights_without(subject):
    return json.loads((workspace("openset_fit.py") / f"{subject.fold}.json").read_text())


def run(spec, folder):
    """A method's answers, batch by batch."""
    names, encoder = folder.names, folder.subject.encoder
    task = costa.Task(
        names=[str(c) for c in range(folder.classes)],
        text=names.text,
        logit_scale=names.scale,
        vocabulary=lambda: names.words,
        nouns=Vocabulary(embedder(encoder)).nouns if encoder == SIGLIP2 else lambda: names.words,
        appearance_width=sum(folder.views[1:]),
    )
    (method := costa.create_method(spec)).start(task)
    image, second = np.split(folder.x, folder.views[:1], axis=1)
    batches = (slice(i, i + method.batch_size) for i in range(0, len(image), method.batch_size))
    return costa.Answers.join(
        [
            method.step(costa.Batch(10 * image[b], appearance=second[b], events=folder.events[b]))
            for b in batches
        ]
    )


def peer(spec):
    """A peer knows nothing of events, so it gets the mean of each event's frames."""

    def answer(folder):
        _, firsts, event = np.unique(folder.events, return_index=True, return_inverse=True)
        place = np.argsort(np.argsort(firsts))[event]
        x = group_sums(folder.x, place, len(firsts))
        pooled = replace(folder, x=x, events=np.arange(len(x)))
        answers = frozen(pooled) if spec == "frozen" else run(spec, pooled)
        return costa.Answers(*(column[place] for column in answers[:4]))

    return answer


def frozen(folder):
    names = folder.names
    p = softmax(names.logits(names.cosines(unit(folder.first_view().x))))
    return costa.Answers.decide(p, np.zeros(len(p)), 1)


def online(folder):
    weights = weights_without(folder.subject)
    with patch("costa._shared.openset.model.fitted_weights", lambda: weights):
        return run("costa-plus", folder)


def ours(folder):
    """With the whole folder in view, as on a second pass."""
    p = folder.answers(weights_without(folder.subject))
    return costa.Answers.decide(p[:, :-1], p[:, -1], 0.5)


def scores(method, folder):
    """The share of right answers, and how far the stated probabilities are from it."""
    answers, rows = method(folder), folder.scored
    right = (answers.label == np.maximum(folder.truth, costa.UNKNOWN))[rows]
    stated = np.where(answers.label == costa.UNKNOWN, answers.unknown_score, answers.confidence)
    return 100 * right.mean(), calibration_error(stated[rows].clip(0, 1), right)


def measure(methods, folders):
    """By method, the mean of the two `scores` over seeds: (subjects, folders of a seed, 2)."""
    found = {name: [] for name in methods}
    for subject in SUBJECTS.values():
        drawn = [folders(subject, seed) for seed in range(SEEDS)]
        for name, method in methods.items():
            found[name].append(np.mean([[scores(method, f) for f in some] for some in drawn], 0))
    return {name: np.array(table) for name, table in found.items()}


def among(group):
    return np.isin(list(SUBJECTS), list(group))


def six(subject, seed, **options):
    return [draw(subject, kind, seed, **options) for kind in KINDS]


def kinds():
    methods = {name: peer(name) for name in ("frozen", "max-cosine", "adaneg", "costa", "stata")}
    methods["stata, rejecting nothing"] = peer("stata:rejects=off")
    methods["costa-plus, online"] = online
    methods["costa-plus, one encoder"] = lambda folder: ours(folder.first_view())
    methods["costa-plus"] = ours
    found = measure(methods, six)
    clean = {name: table[:, : len(NO_UNKNOWNS), 0].mean(1) for name, table in found.items()}

    def row(name, chosen):
        right, errors = found[name][chosen].T
        return {
            **dict(zip(KINDS, right.mean(1), strict=True)),
            "mean": right.mean(),
            "worst": (clean[name] - clean["frozen"])[chosen].min(),
            "calibration error": errors.mean(),
        }

    results.add("All subjects", {name: row(name, among(SUBJECTS)) for name in methods})
    rows = {f"{g}: {m}": row(m, among(GROUPS[g])) for g in GROUPS for m in ("frozen", "costa-plus")}
    results.add("By group", rows)
    by_subject = {
        name: {
            "no unknowns: frozen": clean["frozen"][i],
            "no unknowns": clean["costa-plus"][i],
            **{key: row("costa-plus", [i])[key] for key in ("near", "far", "calibration error")},
        }
        for i, name in enumerate(SUBJECTS)
    }
    results.add("By subject", by_subject)


def regression(penalty):
    """Logistic regression on both views, which corrects the zero-shot logits."""

    def answer(folder):
        x, offset = unit(folder.x - folder.x.mean(0)), np.log(frozen(folder).probabilities)
        rows = np.flatnonzero(folder.labels >= 0)
        if not len(rows):
            return frozen(folder)
        kernel, targets = x @ x[rows].T, np.eye(folder.classes)[folder.labels[rows]]

        def loss(dual):
            shift = kernel[rows] @ dual.reshape(targets.shape)
            p = softmax(offset[rows] + shift)
            value = -(targets * np.log(p)).sum() + penalty / 2 * dual @ shift.ravel()
            slope = kernel[rows] @ (p - targets) + penalty * shift
            return value, slope.ravel()

        dual = minimize(loss, np.zeros(targets.size), jac=True, method="L-BFGS-B").x
        p = softmax(offset + kernel @ dual.reshape(targets.shape))
        return costa.Answers.decide(p, np.zeros(len(p)), 1)

    return answer


def checks():
    """40 checks in a clean folder. Every method is scored on the photos that were not checked."""

    def folders(subject, seed):
        folder, rng = draw(subject, "clean", seed), np.random.default_rng(seed)
        return [with_checks(folder, how, 40, rng) for how in CHECKS]

    methods = {"frozen": peer("frozen")}
    methods |= {f"regression, penalty {p:g}": regression(p) for p in (0.01, 0.1)}
    methods["costa-plus, not told"] = lambda f: ours(replace(f, labels=np.full_like(f.labels, -1)))
    methods["costa-plus"] = ours
    found = measure(methods, folders)
    best = np.max([table[:, 0, 0] for name, table in found.items() if "regression" in name], 0)
    rows = {
        name: {
            **dict(zip(CHECKS, table[..., 0].mean(0), strict=True)),
            "worst": (table[:, 0, 0] - best).min(),
            "calibration error": table[..., 1].mean(),
        }
        for name, table in found.items()
    }
    results.add("After 40 checks", rows)
    return found


def nearest_mean(folder):
    shown = folder.labels >= 0
    means = unit(group_sums(folder.x[shown], folder.labels[shown], folder.classes))
    return costa.Answers.decide(softmax(50 * folder.x @ means.T), np.zeros(len(folder.x)), 1)


def examples():
    """Four examples a class."""
    methods = {
        "nearest mean": nearest_mean,
        "costa-plus, examples alone": lambda folder: ours(folder.without_names()),
        "costa-plus, with names too": ours,
    }
    rows = {}
    for name, table in measure(methods, lambda subject, seed: six(subject, seed, shots=4)).items():
        right, errors = table.T
        rows[name] = dict(zip(KINDS, right.mean(1), strict=True))
        rows[name] |= {"mean": right.mean(), "calibration error": errors.mean()}
    results.add("Four examples a class", rows)


if __name__ == "__main__":
    for part in parts(kinds, checks, examples):
        part()
