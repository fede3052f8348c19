"""Camera traps: animals that are filed as empty, how fast a check teaches, and the audit.

Run ``openset_fit.py`` first. The parts are ``projects``, ``review`` and ``audit``.
"""

import csv
import json
import time
import warnings
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from common import Results, data, parts, workspace

from costa._shared.openset import model
from costa._shared.review.log import Entry
from costa.classify.command.job import Job
from costa.classify.command.review import Events
from costa.classify.command.session import Session
from costa.classify.labelling.state import load_labeller
from costa.inputs.encoders import SIGLIP
from shiftkit.stats import clustered_share

EMPTY, UNKNOWN = "empty", "unknown"
results = Results(__file__)


class Project(NamedTuple):
    """`truth` has each photo's label by its item, and the weights of `fold` never saw them."""

    options: dict
    truth: dict
    fold: str = "animals"


def photos(folder, **options):
    """In the Missouri set, a frame with no box is taken to be empty, as most of them are."""
    root = data() / folder
    with (root / "labels.csv").open() as file:
        truth = {
            str(root / "photos" / row["item"]): row.get("label")
            or (row["species"] if int(row["boxes"]) else EMPTY)
            for row in csv.DictReader(file)
        }
    options |= {"photos": root / "photos", "classes": root / "names.txt"}
    return Project(options, truth, "places" if folder == "traps" else "animals")


@cache
def one_camera():
    return dict(np.load(data() / "siglip2-base/one-camera.npz"))


def stored(name, rows=slice(None)):
    """Some frames of the one camera, in a file without their labels."""
    file, path = one_camera(), workspace(__file__) / f"{name}.npz"
    frames = {key: file[key][rows] for key in ("image", "appearance", "group")}
    np.savez(path, **frames, text=file["text"], class_names=file["class_names"])
    truth = np.array([*file["class_names"], EMPTY])[file["label"][rows]]
    return Project({"photos": path, "encoder": SIGLIP}, {str(i): x for i, x in enumerate(truth)})


def mostly_empty():
    """Whole events with a subject are dropped, until nine frames in ten are empty."""
    group, is_empty = one_camera()["group"], one_camera()["label"] < 0
    order = np.argsort(np.random.default_rng(0).random(group.max() + 1)[group], kind="stable")
    subjects = order[~is_empty[order]][: is_empty.sum() // 9]
    return stored("mostly empty", np.sort(np.r_[subjects, np.flatnonzero(is_empty)]))


def classify(project, **options):
    """Each photo's true label, and costa's."""
    weights = json.loads((workspace("openset_fit.py") / f"{project.fold}.json").read_text())
    with (
        TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore"),
        patch.object(model, "fitted_weights", lambda: weights),
    ):
        job = Job(out=Path(folder, "labels.csv"), second_pass=True, **project.options, **options)
        labels = job.run().labels
    return np.array([[project.truth[x.item], x.label] for x in labels]).T


def percent(flags):
    return 100 * np.mean(flags) if len(flags) else None


def scores(truth, flagged, plain):
    animal = truth != EMPTY
    row = {
        "animal frames": animal.sum(),
        "filed as empty": percent(flagged[animal] == EMPTY),
        "named rightly": percent((flagged == truth)[animal]),
        "named, no flag": percent((plain == truth)[animal]),
        "empty frames": np.sum(~animal),
        "found": percent(flagged[~animal] == EMPTY),
        "unknown, no flag": percent(plain[~animal] == UNKNOWN),
    }
    return {column: value for column, value in row.items() if value is not None}


def projects():
    every = {name: photos(f"cameras/{name}") for name in ("himalaya", "peru", "uruguay")}
    every |= {"traps": photos("traps", events="folder"), "one camera": stored("one camera")}

    def both(project):
        return *classify(project, fixed_camera=True), classify(project)[1]

    found = {name: both(project) for name, project in every.items()}
    found["all five"] = np.hstack(list(found.values()))
    found["one camera, 90% empty"] = both(mostly_empty())
    results.add("Fixed cameras, %", {name: scores(*each) for name, each in found.items()})


def review():
    """From a check until the page has the new labels. The frames are repeated, with some noise."""
    rng, table = np.random.default_rng(0), {}
    for count in (500, 5000):
        file, rows = one_camera(), np.arange(count) % len(one_camera()["label"])
        views = {key: file[key][rows].astype("f4") for key in ("image", "appearance")}
        views = {key: x + rng.normal(0, 0.3 * x.std(), x.shape) for key, x in views.items()}
        with TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
            card, state = Path(name, "card.npz"), Path(name, "state.npz")
            np.savez(card, **views, text=file["text"], class_names=file["class_names"])
            job = Job(photos=card, out=Path(name, "labels.csv"), state=state, encoder=SIGLIP)
            job.run()
            source = Events(session := Session(job, load_labeller(state), state, []))
            saved, learned = [], []
            for i, label in enumerate(session.labels[:5]):
                began = time.perf_counter()
                source.append([Entry(label.key, "me", "verdict", "", label.closest, step=str(i))])
                saved.append(time.perf_counter() - began)
                source.cards("me", "doubt", 0)
                learned.append(time.perf_counter() - began)
        table[f"{count:,} photos"] = {"saved": np.median(saved), "learned": np.median(learned)}
    results.add("After a check, seconds", table, 2)


def audit():
    """How often the 95% interval holds the true accuracy, in 2,000 draws.

    The photos that are right are those of the unaided run on the one camera. An audit draws photos
    from that run. A table of whole events draws events, with replacement.
    """
    group, rng = one_camera()["group"], np.random.default_rng(0)
    right = np.equal(*classify(stored("one camera"), fixed_camera=True))
    events = [np.flatnonzero(group == number) for number in np.unique(group)]

    def photos(count):
        rows = rng.permutation(len(right))[:count]
        return rows, group[rows]

    def whole_events(count):
        drawn = [events[i] for i in rng.integers(len(events), size=count)]
        return np.concatenate(drawn), np.repeat(np.arange(count), [len(e) for e in drawn])

    table = {}
    for name, draw, count in (
        ("audit of 30 photos", photos, 30),
        ("audit of 100 photos", photos, 100),
        ("40 whole events", whole_events, 40),
        ("160 whole events", whole_events, 160),
    ):
        held = []
        for rows, event in (draw(count) for _ in range(2000)):
            intervals = (clustered_share(right[rows], e) for e in (event, np.arange(len(rows))))
            held.append([share.low <= right.mean() <= share.high for share in intervals])
        columns = "allowing for events", "ignoring events"
        table[name] = dict(zip(columns, 100 * np.mean(held, 0), strict=True))
    results.add("Intervals that hold the true accuracy, %", table)


if __name__ == "__main__":
    for part in parts(projects, review, audit):
        part()
