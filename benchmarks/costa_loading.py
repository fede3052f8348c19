"""From JPEG files to embeddings, beside a plain DataLoader loop. Run it alone.

With a GPU the real models are timed. Without one, a model that does nothing shows what the host
alone can feed.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import Results, data, parts
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from costa._shared.vision import device
from costa._shared.vision.embedder import Embedder
from costa._shared.vision.images import find_images
from costa._shared.vision.loader import usable_cores
from costa.inputs.encoders import DINO, SIGLIP
from costa.inputs.prompts import text_prototypes
from costa.maths import unit

ON_GPU = torch.cuda.is_available()
# The size of the files, and how many for each core.
FILES = {"640 px": ((640, 480), 600), "12 megapixels": ((4000, 3000), 24)}
results = Results(__file__, cores=usable_cores(), gpu=ON_GPU and torch.cuda.get_device_name())


def write_jpegs(folder, size, count):
    """Real street scenes, tiled at their own resolution, so that they cost what photos cost."""
    (folder / "all").mkdir()
    scenes = [np.array(Image.open(p).convert("RGB"))[:360, :1200] for p in streets()[:8]]
    for i in range(len(scenes)):
        mosaic = np.tile(np.vstack(scenes[i:] + scenes[:i]), (2, 4, 1))
        Image.fromarray(mosaic[: size[1], : size[0]]).save(folder / f"{i}.jpeg", quality=90)
    for i in range(count):  # each with other bytes, or the cache would answer for it
        content = (folder / f"{i % len(scenes)}.jpeg").read_bytes()
        (folder / f"all/{i}.jpg").write_bytes(content + i.to_bytes(4))
    return sorted((folder / "all").iterdir())


def streets():
    return find_images(data() / "street/images")[0]


def plain_loop(folder, encoder):
    """What most people write: ImageFolder, torchvision's transforms, and a worker for each core."""
    side, bicubic = encoder.size, transforms.InterpolationMode.BICUBIC
    resize = transforms.Resize((side, side) if encoder.backend.squash else side, bicubic)
    normalise = transforms.Normalize(encoder.backend.mean, encoder.backend.std)
    steps = transforms.Compose(
        [resize, transforms.CenterCrop(side), transforms.ToTensor(), normalise]
    )
    # Small enough that every worker has batches.
    images = ImageFolder(folder, steps)
    size = min(encoder.batch_size, len(images) // (4 * usable_cores()))
    loader = DataLoader(images, size, num_workers=usable_cores(), pin_memory=ON_GPU)
    with torch.no_grad(), torch.autocast("cuda", enabled=ON_GPU):
        return [encoder.backend(pixels.to(encoder.device)).float().cpu() for pixels, _ in loader]


def loading():
    table = {}
    for title, (size, count) in FILES.items():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            paths = write_jpegs(folder, size, count * usable_cores())
            for model in (SIGLIP, DINO):
                seconds = {"DataLoader": [], "ours": []}
                loaded = Embedder(model)
                encoder = loaded.encoder
                if not ON_GPU:
                    encoder.backend.forward = lambda pixels: pixels[:, :, 0, 0]
                for _ in range(3):  # in turns, and the best of each counts
                    with tempfile.TemporaryDirectory() as cache:
                        embedder = Embedder(model, cache=Path(cache))
                        embedder.checkpoint, embedder._encoder = loaded.checkpoint, encoder
                        seconds["ours"].append(timed(lambda e=embedder, p=paths: list(e.embed(p))))
                    seconds["DataLoader"].append(
                        timed(lambda f=folder, e=encoder: plain_loop(f, e))
                    )
                rates = {who: len(paths) / min(each) for who, each in seconds.items()}
                ratio = rates["ours"] / rates["DataLoader"]
                table[f"{title}, {model.partition('/')[2]}"] = {**rates, "ratio": ratio}
    results.add("Images a second" if ON_GPU else "Images a second, with no model", table)


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def tolerance():
    """Cosines between the fast path's embeddings and those of a full decode by Pillow."""
    table = {}
    with tempfile.TemporaryDirectory() as name:
        paths = [*streets()[:2], *find_images(data() / "birds/examples")[0][::40]]
        for i, (size, _) in enumerate(FILES.values()):
            (folder := Path(name, str(i))).mkdir()
            paths += write_jpegs(folder, size, 3)
        for model in (SIGLIP, DINO):
            embedder = Embedder(model, cache=Path(name))
            fast = unit(np.stack(list(embedder.embed(paths))))
            slow = unit(np.stack(list(embedder.embed(Image.open(path) for path in paths))))
            cosines = (fast * slow).sum(1)
            table[model] = {"least": cosines.min(), "mean": cosines.mean()}
    results.add("Fast path against Pillow", table, 4)


def bfloat16():
    """Labels of birds by name in both precisions. A CPU without bfloat16 emulates it, slowly."""
    paths = find_images(data() / "birds/examples")[0][::8]
    embedder = Embedder(SIGLIP, device="cpu")
    text = text_prototypes(embedder, [path.parent.name for path in paths])
    encoder = embedder.encoder
    pixels = torch.tensor(np.stack([encoder.prepare(Image.open(p).convert("RGB")) for p in paths]))
    found = {}
    for name, half in (("float32", False), ("bfloat16", True)):
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=half):
            began = time.perf_counter()
            found[name] = unit(torch.cat([encoder(x) for x in pixels.split(8)]).float().numpy())
            found[f"{name} seconds"] = time.perf_counter() - began
    labels = [(found[name] @ text.T).argmax(1) for name in ("float32", "bfloat16")]
    row = {
        "photos": len(paths),
        "same label": np.sum(labels[0] == labels[1]),
        "least cosine": (found["float32"] * found["bfloat16"]).sum(1).min(),
    }
    if device.has_native_bfloat16():
        row["times as fast"] = found["float32 seconds"] / found["bfloat16 seconds"]
    results.add("bfloat16", {SIGLIP: row}, 4)


if __name__ == "__main__":
    for part in parts(loading, tolerance, bfloat16):
        part()
