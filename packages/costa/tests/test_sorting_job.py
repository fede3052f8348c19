"""From class names or examples to corrected labels."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from labels_file import correct, label_of, read, share_right
from PIL import Image
from tiny_models import COLOURS, draw, write_photos

import costa
from shiftkit.tables import read_names

RUN = ("stream", "--examples", "examples", "--state", "s.npz")
BY_NAME = (
    "stream",
    "--classes",
    "names.txt",
    "--state",
    "s.npz",
    "--method",
    "costa-plus:level=0.01",
)


def test_closest_guesses_groups_and_the_time_taken(classify):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = "2024:06:01 05:30:00"
    draw("red", np.random.default_rng(0)).save("stream/red/z.jpg", exif=exif)
    classify(*RUN)
    classify(*RUN, "--top", 4)  # more guesses than the state has kept
    for row in read():
        probabilities = [float(row[f"probability_{rank}"]) for rank in range(1, 5)]
        # The score is the first run's, and the guesses are made anew.
        assert sum(probabilities) + float(row["unknown_score"]) == pytest.approx(1, abs=0.1)
        assert {row[f"guess_{rank}"] for rank in range(1, 5)} == set(COLOURS)
        assert row["closest"] == row["guess_1"]
        assert row["label"] in (row["closest"], "unknown")
        assert bool(row["group"]) == bool(row["suggestion"]) == (row["label"] == "unknown")
        assert row["taken"] == ("2024-06-01 05:30:00" if "z.jpg" in row["item"] else "")


def test_a_later_correction_wins_also_when_it_goes_back(classify):
    classify(*RUN)
    first = Path("labels.csv").read_text()
    for label in ("blue", "green", "red", "blue"):
        Path("fix.csv").write_text(first.replace("red/0.png,red", f"red/0.png,{label}"))
        assert " 1 correction" in classify(*RUN, "--corrections", "fix.csv").err
        assert label_of("stream/red/0.png") == label


@pytest.mark.parametrize("run", [RUN, BY_NAME], ids=["examples", "names"])
def test_a_typo_is_pointed_out_and_can_be_merged_renamed_or_corrected_away(classify, run):
    def classes():
        return set(costa.Classifier.load("s.npz").classes)

    classify(*run)
    assert "close to 'green'" in correct(classify, run, "stream/green/0.png", "gren").err
    for _ in range(2):  # the same command again changes nothing
        classify(*run, "--corrections", "fix.csv", "--rename", "gren=Green", "--rename", "red=ruby")
        assert classes() == {"ruby", "green", "blue", "yellow"}
        assert (label_of("stream/green/0.png"), label_of("stream/red/0.png")) == ("green", "ruby")
    correct(classify, run, "stream/blue/0.png", "bleu")
    correct(classify, run, "stream/blue/0.png", "blue")
    assert "bleu" not in classes()


@pytest.mark.parametrize("count", [1, 4])
def test_one_class_is_enough(classify, count):
    write_photos(Path("one"), ["red"], count, seed=5)
    classify("stream", "--examples", "one")
    found = {Path(row["item"]).parent.name for row in read() if row["label"] == "red"}
    assert found == {"red"}


@pytest.mark.parametrize(
    "text",
    [
        "puma | cougar\nfox\n",
        "Class\npuma | cougar\nfox\n",
        "sep=;\r\npuma | cougar\r\nfox\r\n",
        "id,name\n1,puma | cougar\n2,fox\n",
        "Survey 2024\n\nid,name\n1,puma | cougar\n2,fox\n",
        "sep=;\nid;species;notes\n1;puma | cougar;shy\n2;fox;\n",
        "# our list\nname,\npuma | cougar,\nfox,\n",
        f"{'a' * 36};mammalia;carnivora;felidae;puma;concolor;puma | cougar\n{'b' * 36};;;;;;fox\n",
    ],
)
def test_a_header_is_not_a_class(text):
    Path("n.csv").write_text(text, "utf-8-sig", newline="")
    assert read_names(Path("n.csv")) == ["puma | cougar", "fox"]


def test_other_names_and_descriptions_go_into_the_prompts(tiny_clip):
    with pytest.warns(UserWarning, match="of no class: pink"):
        classifier = costa.Classifier(
            ["ruby | red", "blue"], descriptions={"Blue": "the sky", "pink": "x"}, encoder=tiny_clip
        )
    assert classifier.classes == ["ruby", "blue"]
    prompts = ["a photo of a ruby.", "a photo of a red.", "a photo of a blue.", "the sky"]
    each = costa.maths.unit(classifier._labeller.classes.encoders.main.embed_text(prompts)).reshape(
        2, 2, -1
    )
    np.testing.assert_allclose(
        classifier._labeller.knowledge.text_rows, costa.maths.unit(each.sum(1)), atol=1e-6
    )


def test_prompts_and_seed_take_effect_or_are_refused_with_a_state(classify, refused):
    classify(*BY_NAME, "--seed", 3)
    classify(*BY_NAME, "--seed", 3)
    for flag, value in (("--template", "art of {}"), ("--seed", 4)):
        assert flag in refused("costa", "classify", "stream", "--state", "s.npz", flag, value)
    before = costa.Classifier.load("s.npz")._labeller.knowledge.text
    Path("d.json").write_text('{"red": "a photo of a blue."}')
    classify("stream", "--state", "s.npz", "--descriptions", "d.json")
    after = costa.Classifier.load("s.npz")._labeller.knowledge.text
    assert [name for name in COLOURS if not np.array_equal(before[name], after[name])] == ["red"]


def test_lopsided_results_name_a_likely_cause(classify, refused, world):
    assert "Nearly all are unknown" in classify("stream/stripes", "--examples", "examples").err
    write_photos(Path("reds"), ["red"], 25, seed=8)
    assert "'red' takes nearly all" in classify("reds", "--examples", "examples").err
    assert "early all" not in classify("stream", "--examples", "examples").err
    np.savez("far.npz", image=world.stream(30, 1)[0], text=-world.text)
    assert "Name their --encoder" in refused("costa", "classify", "far.npz")


def test_too_many_examples_are_refused_before_any_is_embedded():
    with pytest.raises(costa.InputError, match="20,001 examples"):
        costa.Classifier(examples={"a": ["gone.jpg"] * 20_001}, encoder="no/such-model")


MINE = """
from dataclasses import dataclass
import costa

