"""``costa demo``."""

from pathlib import Path
from typing import Annotated

import typer

from .._shared.cli import DemoFolderOption, DeviceOption
from .._shared.console import say
from .._shared.errors import InputError
from ..inputs.encoders import DINO, SIGLIP
from .benchmark import run
from .classify import classify


def demo(
    out: DemoFolderOption = Path("out/costa-demo"),
    encoder: Annotated[
        str | None,
        typer.Option(help=f"For both parts. [default: {SIGLIP} for names, {DINO} for examples]"),
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Sort photos by three names, then compare methods on digits from five examples each.

    Needs no data; downloads the encoders (1.6 GB) once.

    Example: costa demo --out my-demo
    """
    from ..demo import NAMES, RESOLUTION, write_demo_photos, write_named_photos

    write_named_photos(out)
    say(f"By name: {', '.join(NAMES)}")
    try:
        classify(
            out / "photos",
            out=out / "labels.csv",
            classes=out / "names.txt",
            encoder=encoder or SIGLIP,
            device=device,
            report=out / "gallery.html",
        )
    except InputError as error:  # the other part needs no text, and a far smaller download
        say(f"That part is left out. {error}")
    say("By example: digits")
    write_demo_photos(out)
    run(
        [str(out / "stream")],
        [str(out / "unknown")],
        examples=out / "examples",
        encoder=encoder or DINO,
        resolution=RESOLUTION,
        device=device,
        json=out / "results.json",
        report=out / "report.html",
    )
