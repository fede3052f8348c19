"""Paths and split names as other people's files write them."""

import os
import unicodedata
from functools import lru_cache
from pathlib import Path, PureWindowsPath

# A validation set is never trained on, so it is held out with the test set.
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing", "valid", "validation", "val", "dev"), "test"),
}


def split_named(name: str) -> str | None:
    """``train``, ``test``, or None for any other word."""
    return _SPLITS.get(name.strip().lower())


def split_in_name(file: Path) -> str | None:
    """As in ``train-00000.parquet``, ``instances_val2017.json`` or ``test_annotations.json``."""
    words = "".join(c if c.isalpha() else " " for c in file.stem).split()
    found = set(filter(None, map(split_named, words)))
    return found.pop() if len(found) == 1 else None


def on_disk(path: str) -> str | None:
    """The file at an absolute path, however its accents are composed; or None."""
    if os.path.isfile(path):  # noqa: PTH113 (pathlib would take most of a large import's time)
        return path
    if path.isascii():
        return None
    found, *parts = map(Path, Path(path).parts)
    for part in parts:
        if not (found / part).exists():
            part = Path(_names_in(found, _changed(found)).get(_composed(str(part)), part))
        found /= part
    return str(found) if found.is_file() else None


def find_listed(written: str, folders: list[Path]) -> str:
    """A listed photo in the first of `folders` that has it.

    An absolute path from another machine is looked for by ever shorter ends.
    """
    written = written.replace("\\", "/")
    ends = [written]
    if written.startswith("/") or PureWindowsPath(written).drive:
        parts = written.split("/")
        ends += ["/".join(parts[i:]) for i in range(1, len(parts))]
    places = [os.path.normpath(folder / end) for end in ends for folder in folders]
    return next(filter(None, map(on_disk, places)), places[0])


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _changed(folder: Path) -> int:
    return folder.stat().st_mtime_ns if folder.is_dir() else 0


@lru_cache(64)
def _names_in(folder: Path, changed: int) -> dict[str, str]:
    return {_composed(path.name): path.name for path in folder.iterdir()} if changed else {}
