"""Events, cameras, empty frames and the records."""

import io
import json
import shutil
import sys
from datetime import timedelta
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from labels_file import read
from PIL import Image

import costa
from costa.classify.labelling.cameras import camera_of
from costa.classify.labelling.events import Events
from costa.maths import unit


def numbers(rule, *photos):
    events = Events(rule)
    return [
        events.of(
            path,
            path,
            path=Path(path),
            camera=path[0],
            taken=time and f"2024-05-01 {time}",
            group="",
        ).number
        for path, time in photos
    ]


def test_events_by_time_and_by_folder():
    photos = [
        ("a/1", "23:59:40"),
        ("a/2", "23:59:48"),
        ("b/1", "23:59:48"),  # another camera
        ("a/3", "23:59:56"),  # near the second frame, though not the first
        ("a/4", "12:00:00"),
        ("a/5", ""),
        ("a/6", ""),
    ]
    assert numbers("time", *photos) == [1, 1, 2, 1, 3, 4, 5]
    assert numbers("folder", *photos) == [1, 1, 2, 1, 1, 1, 1]
    assert numbers("none", *photos) == [1, 2, 3, 4, 5, 6, 7]


def write_camera(world, share):
    """Day and night scenes. The night scene looks a little like class 0."""
    rng = world.rng
    labels = np.where(rng.random(300) < share, -1, rng.integers(1, 8, 300))
    scenes = 0.75 * world.common + 0.45 * world.meaning[-2:]
    scenes[1] += 0.1 * world.meaning[0]
    subjects = (0.3 * world.meaning[labels] + rng.normal(0, 0.01, (300, 64))) * (labels >= 0)[
        :, None
    ]
    pose = rng.normal(0, np.where(labels < 0, 0.005, 0.04)[:, None], (300, 64))
    pose -= (pose @ world.text.T) @ np.linalg.pinv(world.text).T
    image = scenes[np.arange(300) % 2] + subjects + pose + 0.04 * world.wording
    np.savez("camera.npz", image=image, text=world.text, class_names=world.names)
    return np.array([*world.names, "empty"])[labels]


def labels_of(command, *flags):
    command("costa", "classify", "camera.npz", "--second-pass", *flags)
    return np.array([row["label"] for row in read()])


@pytest.mark.parametrize("share", [0, 0.4, 0.9])
def test_a_fixed_camera_with_any_share_of_empty_frames(world, command, share):
    truth = write_camera(world, share)
    found = labels_of(command, "--fixed-camera")
    assert np.mean((found == "empty") == (truth == "empty")) > 0.97
    assert {row["camera"] for row in read()} == {"camera.npz"}
    if share:
        assert np.mean(found == truth) > 0.9
        assert "empty" not in labels_of(command)
        assert "camera" not in read()[0]


def test_a_check_of_one_empty_frame_corrects_its_scene_and_makes_no_class(world, command):
    truth = write_camera(world, 0.4)
    arrays = dict(np.load("camera.npz"))
    # A stump that looks like class 1, and never moves.
    stump = unit(world.images(np.array([1]))[0] / 10 + world.rng.normal(0, 0.01, (20, 64)))
    np.savez("camera.npz", **arrays | {"image": np.vstack([arrays["image"], stump])})
    flags = "--fixed-camera", "--state", "s.npz", "--json", "out.json"
    assert set(labels_of(command, *flags)[300:]) == {"class 1"}
    Path("checks.csv").write_text("item,label\n300,Empty\n301,empty\n302,empty\n303,empty\n")
    found = labels_of(command, *flags[1:], "--corrections", "checks.csv")
    assert set(found[300:]) == {"empty"}
    assert np.mean(found[:300] == truth) > 0.9
    written = json.loads(Path("out.json").read_text())
    assert written["config"]["classes"] == world.names
    assert written["changed"] >= 16


def test_without_the_flag_a_scene_that_repeats_is_unknown(world, command):
    truth = write_camera(world, 0.9)
    assert np.mean(labels_of(command) == np.where(truth == "empty", "unknown", truth)) > 0.9


