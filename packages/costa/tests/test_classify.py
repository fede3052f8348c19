import io
import json
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from labels_file import read, share_right
from tiny_models import COLOURS, draw, save_dino, write_photos

import costa
from costa._shared.tables import read_names
from costa.methods.plus import CostaPlus


@pytest.mark.parametrize(
    "classes",
    [
        ["--examples", "examples"],
        ["--classes", "names.txt", "--reject", "stripes", "--method", "costa-plus:level=0.01"],
        ["--classes", "names.txt", "--examples", "examples", "--reject", "stripes"],
    ],
)
def test_a_folder_is_labelled_in_order_and_bad_files_are_listed(classify, classes):
    for name in ("cut.jpg", "notes.txt", ".DS_Store"):
        Path("stream", name).write_text("x")
    printed = classify("stream", *classes, "--json", "out.json", "--report", "r.html")
    rows = read()
    assert list(rows[0])[:4] == ["item", "label", "confidence", "unknown_score"]
    assert [row["item"] for row in rows[:2]] == ["stream/blue/0.png", "stream/blue/1.png"]
    assert (len(rows), share_right(rows) > 0.9) == (70, True)
    assert len(json.loads(Path("out.json").read_text())["skipped"]) == 3
    assert "cut.jpg" in printed.err
    assert "Unknown 1" in Path("r.html").read_text()


def test_paths_on_stdin(classify, monkeypatch):
    lines = b"stream/red/1.png\r\nstream/blue/0.png\r\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines)))
    classify("-", "--examples", "examples")
    assert [row["label"] for row in read()] == ["red", "blue"]


def test_state_skips_what_is_done_and_takes_a_new_class(classify, monkeypatch):
    Path("examples/yellow").rename("yellow")
    classify("stream", "--examples", "examples", "--state", "s.npz")
    first, seen, step = read(), [], CostaPlus.step
    assert {row["label"] for row in first if "yellow" in row["item"]} == {"unknown"}
    monkeypatch.setattr(CostaPlus, "step", lambda self, b: seen.append(len(b)) or step(self, b))
    write_photos(Path("stream/z"), ["yellow"], 5, seed=9)
    Path("yellow").rename("examples/yellow")
    classify("stream", "--examples", "examples", "--state", "s.npz")
    assert sum(seen) == 5
    assert [[*row.values()][:5] for row in read()[:70]] == [[*row.values()][:5] for row in first]
    assert {row["label"] for row in read()[70:]} == {"yellow"}
    classify("stream", "--state", "s.npz", "--second-pass")
    assert share_right(read()) > 0.9


def test_state_from_another_encoder_is_refused(classify, refused):
    classify("stream", "--examples", "examples", "--state", "s.npz")
    other = ["--encoder", save_dino(Path("other"))]
    assert "another encoder" in refused("costa", "classify", "stream", "--state", "s.npz", *other)


def test_ctrl_c_then_the_same_command_equals_an_unbroken_run(command, stored, monkeypatch):
    command("costa", "classify", "known.npz", "--out", "whole.csv")
    calls, step = [], CostaPlus.step

    def pressed(self, batch):
        calls.append(1)
        if len(calls) == 2:
            signal.raise_signal(signal.SIGINT)
        return step(self, batch)

    monkeypatch.setattr(CostaPlus, "step", pressed)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    command("costa", "classify", "known.npz", "--state", "s.npz", status=130)
    signal.signal(signal.SIGINT, before)
    assert len(read()) == 128
    command("costa", "classify", "known.npz", "--state", "s.npz")
    assert (read(), len(calls)) == (read("whole.csv"), 5)


def test_corrections_are_kept_and_learned_from(classify, refused, tiny_clip):
    run = ["stream", "--examples", "examples", "--state", "s.npz"]
    classify(*run)
    text = Path("labels.csv").read_text()
    for i in range(4):
        text = text.replace(f"stripes/{i}.png,unknown", f"stripes/{i}.png,Zebra")
    Path("fixed.csv").write_text(text.replace(",", ";"), "utf-8-sig")
    printed = classify(*run, "--corrections", "fixed.csv", "--second-pass")
    assert "4 correction(s)" in printed.err
    assert sum(row["label"] == "Zebra" for row in read() if "stripes" in row["item"]) > 20
    stateless = [*run[:3], "--corrections", "fixed.csv", "--encoder", tiny_clip]
    assert "--state" in refused("costa", "classify", *stateless)


def test_shown_rejects_win_over_a_class_that_looks_like_them(classify):
    Path("examples/yellow").rename("examples/unknown")
    classify("stream", "--examples", "examples", "--method", "costa-plus:strictness=0")
    assert {row["label"] for row in read() if "yellow" in row["item"]} == {"unknown"}


