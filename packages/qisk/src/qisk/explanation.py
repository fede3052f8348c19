"""Says what the model goes by: for one row, and over the latest rows.

Both are found by occlusion: a row is answered again with one column's value taken from another
recent row. That asks the whole model, so it holds whichever heads decide.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from ._shared.errors import InputError
from .core.engine import Engine
from .core.heads import CATEGORY
from .core.history import SERIAL
from .core.state import widen
from .stream import Stream

BACKGROUND = 16  # rows, spread over the last BACKGROUND_SPAN
BACKGROUND_SPAN = 1000
MIN_PROBABILITY = 1e-6
NEIGHBOURS = 3
# The kernel tells only common values apart. Any two values count as at least this far, squared.
MISMATCH = 0.01
# Importance is measured on the last rows, by the model as it was before them. They are at least so
# many, and enough to hold RARE_ROWS outside the commonest class, but at most a quarter of all.
HELD_OUT_ROWS = 1000
RARE_ROWS = 50
ANSWERS = 24_000  # for all columns together
MIN_DRAWS = 100
# A column is missed if the last USUAL_ROWS all had it, and its absence moves probabilities so far.
USUAL_ROWS = 200
MIN_EFFECT = 0.25  # as a share of how far they lie from their mean


class Neighbour(NamedTuple):
    """A row that was learned: its id if it has one, its label, and the kernel's distance to it.

    `row` is its place in the stream, from 1.
    """

    row: int | None
    id: Hashable
    label: Any
    distance: float


class Explanation(NamedTuple):
    """Why a row has this `probability` of the class `label`.

    Attributes:
        effects: By feature, how much its value adds to the class's log-odds, against the values
            of recent rows. The largest in size come first.
        neighbours: The nearest rows that were learned lately, the nearest first.
    """

    label: Any
    probability: float
    effects: dict[Hashable, float]
    neighbours: list[Neighbour]


def _latest(stream: Stream, rows: int) -> tuple[np.ndarray, np.ndarray]:
    engine = stream.engine
    X, y = engine.history_.rows(engine.rows - rows, engine.rows)
    return widen(X, len(engine.kinds_), np.nan), y


def _occluded(
    engine: Engine, X: np.ndarray, others: np.ndarray, masks: list[np.ndarray], *, is_fresh: bool
) -> np.ndarray:
    """Return probabilities (1 + columns, n, K): as they are, then with each column of `others`."""
    variants = (X, *(np.where(mask, others, X) for mask in masks))
    return np.array([engine.answer(rows, len(X) * is_fresh).p for rows in variants])


def explain(stream: Stream, x: np.ndarray, label: Hashable = None) -> Explanation:
    """Say why the next row (1, d) would get its probability of a class; by default, of its own."""
    engine, x = stream.engine, stream.fitted(x)
    if not engine.rows:
        raise InputError("The model has learned no label yet, so there is nothing to explain.")
    is_fresh = stream.store.served <= stream.fresh_until
    k = (
        stream.decided(engine.answer(x, int(is_fresh)))[0]
        if label is None
        else stream.classes.find(label)
    )
    if k is None:
        raise InputError(f"The model has learned no class {label!r}.")
    recent = _latest(stream, BACKGROUND_SPAN)[0]
    background = recent[np.linspace(0, len(recent) - 1, BACKGROUND).astype(int)]
    masks = stream.features.masks()
    copies = x.repeat(BACKGROUND, 0)
    p = _occluded(engine, copies, background, list(masks.values()), is_fresh=is_fresh)[:, :, k]
    odds = logit(p.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)).mean(1)
    effects = zip(masks, (odds[0] - odds[1:]).tolist(), strict=True)
    ranked = dict(sorted(effects, key=lambda pair: -abs(pair[1])))
    return Explanation(stream.classes.names[k], float(p[0, 0]), ranked, _neighbours(stream, x))


def _neighbours(stream: Stream, x: np.ndarray) -> list[Neighbour]:
    engine = stream.engine
    X, y = _latest(stream, engine.preset.buffer)
    gaps = (engine.encoding_(X) - engine.encoding_(x)) * engine.angles_.phi_
    differs = (x != X)[:, (engine.kinds_ == CATEGORY) & np.isfinite(x[0])]
    distances = np.sqrt((gaps**2).sum(1) + MISMATCH * differs.sum(1))
    found = []
    for i in (-1 - np.argsort(distances[::-1], kind="stable")[:NEIGHBOURS]).tolist():
        serial = int(engine.history_.held_notes[i, SERIAL])
        row = stream.store.at(serial)
        place = serial + 1 if serial >= 0 else None  # a negative serial stands for no known place
        label = stream.classes.names[y[i]]
        found.append(Neighbour(place, row.id if row else None, label, float(distances[i])))
    return found


def importances(stream: Stream) -> dict[Hashable, float]:
    """Return by how much the log loss rises without each column, the largest first."""
    engine, masks = stream.engine, stream.features.masks()
    rare_share = 1 - engine.counts.max(initial=0) / (engine.counts.sum() + 1)
    wanted = max(HELD_OUT_ROWS, int(RARE_ROWS / rare_share))
    if not (held := min(wanted, engine.rows // 4, engine.reach) if masks else 0):
        return dict.fromkeys(masks, 0.0)
    X, y = _latest(stream, held)
    # Each class is drawn about equally often, and then weighted by its share.
    rng, shares = np.random.default_rng(0), np.bincount(y)[y]
    draws = min(max(ANSWERS // len(masks), MIN_DRAWS), 2 * held)
    steps = (1 / shares).cumsum()
    rows = np.searchsorted(steps, (np.arange(draws) + 0.5) / draws * steps[-1])
    others = X[rng.integers(held, size=draws)]
    earlier = engine.as_it_was(engine.rows - held)
    p = _occluded(earlier, X[rows], others, list(masks.values()), is_fresh=False)
    losses = -np.log(p[:, np.arange(draws), y[rows]].clip(MIN_PROBABILITY))
    loss = np.average(losses, 1, shares[rows])
    rises = zip(masks, np.maximum(loss[1:] - loss[0], 0).tolist(), strict=True)
    return dict(sorted(rises, key=lambda pair: -pair[1]))


def lacking(stream: Stream, X: np.ndarray, known: set[Hashable]) -> list[Hashable]:
    """Return the columns that matter and that all these rows lack, less those `known` to."""
    engine, X = stream.engine, stream.fitted(X)
    recent = _latest(stream, USUAL_ROWS)[0]
    is_gone = ~np.isfinite(X).any(0)
    if not (len(X) and len(recent) > BACKGROUND and is_gone.any()):
        return []
    features = [
        stream.features.listed[j] for j in np.flatnonzero(is_gone & np.isfinite(recent).all(0))
    ]
    names = dict.fromkeys(
        f.column for f in features if f.part in ("", "day") and f.column not in known
    )
    if not names:
        return []
    masks = stream.features.masks()
    # The model knows its own rows by any of their features, so each is drawn from another row.
    rows = np.random.default_rng(0).permuted(recent, axis=0)[: 4 * BACKGROUND]
    p = _occluded(engine, rows, rows * np.nan, [masks[name] for name in names], is_fresh=False)
    effects = np.abs(p[1:] - p[0]).mean((1, 2)) / (np.abs(p[0] - p[0].mean(0)).mean() + 1e-12)
    return [name for name, effect in zip(names, effects, strict=True) if effect > MIN_EFFECT]


def lacking_message(name: Hashable) -> str:
    return f"The feature {name!r} matters, and is missing. The answers will be worse without it."
