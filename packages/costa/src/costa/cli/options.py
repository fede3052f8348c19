"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from ..benchmark.datasets import KNOWN, POOLS
from ..inputs.encoders import DINO, SIGLIP

Known = Annotated[
    list[str],
    typer.Option(
        "--id",
        metavar="SET",
        help=f"Known images: a folder of class folders, an .npz, {', '.join(KNOWN)} or all. "
        "Repeat for more.",
    ),
]
Unknown = Annotated[
    list[str],
    typer.Option(
        "--ood",
        metavar="SET",
        help=f"Unknown images: a folder, an .npz, {', '.join(POOLS)}, all, or near for half of "
        "the known classes, unlisted. Repeat for more.",
    ),
]
Examples = Annotated[
    Path | None, typer.Option(metavar="DIR", help="One folder of example photos for each class.")
]
Encoder = Annotated[
    str | None,
    typer.Option(
        help="A hub name, a folder, or an open_clip pair. Given alone, it is used alone. "
        f"[default: {SIGLIP}]"
    ),
]
Appearance = Annotated[
    str | None,
    typer.Option(help=f"An encoder for a second view of each photo, or none. [default: {DINO}]"),
]
DataRoot = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where the named sets lie. [default: $COSTA_DATA or data]"),
]
Preset = Annotated[
    str | None,
    typer.Option(
        help="paper (CLIP, 32 views, its prompts, settings and mixing) or plain. "
        "[default: paper for its sets]"
    ),
]
Views = Annotated[
    int | None, typer.Option(min=1, max=1024, help="The image and its crops. [default: 1]")
]
Share = Annotated[
    str,
    typer.Option(
        help="From 0 to 1, by cutting the larger side; all uses every image once; auto is a half, "
        "with every known image and unknowns repeated if need be."
    ),
]
Order = Annotated[
    str,
    typer.Option(
        help="shuffled, bursts (of 500 unknowns), classes (in turn) or kinds (each --ood in turn)."
    ),
]
Limit = Annotated[int | None, typer.Option(min=1, help="The most images in a stream.")]
Templates = Annotated[
    list[str] | None,
    typer.Option("--template", help="A prompt with {} for the class name. Repeat for more."),
]
Descriptions = Annotated[
    Path | None, typer.Option(metavar="FILE", help='JSON: {"class name": ["a sentence", ...]}.')
]
