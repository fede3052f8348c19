"""Fits the open-set model's weights on varied folders, and writes them into the package.

It also fits them once without each fold, for ``openset_subjects.py``. The part ``ablation`` takes
out each term in turn, and scores the folds that were left out.
"""

import json
import pickle
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from common import Results, parts, workspace
from openset_data import FAR, SUBJECTS, generated, halves, odd, siblings, varied
from sklearn.linear_model import LogisticRegression

from shiftkit.openset import UNLABELLED
from shiftkit.openset.constants import WEIGHTS_FILE
from shiftkit.openset.discriminant import class_logits, class_weights, sharpness_terms
from shiftkit.openset.events import pair_terms
from shiftkit.openset.maths import softmax
from shiftkit.openset.model import Evidence
from shiftkit.openset.unknown import log_ratio, posterior

FOLDERS = {"names": 900, "checks": 450, "examples": 400, "both": 150}
ODD, GENERATED, HALVES = {"names": 200, "examples": 100}, 100, 100
FOLDS = sorted({subject.fold for subject in SUBJECTS.values()})
# Rows of a folder that the likelihood ratios are fitted on, and pairs for the events.
ROWS, PAIRS = 96, 20
# Rejecting the photos of a folder that has no unknowns is the worst fault, so it counts more.
CLEAN_WEIGHT = 4.3
RIDGE = 2e-4
CLASS_STEPS, FOLDERS_A_STEP = 500, 4
# While the other weights are fitted, the events are the true ones and never fall apart.
PURE_EVENTS = {"events": {"constant": 30.0}}
TERMS = {
    "names: far": ["fit", "clarity", "under typical"],
    "names: look-alike": ["under the class's best", "under the usual best", "over the decoys"],
    "examples: far": ["distance", "under typical", "has classmates"],
    "examples: look-alike": [
        "distance × fit of examples",
        "under typical",
        "own lead",
        "density",
        "under the class's best",
    ],
}
# Where the discriminant's weights start. All are positive, and are fitted by their logarithms.
CLASS_START = {
    "classes by name": {
        "names": 1.5,
        "regression": 1.0,
        "evening out": 1.0,
        "chance count": 3.0,
        "evenness power": 8.0,
        "class share": 0.6,
        "means": 30.0,
        "tightness": 0.35,
        "half trust": 7.0,
        "caution": 3.0,
        "votes": 3.0,
    },
    "classes by example": {"regression": 2.0, "class share": 1.5, "half trust": 1.5, "votes": 1.0},
}


class Prepared(NamedTuple):
    """A folder up to its evidence. `truth` is of its rows, of which `scored` are unlabelled."""

    fold: str
    given: str
    evidence: Evidence
    truth: np.ndarray
    scored: np.ndarray
    pairs: tuple[dict, np.ndarray]


def prepare(folder, given):
    model = folder.model(PURE_EVENTS)
    evidence = model.prepare(folder.x, folder.labels, folder.events)
    truth = np.zeros(len(model.rows.labels), int)
    truth[model.pooling.row_of] = folder.truth
    scored = model.rows.labels == UNLABELLED
    pairs = sample_pairs(folder, model.pooling)
    return Prepared(folder.subject.fold, given, evidence, truth, scored, pairs)


def sample_pairs(folder, pooling):
    """Pairs of frames that match and that do not. Without real events, classmates stand in."""
    rows, rng = np.arange(min(len(folder.x), 150)), np.random.default_rng(0)
    frames = pooling.frames.take(rows)
    terms = pair_terms(frames, pooling.guess(frames))
    first, second = np.triu_indices(len(rows), 1)
    a, b = folder.truth[first], folder.truth[second]
    in_event = folder.events[first] == folder.events[second]
    same = (a == b) & (a >= 0) & (in_event | ~in_event.any())
    sides = [rng.permutation(np.flatnonzero(side)) for side in (same, a != b)]
    chosen = np.concatenate([side[: min(PAIRS, *map(len, sides))] for side in sides])
    return {name: values[chosen] for name, values in terms.items()}, same[chosen]


@cache
def folders():
    path = workspace(__file__) / "folders.pickle"  # this script's own cache
    if not path.exists():
        drawn = [(seed, given) for given, count in FOLDERS.items() for seed in range(count)]
        found = [prepare(f, given) for seed, given in drawn if len((f := varied(seed, given)).x)]
        for make in (odd, siblings):
            found += [prepare(make(s, given), given) for given in ODD for s in range(ODD[given])]
        found += [prepare(halves(seed), "names") for seed in range(HALVES)]
        found += [prepare(generated(seed), "examples") for seed in range(GENERATED)]
        path.write_bytes(pickle.dumps([tuple(p) for p in found if p.scored.any()]))
    return [Prepared(*p) for p in pickle.loads(path.read_bytes())]


def real(prepared):
    return [p for p in prepared if p.fold in FOLDS]


def fit_events(train):
    """Both sides have as many pairs, so the logit is a log likelihood ratio."""
    terms, same = zip(*(p.pairs for p in real(train)), strict=True)
    x = np.stack([np.concatenate([one[name] for one in terms]) for name in terms[0]], 1)
    model = LogisticRegression(fit_intercept=False).fit(x, np.concatenate(same))
    return {"events": dict(zip(terms[0], model.coef_[0], strict=True))}


