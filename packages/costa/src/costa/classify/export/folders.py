"""Lays photos out in folders by label, as links or copies. The originals never move.

Where a symbolic link is not allowed it is a hard link, and failing that a copy.

A record in the folder lists what is ours to move or remove. The plan is put on record before any
file is made, and a copy gets its name only when it is whole, so a run that was killed is simply
run again.
"""

import filecmp
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from ..._shared.errors import InputError, argument
from ..._shared.filenames import distinct_name
from ..._shared.outputs import is_read_only
from ..._shared.state import load_state, locked, save_state, writing_to
from ..labels import Label

_RECORD = ".costa-folders.npz"
_KIND = "costa folder record"
_VERSION = 1
_DRAFT = ".costa-copying"
# For photos in which no subject was found.
EMPTY_FOLDER = "_empty"
# An original's path, and its link's or copy's below the folder.
Placement = tuple[str, str]


def folder_name(label: str) -> str:
    """A label as one safe part of a path, which no other label has."""
    return distinct_name(label)


def placed_files(folder: Path) -> set[Path]:
    """The links and copies that earlier runs made in `folder`, as absolute paths."""
    return {folder.resolve() / place for _, place in _load(folder / _RECORD)}


def arrange(
    labels: Iterable[Label],
    folder: Path,
    *,
    copy: bool,
    root: Path | None = None,
    inputs: Sequence[Path] = (),
) -> None:
    """Put each photo under its label, and set its `destination`.

    One that an earlier run put elsewhere here is moved. With `root`, a photo keeps the subfolders
    that it has below that. Nothing is put into the folders of `inputs`.
    """
    labels = list(labels)
    record = folder / _RECORD
    with locked(record):
        before = _follow_renamed(_load(record), labels, folder)
        plan = _plan(labels, folder, root, before)
        for parent in {(folder / place).parent for _, place in plan}:
            check_outside(parent, inputs)
        _save(record, [*before, *plan])
        # A copy never becomes a link: the card that it came from may be wiped next.
        copied = {
            photo
            for photo, place in before
            if _is_copy(folder / place) and not _is_link(folder / place, Path(photo))
        }
        for photo, place in plan:
            _make(Path(photo), folder / place, folder / _DRAFT, copy or photo in copied)
        placed, photos = set(plan), {photo for photo, _ in plan}
        targets = {place for _, place in plan}
        others = [
            old for old in dict.fromkeys(before) if old not in placed and old[1] not in targets
        ]
        kept = [old for old in others if not _clear(folder, old, moved=old[0] in photos)]
        _save(record, [*kept, *plan])
        (folder / _DRAFT).unlink(missing_ok=True)


def check_outside(folder: Path, inputs: Sequence[Path]) -> None:
    for source in inputs:
        if folder.resolve().is_relative_to(source.resolve()):
            raise InputError(
                f"{argument('folders')} must lie outside {source}, or it would be read too. "
                "Name a folder of its own."
            )


def _follow_renamed(before: list[Placement], labels: list[Label], folder: Path) -> list[Placement]:
    """Give a copy whose original has gone to the new photo with the same content."""
    orphans = defaultdict(list)
    for photo, place in before:
        if _is_copy(folder / place) and not Path(photo).exists():
            orphans[(folder / place).stat().st_size].append(place)
    known, owners = {photo for photo, _ in before}, {}
    for new in (Path(label.item).resolve() for label in labels if orphans):
        places = [] if str(new) in known else orphans.get(new.stat().st_size, [])
        if found := next((place for place in places if _same(folder / place, new)), None):
            places.remove(found)
            owners[found] = str(new)
    return [(owners.get(place, photo), place) for photo, place in before]


