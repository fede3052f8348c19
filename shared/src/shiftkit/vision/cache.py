"""An embedding cache that survives a kill and that several machines can share.

Each writer appends to a file of its own, so there is nothing to lock, even on a network drive.
A file named ``<writer>.<D>.emb`` is a run of records: a 16-byte key, a CRC-32 of key and vector,
and D little-endian floats. A record that is cut short or fails its CRC is a miss.
"""

import os
import threading
import time
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

_KEY = 16
_HEAD = _KEY + 4
# More small files than this are merged. A large one is not worth writing again.
MAX_FILES = 16
_LARGE_FILE = 64 * 2**20
# How often a long run looks for what other runs have added.
_REFRESH_SECONDS = 30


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
        self._refreshed = time.monotonic()
        self._lock = threading.Lock()

    def refresh(self) -> None:
        """Take in what other runs have added."""
        with self._lock:
            self._refreshed = time.monotonic()
            present = set(self.folder.glob("*.*.emb"))
            if gone := self._scanned.keys() - present:
                self._places = {k: at for k, at in self._places.items() if at[0] not in gone}
                self._scanned = {p: end for p, end in self._scanned.items() if p not in gone}
                self._writer = uuid.uuid4().hex
            for path in present:
                with suppress(FileNotFoundError):
                    self._scan(path)

    def _scan(self, path: Path) -> None:
        start = self._scanned.setdefault(path, 0)
        if path.stat().st_size > start:
            for offset, record in _records(path, start):
                self._places[record[:_KEY]] = (path, offset)
                self._scanned[path] = offset + len(record)

    def compact(self) -> None:
        """Merge the small files that many runs leave, dropping repeated and damaged records.

        What another run appends to one of them meanwhile is lost, and is computed again.
        """
        with suppress(OSError):  # a read-only or full cache still serves
            small = [p for p in self.folder.glob("*.*.emb") if p.stat().st_size < _LARGE_FILE]
            if len(small) <= MAX_FILES:
                return
            merged = uuid.uuid4().hex
            seen: set[bytes] = set()
            for path in small:
                with path.with_name(merged + "".join(path.suffixes)).open("ab") as file:
                    for _, record in _records(path, 0):
                        if record[:_KEY] not in seen:
                            seen.add(record[:_KEY])
                            file.write(record)
                path.unlink()

    def __contains__(self, key: bytes) -> bool:
        return key in self._places

    def get(self, key: bytes) -> np.ndarray | None:
        """The vector under `key`, or None."""
        if time.monotonic() - self._refreshed > _REFRESH_SECONDS:
            self.refresh()
        try:
            return self._read(key)
        except FileNotFoundError:  # another run has compacted the cache, or it was deleted
            self.refresh()
        with suppress(FileNotFoundError):
            return self._read(key)
        return None

    def _read(self, key: bytes) -> np.ndarray | None:
        if (place := self._places.get(key)) is None:
            return None
        path, offset = place
        with path.open("rb", buffering=0) as file:
            file.seek(offset)
            record = file.read(_record_size(path))
        found = record[:_KEY] == key and _intact(record)
        return np.frombuffer(record, "<f4", offset=_HEAD) if found else None

    def put(self, keys: Sequence[bytes], vectors: np.ndarray) -> None:
        """Append one vector (a row of `vectors`) for each key."""
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"{self._writer}.{vectors.shape[1]}.emb"
        if path in self._scanned and not path.exists():
            self.refresh()  # takes a new name, since others remember their place in the old file
            path = path.with_name(f"{self._writer}.{vectors.shape[1]}.emb")
        with self._lock, path.open("ab") as file:
            if file.tell() % _record_size(path):  # a full disk tore the last record
                file.write(bytes(-file.tell() % _record_size(path)))
            for key, vector in zip(keys, vectors.astype("<f4"), strict=True):
                body = vector.tobytes()
                self._places[key] = (path, file.tell())
                file.write(key + zlib.crc32(key + body).to_bytes(4, "little") + body)
            self._scanned[path] = file.tell()


def _records(path: Path, start: int) -> Iterator[tuple[int, bytes]]:
    """The offset and the bytes of each intact record from `start` on."""
    size = _record_size(path)
    with path.open("rb") as file:
        file.seek(start)
        while len(record := file.read(size)) == size:
            if _intact(record):
                yield file.tell() - size, record


def _record_size(path: Path) -> int:
    return _HEAD + 4 * int(path.name.split(".")[1])


def _intact(record: bytes) -> bool:
    crc = zlib.crc32(record[_HEAD:], zlib.crc32(record[:_KEY]))
    return crc == int.from_bytes(record[_KEY:_HEAD], "little")
