"""Confirmations, corrections tied to content, the queue, and accuracy against true labels."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from labels_file import read
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support

import costa
from costa._shared.vision import images, loader
from costa.classify.review.accuracy import measure
from shiftkit.stats import clustered_share

RUN = ("stream", "--examples", "examples", "--state", "s.npz")


def row_of(item):
    return next(row for row in read() if row["item"] == item)


@pytest.mark.parametrize("form", ["with its content", "typed"])
def test_the_last_card_s_correction_does_not_land_on_the_next_card(classify, form):
    photo = "stream/red/0.png"
    classify(*RUN)
    content = row_of(photo)["content"] if form != "typed" else ""
    Path("fix.csv").write_text(f"item,label,content\n{photo},moss,{content}\n")
    classify(*RUN, "--corrections", "fix.csv")
    assert (row_of(photo)["label"], row_of(photo)["source"]) == ("moss", "user")
    Path("stream/blue/0.png").replace(photo)
    assert "made for other photos" in classify(*RUN, "--corrections", "fix.csv").err
    assert (row_of(photo)["label"], row_of(photo)["source"]) == ("blue", "model")


def test_a_row_is_confirmed_by_its_source(classify):
    classify(*RUN)
    Path("fix.csv").write_text(Path("labels.csv").read_text().replace(",model,", ",user,", 2))
    assert "Learned from 2 corr" in classify(*RUN, "--corrections", "fix.csv").err
    assert [row["source"] for row in read()[:3]] == ["user", "user", "model"]


@pytest.mark.parametrize("seed", range(5))
def test_precision_recall_and_intervals_match_the_libraries(seed):
    rng = np.random.default_rng(seed)
    truth, given = rng.choice(list("abc"), (2, 200)).tolist()
    found = measure(truth, given, range(200))
    precision, recall, _, _ = precision_recall_fscore_support(truth, given)
    np.testing.assert_allclose([share.value for share in found.precision.values()], precision)
    np.testing.assert_allclose([share.value for share in found.recall.values()], recall)
    wilson = binomtest(int(np.equal(truth, given).sum()), 200).proportion_ci(method="wilson")
    np.testing.assert_allclose(found.accuracy[1:3], wilson, atol=5e-4)


def test_the_interval_holds_where_whole_events_are_right_or_wrong():
    rng, held = np.random.default_rng(0), []
    for _ in range(600):
        events = np.repeat(np.arange(40), rng.integers(1, 12, 40))
        share = clustered_share((rng.random(40) < 0.8)[events], events)
        held.append(share.low < 0.8 < share.high)
    assert 0.92 < np.mean(held) < 0.98


def test_truth_is_scored_and_never_learned(classify):
    classify(*RUN)
    before = Path("labels.csv").read_text()
    rows = "red\\0.png,Red\nred/1.png,blue\nstripes/0.png,zebra\nred/2.png,\ngone.png,red\n"
    Path("truth.csv").write_text(f"item,label\n{rows}")
    printed = classify(*RUN, "--truth", "truth.csv", "--json", "out.json")
    assert Path("labels.csv").read_text() == before
    accuracy = json.loads(Path("out.json").read_text())["accuracy"]
    assert (accuracy["photos"], accuracy["value"]) == (3, pytest.approx(2 / 3))
    assert {"truth": "blue", "label": "red", "photos": 1} in accuracy["confusion"]
    assert "zebra" in printed.out
    assert "gone.png" in printed.out

    Path("fix.csv").write_text("item,label\nstream/red/1.png,blue\n")
    classify(*RUN, "--corrections", "fix.csv", "--truth", "truth.csv", "--json", "out.json")
    assert json.loads(Path("out.json").read_text())["accuracy"]["photos"] == 2


def test_a_true_label_is_one_name_however_its_accents_are_stored(classify):
    rows = "stripes/0.png,z\u00e8bre\nstripes/1.png,ze\u0300bre\n"
    Path("truth.csv").write_text(f"item,label\n{rows}", "utf-8")
    assert classify(*RUN, "--truth", "truth.csv").out.count("bre") == 1


def test_a_service_answers_bytes_and_learns_nothing(photos, tiny_clip):
    classifier = costa.Classifier(examples="examples", encoder=tiny_clip)
    classifier.classify("stream")
    classifier.save("before.npz")
    data = Path("stream/red/0.png").read_bytes()
    (expected,) = classifier.relabel("stream/red/0.png")
    for image in (data, io.BytesIO(data), [bytearray(data)]):
        assert classifier.relabel(image) == [("0", *expected[1:])]
    with pytest.warns(UserWarning, match="not an image"):
        assert classifier.relabel(b"<html>") == []
    with pytest.raises(costa.InputError, match="binary"):
        classifier.relabel(io.StringIO("text"))
    classifier.save("after.npz")
    np.testing.assert_equal(dict(np.load("after.npz")), dict(np.load("before.npz")))


def test_a_photo_is_decoded_once_for_all_its_boxes(classify, monkeypatch):
    shutil.copytree("stream/red", "card")
    found = [{"conf": 1, "bbox": [i / 10, 0, 0.5, 0.5]} for i in range(4)]
    listed = [{"file": f"{i}.png", "detections": found} for i in range(10)]
    Path("md.json").write_text(json.dumps({"images": listed}))
    # A thread that stalls while another passes several photos may decode its photo again.
    monkeypatch.setattr(loader, "MAX_THREADS", 1)
    images._slot.cache_clear()
    decoded, decode = [], images.decode
    monkeypatch.setattr(images, "decode", lambda *a, **k: decoded.append(a[1]) or decode(*a, **k))
    classify("card", "--examples", "examples", "--boxes", "md.json")
    assert len([path for path in decoded if "card" in str(path)]) == 10


def test_a_group_near_one_class_is_offered_as_that_class(world, command):
    known, _ = world.stream(200, 0)
    near = 0.65 * world.images(np.zeros(30, int)) + 3.5 * (world.meaning[-1] + 0.75 * world.common)
    far = world.images(np.full(30, -1)) - 2 * world.wording
    arrays = {"text": world.text, "class_names": world.names}
    np.savez("x.npz", image=np.vstack([known, near, far]), **arrays)
    command("costa", "classify", "x.npz", "--second-pass", "--strictness", 0.9)
    rows = [(row["label"], row["suggestion"]) for row in read()]
    assert set(rows[200:230]) == {("unknown", "class 0")}
    assert set(rows[230:]) == {("unknown", "")}


def test_true_labels_and_corrections_as_other_tools_list_them(classify):
    rows = "0.png,red,red\n1.png,red,red\n1.png,red,blue\n2.png,red,NA\n"
    Path("truth.csv").write_text(f"File,RelativePath,Species\n{rows}")
    printed = classify(*RUN, "--truth", "truth.csv", "--json", "out.json")
    assert "red/1.png has two true labels" in printed.err
    assert json.loads(Path("out.json").read_text())["accuracy"]["photos"] == 1
    Path("fix.csv").write_text("filepath,label\nred/0.png,blue\n")
    assert "from 1 correction" in classify(*RUN, "--corrections", "fix.csv").err


def test_python_takes_a_table_s_paths_from_the_folder_of_photos(photos, tiny_clip):
    classifier = costa.Classifier(examples="examples", encoder=tiny_clip)
    labels = classifier.classify("stream")
    Path("truth.csv").write_text("item,label\nred/0.png,red\nred/1.png,blue\n")
    assert classifier.score(labels, "truth.csv").accuracy.value == 0.5
    assert classifier.correct("truth.csv") == 2
