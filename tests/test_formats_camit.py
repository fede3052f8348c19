"""What camit stored opens whole, and what is from the future is refused."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from stored_formats import SMALLEST, TRAINING
from stored_samples import check_newer_and_torn, column, stored  # noqa: F401 (a fixture)
from tiny_pipeline import train_pipeline

import camit
from camit.dataset.settings import DINO, SIGLIP
from camit.encoders.presets import PRESETS
from camit.pipeline.opening import open_catalog


@pytest.fixture(autouse=True)
def _smallest_preset(monkeypatch):
    monkeypatch.setitem(PRESETS, "tiny", SMALLEST)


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


TRAIN = (
    "camit train ds halfway --encoder encoder --method moco --preset tiny --batch-size 4 --epochs 2"
)
READERS = {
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
    check_newer_and_torn(name, READERS[name], refused)


def test_verdicts_and_the_encoder_survive_the_migration():
    row = camit.read_rows("ds")[0]
    assert (row["label"], row["labelled_by"]) == ("bus", "raters: a")
    assert camit.summarise_verdicts("ds").results[0]["boxes"] == 1
    with open_catalog("ds") as catalog:
        assert catalog.settings.encoder == catalog.settings.students.encoder == DINO
        assert catalog.newest_encoder == SIGLIP


def test_the_migration_keeps_full_dates_and_leaves_a_read_only_file_alone(monkeypatch):
    shutil.copy(Path(__file__).with_name("formats") / "1/ds/catalog.sqlite", "ds")
    with closing(sqlite3.connect("ds/catalog.sqlite")) as database, database:
        database.execute("UPDATE photos SET taken = (2013 + id) || '-05-06 07:08:09'")
    before = Path("ds/catalog.sqlite").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)
        assert [row["date"] for row in camit.read_rows("ds")[:2]] == ["2014-05-06", None]
        with pytest.raises(camit.InputError, match="writable"):
            camit.give_verdicts("ds", {2: "bus"})
    assert Path("ds/catalog.sqlite").read_bytes() == before
    assert camit.read_rows("ds")[0]["date"] == "2014-05-06"


def test_a_stored_model_learns_only_what_it_lacks():
    model = camit.Model.load("camit-model.npz")
    model.update("features.npz")
    model.save("again.npz")
    again = camit.Model.load("again.npz")
    assert (again.classifier.count_, again.update("features.npz")) == (24, [])
    assert again.predict_embeddings(np.eye(4)) == model.predict_embeddings(np.eye(4))


def test_no_decision_changes_when_verdicts_become_a_log():
    """The sample has 330 random verdicts, passes, withdrawals and rulings by four raters."""
    shutil.copy(Path(__file__).with_name("formats") / "4/before-the-log/catalog.sqlite", "ds")

    def decisions():
        with closing(sqlite3.connect("ds/catalog.sqlite")) as database:
            query = "SELECT id, label, labelled_by, dropped, disputed FROM boxes"
            return database.execute(query).fetchall()

    before = decisions()
    audit, _ = camit.summarise_verdicts("ds").results
    assert (audit["boxes"], audit["ties"], audit["accuracy"]) == (48, 5, 16 / 43)
    assert decisions() == before
