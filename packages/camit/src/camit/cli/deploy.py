"""The commands that fit, update, score, use and package a model."""

from pathlib import Path
from typing import Annotated

import typer

from .._shared import cli
from .._shared.cli import (
    DeviceOption,
    ResolutionOption,
    SeedOption,
)
from .._shared.console import say
from .._shared.errors import InputError
from .._shared.outputs import check_kind, table_with
from .._shared.state import locked
from ..extras import check
from .options import ClassNames, DatasetEncoder, ModelLabels, Source
from .reporting import Shown, reporting

ModelFile = Annotated[Path, typer.Argument(help="A file that camit fit wrote.")]
ModelEncoder = Annotated[
    str | None, typer.Option(help="Only if the model's encoder has moved, or it has none.")
]


@reporting(writes="out")
def fit(
    source: Source,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The model.")] = Path("model.npz"),
    budget: Annotated[
        int, typer.Option(min=16, max=16_384, help="The most embeddings that the model keeps.")
    ] = 4096,
    classes: ClassNames = None,
    encoding: cli.EncodingOption = None,
    encoder: DatasetEncoder = None,
    resolution: ResolutionOption = None,
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
) -> Shown:
    """Train a model that names an object, dates it, and says "new" for one that it has not seen.

    With --classes it also names the listed classes that have no photo yet.

    Example: camit fit ds --out model.npz
    """
    from ..deploy.model import Model
    from ..deploy.updating import learn

    with locked(out):
        model = Model(
            encoder=encoder, resolution=resolution, budget=budget, device=device, seed=seed
        )
        yield learn(model, source, out, classes)


@reporting(writes="model")
def update(
    model: ModelFile,
    source: Source,
    classes: ClassNames = None,
    force: Annotated[
        bool, typer.Option("--force", help="Also learn what would clearly harm the model.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what it would do, and save nothing.")
    ] = False,
    encoding: cli.EncodingOption = None,
    encoder: ModelEncoder = None,
    device: DeviceOption = "auto",
) -> Shown:
    """Learn the photos that are new or corrected. It needs no old photo, and keeps the old model.

    It refuses an update that would clearly harm the model, and names the likely bad labels.

    Example: camit update model.npz ds
    """
    from ..deploy.model import Model
    from ..deploy.updating import learn

    with locked(model):
        loaded = Model.load(model, encoder=encoder, device=device)
        done = learn(loaded, source, model, classes, force=force, dry_run=dry_run)
    yield done
    if done.more["refused"]:
        raise InputError(done.more["refused"])


@reporting()
def score(
    model: ModelFile,
    source: Source,
    model_labels: ModelLabels = False,
    encoder: ModelEncoder = None,
    device: DeviceOption = "auto",
) -> Shown:
    """Measure a model's accuracy on the labelled photos that it has not learned.

    The model stays as it is.

    Example: camit score model.npz ds-2020
    """
    from ..deploy.model import Model

    found = Model.load(model, encoder=encoder, device=device).score(
        source, model_labels=model_labels
    )
    found.config = {"model": model, "source": source, "model_labels": model_labels}
    yield found


@reporting(writes="out")
def predict(
    model: ModelFile,
    photos: Annotated[Path, typer.Argument(help="A photo, a folder, or an .npz of embeddings.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The labels.")] = Path("labels.csv"),
    detect: Annotated[
        bool, typer.Option("--detect", help="Find the objects first, as the data set did.")
    ] = False,
    detector: Annotated[
        str | None, typer.Option(help="For --detect: another detector, as in camit.toml.")
    ] = None,
    alone: Annotated[
        bool, typer.Option("--alone", help="Judge each photo by itself, as the ONNX file does.")
    ] = False,
    encoder: ModelEncoder = None,
    device: DeviceOption = "auto",
) -> Shown:
    """Label photos with a class or "new", a confidence and a likely range of years.

    It groups the new photos by likeness, and warns if the model seems to have aged.

    Example: camit predict model.npz photos --out labels.csv
    """
    check_kind(out, table_with("item"))
    from ..deploy.model import Model
    from ..deploy.predicting import label_photos

    loaded = Model.load(model, encoder=encoder, device=device)
    if detector:
        loaded.detect = loaded.detect.model_copy(update={"model": detector})
    found = label_photos(loaded, photos, out, detect=detect or bool(detector), alone=alone)
    yield found


def package(
    model: ModelFile,
    out: Annotated[Path, typer.Argument(help="The .onnx file to write.")],
    encoder: ModelEncoder = None,
) -> None:
    """Write a model as one ONNX file, which runs without camit or PyTorch.

    Example: camit package model.npz model.onnx
    """
    cli.check_outputs(out, inputs=[model])
    if out.suffix.lower() != ".onnx":
        raise InputError(f"{out} does not end in .onnx. Name the model first, then that file.")
    check("onnxscript", "onnx")
    from ..deploy.model import Model

    Model.load(model, encoder=encoder, device="cpu").package(out)
    say(f"Package: {out} ({out.stat().st_size / 1e6:,.0f} MB)")
