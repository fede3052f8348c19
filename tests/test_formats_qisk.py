"""What qisk stored opens whole, and what is from the future is refused."""

import json
from pathlib import Path

from stored_formats import stream
from stored_samples import check_newer_and_torn, column, stored  # noqa: F401 (a fixture)

import qisk


def test_qisk(command):
    model = qisk.QISKClassifier.load("qisk-model.npz")
    assert [model.predict_one({"x": x}) for x in (0, 6)] == [False, True]
    Path("stream.csv").write_text(stream(70))
    command("qisk", "run", "stream.csv", "--state", "qisk-state.npz", "--out", "p.csv")
    assert column("p.csv", "prediction")[-10:] == column("stream.csv", "label")[-10:]


def test_a_state_takes_ids_and_late_labels(command):
    Path("new.csv").write_text("id,x\na,0\nb,6\n")
    command("qisk", "run", "new.csv", "--id", "id", "--state", "qisk-state.npz", "--out", "p.csv")
    served = column("p.csv", "prediction")
    Path("labels.csv").write_text(f"id,label\nb,{served[1]}\na,{served[0]}\n")
    command("qisk", "run", "labels.csv", "--state", "qisk-state.npz", "--json", "o.json")
    assert json.loads(Path("o.json").read_text())["labels"]["late"] == 2


def test_a_newer_or_torn_file_is_named_and_left_alone(refused):
    check_newer_and_torn(
        "qisk-state.npz", "qisk run stream.csv --state qisk-state.npz --out p.csv", refused
    )
