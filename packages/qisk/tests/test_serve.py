"""``qisk serve``, and the promise that nothing is lost: to a kill, a second writer or a bad bit."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pytest
from fastapi.testclient import TestClient

from qisk import InputError, QISKClassifier
from qisk.run.service import MAX_BODY, Service, new_app
from qisk.storage.file import StateFile
from qisk.table.session import Session

QISK = [sys.executable, "-c", "import qisk.cli; qisk.cli.main()"]


def order(i):
    return {"id": f"o{i}", "features": {"sum": i * 37 % 101, "shop": "web" if i % 3 else "north"}}


def truth(i):
    return "fraud" if i * 37 % 101 > 70 else "ok"


@pytest.fixture(autouse=True)
def state(command):
    lines = (f"o{i},{i * 37 % 101},{order(i)['features']['shop']},{truth(i)}\n" for i in range(300))
    Path("history.csv").write_text("id,sum,shop,label\n" + "".join(lines))
    command("qisk", "run", "history.csv", "--id", "id", "--state", "s.npz")


@contextmanager
def served(token=None):
    with StateFile(Path("s.npz")) as state:
        session = Session.of(state.load())
        session.turn_to(None)
        session.start("test")
        yield TestClient(new_app(Service(state, session), token), "http://localhost")


def test_rows_are_answered_once_and_scored_when_their_labels_come():
    with served() as client:
        answers = client.post("/predict", json=[order(i) for i in range(300, 400)]).json()
        assert [each["prediction"] for each in answers] == list(map(truth, range(300, 400)))
        assert sum(answers[0]["probabilities"].values()) == pytest.approx(1)
        labels = [{"id": f"o{i}", "label": truth(i)} for i in (*range(300, 390), 300, 999)]
        outcomes = [each["outcome"] for each in client.post("/label", json=labels).json()]
        assert outcomes == ["late"] * 90 + ["repeated", "unknown_ids"]
        assert client.post("/predict", json=order(300)).json() == answers[0]
        changed = client.post("/predict", json=order(7) | {"id": "o300"}).json()
        assert (changed.pop("warnings") != [], changed) == (True, answers[0])
        text = client.get("/metrics").text
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")
    assert float(samples["qisk_waiting_rows"]) == 10
    assert float(samples['qisk_score{method="qisk",score="mean_accuracy"}']) == 1
    assert samples['qisk_request_seconds_bucket{route="/predict",le="+Inf"}'] == "3"


def test_a_request_is_checked_against_the_model_s_columns():
    with served() as client:

        def ask(features):
            return client.post("/predict", json={"features": features})

        for bad in ({}, {"amount": 3}, {"sum": None}):
            assert (ask(bad).status_code, "sum, shop" in ask(bad).text) == (422, True)
        plain, shouted = (ask({key: 90, "shop": "web"}).json() for key in ("sum", "SUM"))
        assert shouted == plain | {"warnings": ["'SUM' was read as 'sum'."]}
        assert "'sum' matters" in ask({"shop": "web"}).text
        assert "does not fit" in ask({"sum": "many", "shop": "web"}).text
        for body in ("", "{}", "[1]", '{"id": NaN, "features": {"sum": 1}}', "[" * 9000):
            assert client.post("/predict", content=body).status_code == 422
        assert client.post("/label", json={"id": "o1"}).status_code == 422
        assert client.post("/predict", json=[order(500), {"features": {}}]).status_code == 422
        assert client.post("/predict", content=" " * (MAX_BODY + 1)).status_code == 413
    assert QISKClassifier.load("s.npz").waiting_ids == []


def test_a_token_guards_all_but_the_health_check(refused, monkeypatch):
    with served(token := "a secret of some length") as client:
        assert [client.get(path).status_code for path in ("/health", "/metrics")] == [200, 401]
        headers = {"Authorization": f"Bearer {token}"}
        assert client.post("/predict", json=order(300), headers=headers).status_code == 200
    monkeypatch.delenv("QISK_TOKEN", raising=False)
    assert "Set QISK_TOKEN" in refused("qisk", "serve", "s.npz", "--host", "0.0.0.0")
    assert "no state" in refused("qisk", "serve", "none.npz")


@pytest.mark.parametrize("stop", ["kill", "terminate"])
@pytest.mark.slow
def test_a_service_loses_nothing_to_a_stop_or_to_python_s_save(stop):
    command = [*QISK, "serve", "s.npz", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        try:
            address = next(line for line in job.stderr if "Serving" in line).split()[-1]
            with httpx.Client(base_url=address, trust_env=False, timeout=30) as client:
                answers = [client.post("/predict", json=order(i)).json() for i in range(300, 320)]
                (beside := QISKClassifier.load("s.npz")).learn_late("o300", "ok")
                with pytest.raises(InputError, match="is using"):
                    beside.save("s.npz")
                client.post("/label", json={"id": "o301", "label": "ok"})
        finally:
            getattr(job, stop)()
    with pytest.raises(InputError, match="has changed"):
        beside.save("s.npz")
    assert bool(list(Path().glob("*.journal"))) == (stop == "kill")
    model = QISKClassifier.load("s.npz")
    assert model.waiting_ids == [f"o{i}" for i in range(300, 320) if i != 301]
    assert [model.served(a["id"])[1] for a in answers] == [a["probabilities"] for a in answers]


@pytest.mark.slow
def test_a_stream_that_is_sent_again_is_answered_again_as_it_comes():
    command = [*QISK, "run", "-", "--jsonl", "--state", "s.npz"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    lines = [json.dumps({"id": f"o{i}", **order(i)["features"]}) for i in range(300, 400)]
    runs = []
    for count in (80, 100):
        with subprocess.Popen(command, **pipes) as job:
            runs.append([])
            for part in (lines[:40], lines[40:count]):
                print(*part, sep="\n", file=job.stdin, flush=True)
                runs[-1] += [job.stdout.readline() for _ in part]
            job.kill()
    assert runs[1][:80] == runs[0]
    assert QISKClassifier.load("s.npz")._stream.store.served == 400


def test_a_save_holds_the_rows_as_they_were_when_it_began():
    model = QISKClassifier.load("s.npz")
    for i in range(300, 310):
        model.predict_one(order(i)["features"], row_id=i)
    store = model._stream.store
    expected = store.state_dict()["rows"].pack()
    begun = store.state_dict()["rows"]
    model.learn_late(300, "ok")
    model.correct_many(["o1", "o2"], [None, "ok"])
    np.testing.assert_equal(begun.pack(), expected)


def test_no_flipped_bit_of_a_journal_goes_unnoticed():
    model = QISKClassifier.load("s.npz")
    model.save("s.npz", journal=True)
    for i in range(300, 305):
        model.predict_one(order(i)["features"], row_id=i)
    model.learn_late(302, "ok")
    (path,) = Path().glob("*.journal")
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for place in (0, 8, whole.index(b"\n"), *rng.integers(len(whole) - 1, size=12)):
        path.write_bytes(
            whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        )
        with pytest.raises(InputError, match="damaged at line"):
            QISKClassifier.load("s.npz")
    path.write_bytes(whole[:-1] + b"\x0b")  # only the last line's end
    assert QISKClassifier.load("s.npz").waiting_ids == [300, 301, 303, 304]