class Sample:
    """Some rows of each folder with the same sources of evidence, padded to one length.

    With the weights for far unknowns, it also holds the terms for look-alikes.
    """

    def __init__(self, prepared, weights=None):
        rng = np.random.default_rng(0)
        chosen = [rng.permutation(np.flatnonzero(p.scored))[:ROWS] for p in prepared]

        def padded(columns):
            table = np.zeros((len(prepared), ROWS), "f4")
            for row, p, rows, values in zip(table, prepared, chosen, columns, strict=True):
                row[: len(rows)] = np.broadcast_to(values, p.truth.shape)[rows]
            return torch.from_numpy(table)

        terms = [
            p.evidence.with_decoys(1 - far_share(p, weights)) if weights else p.evidence.terms
            for p in prepared
        ]
        self.terms = {
            source: {name: padded([one[source][name] for one in terms]) for name in names}
            for source, names in terms[0].items()
        }
        self.filled = padded([1] * len(prepared))
        self.counted = padded([p.scored.sum() / min(p.scored.sum(), ROWS) for p in prepared])
        self.is_far = padded([p.truth == FAR for p in prepared]) > 0
        self.is_unknown = padded([p.truth < 0 for p in prepared]) > 0

    def losses(self, kind, weights):
        """Each folder's log loss. A look-alike may pass for far, and so does not count there."""
        p = posterior(log_ratio("far", self.terms, weights), self.counted, torch)
        counts = self.filled * (self.is_far | ~self.is_unknown)
        if kind == "look-alike":
            ratio = log_ratio(kind, self.terms, weights)
            p, counts = p + (1 - p) * posterior(ratio, self.counted * (1 - p), torch), self.filled
        # The floor bounds the harm of the data sets' wrong labels.
        loss = -torch.log((torch.where(self.is_unknown, p, 1 - p) + 0.02) / 1.02)
        importance = torch.where(self.is_unknown.any(1), 1, CLEAN_WEIGHT)
        return importance * (loss * counts).sum(1) / (self.filled.sum(1) + 3)


def far_share(p, weights):
    return posterior(log_ratio("far", p.evidence.terms, weights), p.scored)


def minimise(parameters, loss):
    optimiser = torch.optim.LBFGS(parameters, max_iter=80, line_search_fn="strong_wolfe")

    def closure():
        optimiser.zero_grad()
        value = loss()
        value.backward()
        return value

    optimiser.step(closure)


def fit_ratios(sample, source, kinds, terms):
    """Likelihood ratios, fitted on standardised terms and through the estimate of the shares.

    Args:
        kinds: The weight of each kind's loss.
    """
    heads = {part: terms[part] for part in (f"{source}: {kind}" for kind in kinds)}
    values = {name: term[sample.filled > 0] for name, term in sample.terms[source].items()}
    moments = {name: (v.mean(), v.std()) for name, v in values.items()}
    standard = {part: torch.zeros(1 + len(heads[part]), requires_grad=True) for part in heads}

    def weights():
        found = {}
        for part, names in heads.items():
            constant, *slopes = 3 * standard[part]
            own = {n: slope / moments[n][1] for n, slope in zip(names, slopes, strict=True)}
            found[part] = {"constant": constant - sum(own[n] * moments[n][0] for n in names), **own}
        return found

    def loss():
        penalty = sum(w.square().sum() for w in standard.values())
        losses = (share * sample.losses(kind, weights()).mean() for kind, share in kinds.items())
        return sum(losses) + RIDGE * penalty

    minimise(standard.values(), loss)
    return plain(weights())


def with_sources(prepared, *sources):
    return [p for p in prepared if tuple(p.evidence.terms) == sources]


def fit_source(train, source, terms=TERMS):
    train = with_sources(train, source)
    far = fit_ratios(Sample(train), source, {"far": 1}, terms)
    return fit_ratios(Sample(train, far), source, {"far": 0.3, "look-alike": 1}, terms)


def fit_unknown(train):
    fitted = fit_source(train, "names") | fit_source(train, "examples")
    mix = {source: torch.tensor(0.6, requires_grad=True) for source in ("names", "examples")}
    sample = Sample(with_sources(train, *mix), fitted | plain({"both": mix}))
    minimise(mix.values(), lambda: sample.losses("look-alike", fitted | {"both": mix}).mean())
    return fitted | plain({"both": mix})


def teaching(prepared, weights):
    """The folders that have classes to tell apart, with each row's probability of being known."""
    found = []
    for p in real(prepared):
        if p.evidence.clues.guess.shape[1] > 1 and np.sum(p.scored & (p.truth >= 0)) >= 15:
            unknown, terms = p.evidence.unknown(p.scored, weights)
            known = np.where(p.scored, 1 - unknown, p.truth >= 0).astype("f4")
            found.append((p, known, max(own["separation"] for own in terms.values())))
    return found