@pytest.mark.parametrize("copy", [[], ["--copy"]])
def test_folders_follow_the_labels_and_never_touch_the_originals(classify, copy):
    Path("examples/red").rename("examples/=red")
    before = {path: path.read_bytes() for path in Path("stream").rglob("*.png")}
    for strictness in (1, 0.5):
        classify(
            "stream",
            "--examples",
            "examples",
            "--folders",
            "sorted",
            "--strictness",
            strictness,
            *copy,
        )
    placed = list(Path("sorted").rglob("*.png"))
    assert sorted(path.read_bytes() for path in placed) == sorted(before.values())
    assert {path.is_symlink() for path in placed} == {not copy}
    assert (
        len(list(Path("sorted/=red").iterdir()))
        == sum(row["label"] == "'=red" for row in read())
        > 5
    )
    assert {path: path.read_bytes() for path in before} == before


def test_class_lists():
    Path("n.txt").write_text('red fox\r\n\r\n# note\r\n"deer, roe",\r\nRed_Fox\r\n', "utf-16")
    with pytest.warns(UserWarning, match="line 5.*repeated"):
        assert read_names(Path("n.txt")) == ["red fox", "deer, roe"]
    for text, message in (
        ("fox\nUnknown\n", "line 2: 'Unknown'"),
        ("fox, deer", "one name a line"),
    ):
        Path("n.txt").write_text(text)
        with pytest.raises(costa.InputError, match=message):
            read_names(Path("n.txt"))


def test_python_takes_pil_images_paths_and_tensors(photos, tiny_clip):
    rng = np.random.default_rng(5)
    examples = {name: [draw(name, rng) for _ in range(4)] for name in COLOURS}
    examples["red"].append(draw("stripes", rng))
    with pytest.warns(UserWarning, match="unlike the others of 'red'"):
        classifier = costa.Classifier(examples=examples, encoder=tiny_clip)
    tensor = torch.tensor(np.array(draw("blue", rng))).permute(2, 0, 1)
    found = classifier.classify([draw("red", rng), "stream/green/0.png", tensor, tensor / 255])
    assert [answer.label for answer in found] == ["red", "green", "blue", "blue"]
    classifier.save("s.npz")
    assert costa.Classifier.load("s.npz").classify("unknown") == classifier.classify("unknown")
    with pytest.raises(costa.InputError, match="normalise"):
        classifier.classify(tensor - 0.5)


def test_an_old_unedited_output_holds_no_corrections(classify):
    Path("examples/yellow").rename("yellow")
    classify("stream", "--examples", "examples", "--state", "s.npz", "--out", "old.csv")
    Path("yellow").rename("examples/yellow")
    classify("stream", "--examples", "examples", "--state", "s.npz", "--second-pass")
    assert read() != read("old.csv")
    assert " 0 correction" in classify("stream", "--state", "s.npz", "--corrections", "old.csv").err
    # Going back to a label that we once gave is still an edit.
    Path("new.csv").write_text(
        Path("labels.csv").read_text().replace("0.png,yellow", "0.png,unknown")
    )
    assert " 1 correction" in classify("stream", "--state", "s.npz", "--corrections", "new.csv").err


def test_a_card_that_reuses_names_loses_no_photo(classify):
    for seed in (7, 8):
        write_photos(Path("card"), ["red"], 3, seed=seed)
        classify("card", "--examples", "examples", "--folders", "sorted", "--copy")
    assert len({path.read_bytes() for path in Path("sorted").rglob("*.png")}) == 6


def test_a_failed_run_keeps_the_old_labels_and_a_class_can_be_renamed(classify, refused):
    classify("stream", "--examples", "examples", "--state", "s.npz")
    before = read()
    assert "No image" in refused("costa", "classify", "names.txt", "--state", "s.npz")
    assert read() == before
    Path("examples/red").rename("examples/scarlet")
    classify("stream", "--examples", "examples", "--state", "s.npz", "--second-pass")
    assert {row["label"] for row in read() if "/red/" in row["item"]} == {"scarlet"}


def test_stored_classes_that_are_now_spellings_of_one_name_stay_apart():
    from costa.classify.supervision.definitions import Knowledge

    known = Knowledge(names=["red fox", "red-fox"])
    assert known.resolve(["red-fox", "red fox", "deer", "Deer"]) == [
        "red-fox",
        "red fox",
        "deer",
        "deer",
    ]
    assert known.names == ["red fox", "red-fox", "deer"]
