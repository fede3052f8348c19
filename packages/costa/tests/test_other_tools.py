"""Other tools' boxes and sidecars are read right, and nothing of the user's is lost."""

import errno
import json
import os
import shutil
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from labels_file import read
from PIL import Image, ImageOps

import costa
from costa.classify.command.labels_file import LabelsFile
from costa.classify.detection.listed import ListedBoxes
from costa.classify.export import folders, xmp
from costa.classify.export.xmp_packet import Packet

SHARES = [0.5, 1 / 3, 0.4, 0.4]
FOUND = [{"conf": 0.9, "bbox": SHARES}]
BOX = (184, 88, 376, 232)  # (200, 100) to (360, 220), with its margin


def photo(name, size=(400, 300), **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size).save(name, **options)
    return Path(name)


def listed(document, name="boxes.json", root=None):
    Path(name).write_text(json.dumps(document))
    finder = ListedBoxes(Path(name), root)

    def boxes(path):
        subjects = finder(path)
        return subjects and [subject.box for subject in subjects]

    return boxes


def coco(*annotations, **image):
    return {
        "categories": [{"id": 0, "name": "empty"}, {"id": 1, "name": "fox"}],
        "images": [{"id": 1, "file_name": "a.jpg", **image}],
        "annotations": [{"image_id": 1, "category_id": 1, **a} for a in annotations],
    }


def megadetector(detector):
    found = [*FOUND, {"conf": 0.5, "bbox": SHARES}]
    return {"info": {"detector": detector}, "images": [{"file": "a.jpg", "detections": found}]}


@pytest.mark.parametrize(
    ("document", "boxes"),
    [
        ({"predictions": [{"filepath": "a.jpg", "detections": FOUND}]}, [BOX]),
        ({"predictions": [{"filepath": "a.jpg", "failures": ["DETECTOR"]}]}, None),
        (
            {
                "annotations": [
                    {"img_id": "a.jpg", "bbox": [[200, 100, 360, 220]], "confidence": [1]}
                ]
            },
            [BOX],
        ),
        (megadetector("md_v4.1.0.pb"), [BOX]),
        (megadetector("md_v5a.0.0.pt"), [BOX, BOX]),
        (coco({"bbox_relative": SHARES}, width=400, height=300), [BOX]),
        (coco({"category_id": 0}), []),
        (coco({}), None),
    ],
)
def test_each_tools_boxes(document, boxes):
    assert listed(document)(photo("a.jpg")) == boxes


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_in_the_stored_frame_turn_with_the_photo(orientation):
    stored = Image.new("L", (300, 400))
    stored.paste(255, (100, 40, 220, 200))
    exif = stored.getexif()
    exif[0x112] = orientation
    stored.save("a.png", exif=exif)
    upright = ImageOps.exif_transpose(Image.open("a.png")).getbbox()
    boxes = listed(coco({"bbox": [100, 40, 120, 160]}, width=300, height=400, file_name="a.png"))
    with pytest.warns(UserWarning, match="on their side"):
        assert boxes(Path("a.png")) == [tuple(np.add(upright, [-16, -12, 16, 12]))]


def test_a_camera_never_gets_the_boxes_of_another():
    one, two = photo("site/cam1/a.jpg"), photo("site/cam2/a.jpg")
    document = {"images": [{"file": "a.jpg", "detections": FOUND}]}
    beside = listed(document, "site/cam1/md.json", Path("site"))
    assert (beside(one), beside(two)) == ([BOX], None)
    elsewhere = listed(document, root=Path("site"))
    with pytest.raises(costa.InputError, match="could be"):
        list(map(elsewhere, (one, two)))


VALUES = st.sampled_from([None, -1, 0, 1e308, 10**400, float("nan"), "x", [], {}])


@given(st.lists(VALUES, min_size=3, max_size=5) | VALUES, VALUES)
def test_any_box_gives_pixels_inside_the_photo_or_a_clear_error(box, width):
    with suppress(costa.InputError):
        found = listed(coco({"bbox": box}, width=width, height=300))(photo("a.jpg"))
        assert all(0 <= x1 < x2 <= 400 and 0 <= y1 < y2 <= 300 for x1, y1, x2, y2 in found or ())


