"""Near-duplicates. The paper goes by the embedding alone; here the pixels must agree too.

Under DINOv2, different cars on white are often closer than a photo and its own small copy.
"""

import tempfile
import warnings
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from .._shared.vision.embedder import Embedder
from .._shared.vision.images import UnreadableImage
from ..catalog import Catalog
from ..judging import apply_thresholds
from ..neighbours import SKETCH, coarse, difference, near_pairs, sketch_of
from ..settings import LEAST_SIMILARITY
from .stage import Job, Stage, Unreadable


class Dedupe(Stage):
    name = "dedupe"
    batch_size = 128
    pending = (
        "NOT EXISTS (SELECT 1 FROM signatures WHERE signatures.photo = photos.id "
        "AND embedding IS NOT NULL)"
    )
    undo = (
        "UPDATE signatures SET embedding = NULL",
        "UPDATE photos SET twin = NULL",
        "DELETE FROM notes WHERE key = 'searched'",
    )

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(self.settings.dedupe.model, device=self.device)

    def open(self, job: Job) -> Image.Image:
        return Image.frombytes("RGB", (SKETCH, SKETCH), sketch_of(job[0].crop))

    def compute(self, jobs: list[Job], photos: list[Image.Image]) -> list[Any]:
        vectors = self.embedder.embed(job[0].crop.path for job in jobs)
        return [
            Unreadable(v.reason)
            if isinstance(v, UnreadableImage)
            else (small.tobytes(), (v / max(np.linalg.norm(v), 1e-12)).astype("<f2").tobytes())
            for small, v in zip(photos, vectors, strict=True)
        ]

    def record(self, catalog: Catalog, job: Job, result: Any) -> None:
        catalog.execute("REPLACE INTO signatures VALUES (?, ?, ?)", (job[0].photo, *result))

    def finish(self, catalog: Catalog) -> None:
        count = catalog.one("SELECT count(embedding) FROM signatures")
        if count and count != catalog.note("searched"):
            _find_pairs(catalog, count)
            apply_thresholds(catalog.database, catalog.settings, catalog.folder)
            catalog.set_note("searched", count)
            _warn_of_conflicts(catalog)


def _warn_of_conflicts(catalog: Catalog) -> None:
    count, path, label, other = catalog.execute(
        "SELECT count(*), min(path), a.given, b.given FROM photos "
        "JOIN boxes a ON a.photo = photos.id JOIN boxes b ON b.photo = twin "
        "WHERE a.origin = 'main' AND b.origin = 'main' AND a.given <> b.given"
    ).fetchone()
    if count:
        warnings.warn(
            f"{count:,} dropped photo(s) have another label than the copy that is kept. "
            f"{path} is {label}, and its copy {other}.",
            stacklevel=2,
        )


def _find_pairs(catalog: Catalog, count: int) -> None:
    width = catalog.one("SELECT length(embedding) / 2 FROM signatures WHERE embedding IS NOT NULL")
    kind = np.dtype(
        [("photo", "<i8"), ("sketch", "u1", 3 * SKETCH**2), ("embedding", "<f2", width)]
    )
    rows = catalog.pages(
        "SELECT * FROM signatures WHERE photo > ? AND embedding IS NOT NULL ORDER BY photo"
    )
    with tempfile.TemporaryFile(dir=catalog.folder) as file:  # millions of photos do not fit memory
        for photo, small, embedding in rows:
            file.write(photo.to_bytes(8, "little") + small + embedding)
        file.flush()
        table = np.asarray(np.memmap(file, kind, "r", shape=(count,)))
        # A small, coarse copy can be far off in embedding, so the sketches are searched as well.
        pairs = np.r_[near_pairs(table["embedding"]), near_pairs(coarse(table["sketch"]))]
        catalog.execute("DELETE FROM pairs")
        for part in np.array_split(pairs[pairs[:, 0].argsort()], len(pairs) // 8192 + 1):
            later, earlier = table[part[:, 0]], table[part[:, 1]]
            cosine = np.einsum(
                "nd,nd->n", later["embedding"].astype("f4"), earlier["embedding"].astype("f4")
            )
            columns = (
                later["photo"],
                earlier["photo"],
                cosine,
                difference(later["sketch"], earlier["sketch"]),
            )
            catalog.database.executemany(
                "REPLACE INTO pairs VALUES (?, ?, ?, ?)",
                zip(
                    *(column[cosine >= LEAST_SIMILARITY].tolist() for column in columns),
                    strict=True,
                ),
            )
