"""Near-duplicates. The paper goes by the embedding alone; here the pixels must agree too.

Under DINOv2, different cars on white are often closer than a photo and its own small copy.
"""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Annotated, Any

import numpy as np
from PIL import Image
from pydantic import Field

from .._shared.maths import unit
from .._shared.vision.embedder import Embedder
from .._shared.vision.images import UnreadableImage
from ..dataset.catalog import Catalog
from ..dataset.linking import leaders
from ..dataset.rules import ARE_COPIES, Drop, apply_thresholds
from ..dataset.settings import Section, Share
from ..similarity.neighbours import (
    SKETCH,
    alike_pairs,
    difference,
    fine_difference,
    fine_sketch_of,
    near_pairs,
    sketch_of,
)
from ..stages.running import PhotoStage
from ..stages.work import Job, Unreadable

LEAST_SIMILARITY = 0.5  # pairs below this are not stored, so no threshold can be lower
_SEARCHED = "searched"  # the note of how many photos the last search for pairs covered
_PAIRS_AT_ONCE = 8192
_LOOKED_AT = 0.06  # pairs whose sketches differ by less are compared again, more finely
_KEPT_FINE_SKETCHES = 8192


class DedupeSettings(Section):
    model: str = "facebook/dinov2-small"
    similarity: Annotated[float, Field(ge=LEAST_SIMILARITY, le=1)] = 0.5
    """A copy has at least this cosine to an earlier photo,"""
    difference: Share = 0.03
    """and its pixels differ by at most this. 1 turns the pixel check off."""


class Dedupe(PhotoStage):
    name = "dedupe"
    help = "Drop photos that are copies of earlier ones."
    sections = {"dedupe": DedupeSettings}
    paper = {"dedupe": {"model": "facebook/dinov2-base", "similarity": 0.9, "difference": 1}}
    columns = {"photos.twin": "INTEGER"}  # the photo that this one is a copy of
    rules = (Drop("photos", "twin IS NOT NULL", "'a copy of another photo'"),)
    thresholds = ("similarity", "difference")
    unit = "photos"
    batch_size = 128

    @classmethod
    def unmeasured(cls) -> str:
        return """NOT EXISTS (
            SELECT 1 FROM signatures INDEXED BY embedded
            WHERE signatures.photo = photos.id AND embedding IS NOT NULL
        )"""

    @classmethod
    def rejudge(cls, catalog: Catalog) -> None:
        bars = catalog.settings.dedupe
        _mark_twins(catalog, similarity=bars.similarity, difference=bars.difference)

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder(self.settings.dedupe.model, device=self.device)

    def open(self, job: Job) -> Image.Image:
        return Image.frombytes("RGB", (SKETCH, SKETCH), sketch_of(job[0].crop))

    def compute(self, jobs: list[Job], photos: list[Image.Image]) -> list[Any]:
        vectors = self.embedder.embed(job[0].crop.path for job in jobs)
        return [_signature(*pair) for pair in zip(photos, vectors, strict=True)]

    def record(self, catalog: Catalog, job: Job, result: Any) -> None:
        row = job[0].photo, result["sketch"], result["embedding"]
        catalog.execute("REPLACE INTO signatures VALUES (?, ?, ?)", row)

    def undo(self, catalog: Catalog) -> None:
        super().undo(catalog)
        catalog.execute("UPDATE signatures SET embedding = NULL")
        catalog.set_note(_SEARCHED, None)

    def finish(self, catalog: Catalog) -> None:
        count = catalog.one("SELECT count(embedding) FROM signatures")
        if not count or count == catalog.note(_SEARCHED):
            return
        _find_pairs(catalog, count)
        apply_thresholds(catalog)
        catalog.set_note(_SEARCHED, count)
        conflicts, path, label, kept_label = catalog.execute(
            """SELECT count(*), min(path), copy.given, kept.given FROM photos
            JOIN boxes AS copy ON copy.photo = photos.id
            JOIN boxes AS kept ON kept.photo = twin
            WHERE copy.origin = 'main' AND kept.origin = 'main' AND copy.given <> kept.given"""
        ).fetchone()
        if conflicts:
            warnings.warn(
                f"{conflicts:,} dropped photo(s) have another label than the copy that is "
                f"kept. {path} is {label}, and its copy {kept_label}.",
                stacklevel=2,
            )


