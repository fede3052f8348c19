"""What was stored opens whole, and what is from the future is refused."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from stored_formats import SMALLEST, TRAINING, stream
from tiny_pipeline import train_pipeline

import camit
import qisk
from camit.encoders.presets import PRESETS
from costa.sorting.folders import arrange
from shiftkit.state import load_state, read_arrays


@pytest.fixture(
    autouse=True, params=sorted(Path(__file__).with_name("formats").iterdir()), ids=lambda p: p.name
)
def _stored(request, _own_folders, monkeypatch):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)
    monkeypatch.setitem(PRESETS, "tiny", SMALLEST)


def column(path, name):
    header, *rows = (line.split(",") for line in Path(path).read_text().splitlines())
    return [row[header.index(name)] for row in rows]


def test_costa(command):
    np.savez("more.npz", image=read_arrays(Path("second.npz"))["image"])
    command(
        "costa",
        "classify",
        "more.npz",
        "--state",
        "costa-state.npz",
        "--out",
        "l.csv",
        "--strictness",
        0,
    )
    assert column("l.csv", "label") == ["fox", "owl"] * 10
    arrange([], Path("sorted"), copy=True)
    record = load_state(Path("sorted/.costa-folders.npz"), kind="costa folder record", version=1)
    assert record["placed"] == [["/photos/a.jpg", "fox/a.jpg"]]


def test_qisk(command):
    model = qisk.QISKClassifier.load("qisk-model.npz")
    assert [model.predict_one({"x": x}) for x in (0, 6)] == [False, True]
    Path("stream.csv").write_text(stream(70))
    command("qisk", "run", "stream.csv", "--state", "qisk-state.npz", "--out", "p.csv")
    assert column("p.csv", "prediction")[-10:] == column("stream.csv", "label")[-10:]


def test_camit_s_data_set_export_and_model():
    assert camit.build("ds", stages=[]).more == {"labelled": 8, "train": 4, "test": 4}
    imported = camit.import_photos("again", "export")
    assert (imported.added, imported.cells["bus", 2014]) == (8, 1)
    answers = camit.Model.load("camit-model.npz").predict_embeddings(np.eye(4)[:2])
    assert [(answer.closest, answer.year) for answer in answers] == [("a", 2014), ("b", 2014)]


def test_camit_s_encoder_checkpoint_and_adapter(command, capsys):
    (record,) = camit.train_encoder("ds", "halfway", encoder="encoder", **TRAINING).results
    assert ("Resuming after 1" in capsys.readouterr().err, len(record["log"]["loss"])) == (True, 2)
    train_pipeline(Path("pipeline"), width=16, cars=8, vae_steps=0, unet_steps=0)
    command("camit", "generate", "sample", "adapter", "--class", "synthetic van", "--steps", 1)
    assert Path("samples/synthetic van-2014-seed0.png").exists()


def from_the_future(path):
    if path.suffix == ".npz":
        arrays = read_arrays(path)
        tree = json.loads(arrays["__state__"].tobytes()) | {"version": 99}
        np.savez(path, **arrays | {"__state__": np.frombuffer(json.dumps(tree).encode(), np.uint8)})
    elif path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
    else:
        path.write_text(re.sub(r'(version"?[ =:]+)1', r"\g<1>99", path.read_text(), count=1))


TRAIN = (
    "camit train ds halfway --encoder encoder --method moco --preset tiny --batch-size 4 --epochs 2"
)
READERS = {
    "costa-state.npz": "costa classify second.npz --state costa-state.npz --out l.csv",
    "qisk-state.npz": "qisk run stream.csv --state qisk-state.npz --out p.csv",
    "ds/catalog.sqlite": "camit status ds",
    "ds/camit.toml": "camit status ds",
    "export/.camit-export.json": "camit import again export",
    "camit-model.npz": "camit predict camit-model.npz features.npz",
    "encoder/training.json": TRAIN,
    "encoder/heads.npz": TRAIN,
    "halfway.checkpoint.npz": TRAIN,
    "adapter/adapter.json": "camit generate sample adapter --class bus",
}


@pytest.mark.parametrize("name", READERS)
def test_a_newer_or_torn_file_is_named_and_left_alone(name, refused):
    from_the_future(path := Path(name))
    assert re.search(rf"{path.name} has format version 99", refused(*READERS[name].split()))
    path.write_bytes(
        torn := path.read_bytes()[: 9 if path.suffix == ".toml" else path.stat().st_size // 2]
    )
    assert path.name in refused(*READERS[name].split())
    assert path.read_bytes() == torn