def _plan(
    labels: Iterable[Label], folder: Path, root: Path | None, before: list[Placement]
) -> list[Placement]:
    owners = {place.casefold(): photo for photo, place in before}
    earlier: dict[tuple[str, Path], str] = {(a, Path(b).parent): b for a, b in before}
    taken: set[str] = set()  # in one case, since many disks ignore it
    plan: dict[Placement, None] = {}
    chosen: dict[tuple[str, Path], str] = {}

    def is_free(place: str, photo: Path) -> bool:
        target = folder / place
        if place.casefold() in taken:
            return False
        if not target.exists():
            return not target.is_symlink() or _links_to(target, owners.get(place.casefold()))
        ours = owners.get(place.casefold()) == str(photo)
        # Cameras reuse names, so the same path may now hold another photo than its copy does.
        return ours and target.is_file() and _same(target, photo)

    for label in labels:
        given = Path(label.item)
        photo = given.resolve()
        parent = Path(EMPTY_FOLDER if label.is_empty else folder_name(label.label))
        if root is not None:
            if not given.absolute().is_relative_to(root.absolute()):
                raise InputError(f"{given} is not below {root}, so it has no subfolders to keep.")
            parent /= given.absolute().parent.relative_to(root.absolute())
        if (str(photo), parent) not in chosen:
            numbered = (
                f"{given.stem} ({n}){given.suffix}" if n > 1 else given.name for n in count(1)
            )
            candidates = ((parent / name).as_posix() for name in numbered)
            place = earlier.get((str(photo), parent))
            if place is None or not is_free(place, photo):
                place = next(place for place in candidates if is_free(place, photo))
            taken.add(place.casefold())
            chosen[str(photo), parent] = place
            plan[str(photo), place] = None
        label.destination = str(folder / chosen[str(photo), parent])
    return list(plan)


def _make(photo: Path, target: Path, draft: Path, copy: bool) -> None:
    if target.exists() and not (copy and _is_link(target, photo)):
        return
    if target.resolve() == photo and not target.is_symlink():  # it is the original itself
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    draft.unlink(missing_ok=True)
    try:
        if copy or not _link(draft, photo):
            with writing_to(target):
                shutil.copy2(photo, draft)
            _make_writable(draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _link(link: Path, photo: Path) -> bool:
    """Whether a link could be made. Windows allows few users a symbolic one, and FAT has none."""
    with suppress(OSError):
        link.symlink_to(photo)
        return True
    with suppress(OSError):
        if not is_read_only(photo):  # a hard link shares the flag, and could not be removed
            link.hardlink_to(photo)
            return True
    return False


def _make_writable(copy: Path) -> None:
    """Windows neither replaces nor removes a file that is read-only."""
    with suppress(OSError):
        copy.chmod(copy.stat().st_mode | stat.S_IWUSR)


def _is_link(path: Path, photo: Path) -> bool:
    return path.is_symlink() or (photo.exists() and path.samefile(photo))


def _clear(folder: Path, old: Placement, *, moved: bool) -> bool:
    """Remove a link that leads nowhere, or what has `moved`. Gives whether to forget the entry."""
    photo, target = Path(old[0]), folder / old[1]
    if not target.parent.resolve().is_relative_to(folder.resolve()):
        return True
    if not target.is_symlink():
        if not moved:
            return False
        # A copy that differs is the user's now, and may be the only one left.
        if not (target.is_file() and _same(target, photo)) or target.resolve() == photo:
            return True
    elif not _links_to(target, old[0]):  # the user has put their own link here
        return True
    elif target.exists() and not moved:
        return False
    if _is_copy(target) and not _is_link(target, photo):
        _make_writable(target)
    target.unlink()
    with suppress(OSError):  # stops at the first folder that is not empty
        for parent in Path(old[1]).parents[:-1]:
            (folder / parent).rmdir()
    return True


def _links_to(link: Path, photo: str | None) -> bool:
    """Windows gives a link's target with a prefix."""
    return str(link.readlink()).removeprefix("\\\\?\\") == photo


def _is_copy(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _same(target: Path, photo: Path) -> bool:
    return target.samefile(photo) or filecmp.cmp(target, photo, shallow=False)


def _load(record: Path) -> list[Placement]:
    if not record.exists():
        return []
    return [(a, b) for a, b in load_state(record, kind=_KIND, version=_VERSION)["placed"]]


def _save(record: Path, placed: list[Placement]) -> None:
    save_state(record, {"placed": list(dict.fromkeys(placed))}, kind=_KIND, version=_VERSION)
