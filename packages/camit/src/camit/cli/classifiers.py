"""The commands that measure how classifiers and classes age."""

from pathlib import Path
from typing import Annotated

import typer

from .._shared import cli
from .._shared.cli import (
    DemoFolderOption,
    DeviceOption,
    EncoderOption,
    Format,
    ResolutionOption,
    SeedOption,
)
from .._shared.console import say
from ..collect.importing import import_photos
from ..dataset.settings import DINO
from ..pipeline import building
from .options import By, ClassNames, DatasetEncoder, Source
from .reporting import Shown, reporting


@reporting()
def evaluate(
    source: Annotated[
        list[Path],
        typer.Argument(help="A data set's folder, or a features .npz for each encoder."),
    ],
    classifier: Annotated[
        list[str] | None,
        typer.Option(
            help="ncm, ncm-ti, fecam, randumb, ranpac, kernel, probe, or your own as module.Class. "
            "Repeat for more. [default: all]"
        ),
    ] = None,
    encoder: Annotated[
        list[str] | None,
        typer.Option(
            help="A hub name, a folder, or a folder of yearly encoders. Repeat for more. "
            "[default: the data set's]"
        ),
    ] = None,
    classes: ClassNames = None,
    encoding: cli.EncodingOption = None,
    by: By = "year",
    resolution: ResolutionOption = None,
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
) -> Shown:
    """Train classifiers year by year, and test each stage on every year.

    Example: camit evaluate ds --classifier ncm --classifier ncm-ti --report ageing.html
    """
    from ..ageing import evaluation

    comparison = evaluation.evaluate(
        source,
        classifiers=classifier or tuple(evaluation.CLASSIFIERS),
        encoders=encoder or (),
        classes=classes,
        by=by,
        resolution=resolution,
        device=device,
        seed=seed,
    )
    yield comparison


@reporting()
def drift(
    source: Source,
    encoder: DatasetEncoder = None,
    by: By = "year",
    resolution: ResolutionOption = None,
    device: DeviceOption = "auto",
) -> Shown:
    """Rank classes by how much their look changes over time.

    Example: camit drift ds --report drift.html
    """
    from ..ageing.drift import measure_drift

    found = measure_drift(source, encoder=encoder, by=by, resolution=resolution, device=device)
    yield found


def demo(
    out: DemoFolderOption = Path("out/camit-demo"),
    encoder: EncoderOption = DINO,
    device: DeviceOption = "auto",
) -> None:
    """Draw synthetic cars whose designs change by year, and measure how classifiers age.

    Needs no data; downloads the encoder (88 MB) once.

    Example: camit demo --out my-demo
    """
    from ..ageing import evaluation
    from ..collect.synthetic import write_cars

    say("These cars are drawn, so the figures say nothing of real photos.")
    import_photos(out, write_cars(out))
    building.split(out, test_per_cell=6)
    comparison = evaluation.evaluate(out, encoders=[encoder], resolution=112, device=device)
    comparison.title += " (synthetic cars)"
    cli.publish(comparison, Format.text, out / "results.json", out / "report.html")
