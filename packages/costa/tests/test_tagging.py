"""Boxes and corrections end up as keywords in a photo's sidecar."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from labels_file import correct, label_of, read
from lxml import etree
from PIL import Image
from tiny_models import draw

from costa.classify.detection import detected
from costa.classify.export import xmp
from costa.classify.export.xmp_packet import NAMESPACES

RUN = ("stream", "--examples", "examples", "--state", "s.npz")


@pytest.fixture
def scenes(classify):
    """A red and a blue disc in a grey scene at two sites, and a scene with nothing."""
    rng = np.random.default_rng(0)
    for site, names in (("a", ["red", "blue"]), ("b", ["stripes", "green"]), ("c", [])):
        scene = Image.new("RGB", (320, 160), (120, 120, 120))
        for name, left in zip(names, (0, 200), strict=False):
            scene.paste(draw(name, rng).resize((40, 40)), (left, 80))
        Path("card", site).mkdir(parents=True)
        scene.save(f"card/{site}/IMG.png")
    return {"a": [(4, 84), (204, 84)], "b": [(4, 84), (204, 84)], "c": []}


@pytest.mark.parametrize("form", ["megadetector", "coco", "detect"])
def test_each_box_is_labelled_and_a_photo_may_have_none(classify, scenes, form, monkeypatch):
    options = ["--boxes", "boxes.json"]
    if form == "megadetector":
        faint = [{"category": "1", "conf": 0.05, "bbox": [0, 0, 0.5, 0.5]}]
        images = [
            {
                "file": f"{site}\\IMG.png",
                "detections": faint
                + [{"conf": 0.9, "bbox": [x / 320, y / 160, 0.1, 0.2]} for x, y in at],
            }
            for site, at in scenes.items()
        ]
        Path("boxes.json").write_text(json.dumps({"images": images}), "utf-8-sig")
    elif form == "coco":  # measured in copies of half the size, on another machine
        images = [
            {"id": s, "file_name": f"D:/x/{s}/IMG.png", "width": 160, "height": 80} for s in scenes
        ]
        found = [
            {"image_id": s, "bbox": [x / 2, y / 2, "16", 16]} for s in scenes for x, y in scenes[s]
        ]
        Path("boxes.json").write_text(json.dumps({"images": images, "annotations": found}))
    else:
        options = ["--detect"]

        def detector(images):
            is_empty = len(images[0].getcolors(10**6)) == 1
            return [
                [] if is_empty else [Detection(x, 84, x + 32, 116, "bird", 0.9) for x in (4, 204)]
            ]

        from costa._shared.vision.detectors import Detection

        monkeypatch.setattr(detected.DetectedBoxes, "_detector", staticmethod(detector))
        monkeypatch.setattr(detected.DetectedBoxes, "_weights", "made up")
    run = ["card", "--examples", "examples", "--state", "s.npz", *options]
    classify(*run, "--xmp", "--folders", "sorted")
    assert [row["label"] for row in read("labels.boxes.csv")] == ["red", "blue", "unknown", "green"]
    # DETR misses many animals, so a photo in which it finds nothing is judged whole.
    whole = label_of("card/c/IMG.png")
    count, label, folder = ("", whole, whole) if form == "detect" else ("0", "unknown", "_empty")
    assert [row["boxes"] for row in read()] == ["2", "2", count]
    assert [(r["label"], r["box"]) for r in read()[1:]] == [
        ("green", "201 81 239 119"),
        (label, ""),
    ]
    assert sorted(keywords("card/a/IMG.png.xmp")) == ["blue", "red"]
    assert Path(read()[2]["destination"]).parent == Path("sorted", folder)
    Path("fix.csv").write_text(
        Path("labels.csv").read_text().replace("b/IMG.png,green", "b/IMG.png,moss")
    )
    classify(*run, "--corrections", "fix.csv")
    assert [row["label"] for row in read("labels.boxes.csv")] == ["red", "blue", "unknown", "moss"]
    correct(classify, run, "card/a/IMG.png", "yellow")  # of the whole photo
    assert label_of("card/a/IMG.png") == "yellow"


def keywords(path, name="dc:subject"):
    return etree.parse(path).xpath(f"//{name}//rdf:li/text()", namespaces=NAMESPACES)


DARKTABLE = """<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"
 xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:lr="http://ns.adobe.com/lightroom/1.0/">
<dc:subject><rdf:Bag><rdf:li>Zürich</rdf:li><rdf:li>blue</rdf:li></rdf:Bag></dc:subject>
<lr:hierarchicalSubject><rdf:Bag><rdf:li>places|Zürich</rdf:li></rdf:Bag></lr:hierarchicalSubject>
</rdf:Description></rdf:RDF></x:xmpmeta>"""


def test_sidecars_keep_what_they_hold_and_follow_a_correction(classify):
    photo, sidecar = "stream/red/0.png", "stream/red/0.png.xmp"
    Path(sidecar).write_text(DARKTABLE, "utf-8")
    Path("stream/red/1.png.xmp").write_text("<broken")
    Path("stream/red/2.NEF").touch()
    before = Path(photo).read_bytes()
    assert "1.png.xmp is left as it is" in classify(*RUN, "--xmp").err
    assert keywords(sidecar) == ["Zürich", "blue", "red"]
    assert keywords(sidecar, "lr:hierarchicalSubject") == ["places|Zürich", "costa|red"]
    assert keywords("stream/red/2.xmp") == keywords("stream/red/2.png.xmp") == ["red"]
    for label, expected in (("blue", []), ("<b> & c", ["<b> & c"])):
        correct(classify, (*RUN, "--xmp"), photo, label)
        assert keywords(sidecar) == ["Zürich", "blue", *expected]
    assert 'xmp:Rating="4"' in Path(sidecar).read_text("utf-8")
    assert (Path(photo).read_bytes(), Path("stream/red/1.png.xmp").read_text()) == (
        before,
        "<broken",
    )


@pytest.mark.skipif(not shutil.which("exiv2"), reason="exiv2 is not installed")
def test_the_library_of_digikam_and_darktable_reads_a_sidecar():
    xmp.tag(Path("a.jpg.xmp"), ["Füchsin", "AC/DC"])
    command = ["exiv2", "-K", "Xmp.dc.subject", "-Pv", "a.jpg.xmp"]
    assert subprocess.check_output(command, encoding="utf-8").strip() == "Füchsin, AC/DC"
