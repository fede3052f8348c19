"""Sources as other tools write them, copies that come in crowds, and exports in real tools."""

import json
import sqlite3
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, ImageDraw
from pyarrow import parquet

import camit
from camit.filter.detect import store_detections
from camit.pipeline.opening import open_catalog
from camit.similarity import neighbours


def photo(path, size=(100, 60)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.linear_gradient("L").resize(size).convert("RGB").save(path)


def found(*keys, folder="ds"):
    return [tuple(row[key] for key in keys) for row in camit.read_rows(folder, dropped=True)]


def scene(seed, size=256):
    colours = np.random.default_rng(seed).integers(60, 200, (6, 6, 3), np.uint8)
    return Image.fromarray(colours).resize((size, size), Image.Resampling.BICUBIC)


@pytest.mark.parametrize(
    ("labels", "meant"),
    [
        (["NA", "EU", "-"], ["NA", "EU", None]),
        (["911", "911.0", "007"], ["911", "911", "007"]),
        (["van", "bus", "NA"], ["van", "bus", None]),
    ],
)
def test_labels_keep_their_meaning(labels, meant):
    for i in range(3):
        photo(f"{i}.jpg")
    rows = "".join(f"{i}.jpg,2015,{label}\n" for i, label in enumerate(labels))
    Path("m.csv").write_text("path,year,label\n" + rows)
    camit.import_photos("ds", "m.csv")
    assert found("label") == [(label,) for label in meant]


def test_a_manifest_with_other_names_accents_and_encoding(command, refused):
    photo(unicodedata.normalize("NFD", "in/ゴルフ.jpg"))
    header = "filename,year,class,split,xmin,ymin,xmax,ymax\n"
    Path("in/m.csv").write_text(header + "ゴルフ.jpg,2015,車,valid,1,2,30,40\n", "shift_jis")
    command("camit", "import", "ds", "in/m.csv", "--encoding", "shift_jis")
    assert found("label", "split", "corners") == [("車", "test", (1, 2, 30, 40))]
    Path("m.csv").write_text(header)
    assert "a header and no rows" in refused("camit", "import", "ds", "m.csv")


def test_coco_as_others_write_it(refused):
    for name in "abc":
        photo(f"in/pictures/{name}.jpg")
    written = ["pictures\\a.jpg", "C:\\Users\\x\\pictures\\b.jpg", "/elsewhere/pictures/c.jpg"]
    boxes = [["10", "20", "30", "25"], [0, 0, 5, 5], [1, 1, 5, 5], [1, 1, 5, 0]]
    document = {
        "type": "instances",
        "images": [{"id": i, "file_name": name} for i, name in enumerate(written)],
        "categories": [{"id": 1, "name": "citroen_ds"}],
        "annotations": [
            {"image_id": i % 3, "category_id": 1, "bbox": box} for i, box in enumerate(boxes)
        ],
    }
    Path("in/a.json").write_text(json.dumps(document))
    assert "--year" in refused("camit", "import", "ds", "in/a.json")
    with pytest.warns(UserWarning, match="no area"):
        assert camit.import_photos("ds", "in/a.json", year=2015).added == 3
    assert found("label", "year", "corners")[0] == ("citroen_ds", 2015, (10, 20, 40, 45))


@pytest.mark.parametrize("layout", ["{kind}/val", "valid/{kind}"])
def test_yolo_folders(layout):
    photo(f"in/{layout.format(kind='images')}/a.jpg")
    labels = Path("in", layout.format(kind="labels"), "a.txt")
    labels.parent.mkdir(parents=True)
    labels.write_text("1 0.5 0.5 0.2 0.5\r\n0 0.1 0.1 0.3 0.1 0.2 0.5\r\n")
    Path("in/data.yaml").write_text("names: [no, 007]")
    camit.import_photos("ds", "in", year=2020)
    assert found("label", "split", "corners") == [
        ("007", "test", (40, 15, 60, 45)),
        ("no", "test", (10, 6, 30, 30)),
    ]


def test_published_parquet_has_its_split_in_its_name_and_json_beside_it():
    Path("in").mkdir()
    for name, time in (("pretrain", "2005-2007"), ("test", "2015"), ("train", "2015")):
        row = {"url": f"http://127.0.0.1:9/{name}.jpg", "time": time, "class": "audi_a4"}
        parquet.write_table(pa.Table.from_pylist([row]), f"in/{name}_annotations.parquet")
    Path("in/train_annotations.json").write_text('{"1": {"time": "2015", "boxes": []}}')
    camit.import_photos("ds", "in")
    assert found("year", "split") == [(2007, None), (2015, "test"), (2015, "train")]


def test_crowds_of_near_copies_stay_on_one_side():
    rng = np.random.default_rng(0)
    Path("in/a/2015").mkdir(parents=True)
    for seed in range(20):
        for i in range(10):  # two bursts of five, a little apart
            pixels = np.asarray(scene(seed, 32)) + 6 * (i // 5) + rng.normal(0, 1, (32, 32, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(f"in/a/2015/{seed}-{i}.png")
    camit.import_photos("ds", "in")
    camit.split("ds", test_per_cell=100)
    sides = {(Path(path).name.split("-")[0], split) for path, split in found("path", "split")}
    assert (len(sides), sum(split == "test" for _, split in sides)) == (20, 10)


def test_dedupe_keeps_other_cars_at_one_camera_and_a_copy_s_credit(configure, tiny_dino):
    for name, colour in (("red", (200, 60, 60)), ("blue", (120, 60, 160))):
        image = scene(0)
        ImageDraw.Draw(image).rectangle((120, 120, 135, 131), colour)
        image.save(f"{name}.png")
    Image.open("red.png").resize((128, 128)).save("copy.jpg", quality=80)
    Path("m.csv").write_text(
        "path,year,owner\nred.png,2015,Ada\nblue.png,2015,\ncopy.jpg,2015,Bo\n"
    )
    camit.import_photos("ds", "m.csv")
    configure(dedupe={"model": str(tiny_dino)})
    camit.build("ds", stages=["dedupe"])
    assert found("dropped") == [(None,), (None,), ("dedupe",)]
    camit.export("ds", "out", format="folders", keep_faces=True)
    assert "Ada; Bo" in Path("out/manifest.csv").read_text()


def test_a_content_score_goes_with_the_box_that_it_was_for(dataset, sql):
    sql("UPDATE boxes SET content = 0.5, content_kind = 'a toy'")
    sql("INSERT INTO replies VALUES (1, 'content', 'm', '', '{}', 0)")
    box = {"x1": 0, "y1": 0, "x2": 9, "y2": 9, "kind": "car", "score": 0.9}
    with open_catalog("ds") as catalog:
        store_detections(catalog, 1, (32, 32), [box])
    assert sql("SELECT content FROM boxes WHERE id < 3") == [None, 0.5]
    assert sql("SELECT role FROM replies") == ["content of an earlier box"]


def test_an_old_sqlite_is_named(dataset, monkeypatch, refused):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    assert "SQLite 3.35" in refused("camit", "status", "ds")


def test_faiss_gives_the_same_from_a_process_of_its_own(monkeypatch):
    x = np.random.default_rng(0).normal(size=(2000, 8)).astype(np.float16)
    monkeypatch.setattr(neighbours, "_EXACT", 0)
    here = neighbours.near_pairs(x)
    monkeypatch.setattr(neighbours, "_FAISS_APART", True)
    np.testing.assert_array_equal(neighbours.near_pairs(x), here)


def test_imagefolder_takes_the_classes_as_labels(dataset):
    import datasets

    camit.export("ds", "out", format="folders", keep_faces=True)
    loaded = datasets.load_dataset("imagefolder", data_dir="out", cache_dir="cache")
    assert loaded.num_rows == {"train": 72, "test": 36}
    assert loaded["test"].features["label"].names == sorted({label for (label,) in found("label")})


@pytest.mark.slow
def test_ultralytics_converts_the_coco_export_and_reads_the_yolo_one(dataset):
    for form in ("coco", "yolo"):
        camit.export("ds", form, format=form, keep_faces=True)
    script = """
import os, pathlib
os.environ.update(YOLO_CONFIG_DIR=os.getcwd(), YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
from ultralytics.data import YOLODataset, utils
from ultralytics.data.converter import convert_coco
convert_coco("coco/annotations", "converted", cls91to80=False)
utils.check_font = lambda *_: None  # which would download one
data = utils.check_det_dataset(str(pathlib.Path("yolo/data.yaml").resolve()), autodownload=False)
labels = YOLODataset(data["val"], data=data, augment=False).labels
assert (data["nc"], sum(len(one["cls"]) for one in labels)) == (5, 36)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    converted, ours = (
        {str(p.relative_to(folder)): np.loadtxt(p).tolist() for p in Path(folder).glob("*/*.txt")}
        for folder in ("converted/labels", "yolo/labels")
    )
    assert (len(ours), converted) == (108, ours)


B = (40, 30, 90, 50)


@pytest.mark.parametrize(
    ("table", "columns", "year", "box"),
    [
        ("path,label,year,seen\na.jpg,van,2001,2015-03-02", {"date": "seen"}, 2015, None),
        ("path,label,date\na.jpg,van,21/05/19 10:00:00", {}, 2019, None),
        ("image,species,class,x,y,width,height\na.jpg,van,aves,40,30,50,20", {}, 2020, B),
        ("label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
         "van,40,30,50,20,a.jpg,100,60", {}, 2020, B),
        ("relative_path,label,bbox_left,bbox_top,bbox_right,bbox_bottom\na.jpg,van,40,30,90,50",
         {"path": "relative_path"}, 2020, B),
        ('path,label,xywh,own\na.jpg,van,"[1,1,2,2]","[40,30,90,50]"', {"xyxy": "own"}, 2020, B),
    ],
)  # fmt: skip
def test_columns_under_other_names_and_the_user_s_word_on_them(table, columns, year, box, sql):
    photo("a.jpg")
    Path("t.csv").write_text(table)
    camit.import_photos("ds", "t.csv", columns=columns, year=2020)
    rows = sql("SELECT year, given, x1, y1, x2, y2 FROM boxes JOIN photos ON photo = photos.id")
    assert rows == [(year, "van", *(box or [None] * 4))]


def test_the_photo_s_address_wins_over_its_page_s(sql):
    Path("t.csv").write_text("url,image_url,observed_on\nhttp://a.test/1,http://a.test/1.jpg,2016")
    camit.import_photos("ds", "t.csv")
    assert sql("SELECT url, year FROM photos") == [("http://a.test/1.jpg", 2016)]


def test_boxes_and_files_that_are_not_read_are_named(refused):
    photo("in/JPEGImages/a.jpg")
    Path("t.csv").write_text("path,label,x_center,y_center\nin/JPEGImages/a.jpg,van,1,2")
    with pytest.warns(UserWarning, match="x_center, y_center may hold boxes"):
        camit.import_photos("other", "t.csv", year=2019)
    Path("in/notes.csv").write_text("photo,kind")
    with pytest.warns(UserWarning, match=r"notes\.csv"):
        camit.import_photos("ds", "in", year=2019)
    assert found("label") == [(None,)]
    Path("in/a.xml").write_text("<annotation><object><name>van</name></object></annotation>")
    assert "VOC" in refused("camit", "import", "ds", "in", "--year", 2019)
    Path("in/a.xml").rename("in/a.json").write_text('{"shapes": []}')
    assert "LabelMe" in refused("camit", "import", "ds", "in", "--year", 2019)
    assert "--column path=" in refused("camit", "import", "ds", write("u.csv", "name,label\na,b"))


def write(path, text):
    Path(path).write_text(text)
    return path


@pytest.mark.parametrize("listed", [False, True])
def test_a_layout_by_split_keeps_its_labels_and_its_split(listed):
    for side in ("train", "val"):
        photo(f"in/{side}/a.jpg" if listed else f"in/{side}/van/a.jpg")
        if listed:
            write(f"in/{side}/metadata.csv", "file_name,label\na.jpg,van")
    camit.import_photos("ds", "in", year=2019)
    assert found("label", "split") == [("van", "train"), ("van", "test")]


def test_a_sidecar_s_date_wins_over_the_camera_s():
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = "2012:01:01 00:00:00"
    Path("in").mkdir()
    scene(0).save("in/a.jpg", exif=exif)
    write("in/a.jpg.xmp", "<exif:DateTimeOriginal>2021-06-10T09:00:00</exif:DateTimeOriginal>")
    camit.import_photos("ds", "in")
    assert found("year") == [(2021,)]


def test_an_outline_along_the_border_is_no_keypoints(sql):
    photo("in/images/a.jpg")
    Path("in/labels").mkdir()
    write("in/labels/a.txt", "0 0.2 0.5 0.4 0 0.8 0 1 0.5 0.6 1")
    write("in/data.yaml", "names: [van]")
    camit.import_photos("ds", "in", year=2019)
    assert sql("SELECT x1, y1, x2, y2 FROM boxes") == [(20, 0, 100, 60)]
