"""``camit generate``."""

from pathlib import Path
from typing import Annotated

import typer

from .._shared import cli
from .._shared.cli import (
    DeviceOption,
    EncoderOption,
    ResolutionOption,
    SeedOption,
)
from .._shared.console import say
from ..dataset.settings import DINO
from ..extras import check
from ..training.recipe import Recipe
from .options import Dataset, KeepFaces, Precision, Years
from .reporting import Shown, reporting
from .training import is_first_process

app = cli.new_app(
    """Generate a given model in a given year.

    Example: camit generate train ds taig
    """
)

Steps = Annotated[int, typer.Option(min=1, max=999, help="Denoising steps.")]
Guidance = Annotated[float, typer.Option(min=1, help="Classifier-free guidance; 1 is none.")]
AtOnce = Annotated[int, typer.Option(min=1, help="Images drawn at once.")]
Moved = Annotated[str | None, typer.Option(help="Only if the adapter's pipeline has moved.")]


@app.command()
@reporting(writes="out/adapter.json")
def train(
    dataset: Dataset,
    out: Annotated[Path, typer.Argument(help="The adapter's folder.")],
    pipeline: Annotated[
        str, typer.Option(help="A Stable Diffusion pipeline's hub name or folder.")
    ] = "stable-diffusion-v1-5/stable-diffusion-v1-5",
    no_year: Annotated[
        bool, typer.Option("--no-year", help="Leave the year out of the captions.")
    ] = False,
    rank: Annotated[int, typer.Option(min=1, max=1024)] = 64,
    epochs: Annotated[int, typer.Option(min=1)] = 30,
    batch_size: Annotated[int, typer.Option(min=1, help="Photos in one update.")] = 64,
    accumulate: Annotated[
        int, typer.Option(min=1, help="Cut a batch into parts, to save memory.")
    ] = 1,
    lr: Annotated[float, typer.Option(help="The learning rate.")] = 1e-4,
    min_snr: Annotated[
        float | None, typer.Option(min=0.01, help="Min-SNR weighting's γ, usually 5.")
    ] = None,
    resolution: Annotated[
        int | None, typer.Option(min=16, max=2048, help="If not the pipeline's own.")
    ] = None,
    keep_faces: KeepFaces = False,
    precision: Precision = "auto",
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
) -> Shown:
    """Train a LoRA adapter on a data set's training photos. The same command resumes.

    Example: camit generate train ds taig --accumulate 8
    """
    check("diffusers", "generate")
    recipe = Recipe(
        epochs=epochs,
        batch_size=batch_size,
        lr=lr,
        accumulate=accumulate,
        clip=1,
        precision=precision,
        device=device,
        seed=seed,
    )
    from ..generate.finetuning import train_adapter

    done = train_adapter(
        dataset,
        out,
        recipe,
        pipeline=pipeline,
        year_aware=not no_year,
        rank=rank,
        min_snr=min_snr,
        resolution=resolution,
        keep_faces=keep_faces,
    )
    if is_first_process():
        yield done


@app.command()
def sample(
    adapter: Annotated[Path, typer.Argument(help="A folder that camit generate train wrote.")],
    label: Annotated[str, typer.Option("--class", help="The car model.")],
    years: Years = None,
    count: Annotated[int, typer.Option(min=1, max=1000, help="Images for each year.")] = 1,
    out: Annotated[Path, typer.Option(metavar="DIR")] = Path("samples"),
    steps: Steps = 30,
    guidance: Guidance = 7.5,
    batch_size: AtOnce = 4,
    pipeline: Moved = None,
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
) -> None:
    """Draw a class in some years, or in all: a timeline with one seed across each row.

    Example: camit generate sample taig --class "ford taurus" --year 2007 --year 2015
    """
    from ..generate import sampling
    from ..generate.pipeline import Sampler

    sampler = Sampler(steps=steps, guidance=guidance, batch_size=batch_size, device=device)
    seeds = range(seed, seed + count)
    timeline = sampling.sample(
        adapter, label, out, sampler, years=years or (), seeds=seeds, pipeline=pipeline
    )
    say(f"Timeline: {timeline}")


@app.command()
@reporting()
def evaluate(
    dataset: Dataset,
    adapters: Annotated[
        list[Path], typer.Argument(help="Folders that camit generate train wrote.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Keeps the images, to resume.")] = Path(
        "generated"
    ),
    encoder: EncoderOption = DINO,
    resolution: ResolutionOption = None,
    steps: Steps = 30,
    guidance: Guidance = 7.5,
    batch_size: AtOnce = 4,
    pipeline: Moved = None,
    device: DeviceOption = "auto",
    seed: SeedOption = 0,
) -> Shown:
    """Score the base model and each adapter against the real test photos.

    Example: camit generate evaluate ds no-year taig --report generated.html
    """
    from .._shared.vision.embedder import Embedder
    from ..generate.pipeline import Sampler
    from ..generate.scoring import evaluate_adapters

    sampler = Sampler(steps=steps, guidance=guidance, batch_size=batch_size, device=device)
    embedder = Embedder(encoder, device=device, resolution=resolution)
    scores = evaluate_adapters(
        dataset, adapters, out, sampler, embedder, pipeline=pipeline, seed=seed
    )
    yield scores
