"""The ``camit`` command."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from . import splitting
from ._shared import cli
from ._shared.cli import (
    DemoFolderOption,
    DeviceOption,
    EncoderOption,
    Format,
    FormatOption,
    JsonOption,
    ReportOption,
    ResolutionOption,
    SeedOption,
)
from ._shared.console import say, show
from ._shared.results import ResultTable, write_json
from .catalog import FILE
from .features import DEFAULT_ENCODER
from .importing import import_photos

app = cli.new_app(
    """Build time-aware car-model data sets, and measure how classifiers age across years.

    Example: camit demo
    """
)

Dataset = Annotated[Path, typer.Argument(help="The data set's folder.")]
Source = Annotated[Path, typer.Argument(help="A data set's folder, or a features .npz.")]


@app.command("import")
def import_(
    dataset: Dataset,
    source: Annotated[
        Path,
        typer.Argument(help="A table of path, year, label and group; or <class>/<year>/ folders."),
    ],
    json: JsonOption = None,
    report: ReportOption = None,
) -> None:
    """Add photos to a data set, making it if need be. The photos stay where they are.

    Example: camit import ds cars/manifest.csv
    """
    cli.check_outputs(json, report, inputs=[source, dataset / FILE])
    done = import_photos(dataset, source)
    note = (
        f"{done.added:,} added, {done.changed:,} changed, {done.same:,} there already, "
        f"{len(done.missing):,} not found."
    )
    table = _by_class_and_year("Photos", {k: str(n) for k, n in done.cells.items()}, note)
    results = [
        {"label": label, "year": year, "boxes": n} for (label, year), n in done.cells.items()
    ]
    config = {"dataset": dataset, "source": source, "missing": done.missing}
    _publish_table(table, config, results, json, report)


@app.command()
def split(
    dataset: Dataset,
    test_per_cell: Annotated[
        int, typer.Option(min=1, help="Test boxes for each class and year, and at most half.")
    ] = splitting.TEST_PER_CELL,
    seed: SeedOption = 0,
    json: JsonOption = None,
    report: ReportOption = None,
) -> None:
    """Set test photos aside for each class and year, keeping each group on one side.

    Example: camit split ds --test-per-cell 16
    """
    cli.check_outputs(json, report, inputs=[dataset / FILE])
    cells = splitting.split(dataset, test_per_cell=test_per_cell, seed=seed)
    note = (
        f"{sum(cell.train for cell in cells):,} for training and "
        f"{sum(cell.test for cell in cells):,} for testing. "
        f"{sum(cell.test == 0 for cell in cells)} cell(s) are too thin to test."
    )
    texts = {(cell.label, cell.year): f"{cell.train}/{cell.test}" for cell in cells}
    table = _by_class_and_year("Training/test photos", texts, note)
    config = {"dataset": dataset, "test_per_cell": test_per_cell, "seed": seed}
    _publish_table(table, config, [cell._asdict() for cell in cells], json, report)


@app.command()
def evaluate(
    source: Source,
    classifier: Annotated[
        list[str] | None,
        typer.Option(
            help="ncm, ncm-ti, fecam, randumb, ranpac or kernel. Repeat for more. [default: all]"
        ),
    ] = None,
    encoder: Annotated[
        list[str] | None,
        typer.Option(help=f"A hub name or a folder. Repeat for more. [default: {DEFAULT_ENCODER}]"),
    ] = None,
    resolution: ResolutionOption = None,
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
    form: FormatOption = Format.text,
    json: JsonOption = None,
    report: ReportOption = None,
) -> None:
    """Train classifiers year by year, and test each stage on every year.

    Example: camit evaluate ds --classifier ncm --classifier ncm-ti --report ageing.html
    """
    cli.check_outputs(json, report, inputs=[source, source / FILE])
    from . import evaluation

    comparison = evaluation.evaluate(
        source,
        classifiers=classifier or tuple(evaluation.CLASSIFIERS),
        encoders=encoder or (),
        resolution=resolution,
        device=device,
        seed=seed,
    )
    cli.publish(comparison, form, json, report)


@app.command()
def demo(
    out: DemoFolderOption = Path("out/camit-demo"),
    encoder: EncoderOption = DEFAULT_ENCODER,
    device: DeviceOption = "auto",
) -> None:
    """Draw synthetic cars whose designs change by year, and measure how classifiers age.

    Needs no data; downloads the encoder (88 MB) once.

    Example: camit demo --out my-demo
    """
    from . import evaluation
    from .synthetic import write_cars

    say("These cars are drawn, so the figures say nothing of real photos.")
    import_photos(out, write_cars(out))
    splitting.split(out, test_per_cell=6)
    comparison = evaluation.evaluate(out, encoders=[encoder], resolution=112, device=device)
    comparison.title += " (synthetic cars)"
    cli.publish(comparison, Format.text, out / "results.json", out / "report.html")


def _by_class_and_year(title: str, cells: Mapping[Any, str], note: str) -> ResultTable:
    years = sorted({year for _, year in cells})
    rows = [
        [label or "(no label)", *(cells.get((label, year), "") for year in years)]
        for label in dict.fromkeys(label for label, _ in cells)
    ]
    return ResultTable(title, ["Class", *map(str, years)], rows, note)


def _publish_table(
    table: ResultTable,
    config: dict[str, Any],
    results: list[dict[str, Any]],
    json: Path | None,
    report: Path | None,
) -> None:
    show(table)
    if json:
        write_json(json, config, results)
    if report:
        from ._shared.report import Report

        page = Report(f"camit: {config['dataset']}", "The data set by class and year.", config)
        page.table(table)
        page.write(report)
        say(f"Report: {report}")


def main() -> None:
    cli.run(app, "camit", sys.argv[1:])
