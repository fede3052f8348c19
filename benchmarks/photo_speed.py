"""Photos a second for whole commands, with nothing cached, beside a plain script. Run it alone.

Name ``classify``, ``float32``, ``large`` or ``camit`` to run one; each takes under two minutes.
``many`` is ``classify`` on 2,000 photos. It takes ten minutes, and runs only if it is named.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
from common import Results, data, parts
from PIL import Image

from shiftkit.vision.checkpoint import model_folder
from shiftkit.vision.images import find_images

SIGLIP = "google/siglip2-base-patch16-224"
# What a user would write: SigLIP 2 alone, in float32, in batches of 32.
PLAIN = """
import pathlib, sys, torch
from PIL import Image
from transformers import AutoModel, AutoProcessor

device = "cuda" if torch.cuda.is_available() else "cpu"
model = AutoModel.from_pretrained(sys.argv[1]).to(device)
processor = AutoProcessor.from_pretrained(sys.argv[1])
names = [f"a photo of a {name}." for name in open("names.txt").read().splitlines()]
paths = sorted(pathlib.Path("photos").rglob("*.jpg"))
with torch.no_grad():
    tokens = processor(text=names, padding="max_length", max_length=64, return_tensors="pt")
    text = model.get_text_features(**tokens.to(device)).pooler_output
    for start in range(0, len(paths), 32):
        images = [Image.open(path).convert("RGB") for path in paths[start : start + 32]]
        pixels = processor(images=images, return_tensors="pt").to(device)
        print((model.get_image_features(**pixels).pooler_output @ text.T).argmax(1))
"""
THREADS = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count())
CLASSIFY = "costa", "classify", "photos", "--classes", "names.txt"


def write_birds(count):
    """Photos of 40 species, and the species' names."""
    every = find_images(data() / "birds/stream")[0]
    Path("photos").mkdir()
    for i, row in enumerate(np.linspace(0, len(every) - 1, count).astype(int)):
        shutil.copyfile(every[row], f"photos/{i}.jpg")
    names = sorted({path.parent.name.partition(".")[2].replace("_", " ") for path in every})
    Path("names.txt").write_text("\n".join(names).lower())


def rate(*words, **environment):
    """Of one process, from its start to its end, with an empty cache of embeddings."""
    main = ["-c", f"from {words[0]}.cli import main; main()", *words[1:]]
    with tempfile.TemporaryDirectory() as cache:
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, *map(str, words if words[0] == "-c" else main)],
            env={**os.environ, "SHIFTKIT_CACHE": cache, **environment},
            check=True,
            capture_output=True,
        )
        return len(list(Path("photos").iterdir())) / (time.perf_counter() - began)


def beside_plain(title, commands, **environment):
    """Add a row for each command. The table keeps the rows of the other parts."""
    results, plain = Results(__file__), rate("-c", PLAIN, model_folder(SIGLIP))
    rows = results.rows("Photos a second")
    for words in commands:
        ours = rate(*words, **environment)
        row = {"threads": THREADS, "plain script": plain, "ours": ours, "ratio": ours / plain}
        rows[f"{' '.join(words[:2])}, {title}"] = row
    results.add("Photos a second", rows)


def classify():
    write_birds(256)
    beside_plain("256 photos", [CLASSIFY])


def many():
    write_birds(2000)
    beside_plain("2,000 photos", [CLASSIFY])


def float32():
    write_birds(192)
    one_encoder = *CLASSIFY, "--encoder", SIGLIP
    beside_plain(
        "192 photos, SigLIP 2 alone in float32", [one_encoder], SHIFTKIT_PRECISION="float32"
    )


def large():
    """Street scenes, tiled at their own resolution, so that they cost what photos cost."""
    write_birds(128)
    streets = find_images(data() / "street/images")[0][:9]
    column = np.vstack([np.array(Image.open(path).convert("RGB"))[:360, :1200] for path in streets])
    Image.fromarray(np.tile(column, (1, 4, 1))[:3000, :4000]).save("large.jpg", quality=90)
    for i, path in enumerate(Path("photos").iterdir()):  # other bytes, or the cache would answer
        path.write_bytes(Path("large.jpg").read_bytes() + i.to_bytes(4))
    beside_plain("128 photos of 12 megapixels", [CLASSIFY])


def camit():
    import camit

    write_birds(192)
    camit.import_photos("ds", "photos", year=2020)
    birds = np.load(data() / "siglip2-base/birds.npz")
    years = np.full(len(birds["label"]), 2020)
    np.savez("f.npz", embedding=birds["image"][::4], label=birds["label"][::4], year=years[::4])
    (model := camit.Model(encoder=SIGLIP)).update("f.npz")
    model.save("model.npz")
    suggest = "camit", "suggest", "ds", "--classes", "names.txt"
    beside_plain("192 photos", [suggest, ("camit", "predict", "model.npz", "photos")])


if __name__ == "__main__":
    os.environ["SHIFTKIT_DATA"] = str(data().resolve())
    for part in parts(classify, float32, large, camit, *[many] * ("many" in sys.argv)):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            part()
