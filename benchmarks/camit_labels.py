"""Labels by consensus on the real cars: with simulated teachers, and with SmolVLM as both.

Name ``simulated`` or ``real`` to run one.
"""

import json
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from common import Results, data, mean_of, parts

import camit
from camit._shared.vision.embedder import Embedder
from camit.dataset.boxes import boxes as kept_boxes
from camit.dataset.boxes import labelled
from camit.dataset.features import embed_boxes
from camit.dataset.settings import DINO
from camit.pipeline.opening import open_catalog
from shiftkit.maths import unit


def unlabelled(folder, every, settings=""):
    """The cars without their labels, which are given back by box."""
    camit.import_photos(folder, data() / "cars/manifest.csv")
    with open_catalog(folder, write=True) as catalog:
        truth = {box.id: box.label for box in labelled(catalog)[::every]}
        catalog.execute(
            "UPDATE boxes SET given = NULL, origin = iif(id IN (SELECT value "
            "FROM json_each(?)), origin, 'replaced')",
            [json.dumps(list(truth))],
        )
        catalog.set_note("thresholds", None)
    (folder / "camit.toml").write_text(
        f"encoder = '{DINO}'\nclasses = {json.dumps(sorted(set(truth.values())))}\n{settings}"
    )
    return truth


def score(folder, truth, query):
    with open_catalog(folder) as catalog:
        found = dict(catalog.execute(query))
    if not found:
        return {"kept, %": 0.0}
    right = np.mean([label == truth[box] for box, label in found.items()])
    return {"right, %": 100 * right, "kept, %": 100 * len(found) / len(truth)}


VOTES = "SELECT box, label FROM votes WHERE label IS NOT NULL AND role = "
QUERIES = {
    "first teacher": f"{VOTES} 'first'",
    "teachers agree": f"{VOTES} 'first' INTERSECT {VOTES} 'second'",
    "all four agree": " INTERSECT ".join(
        f"{VOTES} '{r}'" for r in ("first", "second", "first student", "second student")
    ),
    "consensus": "SELECT id, label FROM boxes WHERE label IS NOT NULL",
}


def one_seed(folder, seed):
    """Each teacher is wrong on 20%: on a shared 10%, both name the class whose mean is nearest."""
    truth, rng = unlabelled(folder, 1), np.random.default_rng(seed)
    with open_catalog(folder, write=True) as catalog:
        boxes = list(kept_boxes(catalog))
        names, y = np.unique([truth[box.id] for box in boxes], return_inverse=True)
        x = unit(embed_boxes(boxes, Embedder(DINO)).embedding)
        means = unit([x[y == c].mean(0) for c in range(len(names))])
        alike = (means @ means.T - 2 * np.eye(len(names))).argmax(1)
        shared = rng.random(len(y)) < 0.1
        for role in ("first", "second"):
            own = ~shared & (rng.random(len(y)) < 1 / 9)
            said = np.where(
                shared, alike[y], (y + own * rng.integers(1, len(names), len(y))) % len(names)
            )
            for box, name in zip(boxes, names[said], strict=True):
                answer = json.dumps({"name": name, "confidence": rng.uniform(0.5, 1)})
                catalog.execute(
                    "INSERT INTO replies VALUES (?, ?, 'simulated', ?, ?, 0)",
                    (box.id, role, answer, answer),
                )
    began = time.process_time()
    camit.build(folder, stages=["students", "consensus"])
    rows = {name: score(folder, truth, query) for name, query in QUERIES.items()}
    rows["consensus"]["CPU seconds"] = time.process_time() - began
    return rows


def simulated(folder):
    runs = [one_seed(folder / str(seed), seed) for seed in range(3)]
    return {name: mean_of([run[name] for run in runs]) for name in QUERIES}


def real(folder):
    small = '{model = "HuggingFaceTB/SmolVLM-256M-Instruct"}'
    truth = unlabelled(
        folder,
        95,
        f"first_teacher = {small}\nsecond_teacher = {small}\nconsensus = "
        f"{{min_class = 1, min_cell = 1}}",
    )
    camit.build(folder, stages=["label"])
    with suppress(camit.InputError):  # the teachers may name too few for a student
        camit.build(folder, stages=["students", "consensus"])
    return {
        name: {**score(folder, truth, query), "crops": len(truth)}
        for name, query in QUERIES.items()
    }


if __name__ == "__main__":
    for part in parts(simulated, real):
        with tempfile.TemporaryDirectory() as scratch:
            rows = part(Path(scratch))
        Results(__file__).add(part.__name__, rows)
