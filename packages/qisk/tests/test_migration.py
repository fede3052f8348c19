"""Files of versions 2 and 3 with rows in each stage. In all, the label is whether x is above 3."""

import json
import shutil
from pathlib import Path

from qisk import QISKClassifier

SAMPLES = Path(__file__).with_name("version_2")


def test_rows_that_waited_in_python_take_their_labels():
    model = QISKClassifier.load(SAMPLES / "model.npz")
    assert model.waiting_ids == [("order", i) for i in range(15)]
    assert [model.served(("order", i))[0] for i in (0, 6)] == [False, True]
    model.learn_late_many(model.waiting_ids, [i % 7 > 3 for i in range(15)])
    assert model._stream.engine.rows == 35


def test_a_state_s_learned_hidden_and_waiting_rows_go_on(command):
    """Of its 40 rows, 25 are learned, 5 have labels that a delay hides, and 10 wait."""
    shutil.copy(SAMPLES / "state.npz", ".")
    lines = ["id,x,label", "0,,True", "39,,True", *(f"{i},{i % 7}," for i in range(40, 45))]
    Path("in.csv").write_text("\n".join(lines))
    command("qisk", "run", "in.csv", "--state", "state.npz", "--json", "o.json")
    counts = json.loads(Path("o.json").read_text())["labels"]
    assert (counts["corrected"], counts["late"], counts["waiting"]) == (1, 1, 14)
    model = QISKClassifier.load("state.npz")._stream
    y = model.engine.history_.rows(0, 31)[1]
    assert (model.engine.rows, model.classes.names[y[0]]) == (31, True)


def test_a_killed_python_model_of_version_3_keeps_what_its_journal_held():
    shutil.copytree(SAMPLES.with_name("version_3"), ".", dirs_exist_ok=True)
    model = QISKClassifier.load("model.npz")
    assert (model.waiting_ids, model.threshold, model._stream.engine.rows) == (
        ["b"],
        (True, 0.4),
        32,
    )
    assert [model.served(row_id)[0] for row_id in "ab"] == [True, False]
    model.roll_back("clean")
    assert (model.waiting_ids, model._stream.engine.rows) == (["a", "b"], 30)


def test_a_killed_service_of_version_3_keeps_its_rows_and_knows_its_file(command):
    """Its file had 40 rows, of which 30 had labels. The service took one label and five rows."""
    shutil.copytree(SAMPLES.with_name("version_3"), ".", dirs_exist_ok=True)
    assert QISKClassifier.load("state.npz").waiting_ids == [f"o{i}" for i in range(31, 45)]
    assert "after row 40" in command("qisk", "run", "h.csv", "--state", "state.npz").err
    Path("in.csv").write_text("id,label\n" + "".join(f"o{i},{i % 7 > 3}\n" for i in range(30, 45)))
    command("qisk", "run", "in.csv", "--state", "state.npz", "--json", "o.json")
    counts = json.loads(Path("o.json").read_text())["labels"]
    assert (counts["late"], counts["repeated"], counts["waiting"]) == (14, 1, 0)
