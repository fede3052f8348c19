"""Finds copies among many photos: near vectors, and a check of the pixels."""

from typing import Any

import numpy as np
from PIL import Image

from .._shared.vision.images import Crop, read_image

SKETCH = 16
NEIGHBOURS = 3
_EXACT = 30_000
_BLOCK = 2048


def sketch_of(crop: Crop) -> bytes:
    """The crop's whole photo at 16 × 16. Resizing and recompression hardly change it."""
    image = read_image(crop.path, min_side=128)
    return image.resize((SKETCH, SKETCH), Image.Resampling.BICUBIC).tobytes()


def difference(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For sketches (N, 768): the RMS difference, from 0 to 1, in the most different sixteenth.

    Not over the whole, or a shared white background would hide that the cars differ.
    """
    squared = ((a.astype(np.float32) - b) / 255) ** 2
    return np.sqrt(squared.reshape(-1, 4, SKETCH // 4, 4, SKETCH // 4 * 3).mean((2, 4)).max((1, 2)))


def coarse(sketches: np.ndarray) -> np.ndarray:
    """Sketches (N, 768) as vectors (N, 192) to search among."""
    parts = np.array_split(sketches, len(sketches) // _BLOCK + 1)
    cells = (
        part.reshape(-1, SKETCH // 2, 2, SKETCH // 2, 2, 3).mean((2, 4), np.float32)
        for part in parts
    )
    return np.concatenate(
        [(cell.reshape(-1, 192) / 255 - 0.5).astype(np.float16) for cell in cells]
    )


def near_pairs(vectors: np.ndarray) -> np.ndarray:
    """Each row with its nearest few, as distinct pairs (later, earlier) of row numbers.

    Equal rows pair with their first, so that a heap of them cannot crowd out a near one.
    """
    hashes = np.array([hash(row.tobytes()) for row in vectors], np.int64)
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    rows = np.sort(first)
    nearest = (_exact if len(rows) <= _EXACT else _indexed)(vectors, rows)
    a = np.r_[np.arange(len(vectors)), np.repeat(rows, nearest.shape[1])]
    b = np.r_[first[inverse], nearest.ravel()]
    keys = np.unique((np.maximum(a, b) * len(vectors) + np.minimum(a, b))[a != b])
    return np.stack(np.divmod(keys, max(len(vectors), 1)), 1)


def _exact(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    x, count = vectors[rows].astype(np.float32), min(NEIGHBOURS + 1, len(rows))
    found, half = np.zeros((len(x), count), int), (x * x).sum(1) / 2
    for start in range(0, len(x), 512):
        distance = half - x[start : start + 512] @ x.T
        found[start : start + 512] = rows[distance.argpartition(count - 1)[:, :count]]
    return found


def _indexed(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """faiss shortlists from compressed vectors, and the true ones decide."""
    import faiss

    padding = -vectors.shape[1] % 2

    def load(some: np.ndarray) -> np.ndarray:
        return np.pad(vectors[some].astype(np.float32), ((0, 0), (0, padding)))

    width, lists = vectors.shape[1] + padding, int(len(rows) ** 0.5)
    index: Any = faiss.index_factory(width, f"IVF{lists},PQ{width // 2}x4fs")
    index.cp.niter, index.nprobe = 10, 96  # 48 lists find only 98.5% of planted pairs
    index.train(load(np.sort(np.random.default_rng(0).choice(rows, 40 * lists, replace=False))))
    blocks = np.array_split(rows, len(rows) // (8 * _BLOCK) + 1)
    for block in blocks:
        index.add(load(block))
    found = []
    for block in blocks:
        listed = index.search(x := load(block), 4 * NEIGHBOURS)[1]
        listed = np.where(listed < 0, block[:, None], rows[listed])
        distance = np.stack([((load(column) - x) ** 2).sum(1) for column in listed.T], 1)
        found.append(np.take_along_axis(listed, distance.argsort(1)[:, : NEIGHBOURS + 1], 1))
    return np.concatenate(found)
