"""Reads where photos are and what is known of them, from a manifest or from folders."""

import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ._shared.console import progress, say
from ._shared.errors import InputError
from ._shared.tables import Row, Table, clean_name, is_missing, open_table, parse_year
from ._shared.vision.images import find_images
from .catalog import Photo, open_catalog

# Each field, then the other names that people give its column.
_COLUMNS = {
    "path": ("path", "file", "filename", "filepath", "image", "photo"),
    "year": ("year", "date", "time"),
    "label": ("label", "class", "model"),
    "group": ("group",),
    "split": ("split",),
}
_NAMED = 10


@dataclass
class Imported:
    """What an import did, and the data set's boxes by class and year after it."""

    added: int = 0
    changed: int = 0
    same: int = 0
    missing: list[str] = field(default_factory=list)
    cells: dict[tuple[str | None, int], int] = field(default_factory=dict)


def import_photos(dataset: str | Path, source: str | Path) -> Imported:
    """Add a manifest's photos, or those of a folder laid out as ``<class>/<year>/``.

    Importing twice adds nothing twice, and an import that fails changes nothing.
    """
    source, result = Path(source), Imported()
    if str(source) != "-" and not source.exists():
        raise InputError(f"There is no file or folder {source}.")
    photos = _from_folders(source) if source.is_dir() else _from_manifest(source)
    with open_catalog(Path(dataset), write=True, create=True) as catalog:
        result.added, result.changed, result.same = catalog.add(_present(photos, result.missing))
        if not result.added + result.changed + result.same:
            first = f" The first would be {result.missing[0]}." if result.missing else ""
            raise InputError(
                f"Found no photos through {source}.{first} "
                "Paths in a manifest start from the manifest's folder."
            )
        result.cells = catalog.cells()
    for path in result.missing[:_NAMED]:
        warnings.warn(f"There is no file {path}. Skipped.", stacklevel=2)
    _warn_of_spellings(label for label, _ in result.cells if label)
    return result


def _present(photos: Iterator[Photo], missing: list[str]) -> Iterator[Photo]:
    with progress("Importing", None) as advance:
        for photo in photos:
            if photo.path.is_file():
                yield photo
            else:
                missing.append(str(photo.path))
            advance(1)


def _warn_of_spellings(labels: Iterable[str]) -> None:
    first: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        if first.setdefault(label.casefold(), label) != label:
            warnings.warn(
                f"{first[label.casefold()]!r} and {label!r} count as two classes. "
                "If they are one, spell them alike and import again.",
                stacklevel=3,
            )


def _from_folders(folder: Path) -> Iterator[Photo]:
    root = folder.resolve()
    for path in find_images(root)[0]:
        parts = path.relative_to(root).parts
        if len(parts) < 3 or (year := parse_year(parts[1])) is None:
            raise InputError(f"{path} is not in a <class>/<year>/ folder below {folder}.")
        yield Photo(path, year, clean_name(parts[0]))


def _from_manifest(path: Path) -> Iterator[Photo]:
    base = path.parent.resolve()
    with open_table(path, expect=[name for names in _COLUMNS.values() for name in names]) as table:
        where = {key: table.find(*names) for key, names in _COLUMNS.items()}
        where.update({key: table.require(*_COLUMNS[key]) for key in ("path", "year")})
        for note in table.notes:
            say(note)
        if where["label"] is None:
            say(f"{table.name} has no column 'label', so its photos are imported unlabelled.")
        for row in table:
            cells = {key: "" if i is None else row.cells[i] for key, i in where.items()}
            yield _photo(table, row, base, {k: v for k, v in cells.items() if not is_missing(v)})


def _photo(table: Table, row: Row, base: Path, cells: dict[str, str]) -> Photo:
    if "path" not in cells:
        raise table.error(row.line, "the path is empty. Fill it in or remove the row")
    if (year := parse_year(cells.get("year", ""))) is None:
        raise table.error(
            row.line, f"{cells.get('year', '')!r} is not a year. Write it with four digits"
        )
    split = cells.get("split", "").lower() or None
    if split not in (None, "train", "test"):
        raise table.error(row.line, f"the split must be train or test, not {split!r}")
    path = Path(os.path.normpath(base / os.path.expanduser(cells["path"].replace("\\", "/"))))  # noqa: PTH111
    return Photo(path, year, clean_name(cells.get("label", "")) or None, cells.get("group"), split)