def test_a_listed_vehicle_stays_a_class(world, command):
    world.names[1] = "vehicle"
    truth = write_camera(world, 0.4)
    assert np.mean(labels_of(command, "--fixed-camera")[truth == "vehicle"] == "vehicle") > 0.9


@pytest.mark.parametrize(
    ("photo", "level", "camera"),
    [
        ("CAM01/DCIM/100RECNX/1.JPG", None, "CAM01"),
        ("CAM01/101RECNX/1.JPG", None, "CAM01"),
        ("north/CAM01/2024-05-01/1.JPG", None, "north/CAM01"),
        ("CAM01/2024/05/01/1.JPG", None, "CAM01"),
        ("2024/CAM01/1.JPG", None, "2024/CAM01"),
        ("DCIM/100EK113/1.JPG", None, "cards"),
        ("CAM01/second visit/1.JPG", 1, "CAM01"),
        ("CAM01/1.JPG", 0, "cards"),
    ],
)
def test_a_camera_is_the_folder_that_the_user_means(photo, level, camera):
    assert camera_of(Path("cards", photo), Path("cards"), level) == camera


def take(path, picture, minute=None, second=0):
    """Save a frame with some sensor noise, so that no two are one file."""
    exif, rng = Image.Exif(), np.random.default_rng(list(str(path).encode()))
    if minute is not None:
        exif.get_ifd(0x8769)[0x9003] = f"2024:05:01 {minute // 60:02}:{minute % 60:02}:{second:02}"
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pixels = (np.asarray(picture) + rng.normal(0, 1, np.shape(picture))).clip(0, 255)
    Image.fromarray(pixels.astype("u1")).save(path, exif=exif, quality=98)


def test_only_the_same_pixels_at_another_visit_are_empty(classify):
    scene = np.asarray(Image.open("stream/stripes/0.png").resize((192, 128)))
    mouse = scene.copy()
    mouse[60:72, 90:106] = 255 - mouse[60:72, 90:106]
    for visit, picture in enumerate([scene, scene, mouse, Image.open("stream/red/0.png")]):
        for frame in range(3):  # the animals keep quite still
            take(f"card/CAM01/DCIM/10{visit}RECNX/{frame}.jpg", picture, 60 * visit, frame)
    printed = classify("card", "--examples", "examples", "--fixed-camera")
    assert "1 camera(s): CAM01 (12)" in printed.err
    assert [row["label"] == "empty" for row in read()] == [True] * 6 + [False] * 6
    assert [row["label"] for row in read()[9:]] == ["red"] * 3


def test_the_records_of_checked_labels_equal_an_independent_count(classify, command):
    rng, truth = np.random.default_rng(0), []
    for card in ("may", "june"):
        rows = []
        for i, minute in enumerate(rng.choice(600, 30, replace=False).tolist()):
            camera, name = rng.choice(["A", "B"]), rng.choice(["red", "blue", "empty"])
            take(path := f"{card}/{camera}/{i}.jpg", Image.open(f"stream/stripes/{i}.png"), minute)
            rows.append(f"{path},{name}\n")
            truth += [(camera, name, minute)] * (name != "empty")
        take(f"{card}/A/undated.jpg", Image.open("stream/red/0.png"))
        Path("fix.csv").write_text("item,label\n" + "".join(rows))
        flags = "--fixed-camera", "--state", "s.npz", "--corrections", "fix.csv"
        classify(card, "--examples", "examples", *flags)
        shutil.rmtree(card)

    for gap in (30, 90):
        expected = []
        for key, own in groupby(sorted(truth), lambda row: row[:2]):
            minutes = np.array([minute for *_, minute in own])
            for run in np.split(minutes, 1 + np.flatnonzero(np.diff(minutes) >= gap)):
                expected.append(
                    [*key, f"2024-05-01 {run[0] // 60:02}:{run[0] % 60:02}:00", str(len(run))]
                )
        command("costa", "records", "s.npz", "--gap", f"{gap}m", "--report", "r.html")
        assert [list(row.values())[:4] for row in read("records.csv")] == expected
        assert {row["Checked"] for row in read("records.csv")} == {"yes"}
    assert [row["File"] for row in read("records.undated.csv")] == [
        "may/A/undated.jpg",
        "june/A/undated.jpg",
    ]
    assert "Hours of activity" in Path("r.html").read_text()
    in_python = costa.Classifier.load("s.npz").records(timedelta(minutes=90))
    assert len(in_python.detections) == len(expected)


