"""What a folder holds: files that list its photos, or photos in folders of classes and years."""

import json
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from .._shared.console import say
from .._shared.errors import InputError, argument
from .._shared.state import check_version
from .._shared.tables import clean_name, open_table
from .._shared.vision.images import RAW_SUFFIXES, VIDEO_SUFFIXES, UnreadableImage, find_images
from .dates import folder_date, photo_date, refined
from .paths import split_named
from .records import Record

# An export's folder lists the files that hold its records.
EXPORT_FILE, EXPORT_VERSION = ".camit-export.json", 2
# Those of a hub download, of CaMiT, of Roboflow with and without splits, and of COCO and CVAT.
_LISTS = (
    "*.parquet", "data/*.parquet", "*_annotations.json", "_annotations.coco.json",
    "*/_annotations.coco.json", "annotations/instances_*.json",
)  # fmt: skip
_MAY_HOLD_LABELS = {".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".xml", ".txt", ".mat"}
# What starts a file that holds one photo's boxes, in the formats that are not read.
_PER_PHOTO = {"Pascal VOC": rb"(?s)<annotation\b.*<object\b", "LabelMe": rb'"shapes"\s*:'}
# Folders of cameras, such as 100CANON, and of data sets' layouts.
_NO_CLASS = re.compile(r"DCIM|[1-9]\d\d[A-Z_][A-Z\d_]{4}|(?i:(jpeg)?images|imgs?|photos)")


def listed_files(folder: Path) -> list[Path]:
    """The files that list a folder's photos; none for mere photos."""
    if not (index := folder / EXPORT_FILE).exists():
        files = [file for pattern in _LISTS for file in sorted(folder.glob(pattern))]
        tables = (*folder.glob("metadata.*"), *sorted(folder.glob("*/metadata.*")))
        return files or list(filter(_is_hub_metadata, tables))
    try:
        listed = json.loads(index.read_bytes())
        version, files = int(listed["version"]), [folder / name for name in listed["files"]]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{index} is damaged. Import the files beside it one by one.") from None
    check_version(index, version, EXPORT_VERSION)
    return files


def _is_hub_metadata(path: Path) -> bool:
    if path.suffix not in (".csv", ".jsonl"):
        return False
    with open_table(path) as table:
        return {"file_name", "label"} <= set(table.columns)


def read_folders(
    root: Path, year: int | None, skip: Callable[[UnreadableImage], None]
) -> Iterator[Record]:
    """``<class>/<year>/`` gives both, and ``<class>/`` the class if there is a `year`.

    Either may lie in ``train/`` or ``test/``. Any other photo is unlabelled, and dated by its EXIF.
    """
    is_export = cache(lambda folder: (folder / EXPORT_FILE).exists())

    def is_exported(path: Path) -> bool:
        return any(map(is_export, path.parents[: len(path.relative_to(root).parts) - 1]))

    images, passed_over = find_images(root)
    others = [Path(problem.item) for problem in passed_over if problem.reason == "not an image"]
    _mention_annotations([path for path in others if not is_exported(path)], images)
    for problem in passed_over:
        if Path(problem.item).suffix.lower() in RAW_SUFFIXES | VIDEO_SUFFIXES:
            skip(problem)
    unlabelled = 0
    for path in (path for path in images if not is_exported(path)):
        try:
            record = _record(path, path.relative_to(root).parts[:-1], year)
        except UnreadableImage as problem:
            skip(problem)
        else:
            unlabelled += not record.given
            yield record
    if unlabelled:
        layout = "<class>/" if year else "<class>/<year>/"
        advice = "" if year else f"If they are in {root}/<class>/, give {argument('year')}. "
        say(
            f"{unlabelled:,} photo(s) get no label, since they are not in {root}/{layout}. "
            f"{advice}`camit suggest` labels them from class names."
        )


def _record(path: Path, folders: Sequence[str], year: int | None) -> Record:
    if re.search("[\ud800-\udfff]", str(path)):
        raise UnreadableImage(path, "its name is not valid Unicode; rename it")
    if not path.is_file() or not path.stat().st_size:
        raise UnreadableImage(path, "an empty file, or a link to none")
    split = split_named(folders[0]) if len(folders) > 1 and _may_be_a_class(folders[1]) else None
    folders = folders[1:] if split else folders
    # Lightroom files photos as 2019/2019-05-31, where 2019 is no class.
    has_class = len(folders) > 1 and not folders[1].startswith(f"{folders[0]}-")
    if has_class and (when := folder_date(folders[1])):
        when = refined(when, path)
    else:
        when = photo_date(path, folders, year)
        if not ((year or split) and len(folders) == 1 and _may_be_a_class(folders[0])):
            return Record(str(path), **when._asdict())
    return Record(str(path), given=clean_name(folders[0]), split=split, **when._asdict())


def _may_be_a_class(folder: str) -> bool:
    return not (folder_date(folder) or split_named(folder) or _NO_CLASS.fullmatch(folder))


def _mention_annotations(files: list[Path], images: list[Path]) -> None:
    """Refuse a folder whose boxes would be lost, and name other files that may hold labels."""
    stems, names = {path.stem for path in images}, {path.name for path in images}
    files = [file for file in files if file.suffix.lower() in _MAY_HOLD_LABELS and file.is_file()]
    for file in [file for file in files if file.stem in stems][:100]:
        with file.open("rb") as opened:
            start = opened.read(4096)
        for name, pattern in _PER_PHOTO.items():
            if re.search(pattern, start):
                raise InputError(
                    f"{file} holds boxes in {name}'s format, which is not read. Export them as "
                    "COCO or YOLO, or list them in a table of path, label, x1, y1, x2 and y2."
                )
    # Google Takeout's a.jpg.json files are read for their dates.
    if unread := [file for file in files if ".".join(file.name.split(".")[:2]) not in names]:
        first = min(unread, key=lambda file: file.suffix == ".txt")
        warnings.warn(
            f"{len(unread):,} file(s) such as {first} were not read. If one holds labels, "
            "import that file.",
            stacklevel=2,
        )
