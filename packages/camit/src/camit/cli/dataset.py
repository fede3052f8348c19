"""The commands that bring photos in, split them and write them out."""

from pathlib import Path
from typing import Annotated

import typer

from .._shared import cli
from .._shared.cli import SeedOption
from .._shared.console import say
from .._shared.errors import InputError
from .._shared.results import ResultTable
from .._shared.state import atomic_write
from .._shared.tables import read_names
from ..collect import relinking
from ..collect.importing import import_photos
from ..dataset import splitting
from ..dataset.settings import FILE as SETTINGS
from ..listing import Listing, by_class_and_year
from ..pipeline import building
from ..pipeline.opening import open_catalog
from ..pipeline.settings import Settings, settings_text
from .options import AllowPrivate, By, Dataset, KeepFaces, ModelLabels
from .reporting import Shown, reporting

Classes = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Class names, one a line. [default: the paper's 190 cars]"),
]


def init(
    dataset: Dataset,
    preset: Annotated[
        str, typer.Option(help="default, or paper for its models and thresholds.")
    ] = "default",
    classes: Classes = None,
    encoding: cli.EncodingOption = None,
) -> None:
    """Make a data set, and write its settings to camit.toml for you to edit.

    Example: camit init ds --classes names.txt
    """
    if (path := dataset / SETTINGS).exists():
        raise InputError(f"{path} exists already. Edit it, or delete it first.")
    text = settings_text(preset, path, read_names(classes) if classes else [])
    with open_catalog(dataset, write=True, create=True), atomic_write(path) as file:
        file.write(text.encode())
    say(f"Settings: {path}")


@reporting()
def import_(
    dataset: Dataset,
    source: Annotated[
        Path, typer.Argument(help="A folder, a manifest, CaMiT, COCO, YOLO, or an export.")
    ],
    photos: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where its paths start, if not beside it.")
    ] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=NAME", help="A manifest's name for a field.")
    ] = None,
    year: Annotated[
        int | None, typer.Option(min=1800, max=2200, help="For photos with no date of their own.")
    ] = None,
    encoding: cli.EncodingOption = None,
) -> Shown:
    """Add photos to a data set, making it if need be. The photos stay where they are.

    A manifest needs path or url, and for new photos a year or a date; it may have label, group,
    split and more. A folder is laid out as <class>/<year>/, or with --year as <class>/. Other
    photos come in unlabelled, dated by their EXIF. The labels of camit predict become suggestions.

    Example: camit import ds cars/manifest.csv
    """
    if any("=" not in pair for pair in column or ()):
        raise InputError("--column takes FIELD=NAME, as in --column url=photo_address.")
    renamed = {key: name for key, _, name in (pair.partition("=") for pair in column or ())}
    done = import_photos(dataset, source, photos=photos, columns=renamed, year=year)
    note = (
        f"{done.added:,} added, {done.changed:,} changed, {done.same:,} there already, "
        f"{done.skipped:,} skipped."
    )
    table = by_class_and_year("Boxes", {k: f"{n:,}" for k, n in done.cells.items()}, note)
    results = [
        {"label": label, "year": year, "boxes": n} for (label, year), n in done.cells.items()
    ]
    listing = Listing(
        [table],
        {"dataset": dataset, "source": source},
        results,
        {"skipped": done.problems},
        summary=f"Of the boxes, {note}",
    )
    yield listing


@reporting()
def relink(
    dataset: Dataset,
    photos: Annotated[Path, typer.Argument(help="The folder that the photos are in now.")],
) -> Shown:
    """Find photos that were moved or renamed, by their content. Their labels stay.

    Example: camit relink ds /archive/photos
    """
    done = relinking.relink(dataset, photos)
    counts = [f"{n:,}" for n in (done.by_content, done.by_name, len(done.missing))]
    note = f"The first that is missing is {done.missing[0]}." if done.missing else ""
    columns = ["Found by content", "Found by name", "Still missing"]
    listing = Listing(
        [ResultTable("Photos that had moved", columns, [counts], note, labels=0)],
        {"dataset": dataset, "photos": photos},
        [done._asdict()],
        summary=f"{done.by_content + done.by_name:,} photos were found, and {counts[2]} were not.",
    )
    yield listing


