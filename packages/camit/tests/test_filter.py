import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageDraw
from servers import Server
from stages import Slow

import camit
from camit._shared.state import locked
from camit._shared.vision import detectors
from camit._shared.vision.images import read_image
from camit.dataset.pixels import blur_faces
from camit.filter import occlusion
from camit.filter.detect import DetectSettings, load_detector
from camit.filter.faces import FaceFinder
from camit.pipeline.opening import open_catalog
from camit.similarity import neighbours
from camit.stages import cluster

pytestmark = pytest.mark.slow

CAR, TRUCK, PERSON = 0, 1, 2
WITH_SLOW = os.pathsep.join(
    [str(Path(sys.modules[Slow.__module__].__file__).parent), os.environ.get("PYTHONPATH", "")]
)


@pytest.fixture
def street(monkeypatch):
    """Three photos, a broken one, and a network and segmenter whose findings are known."""
    found = {
        200: [
            [0, 0, 100, 100, 0.9, CAR],
            [1, 1, 100, 100, 0.8, TRUCK],
            [70, 0, 190, 120, 0.95, CAR],
            [150, 130, 170, 150, 0.9, CAR],
            [0, 0, 199, 150, 0.9, PERSON],
        ],
        201: [[0, 0, 100, 100, 0.5, TRUCK]],
        202: [],
    }
    calls = []

    class Network:
        def __init__(self, *_):
            self.names = {CAR: "car", TRUCK: "truck", PERSON: "person", 3: "bus"}

        def __call__(self, images):
            calls.append("detect")
            return [torch.tensor(found[image.width]).view(-1, 6) for image in images]

    def segment(image, boxes):
        """The second car is in front of the first."""
        calls.append("segment")
        masks = np.zeros((len(boxes), image.height, image.width), bool)
        for mask, (x1, y1, x2, y2) in zip(masks, np.array(boxes, int), strict=True):
            mask[y1:y2, x1 : 70 if x1 == 0 else x2] = True
        return masks

    monkeypatch.setattr(detectors, "Transformers", Network)
    monkeypatch.setattr(occlusion, "Segmenter", lambda *_: segment)
    Path("in/van/2015").mkdir(parents=True)
    for width in found:
        Image.effect_noise((width, 160), 60).convert("RGB").save(f"in/van/2015/{width}.png")
    Path("in/van/2015/broken.png").write_bytes(b"no image")
    camit.import_photos("ds", "in")
    return calls


def funnel(command):
    command("camit", "status", "ds", "--json", "s.json", "--report", "s.html")
    return {
        r["stage"]: (r["kept"], r["dropped"])
        for r in json.loads(Path("s.json").read_text())["results"]
    }


def test_the_funnel_and_a_new_threshold_with_no_new_inference(street, configure, command, sql):
    configure(stages=["occlusion", "detect"])
    assert "broken.png: not an image" in command("camit", "build", "ds").err
    assert sql("SELECT x1, label, reason, occlusion FROM boxes") == [
        (70, "van", None, 0),
        (0, "van", "low score", None),
        (None, "van", "nothing detected", None),
        (None, "van", "unreadable: not an image", None),
        (0, None, "hidden by another vehicle", 0.3),
        (150, None, "too small", 0),
    ]
    assert funnel(command) == {"import": (4, 0), "detect": (2, 4), "occlusion": (1, 1)}
    page = Path("s.html").read_text()
    assert all(
        text in page for text in ("Either side of occlusion.ratio", "broken.png", "dropped, 0.3")
    )
    street.clear()
    configure(
        stages=["occlusion", "detect"],
        detect={"score": 0.4, "min_side": 10},
        occlusion={"ratio": 0.31},
    )
    assert funnel(command) == {"import": (4, 0), "detect": (4, 2), "occlusion": (4, 0)}
    command("camit", "build", "ds")
    assert not street
    assert camit.import_photos("ds", "in").same == 4


