from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from servers import OpenAI, Server, api_error
from tiny_models import COLOURS, write_photos

import camit
from camit._shared.vision.images import read_image
from camit.annotate import batches
from camit.filter.faces import FaceFinder
from camit.pipeline.settings import read_settings
from camit.services.openai_models import OPENAI
from camit.vlm import api
from camit.vlm import server as served
from camit.vlm.settings import Asker

pytestmark = pytest.mark.slow

ROLES = "SELECT role, count(*) FROM replies GROUP BY role"
ANSWERS = "SELECT count(answer) FROM replies WHERE role = 'second'"


def colour(image):
    centre = np.asarray(image.convert("RGB"), float)[14:18, 14:18].mean((0, 1))
    return min(COLOURS, key=lambda name: np.abs(centre - COLOURS[name]).sum())


def truthful(model, image, prompt):
    return {"name": f"A {colour(image).upper()} one.", "confidence": 0.95, "real": True}


@pytest.fixture
def teachers(configure, tiny_dino, monkeypatch, sql):
    """40 unlabelled discs of four colours, and two teachers at a cent a crop."""
    monkeypatch.setattr(batches, "POLL_SECONDS", 0)
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.001)
    camit.import_photos("ds", write_photos(Path("in/2015"), COLOURS, 10).parent)
    sql("UPDATE photos SET faces = '[]'")
    with OpenAI(truthful) as server:

        def setup(second=(), **more):
            paid = {"server": server.url, "price_in": 0, "price_out": 1e4 / 30}
            configure(
                **{
                    "classes": list(COLOURS),
                    "first_teacher": {"model": "one", **paid},
                    "second_teacher": {"model": "two", **paid, **dict(second)},
                    "students": {"encoder": str(tiny_dino)},
                    "consensus": {"min_class": 5},
                    **more,
                }
            )

        server.setup = setup
        setup()
        yield server


def test_four_models_must_agree(teachers, command, sql):
    """The first teacher calls yellow green, and both call one red disc blue."""
    odd = np.asarray(read_image("in/2015/red/0.png"), float)

    def say(model, image, prompt):
        name = colour(image)
        assert (model == "two") == ("may be a" in prompt)
        if np.abs(np.asarray(image) - odd).mean() < 9:
            name = "blue"
        return {
            "name": "green" if (model, name) == ("one", "yellow") else name,
            "confidence": "90%",
            "real": True,
        }

    teachers.say = say
    teachers.setup(stages=["label", "students", "consensus"])
    printed = command("camit", "build", "ds")
    assert "about $0.40" in printed.err
    found = sql(
        "SELECT path, label, labelled_by FROM boxes JOIN photos ON photos.id = photo "
        "WHERE label IS NOT NULL"
    )
    assert all(
        Path(path).parent.name == label and by.startswith("models: one, two")
        for path, label, by in found
    )
    assert len(found) >= 20
    assert "yellow" not in {label for _, label, _ in found}
    teachers.setup(
        stages=["label", "students", "consensus"], consensus={"min_class": 5, "teachers": 0.91}
    )
    command("camit", "build", "ds")
    assert sql("SELECT count(label) FROM boxes") == [0]
    assert (teachers.billed.total(), max(teachers.billed.values())) == (80, 1)


def test_rare_names_do_not_reach_the_second_teacher(teachers, command, sql):
    for path in sorted(Path("in/2015/red").iterdir())[4:]:
        path.unlink()
    command("camit", "label", "ds")
    assert sql(ROLES) == [("first", 34), ("second", 30)]


def test_it_stops_at_the_budget_and_goes_on_when_that_is_raised(teachers, refused, command, sql):
    teachers.setup(budget=0.555)
    assert "$0.55 of $0.56 is spent" in refused("camit", "label", "ds")
    assert sql(ROLES) == [("first", 40), ("second", 15)]
    teachers.setup(budget=1)
    command("camit", "label", "ds")
    assert (teachers.billed.total(), max(teachers.billed.values())) == (80, 1)


def test_faults_are_retried_and_an_outage_keeps_what_was_paid(teachers, refused, command, sql):
    soon = {"Retry-After": 0}
    teachers.faults = [(429, {}, soon), (500, b"oops", soon), None]
    working = teachers.answer
    teachers.answer = lambda r: (503, {}, soon) if teachers.billed.total() >= 20 else working(r)
    assert "answers 503" in refused("camit", "label", "ds")
    assert sql(ROLES) == [("first", teachers.billed.total())]
    teachers.answer = working
    command("camit", "label", "ds")
    assert (teachers.billed.total(), max(teachers.billed.values())) == (80, 1)