def test_deep_json_and_too_many_classes_are_refused_at_once():
    Path("deep.json").write_text("[" * 200_000)
    with pytest.raises(costa.InputError, match="not the JSON"):
        ListedBoxes(Path("deep.json"))
    with pytest.raises(costa.InputError, match="25,001 classes"):
        costa.Classifier([f"c{i}" for i in range(25_001)], encoder="no/such-model")


def packet_of(**lists):
    packet = Packet(b"")
    for name, values in lists.items():
        packet.update(name.replace("_", ":"), add=values)
    return packet.to_bytes()


def tag(item, label):
    return xmp.write_sidecars([costa.Label(str(item), label, 1, 0)])


def values(path, name):
    return Packet(Path(path).read_bytes()).values(name)


def test_a_new_sidecar_starts_from_the_photo():
    exif = Image.Exif()
    exif[0x4746] = 4
    own = packet_of(dc_subject=["Bern", "trip"], lr_hierarchicalSubject=["places|Bern"])
    jpeg = photo("a.jpg", xmp=own, exif=exif).read_bytes()
    iptc = b"\x1c\x02\x19\x00\x04dawn\x1c\x02\x78\x00\x06A fox."
    block = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + len(iptc).to_bytes(4) + iptc
    Path("a.jpg").write_bytes(
        jpeg[:2] + b"\xff\xed" + (len(block) + 2).to_bytes(2) + block + jpeg[2:]
    )
    tag("a.jpg", "fox")
    assert values("a.jpg.xmp", "dc:subject") == ["Bern", "trip", "dawn", "fox"]
    assert values("a.jpg.xmp", "digiKam:TagsList") == ["places/Bern", "trip", "dawn", "costa/fox"]
    assert values("a.jpg.xmp", "dc:description") == ["A fox."]
    assert values("a.jpg.xmp", "xmp:Rating") == ["4"]
    first = Path("a.jpg.xmp").read_bytes()
    tag("a.jpg", "fox")
    assert Path("a.jpg.xmp").read_bytes() == first


def test_the_users_own_tag_outlasts_ours_of_the_same_word():
    older = packet_of(
        dc_subject=["fox", "owl"],
        lr_hierarchicalSubject=["fox", "owl", "animals|fox"],
        costa_keywords=["fox", "owl"],
    )
    Path("a.jpg.xmp").write_bytes(older)
    for label in ("fox", "deer"):
        tag(photo("a.jpg"), label)
    assert values("a.jpg.xmp", "dc:subject") == ["fox", "deer"]
    assert values("a.jpg.xmp", "lr:hierarchicalSubject") == ["animals|fox", "costa|deer"]
    assert values("a.jpg.xmp", "costa:keywords") == []


def test_read_only_upper_case_long_and_half_written_sidecars():
    for name in ("card/a.jpg", "card/b.jpg"):
        photo(name)
    Path("card/a.jpg.xmp").write_bytes(packet_of(dc_subject=["mine"]))
    Path("card/a.jpg.xmp").chmod(0o444)
    for name in ("b.NEF", "b.XMP", ".b.jpg.xmp.0123abcd.tmp"):
        Path("card", name).touch()
    with pytest.warns(UserWarning, match="read-only"):
        assert tag("card/a.jpg", "fox") == 0
    tag("card/b.jpg", "fox")
    names = {path.name for path in Path("card").glob("*b*")}
    assert names == {"b.jpg", "b.jpg.xmp", "b.NEF", "b.XMP"}
    assert tag(photo("x" * 235 + ".jpg"), "fox") == 1
    with pytest.warns(UserWarning, match="not written"):
        assert tag(photo("x" * 250 + ".jpg"), "fox") == 0


def test_a_renamed_card_doubles_no_copy_and_the_users_link_stays():
    def arrange(card, *names, **options):
        labels = [costa.Label(f"{card}/{i}.jpg", name, 1, 0) for i, name in enumerate(names)]
        folders.arrange(labels, Path(options.pop("folder", "sorted")), **options)

    for i in range(2):
        photo(f"card/{i}.jpg", (8 + i, 8))
    arrange("card", "fox", "fox", copy=True)
    Path("card").rename("may")
    arrange("may", "fox", "owl", copy=True)
    assert sorted(map(str, Path("sorted").glob("*/*"))) == ["sorted/fox/0.jpg", "sorted/owl/1.jpg"]

    arrange("may", "fox", copy=False, folder="linked")
    Path("linked/fox/0.jpg").unlink()
    Path("linked/fox/0.jpg").symlink_to("../../may/1.jpg")
    arrange("may", "owl", copy=False, folder="linked")
    assert Path("linked/fox/0.jpg").samefile("may/1.jpg")
    with pytest.raises(costa.InputError, match="outside may"):
        arrange("may", "may", copy=False, folder=".", inputs=[Path("may")])