def test_another_model_needs_redo_and_deletes_nothing(street, configure, command, refused, sql):
    command("camit", "detect", "ds")
    configure(detect={"labels": ["person"]})
    assert "--redo" in refused("camit", "detect", "ds")
    configure(detect={"labels": ["persn"]})
    assert "did you mean 'person'" in refused("camit", "detect", "ds", "--redo")
    assert sql("SELECT count(*) FROM boxes WHERE dropped IS NULL") == [2]
    configure(detect={"labels": ["person"]})
    command("camit", "detect", "ds", "--redo")
    assert sql("SELECT kind, label FROM boxes WHERE dropped IS NULL") == [("person", "van")]
    assert sql("SELECT count(*) FROM boxes") == [6]


def test_a_photo_that_is_mended_is_taken_up_again(street, command, sql):
    command("camit", "detect", "ds")
    shutil.copy("in/van/2015/200.png", "in/van/2015/broken.png")
    command("camit", "detect", "ds")
    assert sql("SELECT dropped, vehicles FROM photos WHERE id = 4") == [(None, 3)]


def test_predict_labels_each_vehicle(street, manifest, tiny_dino, command):
    camit.import_photos("drawn", manifest)
    command("camit", "fit", "drawn", "--encoder", tiny_dino)
    assert "in 2 photo(s)" in command("camit", "predict", "model.npz", "in", "--detect").err
    rows = [line.split(",")[8:12] for line in Path("labels.csv").read_text().splitlines()]
    assert rows == [["x1", "y1", "x2", "y2"], ["70", "0", "190", "120"], ["0", "0", "100", "100"]]


def test_predict_detects_what_the_data_set_did(
    street, manifest, tiny_dino, command, refused, configure
):
    camit.import_photos("drawn", manifest)
    configure("drawn", object="person", encoder=str(tiny_dino))
    command("camit", "fit", "drawn")
    assert [
        crop.corners for crop in camit.Model.load("model.npz").find_objects("in/van/2015/200.png")
    ] == [(0, 0, 199, 150)]
    assert "No person of 64" in refused(
        "camit", "predict", "model.npz", "in/van/2015/201.png", "--detect"
    )


def test_copies_are_dropped_and_other_cars_are_not(manifest, tiny_dino, configure, command, sql):
    camit.import_photos("ds", manifest)
    configure(dedupe={"model": str(tiny_dino)})
    command("camit", "dedupe", "ds")
    Path("more/2016").mkdir(parents=True)
    first = read_image(sql("SELECT path FROM photos ORDER BY id")[0])
    for i in range(12):  # more than a search returns
        first.save(f"more/2016/{i}.bmp")
    first.resize((96, 96), Image.Resampling.LANCZOS).save("more/2016/large.jpg", quality=90)
    camit.import_photos("ds", "more")
    command("camit", "dedupe", "ds")
    assert sql("SELECT twin FROM photos") == [None] * 108 + [1] * 13
    configure(dedupe={"model": str(tiny_dino), "difference": 0})
    assert funnel(command)["dedupe"] == (109, 12)


def test_the_index_finds_what_the_exact_search_finds(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 30)).astype(np.float16)
    x[2000:] = x[:1000] + rng.normal(0, 0.1, (1000, 30))
    planted = {(i + 2000, i) for i in range(1000)}
    assert planted <= set(map(tuple, neighbours.near_pairs(x).tolist()))
    monkeypatch.setattr(neighbours, "_EXACT", 0)
    assert len(planted & set(map(tuple, neighbours.near_pairs(x).tolist()))) >= 990


@pytest.mark.parametrize("scale", [0.25, 1, 3])
def test_a_real_face_is_not_found_once_blurred(scale):
    portrait = read_image(get_sample_data("grace_hopper.jpg", asfileobj=False))
    portrait = portrait.resize((int(portrait.width * scale), int(portrait.height * scale)))
    finder = FaceFinder()
    x1, y1, x2, y2, score = finder(portrait)[0]
    assert score > 0.7
    assert (x1 < 230 * scale < 300 * scale < x2, y1 < 180 * scale < 290 * scale < y2) == (
        True,
        True,
    )
    blurred = blur_faces(portrait, [(x1, y1, x2, y2)])
    assert all(face[4] < 0.3 for face in finder(blurred))
    assert blurred.getpixel((5, portrait.height - 5)) == portrait.getpixel((5, portrait.height - 5))


