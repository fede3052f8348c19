"""``camit train``."""

import os
from pathlib import Path
from typing import Annotated

import typer

from .._shared.cli import (
    DeviceOption,
    ResolutionOption,
    SeedOption,
)
from ..encoders.presets import METHODS, PRESETS
from .options import Dataset, Precision, Years
from .reporting import Shown, reporting


@reporting(writes="out/training.json")
def train(
    dataset: Dataset,
    out: Annotated[
        Path, typer.Argument(help="The encoder's folder; yearly methods fill it by year.")
    ],
    method: Annotated[str, typer.Option(help=f"{', '.join(METHODS)}.")],
    encoder: Annotated[
        str | None,
        typer.Option(help="The start. [default: a new ViT for moco, DINOv2-small for LoRA]"),
    ] = None,
    years: Years = None,
    preset: Annotated[
        str, typer.Option(help=f"{', '.join(PRESETS)}. DINOv2 needs adamw.")
    ] = "paper",
    resolution: ResolutionOption = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="If not the preset's.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=2, help="Over all processes.")] = None,
    lr: Annotated[
        float | None, typer.Option(help="The learning rate; MoCo's is for a batch of 256.")
    ] = None,
    precision: Precision = "auto",
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
) -> Shown:
    """Train an encoder, once or year by year. Test crops are never used. The same command resumes.

    Example: camit train ds yearly --method sequential-lora --preset adamw

    On several GPUs: accelerate launch -m camit train ds moco --method moco
    """
    from ..encoders.methods import train_encoder

    done = train_encoder(
        dataset,
        out,
        method=method,
        encoder=encoder,
        years=years or (),
        preset=preset,
        resolution=resolution,
        epochs=epochs,
        batch_size=batch_size,
        lr=lr,
        precision=precision,
        device=device,
        seed=seed,
    )
    if is_first_process():
        yield done


def is_first_process() -> bool:
    """Of a launch on several GPUs. It alone reports."""
    return os.environ.get("RANK", "0") == "0"
