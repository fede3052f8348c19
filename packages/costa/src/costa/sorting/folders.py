"""Lays photos out in folders by label, as links or copies. The originals never move."""

import filecmp
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from .._shared.errors import InputError
from .._shared.state import load_state, locked, save_state
from .classifier import Label

_RECORD, _KIND, _VERSION = ".costa-folders.npz", "costa folder record", 1


def folder_name(label: str) -> str:
    """A label as one safe part of a path.

    >>> folder_name("../a/b")
    '_a_b'
    """
    return re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", label).strip(". ")[:80] or "_"


def arrange(labels: Iterable[Label], folder: Path, *, copy: bool) -> None:
    """Put each photo under its label. One that an earlier run put elsewhere here is moved."""
    record = folder / _RECORD
    with locked(record):
        placed: dict[str, str] = {}
        if record.exists():
            placed = dict(load_state(record, kind=_KIND, version=_VERSION)["placed"])
        try:
            for label in labels:
                _place(Path(label.item).resolve(), folder, folder_name(label.label), placed, copy)
        finally:
            save_state(record, {"placed": list(placed.items())}, kind=_KIND, version=_VERSION)


def _place(photo: Path, folder: Path, name: str, placed: dict[str, str], copy: bool) -> None:
    if before := placed.pop(str(photo), None):
        old = folder / before
        # Cameras reuse names, so the same path may now hold another photo.
        same = old.is_file() and filecmp.cmp(old, photo, shallow=False)
        if same and old.parent == folder / name and old.is_symlink() != copy:
            placed[str(photo)] = before
            return
        # A copy that differs is the user's now, and may be the only one left.
        if (same or old.is_symlink()) and old.parent.resolve().parent == folder.resolve():
            old.unlink()
    target, count = folder / name / photo.name, 1
    while target.exists() or target.is_symlink():
        count += 1
        target = target.with_name(f"{photo.stem} ({count}){photo.suffix}")
    target.parent.mkdir(exist_ok=True)
    if copy:
        shutil.copy2(photo, target)
    else:
        try:
            target.symlink_to(photo)
        except OSError as error:
            raise InputError(f"Cannot make links in {folder} ({error}). Add --copy.") from None
    placed[str(photo)] = target.relative_to(folder).as_posix()
