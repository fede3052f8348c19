"""``qisk run`` where labels come after the answers: by id, by row, and on a pipe."""

import csv
import json
import signal
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from qisk.benchmark.methods import Qisk
from qisk.benchmark.protocols import Schedule, evaluate
from qisk.run import job
from qisk.storage.file import load

_rng = np.random.default_rng(0)
X = _rng.normal(size=(700, 2)).round(4)
Y = np.where(X[:, 0] + _rng.normal(0, 0.7, 700) > 0.8, "fraud", "ok").tolist()
OLD, NEW = range(400), range(400, 700)


def rows(numbers, *, labelled=True):
    return [f"o{i},{X[i, 0]},{X[i, 1]},{Y[i] if labelled else ''}" for i in numbers]


def labels(numbers):
    return [f"o{i},{Y[i]}" for i in numbers]


def read(name="out.csv"):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


@pytest.fixture
def run(command):
    def go(lines, *options, header="id,a,b,label", state="s.npz", out="out.csv"):
        Path("in.csv").write_text("\n".join([header, *lines]) + "\n")
        options = ["--state", state, "--out", out, "--json", "o.json", *options]
        go.printed = command("qisk", "run", "in.csv", *options)
        return json.loads(Path("o.json").read_text())

    return go


def share_right(served):
    return np.mean([row["prediction"] == Y[i] for i, row in zip(NEW, served, strict=True)])


def test_labels_join_by_id_in_any_order_and_score_what_was_served(run):
    run(rows(OLD) + rows(NEW, labelled=False), "--id", "id", "--probabilities")
    served = read()[400:]
    assert list(served[0]) == ["row", "id", "prediction", "probability", "p_ok", "p_fraud"]
    Path("other.npz").write_bytes(Path("s.npz").read_bytes())

    result = run(labels(NEW), header="id,label")["results"][0]
    is_fraud = [Y[i] == "fraud" for i in NEW]
    p = [float(row["p_fraud"]) for row in served]
    assert result["mean_accuracy"] == pytest.approx(share_right(served))
    assert result["log_loss"] == pytest.approx(log_loss(is_fraud, p), abs=1e-4)
    assert result["auc"] == pytest.approx(roc_auc_score(is_fraud, p), abs=1e-3)
    assert [row["prediction"] for row in read()] == [row["prediction"] for row in served]

    run(labels(reversed(NEW)), header="id,label", state="other.npz")
    first, second = (load(Path(name)) for name in ("s.npz", "other.npz"))
    assert first.engine.rows == 700
    np.testing.assert_array_equal(first.engine.answer(X, 0).p, second.engine.answer(X, 0).p)


def test_repeated_corrected_and_unknown_labels_are_counted_and_learned_once(run):
    run(rows(range(60)) + rows([60, 61], labelled=False), "--id", "id")
    other = "ok" if Y[5] == "fraud" else "fraud"
    counts = run([*labels([60, 60, 4, 62]), f"o5,{other}"], header="id,label")["labels"]
    expected = {"late": 1, "repeated": 2, "corrected": 1, "unknown_ids": 1, "waiting": 1}
    assert counts == dict.fromkeys(counts, 0) | expected
    assert [bool(row["prediction"]) for row in read()] == [True, True, True, False, True]

    run([*rows([62], labelled=False), *labels([61])])  # its label came first; and a bare line
    model = load(Path("s.npz"))
    assert (model.engine.rows, model.classes.names[model.engine.history_.y[5]]) == (63, other)


@pytest.mark.parametrize("ids", ["--id", "--drop"])
@pytest.mark.parametrize("resent", ["the same file", "the rows again", "some of them"])
@pytest.mark.slow
def test_rows_that_come_again_with_labels_are_scored_as_served(run, ids, resent):
    run(rows(OLD), ids, "id")
    run(rows(NEW, labelled=False))
    served = read()
    again = {"the same file": NEW, "the rows again": NEW[::-1], "some of them": NEW[:150]}[resent]
    document = run(rows(again), out="again.csv")
    right = [served[i - 400]["prediction"] == Y[i] for i in again]
    assert document["results"][0]["mean_accuracy"] == pytest.approx(np.mean(right))
    assert (document["labels"]["late"], len(read("again.csv"))) == (len(again), len(again))
    run(rows(again), out="again.csv")
    assert load(Path("s.npz")).engine.rows == 400 + len(again)


def test_a_file_whose_old_rows_gained_labels_keeps_its_answers_and_goes_on(run):
    run(rows(range(100)) + rows(range(100, 200), labelled=False), "--drop", "id")
    before = read()
    assert run(rows(range(250)))["labels"]["late"] == 100
    assert (read()[:200], len(read())) == (before, 250)
    changed = run([f"o0,{X[0, 0]},{X[0, 1]},other", *rows(range(1, 250))])
    assert changed["labels"]["corrected"] == 1
    assert "'other' is a third class" in run.printed.err