@reporting()
def collect(dataset: Dataset) -> Shown:
    """Search Flickr for the queries and years in camit.toml. Needs FLICKR_API_KEY; resumes.

    Example: camit collect ds
    """
    from ..collect import flickr

    yield flickr.collect(dataset)


@reporting()
def download(
    dataset: Dataset,
    allow_private: AllowPrivate = False,
    connections: Annotated[
        int, typer.Option(min=1, max=200, help="The most at once to one host.")
    ] = 32,
) -> Shown:
    """Fetch the photos that are known by URL. A rerun fetches only what is missing.

    Example: camit download ds
    """
    from ..collect import downloading

    done = downloading.download(dataset, allow_private=allow_private, connections=connections)
    yield done


@reporting()
def audit_dates(
    pages: Annotated[
        Path, typer.Argument(help="A table of page (an address or a saved file) and year.")
    ],
    encoding: cli.EncodingOption = None,
    allow_private: AllowPrivate = False,
) -> Shown:
    """Test whether the years that a source claims for pages are those they were published in.

    Example: camit audit-dates results.csv --report dates.html
    """
    from ..collect import audit

    yield audit.audit_dates(pages, allow_private=allow_private)


@reporting()
def audit_captions(
    captions: Annotated[Path, typer.Argument(help="A table of caption and year.")],
    classes: Classes = None,
    encoding: cli.EncodingOption = None,
) -> Shown:
    """Count the captions of a source that name each class, by year.

    Example: camit audit-captions metadata.parquet --report captions.html
    """
    from ..collect import audit

    names = read_names(classes) if classes else Settings().class_lines()
    yield audit.audit_captions(captions, names)


@reporting()
def split(
    dataset: Dataset,
    test_per_cell: Annotated[
        int, typer.Option(min=1, help="Test boxes for each class and year, and at most half.")
    ] = splitting.TEST_PER_CELL,
    by: By = "year",
    model_labels: ModelLabels = False,
    seed: SeedOption = 0,
) -> Shown:
    """Set test boxes aside for each class and year. No photo, group or copy is on both sides.

    Example: camit split ds --test-per-cell 16
    """
    cells = building.split(
        dataset, test_per_cell=test_per_cell, by=by, seed=seed, model_labels=model_labels
    )
    # Thin for want of boxes or of groups, not because the last group did not quite fit.
    thin = {
        cell
        for cell in cells
        if cell.train + cell.test < 2 * test_per_cell or 2 * cell.test < test_per_cell
    }
    note = (
        f"{sum(cell.train for cell in cells):,} for training and "
        f"{sum(cell.test for cell in cells):,} for testing."
    )
    if thin:
        untested = sum(not cell.test for cell in cells)
        note += f" * marks {len(thin)} thin cell(s); {untested} have no test box."
    texts = {
        (cell.label, cell.year): f"{'*' if cell in thin else ''}{cell.train}/{cell.test}"
        for cell in cells
    }
    config = {"dataset": dataset, "test_per_cell": test_per_cell, "by": by, "seed": seed}
    results = [{**cell._asdict(), "thin": cell in thin} for cell in cells]
    listing = Listing(
        [by_class_and_year("Training/test boxes", texts, note)],
        config,
        results,
        summary=f"The split has {note}",
        terms={"cell": "One class in one period."},
    )
    yield listing


@reporting()
def export(
    dataset: Dataset,
    out: Annotated[Path, typer.Argument(help="A new folder.")],
    format: Annotated[
        str,
        typer.Option(help="Crops as parquet or folders; whole photos as coco, yolo or camit."),
    ] = "parquet",
    keep_faces: KeepFaces = False,
) -> Shown:
    """Write the kept boxes with faces blurred, and a data card.

    Example: camit export ds cars-v1 --format parquet
    """
    from ..exports import exporting

    yield exporting.export(dataset, out, format=format, keep_faces=keep_faces)