def test_a_billing_error_is_not_retried(teachers, refused):
    billing = {"error": {"message": "", "code": "project_spend_limit_exceeded"}}
    asked = []
    teachers.answer = lambda request: asked.append(request) or (429, billing, {"Retry-After": 0})
    assert "spending limit" in refused("camit", "label", "ds")
    assert len(asked) <= 16  # one batch of photos, each once


def test_keys_go_only_where_they_belong(teachers, refused, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    monkeypatch.setenv("CAMIT_API_KEY", "for-others")
    working = teachers.answer
    teachers.answer = lambda r: working(r) and (400, {"error": {"message": "bad key for-others"}})
    assert "for-others" not in refused("camit", "label", "ds")
    assert teachers.keys == {"Bearer for-others"}
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(camit.InputError, match="OPENAI_API_KEY is not set"):
        served.ServerAssistant(Asker(model="gpt-4o", server="https://api.openai.com/v1"), "content")


def test_an_unparsable_reply_is_stored_and_is_no_answer(teachers, configure, command, sql):
    replies = {
        "red": "I cannot say.",
        "green": '```json\n{"interior": true, "close_up": false, "toy": false}\n```',
        "blue": {"interior": False, "close_up": False, "toy": False},
        "yellow": {"interior": False},
    }
    teachers.say = lambda _, image, __: replies[colour(image)]
    configure(content={"model": "free", "server": teachers.url})
    assert "20 replies of free cannot be parsed" in command("camit", "content", "ds").err
    assert Counter(sql("SELECT content, reason FROM boxes")) == {
        (None, None): 20,
        (1, "an interior"): 10,
        (0, None): 10,
    }
    assert sql("SELECT count(*) FROM replies WHERE text = 'I cannot say.' AND answer IS NULL") == [
        10
    ]
    replies["red"] = replies["yellow"] = replies["blue"]
    command("camit", "content", "ds")
    assert (sql("SELECT count(content) FROM boxes"), teachers.billed.total()) == ([40], 60)


def test_a_server_sees_no_face_even_of_a_crop_that_was_dropped_before(configure, command, sql):
    Path("in/2015").mkdir(parents=True)
    read_image(get_sample_data("grace_hopper.jpg", asfileobj=False)).save("in/2015/a.jpg")
    camit.import_photos("ds", "in")
    sql("UPDATE boxes SET content = 1, dropped = 'content'")
    seen = []
    with OpenAI(lambda _, image, __: seen.append(image) or "") as server:
        configure(content={"model": "any", "server": server.url})
        command("camit", "content", "ds", "--redo")
    assert max((face[4] for face in FaceFinder()(seen[0])), default=0) < 0.3


def test_batches_are_split_and_only_the_missing_are_sent_again(teachers, command, sql, monkeypatch):
    monkeypatch.setattr(batches, "MAX_REQUESTS", 16)
    teachers.setup({"batch": True})
    teachers.endings = ["expired", "failed", "completed", "failed", "failed"]
    command("camit", "label", "ds")
    sizes = [
        len(teachers.files[b["input_file_id"]].splitlines()) for b in teachers.batches.values()
    ]
    assert sizes == [16, 16, 8, 16, 8, 8, 8, 8]
    assert teachers.deleted == {batch["input_file_id"] for batch in teachers.batches.values()}
    assert (teachers.billed.total(), max(teachers.billed.values())) == (80, 1)
    assert sql("SELECT total(cost) FROM replies WHERE role = 'second'") == [pytest.approx(0.2)]
    rows = sql(
        "SELECT path, votes.label FROM votes JOIN photos ON photos.id = box WHERE role = 'second'"
    )
    assert [Path(path).parent.name == label for path, label in rows] == [True] * 40


def test_a_batch_file_stays_under_its_size(teachers, command, monkeypatch):
    monkeypatch.setattr(batches, "MAX_BYTES", 20_000)
    teachers.setup({"batch": True})
    command("camit", "label", "ds")
    sizes = [len(teachers.files[b["input_file_id"]]) for b in teachers.batches.values()]
    assert (len(sizes) > 2, max(sizes) <= 20_000, teachers.billed.total()) == (True, True, 80)


def test_a_batch_whose_id_was_lost_is_found_not_sent_again(teachers, refused, command, sql):
    teachers.setup({"batch": True})
    teachers.lose_reply = True
    assert "does not answer" in refused("camit", "label", "ds")
    teachers.setup({"batch": False})
    command("camit", "label", "ds")
    assert (len(teachers.batches), max(teachers.billed.values())) == (1, 1)
    assert sql(ROLES) == [("first", 40), ("second", 40)]


def test_a_redo_that_is_stopped_and_run_again_pays_once(teachers, command, refused):
    command("camit", "label", "ds")
    teachers.setup({"batch": True, "model": "three"})
    assert "--redo" in refused("camit", "label", "ds")
    teachers.lose_reply = True
    refused("camit", "label", "ds", "--redo")
    teachers.lose_reply = False
    command("camit", "label", "ds", "--redo")
    assert (teachers.billed.total(), max(teachers.billed.values())) == (120, 1)
    assert "new data set" in refused("camit", "detect", "ds", "--redo")


def test_the_budget_holds_though_the_guess_is_ten_times_too_low(
    teachers, refused, monkeypatch, sql
):
    monkeypatch.setattr(batches, "PROBE_FROM", 10)
    teachers.setup({"batch": True}, budget=1)
    chat = teachers.chat
    teachers.chat = lambda body: (
        chat(body) | ({"usage": {"completion_tokens": 300}} if body["model"] == "two" else {})
    )
    assert "Stopped at the budget" in refused("camit", "label", "ds")
    assert 0.85 < sql("SELECT total(cost) FROM replies")[0] <= 1.0001


@pytest.mark.parametrize("batch", [False, True])
def test_a_crop_that_is_always_rejected_does_not_block_the_rest(teachers, command, sql, batch):
    working = teachers.complete

    def complete(request):
        status, body = working(request)
        rejected = request["model"] == "two" and "YELLOW" in str(body)
        return (400, api_error("bad image", "image_parse_error")) if rejected else (status, body)

    teachers.complete = complete
    teachers.setup({"batch": batch})
    command("camit", "label", "ds")
    assert sql("SELECT count(*) FROM replies WHERE text LIKE '%bad image%'") == [10]
    teachers.complete = working
    teachers.requests.clear()
    command("camit", "label", "ds")
    assert not teachers.requests
    command("camit", "label", "ds", "--redo")
    assert (len(teachers.requests), sql(ANSWERS)) == (10, [40])


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("param", ["response_format", None])
def test_a_400_for_the_whole_run_marks_no_crop(teachers, refused, command, sql, batch, param):
    working = teachers.complete
    failure = 400, api_error("No longer supported.", param=param)
    teachers.complete = lambda body: failure if teachers.billed.total() >= 45 else working(body)
    teachers.setup({"batch": batch})
    assert "No longer supported" in refused("camit", "label", "ds")
    assert sql(ROLES) == [("first", 40), ("second", teachers.billed.total() - 40)]
    teachers.complete = working
    command("camit", "label", "ds")
    assert (sql(ANSWERS), teachers.billed.total()) == ([40], 80)


@pytest.mark.parametrize(("batch", "cut"), [(False, 16), (True, 40)])
def test_a_reply_that_is_cut_off_is_counted_and_asked_for_again(
    teachers, refused, command, sql, batch, cut
):
    teachers.setup({"batch": batch, "max_tokens": 15})
    assert "Raise second_teacher.max_tokens" in refused("camit", "label", "ds")
    assert teachers.billed.total() == 40 + cut
    each = 0.0025 if batch else 0.005
    assert sql("SELECT total(cost) FROM replies") == [pytest.approx(0.4 + cut * each)]
    teachers.setup({"batch": batch})
    command("camit", "label", "ds")
    assert sql(ANSWERS) == [40]


@pytest.mark.parametrize("batch", [False, True])
def test_a_retired_model_is_explained(teachers, refused, sql, batch):
    teachers.retired = {"gpt-4o"}
    teachers.setup({"model": "gpt-4o", "batch": batch})
    message = refused("camit", "label", "ds")
    assert "last day for gpt-4o is 2027-01-14. Set another second_teacher.model" in message
    assert (sql(ROLES), len(teachers.batches)) == ([("first", 40)], batch)


def test_a_model_changed_in_the_file_that_init_wrote(teachers, command, refused, monkeypatch, sql):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    monkeypatch.setattr(api, "client", None)  # so that no call can be made
    command("camit", "init", "paper", "--preset", "paper")
    paper = read_settings(Path("paper")).second_teacher
    assert (paper.model, paper.server, paper.price_out) == ("gpt-4o", OPENAI, 10)
    command("camit", "init", "new")
    written = Path("new/camit.toml").read_text()
    Path("ds/camit.toml").write_text(written.replace("gpt-6.1-terra", "qwen2.5vl:7b"))
    assert "second_teacher.server is OpenAI" in refused("camit", "label", "ds")
    assert sql(ROLES) == []


def test_crops_for_this_machine_pass_no_proxy(teachers, command, monkeypatch):
    with Server(lambda _: (502, b"")) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        command("camit", "label", "ds")
    assert (proxy.hits.total(), teachers.billed.total()) == (0, 80)