def test_labels_alone_need_ids(run, refused):
    run(rows(range(60)), "--drop", "id")
    Path("labels.csv").write_text("id,label\no1,ok\n")
    assert "--id COLUMN" in refused("qisk", "run", "labels.csv", "--state", "s.npz")


def test_a_service_can_start_with_no_label_at_all(run):
    bare = [line.rstrip(",") for line in rows(range(60), labelled=False)]
    run(bare, "--id", "id", "--target", "label", header="id,a,b")
    assert run(labels(range(60)), header="id,label")["labels"]["late"] == 60


def test_a_delay_gives_the_benchmark_s_answers_across_a_restart(run):
    run(rows(range(170)), "--label-delay", 50, "--drop", "id")
    run(rows(range(350)))
    y = (np.array(Y[:350]) != Y[0]).astype(int)
    expected = evaluate(Qisk(0), X[:350], y, Schedule(1, label_delay=50)).predicted
    names = {0: Y[0], 1: Y[y.argmax()], -1: ""}
    assert [row["prediction"] for row in read()] == [names[k] for k in expected]
    assert expected[50] == -1 != expected[51]


@pytest.mark.slow
def test_balanced_and_a_threshold_move_the_decision_and_not_the_probabilities(run):
    found = []
    for i, options in enumerate([[], ["--balanced"], ["--threshold", "fraud=0.1"]]):
        run(rows(OLD), "--drop", "id", "--probabilities", *options, state=f"{i}.npz")
        found.append(read()[20:])
    plain, balanced, cut = ([row["prediction"] == "fraud" for row in each] for each in found)
    assert len({tuple(row["p_fraud"] for row in each) for each in found}) == 1
    assert sum(plain) < sum(balanced) < sum(cut)
    assert cut == [float(row["p_fraud"]) >= 0.1 for row in found[0]]


@pytest.mark.slow
def test_stdout_and_json_lines(run):
    run(rows(range(30)), "--id", "id", out="-")
    printed = list(csv.DictReader(run.printed.out.splitlines()))
    assert (len(printed), Path("-").exists()) == (30, False)
    run(rows(range(30)), "--id", "id", "--probabilities", state="j.npz", out="out.jsonl")
    last = json.loads(Path("out.jsonl").read_text().splitlines()[-1])
    assert (last["row"], last["id"], last["prediction"]) == (30, "o29", printed[-1]["prediction"])
    assert sum(last["probabilities"].values()) == pytest.approx(1)


@pytest.mark.parametrize("saved_as", [("\n", "\r\n"), (",", ";")])
@pytest.mark.slow
def test_predictions_that_were_saved_again_are_resumed_whole(run, saved_as):
    run(rows(range(150)), "--id", "id", state="whole.npz", out="whole.csv")
    run(rows(range(100)), "--id", "id")
    Path("out.csv").write_bytes(Path("out.csv").read_text().replace(*saved_as).encode("utf-8-sig"))
    run(rows(range(150)))
    assert read() == read("whole.csv")


def test_a_fault_is_told_without_labels(run):
    shifted = [f"o{i},{X[i, 0]},{X[i, 1] + 5 * (i >= 500)}," for i in NEW]
    alerts = run(rows(OLD) + shifted, "--id", "id")["alerts"]
    assert alerts == [{"row": 550, "kind": "shift", "feature": "b"}]
    assert "Alert at row 550: The feature 'b' has shifted." in run.printed.err


@pytest.mark.slow
def test_a_pipe_is_answered_row_by_row_from_the_first_and_sigterm_saves(run):
    run(rows(OLD), "--id", "id")
    start = [sys.executable, "-c", "import qisk.cli; qisk.cli.main()"]
    command = [*start, "run", "-", "--jsonl", "--state", "s.npz"]
    lines = [{"id": "x", "a": 2, "b": 0}, {"id": "x", "label": "fraud"}, {"id": "y", "a": -3}]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        answers = []
        for line in lines:
            print(json.dumps(line), file=job.stdin, flush=True)
            if "label" not in line:  # which gets no answer
                answers.append(json.loads(job.stdout.readline()))
        job.send_signal(signal.SIGTERM)
        assert job.wait(30) == 143
    assert [(each["id"], each["prediction"]) for each in answers] == [("x", "fraud"), ("y", "ok")]
    session = load(Path("s.npz"))
    assert (session.engine.rows, list(session.store.waiting)) == (401, ["y"])


