"""camit with a million rows, and downloads beside img2dataset. Run it alone.

Name ``million``, ``search`` or ``download`` to run one. img2dataset gets an environment of its
own, through ``$UV`` or uv on the path.
"""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from multiprocessing import Process
from pathlib import Path

import numpy as np
from aiohttp import web
from common import Results, data, measured, parts

import camit
from camit._shared.vision.embedder import Embedder
from camit.ageing.features import embed_dataset
from camit.dataset.settings import DINO
from camit.pipeline.opening import open_catalog
from camit.similarity.neighbours import near_pairs
from shiftkit.maths import unit

CAMIT = [sys.executable, "-m", "camit"]
PORT = 8791


def manifest(path, rows):
    with path.open("w") as file:
        file.write("url,label,year,group\n")
        file.writelines(
            f"http://127.0.0.1:{PORT}/{i}.jpg,class {i % 190},{2007 + i // 190 % 17},{i // 4}\n"
            for i in range(rows)
        )
    return path


def million(folder):
    """Rows by URL, which need no million files; then results of every stage, made up in SQL."""
    rows, dataset = {}, folder / "1000000"
    for n in (100_000, 1_000_000):
        rows[f"import {n:,} rows"] = measured(
            *CAMIT, "import", folder / str(n), manifest(folder / "m.csv", n)
        )
    with open_catalog(dataset, write=True) as catalog:
        catalog.execute(
            "UPDATE photos SET fetch = 'done', vehicles = 1, faces = '[]', width = 640, "
            "height = 480"
        )
        chance = "abs(random() % 1000) / 1000.0"
        catalog.execute(
            f"UPDATE boxes SET (x1, y1, x2, y2) = (0, 0, 300, 200), score = 0.5 + {chance} / 2, "
            f"content = {chance} * 0.55, content_kind = 'an interior', occlusion = {chance} * 0.22"
        )
        catalog.execute(
            "INSERT INTO signatures SELECT id, zeroblob(768), zeroblob(768) FROM photos"
        )
        catalog.execute(
            f"INSERT INTO votes SELECT id, 'student', 'made up', label, {chance} FROM boxes"
        )
        for stage in ("download", *catalog.settings.stages):
            catalog.begin_stage(stage, {})
        catalog.set_note("thresholds", None)
    rows["status after a change of threshold"] = measured(*CAMIT, "status", dataset)
    rows["status"] = measured(*CAMIT, "status", dataset)
    began = time.perf_counter()
    with subprocess.Popen(
        [*CAMIT, "review", dataset, "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        url = re.search(r"http://\S+", server.stderr.readline())[0]
        urllib.request.urlopen(url).read()
        rows["review: start"] = {"seconds": time.perf_counter() - began}
        times = []
        for i in range(30):
            began = time.perf_counter()
            for route in (
                "progress?",
                f"page?queue={('cell', 'audit', 'doubt')[i % 3]}&label=class+{i}&year=2015&",
            ):
                urllib.request.urlopen(f"{url}api/{route}rater=a").read()
            times.append(time.perf_counter() - began)
        rows["review: slowest of 30 pages"] = {"seconds": max(times)}
        server.terminate()
    return rows


def search(folder):
    """A million vectors spread as the real cars are; 10,000 have a copy at cosine 0.9 to 0.99."""
    camit.import_photos(folder, data() / "cars/manifest.csv")
    real, rng = (
        unit(embed_dataset(folder, Embedder(DINO), need_split=False).embedding),
        np.random.default_rng(0),
    )
    _, sizes, axes = np.linalg.svd(real - real.mean(0), full_matrices=False)
    shape = (sizes[:, None] * axes / len(real) ** 0.5).astype("f4")

    def spread(n):
        return rng.standard_normal((n, len(shape)), "f4") @ shape

    x = np.concatenate([unit(real.mean(0) + spread(10_000)).astype("f2") for _ in range(100)])
    first, away, cosine = (
        x[:10_000].astype(float),
        spread(10_000),
        rng.uniform(0.9, 0.99, (10_000, 1)),
    )
    away = unit(away - first * (away * first).sum(1, keepdims=True))
    x[-10_000:] = cosine * first + np.sqrt(1 - cosine**2) * away
    began = time.perf_counter()
    later, earlier = near_pairs(x).T
    return {
        "a million embeddings": {
            "seconds": time.perf_counter() - began,
            "planted pairs found, %": np.sum(later - earlier == 990_000) / 100,
        }
    }


def serve(photos):
    async def answer(request):
        await asyncio.sleep(0.05)
        return web.Response(
            body=photos[int(request.match_info["n"]) % len(photos)], content_type="image/jpeg"
        )

    app = web.Application()
    app.router.add_get("/{n}.jpg", answer)
    web.run_app(app, host="127.0.0.1", port=PORT, backlog=1024, print=None)


def download(folder):
    """Real photos from a loopback server that waits 50 ms. Neither tool resizes or re-encodes."""
    uv, peer = os.environ.get("UV", "uv"), folder / "peer"
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, peer], check=True)
    subprocess.run(
        [
            uv,
            "pip",
            "install",
            "-q",
            "--no-config",
            "--compile-bytecode",
            "--python",
            peer,
            "img2dataset",
        ],
        check=True,
    )
    os.environ.update(NO_ALBUMENTATIONS_UPDATE="1", WANDB_MODE="disabled")
    photos = [path.read_bytes() for path in sorted((data() / "cars/photos").rglob("*.jpg"))[:500]]
    (server := Process(target=serve, args=[photos], daemon=True)).start()
    rows = {}

    def run(name, out, count, *command):
        rows[name] = measured(*command)
        assert len(list(out.rglob("*.jpg"))) == count, name
        rows[name]["photos a second"] = round(count / rows[name]["seconds"])

    for count, connections in ((10_000, 32), (10_000, 128), (50_000, 128)):
        camit.import_photos(
            out := folder / f"{count}-{connections}", urls := manifest(folder / "m.csv", count)
        )
        run(
            f"camit, {connections} connections, {count:,} photos",
            out,
            count,
            *CAMIT,
            "download",
            out,
            "--allow-private",
            "--connections",
            connections,
        )
        if count == 10_000:
            options = {
                "url_list": urls,
                "input_format": "csv",
                "output_folder": (out := folder / f"peer-{connections}"),
                "processes_count": 2,
                "thread_count": connections // 2,
                "number_sample_per_shard": 5000,
                "resize_mode": "no",
                "skip_reencode": True,
            }
            run(
                f"img2dataset, {connections} connections, {count:,} photos",
                out,
                count,
                peer / "bin/img2dataset",
                *(f"--{k}={v}" for k, v in options.items()),
            )
    server.terminate()
    return rows


if __name__ == "__main__":
    for part in parts(million, search, download):
        with tempfile.TemporaryDirectory() as scratch:
            rows = part(Path(scratch))
        Results(__file__).add(part.__name__, rows, digits=2)