def test_a_blurred_face_at_the_edge_keeps_no_detail():
    noise = Image.effect_noise((100, 100), 80).convert("RGB")
    inside = np.asarray(blur_faces(noise, [(-10, -10, 40, 40), (500, 0, 600, 9)]), float)[:40, :40]
    assert np.abs(np.diff(inside, axis=0)).max() <= 2


def test_containment_is_equation_1():
    mask = Image.new("1", (50, 40))
    ImageDraw.Draw(mask).rectangle((20, 0, 49, 9), 1)
    assert occlusion.containment((10, 0, 30, 20), np.array(mask)) == 100 / 400


def test_two_runs_cannot_share_a_data_set(dataset, refused):
    with locked(dataset.resolve() / "catalog.sqlite"):
        assert "Another run" in refused("camit", "faces", dataset)


@pytest.fixture
def outside(monkeypatch):
    """A proxy that takes, and counts, any request meant for another host."""
    with Server(lambda _: (404, b"")) as proxy:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, proxy.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
        yield proxy


def done():
    return (
        [line.split() for line in Path("done.log").read_text().splitlines()]
        if Path("done.log").exists()
        else []
    )


def test_after_a_kill_at_most_one_batch_is_repeated(dataset, until, sql):
    environment = {
        **os.environ,
        "PYTHONPATH": WITH_SLOW,
    }
    run = [sys.executable, "-m", "stages", dataset]
    with subprocess.Popen(run, env=environment) as process:
        until(lambda: len(done()) > 30)
        process.kill()
    assert 0 < sql("SELECT count(faces) FROM photos")[0] < 108
    subprocess.run(run, env=environment, check=True)
    assert sql("SELECT count(faces) FROM photos") == [108]
    assert len(done()) <= 108 + Slow.batch_size


def test_ray_gives_the_same_catalogue_though_a_worker_is_killed(
    dataset, tiny_dino, configure, monkeypatch, sql, refused, outside
):
    Path(sql("SELECT path FROM photos")[5]).write_bytes(b"")
    configure(dedupe={"model": str(tiny_dino)})
    shutil.copytree(dataset, "here")
    monkeypatch.setenv("PYTHONPATH", WITH_SLOW)
    monkeypatch.setenv("RAY_worker_niceness", "0")  # or other tests starve its workers
    monkeypatch.setenv("LOG", str(Path("done.log").resolve()))
    killed = []

    def kill_one(*_):
        if not killed and len(workers := {pid for pid, _ in done()}) >= 2:
            os.kill(int(min(workers)), signal.SIGKILL)
            killed.append(True)

    monkeypatch.setattr(Slow, "check", kill_one)
    ray = cluster.connect("local")
    try:
        assert {node["NodeManagerAddress"] for node in ray.nodes()} == {"127.0.0.1"}
        for folder, address in (("ds", "local"), ("here", None)):
            with (
                pytest.warns(UserWarning, match="not an image"),
                open_catalog(Path(folder), write=True) as catalog,
            ):
                Slow(catalog.settings).run(catalog, ray=address)
            assert killed
            camit.build(folder, stages=["dedupe"], ray=address)
        configure(detect={"model": "no-model"})
        assert "'no-model' is not a folder" in refused("camit", "detect", "ds", "--ray", "local")
    finally:
        ray.shutdown()
    assert not outside.hits
    assert "no Ray cluster" in refused("camit", "detect", dataset, "--ray", "nonsense")
    for table in ("photos", "boxes", "signatures", "pairs"):
        assert sql(f"SELECT * FROM {table}") == sql(f"SELECT * FROM {table}", "here")


