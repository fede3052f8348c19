"""``camit import``: finds out what a source is, and adds its photos."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from .._shared.console import progress, say
from .._shared.errors import InputError, argument
from .._shared.names import name_key
from .._shared.tables import parse_year
from .._shared.vision.images import UnreadableImage
from ..dataset import suggestions
from ..dataset.boxes import cells
from ..dataset.catalog import FILE, Catalog
from ..dataset.suggestions import Suggestion
from ..dataset.verdicts import settle_all
from ..pipeline.opening import open_catalog
from .annotations import read_annotations
from .dates import Disagreements, photo_date
from .entries import with_corners
from .files import digest_the_rest, find_photo
from .folders import listed_files, read_folders
from .manifests import read_manifest
from .paths import on_disk
from .predictions import Predicted, holds_predictions, read_predictions
from .records import Record, add, has_photos
from .yolo import is_yolo, read_yolo

_WARNED, _LISTED = 10, 10_000
_DATED_FOLDERS = 2  # of the folders above a listed photo, those that may be named for its year


@dataclass
class Imported:
    """What an import did, and the data set's boxes by class and year after it.

    `problems` names the first 10,000 of the `skipped` photos, each with the reason. `suggested`
    counts the predictions that were stored as suggestions.
    """

    added: int = 0
    changed: int = 0
    same: int = 0
    skipped: int = 0
    problems: list[str] = field(default_factory=list)
    cells: dict[tuple[str | None, int], int] = field(default_factory=dict)
    suggested: int = 0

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
    year: int | None = None,
) -> Imported:
    """Add the photos of a folder, a manifest, CaMiT's or COCO's annotations, or an export.

    Importing twice adds nothing twice, and an import that fails changes nothing. A table of
    labels for photos that are there already needs no year. One that `predict` or `suggest` wrote
    comes in as suggestions, never as labels.

    Args:
        dataset: The data set's folder. It is made if need be.
        source: The folder or file to read. The photos stay where they are.
        photos: Where the source's paths start, if not at its own folder.
        columns: For a manifest, the column of each field that is not found by its name.
        year: For the photos that have no date of their own.

    Returns:
        How many boxes were added, changed, there already and skipped.

    Examples:
        >>> import camit
        >>> from camit.collect.synthetic import write_cars
        >>> manifest = write_cars("cars", per_cell=2, years=[2015])
        >>> camit.import_photos("ds", manifest).added, camit.import_photos("ds", manifest).added
        (10, 0)
    """
    source = Path(source)
    result = Imported()
    if str(source) != "-" and not source.exists():
        raise InputError(f"There is no file or folder {source}.")
    if year is not None and not parse_year(str(year)):
        raise InputError(f"{argument('year')} must have four digits, such as 2019.")
    base = Path(photos or source.parent).resolve()
    with _or_nothing(Path(dataset)), open_catalog(dataset, write=True, create=True) as catalog:

        def read(file: Path, base: Path) -> Iterator[Record]:
            if file.suffix.lower() == ".json":
                return read_annotations(file, base)
            return read_manifest(file, base, columns or {}, catalog.folder)

        records: Iterable[Record]
        predicted = []
        if not columns and holds_predictions(source):
            predicted = list(read_predictions(source, base))
            records = _new_photos(catalog, predicted)
        elif not source.is_dir():
            records = read(source, base)
        elif files := listed_files(source):
            starts = (file.parent if file.stem == "metadata" else source for file in files)
            records = chain.from_iterable(map(read, files, map(Path.resolve, starts)))
        elif is_yolo(source):
            records = read_yolo(source.resolve())
        else:
            records = read_folders(source.resolve(), year, result.skip)
        catalog.begin_stage("import", {})
        records = _present(_dated(catalog, map(_as_on_disk, records), year, result), result)
        result.added, result.changed, result.same = add(catalog, records)
        if predicted:
            _store_suggestions(catalog, predicted, source.name, result)
        if not result.added + result.changed + result.same:
            first = f" The first is {result.problems[0]}." if result.problems else ""
            if first and "EXIF" not in first and not source.is_dir():
                first += f" If they are elsewhere, give {argument('photos')}."
            raise InputError(f"Found no usable photos through {source}.{first}")
        digest_the_rest(catalog)
        result.cells = cells(catalog)
        catalog.commit("import")
    for problem in result.problems[:_WARNED]:
        warnings.warn(f"Skipped {problem}.", stacklevel=2)
    _warn_of_spellings(label for label, _ in result.cells if label)
    return result


def _as_on_disk(record: Record) -> Record:
    if record.path and not record.path.isascii():
        return record._replace(path=on_disk(record.path) or record.path)
    return record


def _dated(
    catalog: Catalog, records: Iterable[Record], year: int | None, result: Imported
) -> Iterator[Record]:
    """Give each record a year. One that has a `date` and no year takes that date last of all."""
    disagreements = Disagreements()
    for record in records:
        if record.year:
            if record.path:
                disagreements.check_camera(record.path, record.year)
            yield record
        elif known := find_photo(catalog, record.path, record.url):
            yield record._replace(year=known[1], date=None)
        elif record.path and Path(record.path).is_file():
            path = Path(record.path)
            folders = reversed(path.parent.parts[-_DATED_FOLDERS:])
            try:
                when = photo_date(path, folders, year, record.date)
            except UnreadableImage as problem:
                result.skip(problem)
                continue
            if record.date:
                disagreements.note(record.path, when.year, int(record.date[:4]), "date_captured")
            yield record._replace(**when._asdict())
        elif year or record.date:
            yield record._replace(year=year or int(str(record.date)[:4]), date=None)
        else:
            reason = "not in the data set, and the table has no column 'year'"
            result.skip(UnreadableImage(record.path or record.url or "", reason))
    disagreements.warn()


def _new_photos(catalog: Catalog, predicted: list[Predicted]) -> list[Record]:
    """Unlabelled records. A photo that is there already keeps its boxes."""
    return [
        with_corners(Record(path, None), list(corners)) if corners else Record(path, None)
        for path, corners, _, _ in predicted
        if not find_photo(catalog, path)
    ]


def _store_suggestions(
    catalog: Catalog, predicted: list[Predicted], source: str, result: Imported
) -> None:
    by_box: dict[int, Suggestion] = {}
    for path, corners, label, confidence in predicted:
        if photo := find_photo(catalog, path):
            box = suggestions.box_at(catalog, photo[0], corners)
            if box is None or box in by_box:
                result.skip(UnreadableImage(path, "the data set has no box for this prediction"))
            else:
                by_box[box] = Suggestion(box, label, confidence, source)
    least_sure_first = sorted(by_box.values(), key=lambda found: found.confidence)
    result.suggested = suggestions.store(catalog, least_sure_first)
    result.same = max(len(by_box) - result.added, 0)
    settle_all(catalog)
    say(
        f"{source} has a column 'confidence', so it holds predictions. {result.suggested:,} are "
        "stored as suggestions, for the crops that have no label."
    )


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
        if first.setdefault(name_key(label), label) != label:
            warnings.warn(
                f"{first[name_key(label)]!r} and {label!r} count as two classes. "
                "If they are one, merge them with `camit rename`.",
                stacklevel=3,
            )
