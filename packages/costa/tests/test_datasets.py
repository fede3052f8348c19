import hashlib
import io
import json
import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from tiny_models import draw

import costa
from costa.benchmark import download
from costa.benchmark.datasets import KNOWN, POOLS
from costa.benchmark.download import Archive, install

ROOT = Path("data")


def write(folder, files):
    for name, text in files.items():
        (path := ROOT / folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            draw("red", np.random.default_rng(len(str(path)) + ord(name[-5]))).save(path, "JPEG")
        else:
            path.write_text(text)


@pytest.fixture
def official():
    """Two photos of each set, in its official layout."""
    write(
        "CUB_200_2011",
        {
            "classes.txt": "1 001.Black_footed_Albatross\n2 002.Sooty_Albatross\n",
            "images.txt": "1 b/1.jpg\n2 a/2.jpg\n",
            "image_class_labels.txt": "2 1\n1 2\n",
            "images/b/1.jpg": None,
            "images/a/2.jpg": None,
        },
    )
    write("stanford_cars", {"cars_test/1.jpg": None, "cars_test/2.jpg": None, "devkit/x": ""})
    rows = np.array([[(2, "1.jpg"), (1, "2.jpg")]], [("class", "O"), ("fname", "O")])
    savemat(ROOT / "stanford_cars/cars_test_annos_withlabels.mat", {"annotations": rows})
    names = np.array([["AM General Hummer SUV 2000", "Acura RL Sedan 2012"]], object)
    savemat(ROOT / "stanford_cars/devkit/cars_meta.mat", {"class_names": names})
    split = {"cheesecake": ["cheesecake/1"], "cheese_plate": ["cheese_plate/2"]}
    write(
        "food-101",
        {
            "meta/test.json": json.dumps(split),
            **{f"images/{v[0]}.jpg": None for v in split.values()},
        },
    )
    write(
        "oxford-iiit-pet",
        {
            "annotations/trainval.txt": "american_bulldog_10 2 2 1\n",
            "annotations/test.txt": "Abyssinian_1 1 1 1\n",
            "images/american_bulldog_10.jpg": None,
            "images/Abyssinian_1.jpg": None,
        },
    )
    for name in ("imagenet", "imagenet-k", "imagenet-a", "imagenet-r"):
        write(KNOWN[name].folders[0], {"n04008634/1.JPEG": None, "n03773504/2.JPEG": None})
    write(KNOWN["imagenet-v2"].folders[0], {"10/1.jpeg": None, "2/2.jpeg": None})
    for pool in POOLS.values():
        write(pool.folders[0], {"images/1.jpg": None})


@pytest.mark.usefixtures("official")
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cub", {"1": "Sooty Albatross", "2": "Black footed Albatross"}),
        ("cars", {"1": "Acura RL Sedan 2012", "2": "AM General Hummer SUV 2000"}),
        ("food", {"1": "cheesecake", "2": "cheese plate"}),
        ("pet", {"american_bulldog_10": "American Bulldog", "Abyssinian_1": "Abyssinian"}),
        ("imagenet-r", {"1": "projectile", "2": "missile"}),
        ("imagenet-v2", {"1": "brambling", "2": "great white shark"}),
    ],
)
def test_each_photo_gets_its_own_class_and_a_wrong_size_a_warning(name, expected):
    with pytest.warns(UserWarning, match="has 2 images"):
        paths, labels, names = KNOWN[name].read(name, ROOT)
    assert {path.stem: names[label] for path, label in zip(paths, labels, strict=True)} == expected


@pytest.mark.slow
@pytest.mark.usefixtures("official")
def test_the_whole_grid_runs_with_the_papers_settings(command, tiny_clip):
    printed = command(
        "costa",
        "run",
        "--id",
        "all",
        "--ood",
        "all",
        "--encoder",
        tiny_clip,
        "--method",
        "zero-shot",
        "--method",
        "costa",
        "--format",
        "latex",
        "--json",
        "out.json",
    )
    document = json.loads(Path("out.json").read_text())
    assert len(document["results"]) == 72
    pet = next(
        r["settings"] for r in document["results"] if (r["id"], r["method"]) == ("pet", "costa")
    )
    assert (pet["views"], pet["alpha"], pet["beta"]) == (32, 2, 7)
    assert document["config"]["templates"]["cub"] == ["a photo of a {}, a type of bird."]
    assert printed.out.count("\\begin{tabular}") == 6  # four unknown sets, their mean, the tests
    assert "36 pairs of sets" in printed.out


@pytest.mark.usefixtures("official")
def test_costa_data_tells_what_is_there(command, refused):
    shutil.rmtree(ROOT / "stanford_cars")
    command("costa", "data", "cub", "cars", "--json", "out.json")
    cub, cars = (r["status"] for r in json.loads(Path("out.json").read_text())["results"])
    assert (cub, cars[:8]) == ("has 2 images", "get from")
    (ROOT / "CUB_200_2011/classes.txt").unlink()
    assert "official layout" in refused("costa", "data", "cub")


def tar(name):
    buffer, content = io.BytesIO(), np.random.default_rng(0).bytes(50_000)
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        info = tarfile.TarInfo(name)
        info.size = len(content)
        archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def serve(monkeypatch):
    """A loopback server that honours ranges, and cuts its first reply short."""
    monkeypatch.setattr(download, "WAIT_SECONDS", 0)
    served, starts = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            starts.append(start := int(self.headers.get("Range", "bytes=0-")[6:-1]))
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", len(served[0]) - start)
            self.end_headers()
            self.wfile.write(served[0][start : 20_000 if len(starts) == 1 else None])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def offer(body):
            served.append(body)
            url = f"http://127.0.0.1:{server.server_port}/set.tgz"
            return Archive(url, hashlib.md5(body).hexdigest()), starts

        yield offer
        server.shutdown()


def test_a_cut_download_resumes(serve):
    archive, starts = serve(tar("set/a.jpg"))
    install([archive], ROOT, "set")
    assert starts == [0, 20_000]
    assert (ROOT / "set/a.jpg").stat().st_size == 50_000


def test_a_wrong_checksum_installs_nothing(serve):
    with pytest.raises(costa.InputError, match="checksum"):
        install([serve(tar("set/a.jpg"))[0]._replace(checksum="0" * 64)], ROOT, "set")
    assert not (ROOT / "set").exists()


def test_an_archive_cannot_write_outside_its_folder(serve):
    with pytest.raises(costa.InputError, match="Refused"):
        install([serve(tar("../../../outside.jpg"))[0]], ROOT, "set")
    assert not list(Path().rglob("outside.jpg"))