def _mark_twins(catalog: Catalog, *, similarity: float, difference: float) -> None:
    """Decide from the stored pairs which photos are copies, and of which."""
    pairs = catalog.execute(
        f"SELECT photo, earlier FROM pairs WHERE {ARE_COPIES} ORDER BY photo, earlier",
        {"similarity": similarity, "difference": difference},
    )
    kept_for: dict[int, int] = {}
    if difference < 1:
        kept_for = leaders(pairs, lambda photo: _keeping_order(catalog, photo))
    else:
        # Without the pixel check, likeness does not pass along a chain.
        # So only a kept photo drops another.
        for photo, earlier in pairs:
            if earlier not in kept_for:
                kept_for.setdefault(photo, earlier)
    catalog.execute("UPDATE photos SET twin = NULL WHERE twin IS NOT NULL")
    catalog.execute_many("UPDATE photos SET twin = ?2 WHERE id = ?1", kept_for.items())


def _keeping_order(catalog: Catalog, photo: int) -> tuple[bool, bool, int]:
    """Of copies, keep one whose file exists; of those a labelled one; of those the earliest."""
    path, label = catalog.execute(
        "SELECT path, max(given) FROM photos JOIN boxes ON photo = photos.id WHERE photo = ?",
        [photo],
    ).fetchone()
    return not (catalog.folder / path).exists(), label is None, photo


def _signature(
    sketch: Image.Image, vector: np.ndarray | UnreadableImage
) -> dict[str, bytes] | Unreadable:
    if isinstance(vector, UnreadableImage):
        return Unreadable(vector.reason)
    return {"sketch": sketch.tobytes(), "embedding": unit(vector).astype("<f2").tobytes()}


def _find_pairs(catalog: Catalog, count: int) -> None:
    with tempfile.TemporaryFile(dir=catalog.folder) as file:  # millions of photos do not fit memory
        for photo, sketch, embedding in catalog.pages(
            "SELECT photo, sketch, embedding FROM signatures "
            "WHERE photo > ? AND embedding IS NOT NULL ORDER BY photo"
        ):
            file.write(photo.to_bytes(8, "little") + sketch + embedding)
        file.flush()
        width = len(embedding) // 2
        layout = [("photo", "<i8"), ("sketch", "u1", 3 * SKETCH**2), ("embedding", "<f2", width)]
        table = np.asarray(np.memmap(file, layout, "r", shape=(count,)))
        # A small, coarse copy can be far off in embedding, so the sketches are searched as well.
        pairs = np.r_[near_pairs(table["embedding"]), alike_pairs(table["sketch"], _LOOKED_AT)]
        pairs = np.unique(pairs, axis=0)
        catalog.execute("DELETE FROM pairs")
        rows = _looked_closer(catalog, _measured(table, pairs))
        catalog.execute_many("REPLACE INTO pairs VALUES (?, ?, ?, ?)", rows)


def _looked_closer(
    catalog: Catalog, pairs: Iterator[tuple[int, int, float, float]]
) -> Iterator[tuple[int, int, float, float]]:
    """A fixed camera gives the same sketch whichever small object is in view."""

    @lru_cache(_KEPT_FINE_SKETCHES)
    def fine_sketch(photo: int) -> np.ndarray:
        return fine_sketch_of(
            catalog.folder / catalog.one("SELECT path FROM photos WHERE id = ?", photo)
        )

    for photo, earlier, similarity, apart in pairs:
        if 0 < apart <= _LOOKED_AT:
            with suppress(UnreadableImage):  # moved since, so the sketches are all there is
                apart = max(apart, fine_difference(fine_sketch(photo), fine_sketch(earlier)))
        yield photo, earlier, similarity, apart


def _measured(table: np.ndarray, pairs: np.ndarray) -> Iterator[tuple[int, int, float, float]]:
    """For pairs of rows (N, 2) that are similar enough: their photos, cosine and difference."""
    in_disk_order = pairs[pairs[:, 0].argsort()]
    for part in np.array_split(in_disk_order, len(pairs) // _PAIRS_AT_ONCE + 1):
        later = table[part[:, 0]]
        earlier = table[part[:, 1]]
        cosine = np.einsum(
            "nd,nd->n", later["embedding"].astype("f4"), earlier["embedding"].astype("f4")
        )
        apart = difference(later["sketch"], earlier["sketch"])
        similar = cosine >= LEAST_SIMILARITY
        columns = (later["photo"], earlier["photo"], cosine, apart)
        yield from zip(*(column[similar].tolist() for column in columns), strict=True)
