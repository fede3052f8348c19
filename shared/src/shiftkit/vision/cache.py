"""An embedding cache that survives a kill and that several machines can share.

Each writer appends to a file of its own, so there is nothing to lock, even on a network drive.
A file named ``<writer>.<D>.emb`` is a run of records: a 16-byte key, a CRC-32 of key and vector,
and D little-endian floats. A record that is cut short or fails its CRC is a miss.
"""

import os
import uuid
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

_KEY, _HEAD = 16, 20


def cache_home() -> Path:
    """``$SHIFTKIT_CACHE``, or the system's cache folder for this user."""
    return Path(os.environ.get("SHIFTKIT_CACHE") or user_cache_path("shiftkit"))


class EmbeddingCache:
    """Maps 16-byte keys to float32 vectors. Vectors stay on disk; only the keys are in memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._writer = uuid.uuid4().hex
        self._places: dict[bytes, tuple[Path, int]] = {}
        self._scanned: dict[Path, int] = {}

    def refresh(self) -> None:
        """Take in what other runs have added."""
        for path in self.folder.glob("*.*.emb"):
            size, start = _record_size(path), self._scanned.get(path, 0)
            end = path.stat().st_size // size * size
            if end <= start:
                continue
            with path.open("rb") as file:
                file.seek(start)
                for offset in range(start, end, size):
                    if _intact(record := file.read(size)):
                        self._places[record[:_KEY]] = (path, offset)
            self._scanned[path] = end

    def __contains__(self, key: bytes) -> bool:
        return key in self._places

    def get(self, key: bytes) -> np.ndarray | None:
        """The vector under `key`, or None."""
        if key not in self._places:
            return None
        path, offset = self._places[key]
        try:
            with path.open("rb", buffering=0) as file:
                file.seek(offset)
                record = file.read(_record_size(path))
        except FileNotFoundError:  # the cache may be deleted at any time
            return None
        found = record[:_KEY] == key and _intact(record)
        return np.frombuffer(record, "<f4", offset=_HEAD) if found else None

    def put(self, keys: Sequence[bytes], vectors: np.ndarray) -> None:
        """Append one vector (a row of `vectors`) for each key."""
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"{self._writer}.{vectors.shape[1]}.emb"
        with path.open("ab") as file:
            if file.tell() % _record_size(path):  # a full disk tore the last record
                file.write(bytes(-file.tell() % _record_size(path)))
            for key, vector in zip(keys, vectors.astype("<f4"), strict=True):
                body = vector.tobytes()
                self._places[key] = (path, file.tell())
                file.write(key + zlib.crc32(key + body).to_bytes(4, "little") + body)
            self._scanned[path] = file.tell()


def _record_size(path: Path) -> int:
    return _HEAD + 4 * int(path.name.split(".")[1])


def _intact(record: bytes) -> bool:
    crc = zlib.crc32(record[_HEAD:], zlib.crc32(record[:_KEY]))
    return crc == int.from_bytes(record[_KEY:_HEAD], "little")
