"""What qisk stored opens whole, and what is from the future is refused."""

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


def test_a_newer_or_torn_file_is_named_and_left_alone(refused):
    check_newer_and_torn(
        "qisk-state.npz", "qisk run stream.csv --state qisk-state.npz --out p.csv", refused
    )