def test_a_state_remembers_boxes_and_events(classify):
    found = [{"conf": 1, "bbox": [0, 0, 0.7, 0.7]}]
    listed = [{"file": f"red/{i}.png", "detections": found} for i in range(10)]
    Path("md.json").write_text(json.dumps({"images": listed}))
    flags = "--boxes", "md.json", "--events", "folder"
    classify("stream", "--examples", "examples", "--state", "s.npz", "--second-pass", *flags)
    before = Path("labels.csv").read_text()
    assert "--boxes md.json" in classify("stream", "--state", "s.npz", "--second-pass").err
    assert Path("labels.csv").read_text() == before


def test_the_truth_leaves_out_a_checked_event(classify):
    Path("fix.csv").write_text("item,label\nstream/red/0.png,red\n")
    Path("truth.csv").write_text("item,label\nred/1.png,red\nblue/1.png,blue\n")
    flags = "--corrections", "fix.csv", "--truth", "truth.csv", "--json", "out.json"
    classify("stream", "--examples", "examples", "--events", "folder", *flags)
    assert json.loads(Path("out.json").read_text())["accuracy"]["photos"] == 1


def test_people_vehicles_failures_and_what_is_no_detection(classify):
    Path("card").mkdir()
    kinds = {"a": "1", "b": "2", "c": "3", "d": "0", "e": "7"}
    images = [{"file": "f.png", "failure": "image access failure"}]
    for i, name in enumerate([*kinds, "f"]):
        Image.open(f"stream/red/{i}.png").save(f"card/{name}.png")
    for name, category in kinds.items():
        found = [{"category": category, "conf": 0.875, "bbox": [0, 0, 1, 1]}]
        images.append({"file": f"{name}.png", "detections": found})
    Path("md.json").write_text(json.dumps({"images": images}))
    run = "card", "--examples", "examples", "--boxes", "md.json", "--json", "out.json"

    printed = classify(*run)
    assert [row["label"] for row in read()] == ["red"] * 3 + ["unknown"] + ["red"] * 2
    assert "failed on 1 photo(s), such as card/f.png (image access" in " ".join(printed.err.split())
    assert list(json.loads(Path("out.json").read_text())["detector_failures"]) == ["card/f.png"]
    boxes = [(r["category"], float(r["detector_confidence"])) for r in read("labels.boxes.csv")]
    assert boxes == [("animal", 0.875), ("person", 0.875), ("vehicle", 0.875), ("", 0.875)]

    run += "--fixed-camera", "--state", "s.npz"
    classify(*run)
    assert [row["label"] for row in read()[:5]] == ["red", "person", "vehicle", "empty", "red"]
    edited = Path("labels.csv").read_text().replace("card/d.png,empty", "card/d.png,blue")
    Path("edited.csv").write_text(edited)
    assert "Learned from 1 corr" in classify(*run, "--corrections", "edited.csv").err
    assert [row["label"] for row in read()[:5]] == ["red", "person", "vehicle", "blue", "red"]


def test_piped_paths_join_the_camera_of_an_earlier_card(classify, monkeypatch):
    shutil.copytree("stream/red", "cards/CAM01/DCIM/100RECNX")
    classify("cards", "--examples", "examples", "--fixed-camera", "--state", "s.npz")
    shutil.copytree("stream/blue", later := Path("cards/CAM01/DCIM/101RECNX").absolute())
    lines = f"{later / '0.png'}\nstream/green/0.png\n".encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines)))
    classify("-", "--state", "s.npz")
    assert [row["camera"] for row in read()] == ["CAM01", "stream/green"]


@pytest.mark.parametrize("gap", ["30", "1000000000s", "999999999w"])
def test_a_gap_that_is_no_usable_time_is_refused(refused, gap):
    assert "--gap takes" in refused("costa", "records", "s.npz", "--gap", gap)