def test_an_idle_pipe_gets_its_answers_and_sorted_photos_are_not_sorted_again(
    classify, refused, monkeypatch
):
    run = ("-", "--examples", "examples", "--folders")
    assert "outside examples" in refused("costa", "classify", *run, "examples")
    folders.arrange([costa.Label("stream/red/0.png", "red", 1, 0)], Path("sorted"), copy=True)
    answered, add_rows, in_time = threading.Event(), LabelsFile.add_rows, []
    monkeypatch.setattr(LabelsFile, "add_rows", lambda *a: add_rows(*a) or answered.set())
    reading, writing = os.pipe()

    def feed():
        os.write(writing, b"stream/red/0.png\nsorted\n")
        in_time.append(answered.wait(30))
        os.close(writing)

    threading.Thread(target=feed).start()
    with os.fdopen(reading) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        classify(*run, "sorted")
    assert in_time == [True]
    assert [row["item"] for row in read()] == ["stream/red/0.png"]


def test_earlier_labels_outlast_an_edit_a_full_disk_and_a_wrong_output(
    command, refused, stored, monkeypatch
):
    run = ("costa", "classify", "known.npz", "--state", "s.npz")
    command(*run)
    edited = Path("labels.csv").read_text().replace("class 1", "class 2")
    Path("labels.csv").write_text(edited)
    assert "kept as labels.edited.csv" in command(*run).err
    assert Path("labels.edited.csv").read_text() == edited
    assert "edited" not in command(*run).err

    shutil.copy("s.npz", "other.npz")
    Path("config.json").write_text('{"model_type": "clip"}')
    Path("manifest.csv").write_text("path,label\na.jpg,fox\n")
    for flag in ("--out", "--json", "--report"):
        for name in ("other.npz", "config.json", "manifest.csv"):
            assert f"{name} is not" in refused(*run, flag, name)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = Path("labels.csv").read_text()
    monkeypatch.setattr("costa.classify.command.labels_file.write_labels", full)
    assert "No space" in refused(*run, "--top", 2)
    assert Path("labels.csv").read_text() == before


def test_pytorch_wildlife_counts_from_0_and_measures_the_stored_pixels():
    exif = Image.Exif()
    exif[0x0112] = 6
    path = photo("a.jpg", exif=exif)
    found = [{"category": category, **FOUND[0]} for category in "01"]
    timelapse = {"detection_categories": None, "images": [{"file": "a.jpg", "detections": found}]}
    both = {"bbox": [[200, 100, 360, 220]] * 2, "det_category": [0, 1], "det_confidence": [1, 1]}
    classified = {"det_categories": None, "annotations": [{"img_id": "a.jpg", **both}]}
    for document in (timelapse, classified):
        Path("boxes.json").write_text(json.dumps(document))
        with pytest.warns(UserWarning, match="on their side"):
            subjects = ListedBoxes(Path("boxes.json"))(path)
        assert [subject.category for subject in subjects] == ["animal", "person"]
        assert subjects[0].box == pytest.approx((300 - BOX[3], BOX[0], 300 - BOX[1], BOX[2]), abs=1)


def test_a_box_that_a_person_checked_is_kept_at_any_confidence():
    faint = {"conf": 0.01, "bbox": SHARES}
    document = {"images": [{"file": "a.jpg", "detections": [faint, {**faint, "verified": True}]}]}
    assert listed(document)(photo("a.jpg")) == [BOX]


def test_a_new_sidecar_takes_keywords_and_rating_and_no_date():
    own = (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description '
        'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/" '
        'xmp:Rating="4" xmp:CreateDate="2001-01-01">'
        "<dc:subject><rdf:Bag><rdf:li>trip</rdf:li></rdf:Bag></dc:subject>"
        "</rdf:Description></rdf:RDF></x:xmpmeta>"
    )
    xmp.tag(Path("a.jpg.xmp"), ["fox"], photo("a.jpg", xmp=own.encode()))
    written = Path("a.jpg.xmp").read_bytes()
    assert Packet(written).values("dc:subject") == ["trip", "fox"]
    assert b">4</xmp:Rating>" in written
    assert b"2001" not in written
