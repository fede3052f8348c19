"""``camit import``: finds out what a source is, and adds its photos."""

import json
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from pathlib import Path

from .._shared.console import progress, say
from .._shared.errors import InputError, argument
from .._shared.state import check_version
from .._shared.tables import clean_name, loose, parse_year
from .._shared.vision.images import UnreadableImage, date_taken, find_images
from ..dataset.boxes import cells
from ..dataset.catalog import FILE
from ..dataset.records import Record, add, has_photos
from ..pipeline.opening import open_catalog
from .annotations import read_annotations
from .manifests import read_manifest

# An export's folder lists the files that hold its records.
EXPORT_FILE, EXPORT_VERSION = ".camit-export.json", 1
_WARNED, _LISTED = 10, 10_000


@dataclass
class Imported:
    """What an import did, and the data set's boxes by class and year after it.

    `problems` names the first 10,000 of the `skipped` photos, each with the reason.
    """

    added: int = 0
    changed: int = 0
    same: int = 0
    skipped: int = 0
    problems: list[str] = field(default_factory=list)
    cells: dict[tuple[str | None, int], int] = field(default_factory=dict)

    def skip(self, problem: UnreadableImage) -> None:
        self.skipped += 1
        if len(self.problems) < _LISTED:
            self.problems.append(f"{problem.item}: {problem.reason}")


def import_photos(
    dataset: str | Path,
    source: str | Path,
    *,
    photos: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
) -> Imported:
    """Add the photos of a folder, a manifest, CaMiT's or COCO's annotations, or an export.

    Importing twice adds nothing twice, and an import that fails changes nothing.

    Args:
        dataset: The data set's folder. It is made if need be.
        source: The folder or file to read. The photos stay where they are.
        photos: Where the source's paths start, if not at its own folder.
        columns: For a manifest, the column of each field that is not found by its name.

    Returns:
        How many boxes were added, changed, there already and skipped.

    Example:
        >>> import camit
        >>> from camit.collect.synthetic import write_cars
        >>> manifest = write_cars("cars", per_cell=2, years=[2015])
        >>> camit.import_photos("ds", manifest).added, camit.import_photos("ds", manifest).added
        (10, 0)
    """
    source, result = Path(source), Imported()
    if str(source) != "-" and not source.exists():
        raise InputError(f"There is no file or folder {source}.")
    with (
        _or_nothing(Path(dataset)),
        open_catalog(Path(dataset), write=True, create=True) as catalog,
    ):

        def read(file: Path, base: Path) -> Iterator[Record]:
            if file.suffix.lower() == ".json":
                return read_annotations(file, base.resolve())
            return read_manifest(file, base.resolve(), columns or {}, catalog.folder)

        records: Iterable[Record]
        if not source.is_dir():
            records = read(source, Path(photos or source.parent))
        elif files := _listed_files(source):
            records = (record for file in files for record in read(file, source))
        else:
            records = _from_folders(source.resolve(), result)
        catalog.begin_stage("import", {})
        result.added, result.changed, result.same = add(catalog, _present(records, result))
        if not result.added + result.changed + result.same:
            first = f" The first is {result.problems[0]}." if result.problems else ""
            hint = "" if source.is_dir() else f" If they are elsewhere, give {argument('photos')}."
            raise InputError(f"Found no usable photos through {source}.{first}{hint}")
        result.cells = cells(catalog)
        catalog.commit("import")
    for problem in result.problems[:_WARNED]:
        warnings.warn(f"Skipped {problem}.", stacklevel=2)
    _warn_of_spellings(label for label, _ in result.cells if label)
    return result


@contextmanager
def _or_nothing(dataset: Path) -> Iterator[None]:
    """A first import that fails leaves no catalogue, as when the arguments are swapped."""
    new = not (dataset / FILE).exists()
    try:
        yield
    except InputError:
        if new and (dataset / FILE).is_file():
            with open_catalog(dataset, write=True) as catalog:  # unless another run has filled it
                empty = not has_photos(catalog)
            for name in (FILE, f".{FILE}.lock") if empty else ():
                (dataset / name).unlink(missing_ok=True)
        raise


def _listed_files(folder: Path) -> list[Path]:
    """The files of an export or of a download from the hub; none for a folder of photos."""
    if not (index := folder / EXPORT_FILE).exists():
        patterns = ("*_annotations.json", "*.parquet", "data/*.parquet")
        return next(filter(None, (sorted(folder.glob(pattern)) for pattern in patterns)), [])
    try:
        listed = json.loads(index.read_bytes())
        version, files = int(listed["version"]), [folder / name for name in listed["files"]]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{index} is damaged. Import the files beside it one by one.") from None
    check_version(index, version, EXPORT_VERSION)
    return files


def _present(records: Iterable[Record], result: Imported) -> Iterator[Record]:
    with progress("Importing", None) as advance:
        count = 0
        for count, record in enumerate(records, 1):
            if not record.path or os.path.isfile(record.path):  # noqa: PTH113
                yield record
            elif record.url:
                yield record._replace(path=None)
            else:
                result.skip(UnreadableImage(record.path, "no such file"))
            if count % 1000 == 0:
                advance(1000)
        advance(count % 1000)


def _warn_of_spellings(labels: Iterable[str]) -> None:
    first: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        if first.setdefault(loose(label), label) != label:
            warnings.warn(
                f"{first[loose(label)]!r} and {label!r} count as two classes. "
                "If they are one, spell them alike and import again.",
                stacklevel=3,
            )


def _from_folders(root: Path, result: Imported) -> Iterator[Record]:
    """``<class>/<year>/`` gives both. Any other photo is unlabelled, and dated by its EXIF."""
    is_export = cache(lambda folder: (folder / EXPORT_FILE).exists())
    unlabelled = 0
    for path in find_images(root)[0]:
        folders = path.relative_to(root).parts[:-1]
        if any(map(is_export, path.parents[: len(folders)])):
            continue
        years = [parse_year(name) if re.fullmatch(r"\d{4}", name) else None for name in folders]
        try:
            if re.search("[\ud800-\udfff]", str(path)):
                raise UnreadableImage(path, "its name is not valid Unicode; rename it")
            if not path.is_file() or not path.stat().st_size:
                raise UnreadableImage(path, "an empty file, or a link to none")
            if len(years) > 1 and years[1]:
                yield Record(str(path), years[1], given=clean_name(folders[0]))
                continue
            if (parse_year(taken := date_taken(path)) or 9999) > date.today().year:
                taken = ""  # the camera's clock was not set
            if not (year := parse_year(taken) or next(filter(None, years), None)):
                raise UnreadableImage(path, "no EXIF date, and no folder named for a year alone")
            unlabelled += 1
            yield Record(str(path), year, taken=taken or None)
        except UnreadableImage as problem:
            result.skip(problem)
    if unlabelled:
        say(f"{unlabelled:,} photo(s) get no label, since they are not in {root}/<class>/<year>/.")
