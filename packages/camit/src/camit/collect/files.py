"""Where each local photo's file is, and a digest by which to find it after a move."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from .._shared.vision.loader import batched
from ..dataset.catalog import Catalog
from ..dataset.rules import judge

_PIECE_BYTES = 16_384
_ROWS_AT_ONCE = 4096


class LocalPhoto(NamedTuple):
    id: int
    path: Path
    digest: bytes | None
    sketch: bytes | None


def stored_form(catalog: Catalog, path: str | Path) -> str:
    """An absolute path as the catalogue holds it: relative if it is inside the data set."""
    return str(path).removeprefix(f"{catalog.folder}{os.sep}").replace(os.sep, "/")


def digest_of(path: Path) -> bytes | None:
    """Of a file's size, start, middle and end. To read it all would make an import take hours."""
    try:
        with path.open("rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            digest = hashlib.sha256(str(size).encode())
            for start in sorted({0, size // 2, max(size - _PIECE_BYTES, 0)}):
                file.seek(start)
                digest.update(file.read(_PIECE_BYTES))
    except OSError:
        return None
    return digest.digest()[:16]


def digest_the_rest(catalog: Catalog) -> None:
    """Give a digest to each local photo that has none."""
    rows = catalog.pages(
        "SELECT id, path FROM photos WHERE id > ? AND fetch IS NULL AND digest IS NULL ORDER BY id"
    )
    for batch in batched(rows, _ROWS_AT_ONCE):
        digests = [(digest_of(catalog.folder / path), photo) for photo, path in batch]
        catalog.execute_many("UPDATE photos SET digest = ? WHERE id = ?", digests)


def local_photos(catalog: Catalog) -> Iterator[LocalPhoto]:
    rows = catalog.pages(
        """SELECT id, path, digest, iif(digest IS NULL, sketch, NULL)
        FROM photos LEFT JOIN signatures ON photo = id
        WHERE id > ? AND fetch IS NULL ORDER BY id"""
    )
    return (LocalPhoto(key, catalog.folder / path, *rest) for key, path, *rest in rows)


def move(catalog: Catalog, paths: Mapping[int, Path]) -> None:
    """Give photos new paths. One that was dropped as unreadable comes back."""
    catalog.execute_many(
        "UPDATE photos SET path = ?, failed_at = NULL, failure = NULL WHERE id = ?",
        ((stored_form(catalog, path), photo) for photo, path in paths.items()),
    )
    judge(catalog, paths)


def find_photo(
    catalog: Catalog, path: str | None, url: str | None = None
) -> tuple[int, int] | None:
    """The id and the year of the photo at an absolute path or a URL."""
    return catalog.execute(
        "SELECT id, year FROM photos WHERE path = ? OR url = ?",
        (path and stored_form(catalog, path), url),
    ).fetchone()
