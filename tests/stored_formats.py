"""Writes one small file of each stored format: ``python tests/stored_formats.py FOLDER``.

When a format gets a new version, add a folder under ``formats/``. Never write an old one again.
"""

import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from tiny_pipeline import train_pipeline

import camit
import costa
import qisk
from camit.collect.synthetic import write_cars
from camit.encoders import moco, presets

TRAINING = {"method": "moco", "preset": "tiny", "batch_size": 4, "epochs": 2, "precision": "fp32"}
SMALLEST = replace(presets.PRESETS["tiny"], vit=(16, 8, 8, 1, 2), projector=(8, 4))


def run(program, *args):
    with patch.object(sys, "argv", [program, *map(str, args)]), suppress(SystemExit):
        __import__(f"{program}.cli").cli.main()


def stream(rows):
    return "x,shop,label\n" + "".join(f"{i % 7},{'ab'[i % 2]},{i % 7 > 3}\n" for i in range(rows))


def write_costa():
    rng, text = np.random.default_rng(0), np.eye(8, dtype="f4")[:2]
    for name in ("first", "second"):
        image = np.tile(text, (10, 1)) + rng.normal(0, 0.1, (20, 8)).astype("f4")
        np.savez(f"{name}.npz", image=image, text=text, class_names=["fox", "owl"])
    run("costa", "classify", "first.npz", "--out", "/dev/null", "--state", "costa-state.npz")
    from costa.classify.export import folders

    Path("sorted").mkdir()
    costa._shared.state.save_state(
        Path("sorted", folders._RECORD),
        {"placed": [["/photos/a.jpg", "fox/a.jpg"]]},
        kind=folders._KIND,
        version=folders._VERSION,
    )


def write_qisk():
    Path("stream.csv").write_text(stream(60))
    run("qisk", "run", "stream.csv", "--out", "/dev/null", "--state", "qisk-state.npz")
    model = qisk.QISKClassifier()
    for i in range(60):
        if i == 3:  # the rest stays in the journal, as after a kill
            model.save("qisk-model.npz", journal=True)
        model.learn_one({"x": i % 7}, i % 7 > 3)


def write_camit():
    run("camit", "init", "ds")
    camit.import_photos("ds", write_cars(Path("ds"), per_cell=2, years=[2014], size=16))
    camit.split("ds")
    camit.give_verdicts("ds", {1: "bus"}, rater="a")
    camit.export("ds", "export", keep_faces=True)
    x = np.tile(np.eye(4, dtype="f4")[:2], (12, 1)) + np.random.default_rng(0).normal(
        0, 0.1, (24, 4)
    )
    np.savez(
        "features.npz",
        embedding=x,
        label=["a", "b"] * 12,
        year=[2014] * 24,
        split=["train"] * 16 + ["test"] * 8,
    )
    run("camit", "fit", "features.npz", "--out", "camit-model.npz", "--json", "results.json")
    with patch.dict(presets.PRESETS, tiny=SMALLEST):
        camit.train_encoder("ds", "encoder", **TRAINING)
        forward = moco.MoCo.forward
        with (
            patch.object(
                moco.MoCo, "forward", lambda *a: signal.raise_signal(signal.SIGINT) or forward(*a)
            ),
            suppress(KeyboardInterrupt),
        ):
            camit.train_encoder("ds", "halfway", encoder="encoder", **TRAINING)
    pipeline = train_pipeline(Path("pipeline"), width=16, cars=8, vae_steps=0, unet_steps=0)
    run(
        "camit",
        "generate",
        "train",
        "ds",
        "adapter",
        "--pipeline",
        pipeline,
        "--rank",
        1,
        "--epochs",
        1,
        "--batch-size",
        4,
        "--keep-faces",
    )
    for folder in ("pipeline", "encoder.start", "adapter/samples"):
        shutil.rmtree(folder)
    Path("adapter/checkpoint.npz").unlink()
    for name, key, value in (
        ("adapter/adapter.json", "pipeline", "pipeline"),
        ("encoder/training.json", "start_name", "start"),
    ):
        Path(name).write_text(
            json.dumps(json.loads(Path(name).read_text()) | {key: value}, indent=1)
        )


def write_camit_3():
    """Run it in a copy of format 1. It rewrites the model, and nothing else."""
    model = camit.Model()
    model.update("features.npz")
    model.save("camit-model.npz")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    os.chdir(sys.argv[1])
    for write in (write_costa, write_qisk, write_camit):
        write()
    for lock in Path().rglob("*.lock"):
        lock.unlink()
