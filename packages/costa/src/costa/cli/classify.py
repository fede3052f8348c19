"""``costa classify``."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated

import typer

from .._shared import cli
from .._shared.cli import (
    DeviceOption,
    EncodingOption,
    Format,
    JsonOption,
    ResolutionOption,
)
from .._shared.console import say
from .._shared.errors import InputError
from .._shared.outputs import check_kind, table_with
from ..classify.command.job import Job
from ..classify.detection.detected import DETR
from ..classify.labels import boxes_path
from .options import Appearance, Descriptions, Encoder, Examples, Templates, Views

HEADINGS = {
    "Classes": ["--classes", "--examples", "--reject", "--strictness"],
    "Camera traps and small subjects": [
        "--fixed-camera",
        "--camera-level",
        "--events",
        "--boxes",
        "--detect",
        "--detector",
    ],
    "Check and go on": [
        "--report",
        "--state",
        "--corrections",
        "--rename",
        "--second-pass",
        "--audit",
        "--truth",
    ],
    "Output": ["--out", "--top", "--json", "--folders", "--copy", "--keep-tree", "--xmp"],
    "Model": [
        "--encoder",
        "--appearance",
        "--resolution",
        "--device",
        "--method",
        "--views",
        "--template",
        "--descriptions",
        "--seed",
    ],
}


def classify(
    photos: Annotated[
        Path,
        typer.Argument(help="A folder of photos, an .npz of embeddings, or - for paths on stdin."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The labels, written as they come.")
    ] = Path("labels.csv"),
    classes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Class names, one a line; a | b gives another name."),
    ] = None,
    examples: Examples = None,
    reject: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A thing to call unknown. Repeat for more, or show them in examples/unknown/.",
        ),
    ] = None,
    strictness: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help="Higher misses fewer unknowns, and rejects more. [default: 0.5]"
        ),
    ] = None,
    state: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Go on from what is kept here, and skip what is done."),
    ] = None,
    corrections: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table of item and label, or the edited labels."),
    ] = None,
    rename: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OLD=NEW", help="Rename a class, or merge it into another or unknown."
        ),
    ] = None,
    second_pass: Annotated[
        bool,
        typer.Option("--second-pass", help="At the end, label all again with what was learned."),
    ] = False,
    events: Annotated[
        str | None,
        typer.Option(
            metavar="time|folder|none",
            help="Which photos are one burst: those taken seconds apart, or those of a folder. "
            "[default: time]",
        ),
    ] = None,
    fixed_camera: Annotated[
        bool,
        typer.Option(
            "--fixed-camera",
            help="Each camera has a folder, and never moves. Label its empty frames.",
        ),
    ] = False,
    camera_level: Annotated[
        int | None,
        typer.Option(
            min=0,
            metavar="N",
            help="The first N folders name a camera. [default: all but those of cards and days]",
        ),
    ] = None,
    top: Annotated[
        int, typer.Option(min=0, max=100, metavar="N", help="Write the N likeliest classes too.")
    ] = 0,
    detect: Annotated[
        bool, typer.Option("--detect", help="Look for subjects, and label each of them.")
    ] = False,
    detector: Annotated[
        str | None, typer.Option(metavar="MODEL", help=f"For --detect. [default: {DETR}]")
    ] = None,
    boxes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Label the boxes of MegaDetector, SpeciesNet or COCO."),
    ] = None,
    folders: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Link the photos into a folder for each label."),
    ] = None,
    copy: Annotated[
        bool, typer.Option("--copy", help="With --folders: copies, not links.")
    ] = False,
    keep_tree: Annotated[
        bool, typer.Option("--keep-tree", help="With --folders: keep each photo's subfolders.")
    ] = False,
    xmp: Annotated[
        bool, typer.Option("--xmp", help="Write each label as a keyword in photo.jpg.xmp.")
    ] = False,
    method: Annotated[
        str | None, typer.Option(help="As in costa run. [default: costa-plus]")
    ] = None,
    views: Views = None,
    templates: Templates = None,
    descriptions: Descriptions = None,
    encoder: Encoder = None,
    appearance: Appearance = None,
    resolution: ResolutionOption = None,
    device: DeviceOption = "auto",
    seed: Annotated[
        int | None, typer.Option(min=0, help="Seed of the random choices. [default: 0]")
    ] = None,
    encoding: EncodingOption = None,
    json: JsonOption = None,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html",
            callback=cli.check_report,
            help="Write a gallery to look at and send.",
        ),
    ] = None,
    audit: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="The review's audit and the gallery take N photos."),
    ] = None,
    truth: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Score the run against a table of item and label."),
    ] = None,
) -> None:
    """Label your own photos, whatever share of them is unknown.

    \b
    Examples:
      costa classify photos --classes names.txt --state traps.npz --report gallery.html
      costa classify cards --classes names.txt --fixed-camera --boxes megadetector.json
      costa classify photos --examples examples --detect --folders sorted --keep-tree --xmp
    """
    given = locals()
    job = Job(**{option.name: given[option.name] for option in fields(Job)})
    if corrections and corrections.resolve() == out.resolve():
        raise InputError(f"Your corrections in {out} would be overwritten. Name another --out.")
    each_box = boxes_path(out) if (detect or detector or boxes) and out.suffix else None
    inputs = [photos, classes, examples, corrections, descriptions, boxes, truth]
    cli.check_outputs(out, each_box, state, json, report, inputs=inputs)
    for table in (out, each_box):
        check_kind(table, table_with("item"))
    summary = job.run()
    if str(out) == "-":  # stdout holds the labels alone
        for write, path in ((summary.write_json, json), (summary.write_report, report)):
            if path:
                write(path)
        return
    cli.publish(summary, Format.text, json, report)
    say(f"Labels: {out}")
    if summary.command:
        say(f"To check them: {summary.command}")