def class_loss(p, known, weights):
    """A smooth count of the wrong answers.

    Log loss would keep the means weak, to be less sure of the few rows that they get wrong.
    """
    clues = p.evidence.clues
    logits, _ = class_logits(clues, known, class_weights(weights, clues.trust), xp=torch)
    rows = np.flatnonzero(p.scored & (p.truth >= 0))
    return -torch.log(1 + softmax(2 * logits, torch)[rows, p.truth[rows]]).mean()


def fit_classes(train, start=CLASS_START, steps=CLASS_STEPS):
    """Gradient descent through the rounds of the discriminant."""
    logs = {
        part: {name: torch.tensor(x).log().requires_grad_() for name, x in values.items()}
        for part, values in start.items()
    }
    parameters = [x for values in logs.values() for x in values.values()]

    def weights():
        return {part: {name: x.exp() for name, x in own.items()} for part, own in logs.items()}

    optimiser = torch.optim.Adam(parameters, 0.06)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.02, steps)
    order = np.random.default_rng(0).permutation(len(train))
    for batch in np.resize(order, (steps, FOLDERS_A_STEP)):
        optimiser.zero_grad()
        for i in batch:
            class_loss(*train[i][:2], weights()).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 0.1)
        optimiser.step()
        schedule.step()
    return plain(weights())


def fit_sharpness(train, weights):
    """Minimises the squared error of the stated confidence, which wrong labels hardly sway."""
    terms, gaps, right = [], [], []
    for p, known, separation in train:
        clues = p.evidence.clues
        logits = class_logits(clues, known, class_weights(weights, clues.trust))[0]
        rows = np.resize(np.flatnonzero(p.scored & (p.truth >= 0)), ROWS)
        terms.append(sharpness_terms(logits.shape[1], separation))
        right.append(logits[rows].argmax(1) == p.truth[rows])
        # The likeliest few classes hold nearly all the probability.
        padded = np.c_[logits[rows], np.full((ROWS, 6), -1e3)]
        gaps.append(-np.sort(-padded)[:, :6] - logits[rows].max(1, keepdims=True))
    x, gaps, right = (
        torch.tensor(np.array(table, "f4"))
        for table in ([list(one.values()) for one in terms], gaps, right)
    )
    w = torch.zeros(x.shape[1], requires_grad=True)

    def loss():
        confidence = torch.softmax((x @ w).exp()[:, None, None] * gaps, -1)[..., 0]
        return 10 * (confidence - right).square().mean()

    minimise([w], loss)
    return plain({"sharpness": dict(zip(terms[0], w, strict=True))})


def plain(weights):
    return {
        part: {name: float(f"{value.item():.4g}") for name, value in terms.items()}
        for part, terms in weights.items()
    }


def fit(train):
    weights = plain(fit_events(train)) | fit_unknown(train)
    lessons = teaching(train, weights)
    weights |= fit_classes(lessons)
    return weights | fit_sharpness(lessons[::2], weights)


def shipped():
    WEIGHTS_FILE.write_text(
        json.dumps(fit(folders()), indent=1, ensure_ascii=False) + "\n", "utf-8"
    )


def held_out_file(fold):
    return workspace(__file__) / f"{fold}.json"


def held_out():
    for fold in FOLDS:
        held_out_file(fold).write_text(json.dumps(fit([p for p in folders() if p.fold != fold])))


def held_out_loss(source, terms):
    losses = []
    for fold in FOLDS:
        weights = fit_source([p for p in folders() if p.fold != fold], source, terms)
        scored = with_sources([p for p in folders() if p.fold == fold], source)
        losses.append(Sample(scored, weights).losses("look-alike", weights))
    return 100 * torch.cat(losses).mean().item()


def held_out_right(changed):
    """The share of known rows with the right class, with some weights changed and no new fit."""
    right = []
    for fold in FOLDS:
        weights = json.loads(held_out_file(fold).read_text())
        for p, known, _ in teaching([p for p in folders()[::3] if p.fold == fold], weights):
            clues, rows = p.evidence.clues, p.scored & (p.truth >= 0)
            w = class_weights(weights, clues.trust) | changed
            right.append(np.mean(class_logits(clues, known, w)[0].argmax(1)[rows] == p.truth[rows]))
    return 100 * np.mean(right)


def ablation():
    results, rows = Results(__file__), {}
    for source in ("names", "examples"):
        whole = held_out_loss(source, TERMS)
        for part in (part for part in TERMS if part.startswith(source)):
            for name in TERMS[part]:
                loss = held_out_loss(source, TERMS | {part: [n for n in TERMS[part] if n != name]})
                rows[f"{part}: {name}"] = {"rise in log loss, %": 100 * (loss / whole - 1)}
    whole = held_out_right({})
    for name in (
        "regression",
        "evening out",
        "class share",
        "means",
        "tightness",
        "caution",
        "votes",
    ):
        rows[f"classes: {name}"] = {"fall in right, points": whole - held_out_right({name: 0})}
    results.add("Without one term", rows, 2)


if __name__ == "__main__":
    torch.set_flush_denormal(True)
    for part in parts(shipped, held_out, ablation):
        part()