def test_bare_labels_alone_and_a_table_that_breaks_off_lose_nothing(run, refused):
    run(rows(range(30)) + rows([30], labelled=False), "--id", "id")
    assert run(labels([30]))["labels"]["late"] == 1
    Path("in.csv").write_text("\n".join(["id,a,b,label", *rows(range(31, 500)), "\0"]))
    assert "line 471" in refused("qisk", "run", "in.csv", "--state", "s.npz")
    assert load(Path("s.npz")).engine.rows == 431


@pytest.mark.slow
def test_answers_and_scores_can_be_had_again(run, command):
    run(rows(OLD), "--id", "id", "--threshold", "fraud=0.1")
    assert run(rows(NEW, labelled=False))["config"]["threshold"] == "fraud=0.1"
    served = read()
    command("qisk", "run", "in.csv", "--state", "s.npz")
    for name in ("out.csv", "again.csv"):
        run(rows(NEW, labelled=False), out=name)
        assert read(name) == served
    first, second = (run(labels(NEW), header="id,label") for _ in range(2))
    assert (first["results"], second["labels"]["repeated"]) == (second["results"], 300)


@pytest.mark.slow
def test_a_run_is_rolled_back_and_labels_are_withdrawn(run, command):
    run(rows(OLD) + rows(NEW, labelled=False), "--id", "id")
    run([f"o{i},{'ok' if Y[i] == 'fraud' else 'fraud'}" for i in range(700)], header="id,label")
    assert " 700" in command("qisk", "rollback", "s.npz").out.splitlines()[-2]
    assert "300 rows wait" in command("qisk", "rollback", "s.npz", "--to", 2).err
    assert run(["o5", "O6"], "--withdraw", header="id")["labels"]["withdrawn"] == 1
    assert "No row has the id 'O6'. Is it 'o6'?" in run.printed.err
    model = load(Path("s.npz"))
    learned = [model.classes.names[k] for k in model.engine.history_.rows(0, 700)[1][:399]]
    assert (model.engine.rows, learned) == (399, Y[:5] + Y[6:400])


@pytest.mark.slow
def test_a_killed_service_keeps_every_row_that_it_answered(run):
    run(rows(OLD), "--id", "id")
    start = [sys.executable, "-c", "import qisk.cli; qisk.cli.main()"]
    command = [*start, "run", "-", "--out", "-", "--state", "s.npz"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:
        lines = ["id,a,b,label", *rows(NEW[:150], labelled=False), *labels(NEW[:99])]
        print(*lines, *rows(NEW[150:], labelled=False), sep="\n", file=job.stdin, flush=True)
        served = list(csv.DictReader(job.stdout.readline() for _ in range(301)))
        job.kill()
    counts = run(labels(NEW), header="id,label")["labels"]
    assert (counts["late"], counts["repeated"], list(Path().glob("*.journal"))) == (201, 99, [])
    assert [row["probability"] for row in read()] == [row["probability"] for row in served]


@pytest.mark.slow
def test_a_delay_in_time_and_a_column_of_label_times_equal_a_delay_in_rows(run):
    def minute(i):
        return f"2024-03-01T{i // 60:02}:{i % 60:02}:00"

    lines = [f"{minute(i)},{minute(i + 60)},{line}" for i, line in enumerate(rows(range(300)))]
    found = []
    for i, options in enumerate(
        [["--label-delay", 59], ["--label-delay", "1h"], ["--label-time", "known"]]
    ):
        options += ["--time", "at", "--id", "id", "--drop", "at", "--drop", "known"]
        run(lines, *options, header="at,known,id,a,b,label", state=f"{i}.npz")
        found.append(read())
    assert found[0] == found[1] == found[2]
    assert found[0][59]["prediction"] == "" != found[0][60]["prediction"]


def test_rows_with_no_label_get_that_of_silence(run):
    lines = [line.removesuffix("ok") for line in rows(range(700))]
    document = run(lines, "--id", "id", "--assume", "ok", "--after", 100, "--probabilities")
    assert document["labels"]["assumed"] == Y[:600].count("ok")
    mean = np.mean([float(row["p_fraud"]) for row in read()[400:]])
    assert mean == pytest.approx(Y.count("fraud") / 700, rel=0.3)


def test_runs_in_the_same_second_keep_a_snapshot_each(run, monkeypatch):
    monkeypatch.setattr(job, "datetime", SimpleNamespace(now=lambda: datetime(2024, 1, 1)))
    for start in (0, 30, 60):
        run(rows(range(start, start + 30)), "--id", "id")
    snapshots = load(Path("s.npz")).snapshots.listed()
    assert [snapshot.changes for snapshot in snapshots] == [90, 60, 30]
