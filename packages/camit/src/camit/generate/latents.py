"""Each photo is encoded once. The cache survives a kill, and adapters share it."""

import hashlib
import os
import shutil
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from PIL import Image, ImageOps

from .._shared.console import progress
from .._shared.errors import InputError
from .._shared.state import atomic_write, locked
from .._shared.vision.cache import cache_home
from .._shared.vision.embedder import batched
from .._shared.vision.images import UnreadableImage
from ..dataset.boxes import Box
from ..dataset.pixels import open_photo

# Two fixed random crops, the second flipped, stand in for a fresh one in each epoch.
VIEWS = 2
READY, UNREADABLE = 1, 2
_PIXELS_AT_ONCE = 2**20  # four photos at 512, which the autoencoder fits in a few gigabytes


def checksum(model: torch.nn.Module) -> str:
    total = hashlib.sha256()
    for value in model.state_dict().values():
        total.update(value.detach().cpu().contiguous().numpy())
    return total.hexdigest()[:16]


def cached_latents(
    pipeline: Any, photos: Sequence[Box], size: int, accelerator: Accelerator
) -> Any:
    """An array on disk with each photo's ``state`` and ``latents`` (VIEWS, channels, h, w)."""
    vae, side = pipeline.vae, size // pipeline.vae_scale_factor
    key = hashlib.sha256(f"{checksum(vae)} {size}".encode())
    for box in photos:
        changed = box.crop.path.stat().st_mtime if box.crop.path.exists() else None
        key.update(repr((str(box.crop.path), changed, box.faces)).encode())
    kind = np.dtype(
        [("latents", "<f2", (VIEWS, vae.config.latent_channels, side, side)), ("state", "u1")]
    )
    cache = _open(cache_home() / "latents-v1" / f"{key.hexdigest()[:24]}.bin", kind, len(photos))
    # Shared out within a node, since each node has a cache of its own.
    own = range(
        accelerator.local_process_index, len(photos), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    )
    todo = [i for i in own if not cache["state"][i]]
    with progress("Encoding photos", len(todo)) as advance, ThreadPoolExecutor() as pool:
        for rows in batched(todo, max(2, min(64, _PIXELS_AT_ONCE // size**2))):
            for row, views in zip(
                rows, pool.map(lambda i: _views(photos[i], i, size), rows), strict=True
            ):
                if views is not None:
                    with torch.no_grad():
                        found = vae.encode(views.to(vae.device)).latent_dist
                    sample = found.sample(torch.Generator().manual_seed(row))
                    cache["latents"][row] = (sample * vae.config.scaling_factor).cpu().numpy()
                cache["state"][row] = UNREADABLE if views is None else READY
            advance(len(rows))
    cache.flush()
    accelerator.wait_for_everyone()
    return cache


def _open(path: Path, kind: np.dtype[Any], count: int) -> np.memmap[Any, Any]:
    size = kind.itemsize * count
    if path.exists() and path.stat().st_size != size:
        path.unlink()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Checked now: a mapped file that meets a full disk kills the process.
        if shutil.disk_usage(path.parent).free < size:
            raise InputError(
                f"The latents need {size / 1e9:.1f} GB. Set SHIFTKIT_CACHE to a larger disk."
            )
        with locked(path, wait=60):  # or another process of the launch may be first
            if not path.exists():
                with atomic_write(path) as file:
                    file.truncate(size)
    return np.memmap(path, kind, "r+", shape=(count,))


def _views(box: Box, seed: int, size: int) -> torch.Tensor | None:
    try:
        photo = open_photo(box)
    except UnreadableImage as error:
        warnings.warn(f"{error} Skipped.", stacklevel=2)
        return None
    places = np.random.default_rng(seed).random(VIEWS).tolist()
    first, second = (
        ImageOps.fit(photo, (size, size), Image.Resampling.BILINEAR, centering=(p, p))
        for p in places
    )
    return (
        torch.from_numpy(np.array([first, ImageOps.mirror(second)])).permute(0, 3, 1, 2) / 127.5 - 1
    )


@torch.no_grad()
def text_embeddings(pipeline: Any, captions: Sequence[str]) -> dict[str, np.ndarray]:
    """Each distinct caption's embedding (tokens, D), as sampling computes it."""
    found: dict[str, np.ndarray] = {}
    for batch in batched(dict.fromkeys(captions), 64):
        embedded, _ = pipeline.encode_prompt(batch, pipeline.text_encoder.device, 1, False)
        found.update(zip(batch, embedded.half().cpu().numpy(), strict=True))
    return found