def test_yolo_runs_through_ultralytics_and_never_runs_a_file_s_code(outside):
    """In a process of its own, since Ultralytics patches torch and Pillow as it loads."""
    script = """
import pathlib, pytest, torch, camit
from PIL import Image
from camit._shared.vision.detectors import Yolo
from camit.filter.detect import DetectSettings, load_detector
with pytest.raises(camit.InputError, match="Cannot load"):
    Yolo(str(pathlib.Path("absent.pt").resolve()), 0.25, "cpu")
from ultralytics import settings
from ultralytics.nn.tasks import DetectionModel

assert not settings["sync"]
model = DetectionModel("yolo11n.yaml", nc=2, verbose=False)
model.names = {0: "person", 1: "car"}
for branch in model.model[-1].cv3:
    branch[-1].bias.data[1] = 3
torch.save({"model": model, "train_args": {}}, "tiny.pt")
detector = load_detector(DetectSettings(model="tiny.pt", labels=["car"]), "cpu")
(found,) = detector([Image.new("RGB", (90, 60))])
assert found and all(d.kind == "car" and d.score > 0.9 and d.x2 <= 90 and d.y2 <= 60 for d in found)
class Code:
    def __reduce__(self):
        return open, ("ran", "w")
torch.save({"model": Code()}, "code.pt")
with pytest.raises(camit.InputError):
    Yolo("code.pt", 0.25, "cpu")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert not Path("ran").exists()


@pytest.mark.hub
@pytest.mark.data
def test_real_weights_find_and_mask_a_street_s_cars(hub, data):
    image = read_image(data / "street/images/000008.jpeg")
    rows = [line.split() for line in (data / "street/labels/000008.txt").read_text().splitlines()]
    truth = torch.tensor([list(map(float, row[4:8])) for row in rows if row[0] == "Car"])
    (found,) = load_detector(DetectSettings(model=hub("facebook/detr-resnet-50")), "cpu")([image])
    from torchvision.ops import box_iou

    assert (
        box_iou(truth, torch.tensor([d[:4] for d in found if d.score > 0.6])).amax(1) > 0.5
    ).sum() >= 5
    masks = occlusion.Segmenter(hub("facebook/sam2.1-hiera-tiny"), "cpu")(image, truth[:2].tolist())
    assert [
        occlusion.containment(box, mask) > 0.5 for box in truth[:2].tolist() for mask in masks
    ] == [True, False, False, True]


def test_after_a_move_the_copies_that_exist_are_kept(manifest, tiny_dino, configure, command, sql):
    configure(dedupe={"model": str(tiny_dino)}, exclude=["Synthetic VAN", "bus"])
    assert "excludes 'bus'" in command("camit", "import", "ds", manifest).err
    command("camit", "dedupe", "ds")
    Path("cars").rename("moved")
    listed = Path("moved/manifest.csv")
    listed.write_text(
        listed.read_text().replace("0.png,synthetic mini", "0.png,mini")
        + "photos/synthetic mini/2013/0.png,mini,2014\n"
    )
    assert "listed twice" in command("camit", "import", "ds", listed).err
    assert "4 dropped photo(s) have another label" in command("camit", "dedupe", "ds").err
    assert sql("SELECT min(id), count(*) FROM boxes WHERE dropped IS NULL") == [(109, 108 - 24)]


def test_the_content_bar_follows_the_data_set_s_own_scores(dataset, sql, configure):
    sql("INSERT INTO stages (name, settings) VALUES ('content', '{\"keep\": []}')")
    sql("UPDATE boxes SET content_kind = 'odd', content = iif(id <= 3, 0.6, 0.08 + id % 9 / 100.0)")
    for bar, dropped in ((0.8, 0), ("auto", 3)):
        configure(content={"probability": bar})
        assert sum(row["reason"] == "odd" for row in camit.read_rows("ds", dropped=True)) == dropped