@dataclass(kw_only=True)
class Mine(costa.Method):
    size: int = 64

    def start(self, task):
        self.task = task
        self.threshold_ = costa.AdaptiveThreshold(self.size, grid=False)

    def step(self, batch):
        score = 1 - (batch.features @ self.task.prototypes.T).max(1)
        p = costa.maths.softmax(self.task.logits(batch.features))
        return costa.Answers.decide(p, score, self.threshold_.push(score))
"""


def test_a_users_own_method_and_a_state_never_imports_it(classify, refused, tiny_clip, monkeypatch):
    Path("my_methods.py").write_text(MINE)
    classify(*RUN, "--method", "my_methods.Mine:size=99")
    assert share_right(read()) > 0.9
    kind = sys.modules.pop("my_methods").Mine
    assert "your own my_methods.Mine" in refused("costa", "classify", "stream", "--state", "s.npz")
    assert "my_methods" not in sys.modules
    classify(*RUN, "--method", "my_methods.Mine")
    in_python = costa.Classifier(examples="examples", encoder=tiny_clip, method=kind(size=99))
    assert [label.label for label in in_python.classify("stream")] == [r["label"] for r in read()]
    del sys.modules["my_methods"]


def test_the_whole_job_from_python(classify, tiny_clip):
    classifier = costa.Classifier(examples="examples", encoder=tiny_clip)
    assert not {"note", "ready", "show", "add_stored", "is_edited"} & set(dir(classifier))
    labels = classifier.classify("stream")
    assert classifier.correct({x: "zebra" for x in labels if x.group == 1}) > 2
    classifier.rename("zebra", "stripes")
    labels = classifier.relabel("stream")
    classifier.write_folders(labels, "sorted", copy=True, keep_tree="stream")
    classifier.write_xmp(labels)
    classifier.write_csv(labels, "labels.csv", top=2)
    classifier.write_gallery(labels, "gallery.html")
    assert np.mean([row["label"] == Path(row["item"]).parent.name for row in read()]) > 0.8
    assert read()[0]["destination"] == str(Path("sorted/blue/blue/0.png"))
    Path("fix.csv").write_text(Path("labels.csv").read_text().replace("0.png,blue", "0.png,red"))
    assert classifier.correct("fix.csv") == 1
    with pytest.raises(costa.InputError, match="`classes` or `examples`"):
        costa.Classifier(encoder=tiny_clip).classify("stream")


def test_a_named_class_needs_no_example_beside_those_that_have_some(photos, tiny_clip):
    shown = {"red": "examples/red", "unknown": "unknown"}
    assert costa.Classifier(list(COLOURS), examples=shown, encoder=tiny_clip).classes == [*COLOURS]


def test_a_freed_name_merges_nothing_and_a_dropped_class_can_return(tiny_clip):
    classifier = costa.Classifier(["red", "green", "blue"], encoder=tiny_clip)
    for _ in range(2):
        classifier.rename("red", "ruby")
        classifier.rename("green", "red")
        classifier.rename("blue", "unknown")
        assert classifier.classes == ["ruby", "red"]
    with pytest.warns(UserWarning, match="'blue' was dropped"):
        classifier.add(["blue"])
    classifier.rename("blue", "blue")
    assert classifier.classes == ["ruby", "red", "blue"]


def test_a_duplicate_further_down_does_not_undo_a_correction(classify):
    shutil.copy("stream/blue/0.png", "stream/yellow/z.png")
    classify(*RUN)
    Path("fix.csv").write_text(Path("labels.csv").read_text().replace("0.png,blue", "0.png,red"))
    for _ in range(2):
        classify(*RUN, "--corrections", "fix.csv")
        assert label_of("stream/blue/0.png") == "red"
    back = Path("labels.csv").read_text().replace("blue/0.png,red", "blue/0.png,blue")
    Path("fix.csv").write_text(back)
    for _ in range(2):
        classify(*RUN, "--corrections", "fix.csv")
        assert label_of("stream/blue/0.png") == "blue"
